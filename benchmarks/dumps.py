"""`hlocheck check` on a dump, beside `hlocheck analyze` on its module. Exits 1 if it takes over 5 times as long."""

import sys
from pathlib import Path

from speed_processes import HLOCHECK, run

from hlocheck._dumps import find_dumps

TRANSFORMER = Path(__file__).parent.parent / "tests/dumps/folders/transformer_train_step-jaxlib-0.10.2"
TARGET = 5


def best_seconds(command: str, path: Path) -> float:
    return min(run(*HLOCHECK, command, "--json", path).seconds for _ in range(3))


def main(folders: list[str]) -> int:
    ratios = []
    for dump in (dump for folder in folders or [str(TRANSFORMER)] for dump in find_dumps(folder)):
        analyze, check, copies = (best_seconds(name, dump.path) for name in ("analyze", "check", "copies"))
        ratios.append(check / analyze)
        print(f"{dump.path.name}, CPU seconds: analyze {analyze:.2f}, check {check:.2f}, copies {copies:.2f}")
        print(f"check takes {ratios[-1]:.1f} times as long as analyze; the target is {TARGET} or less")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
