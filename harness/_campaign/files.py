"""Reading folders of findings."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from hlocheck import hlo
from hlocheck._campaign.findings import Saved
from hlocheck.hlo._text.files import read_text


def read_baseline(name: str, suffix: str, shipped: Mapping[str, Path]) -> list[Saved]:
    """`name` is a folder, one finding, or one of the baselines that are `shipped` with hlocheck."""
    path = Path(name) if name and Path(name).exists() else shipped.get(name)
    if path is None:
        raise hlo.HloError(
            f"the baseline {name or repr(name)} is no folder of findings, nor one of ours ({', '.join(shipped)})"
        )
    return [
        Saved(file, read_text(file))
        for file in (sorted(path.glob(f"*{suffix}")) if path.is_dir() else [path])
    ]


def read_saved(folder: Path, suffix: str, warn: Callable[[str], None]) -> Iterator[Saved]:
    """The findings of earlier runs. A damaged file is left as it is, and does not stop the run."""
    for path in sorted(folder.glob(f"*{suffix}")):
        try:
            yield Saved(path, read_text(path))
        except hlo.HloError as error:
            warn(f"{error}\n  This saved finding is not replayed.")
