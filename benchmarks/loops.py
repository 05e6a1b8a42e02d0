"""What `check` costs beside `analyze` on deep and on long nests of loops, as the CPU time of whole processes.

Exits 1 if a verdict is wrong, or takes more than 10 times as long as `analyze` plus two seconds.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SHAPE = "f32[4]"


def loop(number: int, work: str) -> str:
    return f"""c{number} {{
 t{number} = {SHAPE} parameter(0)
 ROOT go{number} = pred[] custom-call(t{number}), custom_call_target="x"
}}
b{number} {{
 s{number} = {SHAPE} parameter(0)
 n{number} = {SHAPE} negate(s{number})
 ROOT r{number} = {SHAPE} {work}
}}
"""


def run(number: int, state: str) -> str:
    return f"while({state}), condition=c{number}, body=b{number}"


def module(computations: list[str], loops: list[str], is_safe: bool) -> str:
    """The loops overwrite `w0`, which the unsafe module reads again."""
    lines = "".join(f" w{n + 1} = {SHAPE} {text}\n" for n, text in enumerate(loops))
    last = f"w{len(loops)}"
    return f"""HloModule m, is_scheduled=true
{"".join(computations)}ENTRY main {{
 p = {SHAPE} parameter(0)
 w0 = {SHAPE} negate(p)
{lines} ROOT out = {SHAPE} add({last}, {last if is_safe else "w0"})
}}"""


def nested(depth: int, is_safe: bool) -> str:
    loops = [loop(n, run(n - 1, f"n{n}") if n else "negate(n0)") for n in range(depth)]
    return module(loops, [run(depth - 1, "w0")], is_safe)


def in_a_row(count: int, is_safe: bool) -> str:
    return module(
        [loop(n, f"negate(n{n})") for n in range(count)], [run(n, f"w{n}") for n in range(count)], is_safe
    )


def timed(*words: str) -> tuple[float, int]:
    began = resource.getrusage(resource.RUSAGE_CHILDREN)
    status = subprocess.run([sys.executable, "-P", "-m", "hlocheck", *words], capture_output=True).returncode
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime - began.ru_utime - began.ru_stime, status


def main() -> int:
    misses = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "loops.hlo"
        for name, make, size in (("deep", nested, 20), ("deep", nested, 200), ("in a row", in_a_row, 3000)):
            for is_safe in (True, False):
                path.write_text(make(size, is_safe), encoding="utf-8")
                (analysis, _), (judgement, status) = timed("analyze", str(path)), timed("check", str(path))
                is_met = status == (not is_safe) and judgement <= 10 * analysis + 2
                misses += not is_met
                print(
                    f"{size} {name}, {'safe' if is_safe else 'unsafe'}: check {judgement:.2f} s, "
                    f"analyze {analysis:.2f} s{'' if is_met else ', MISSED'}"
                )
    return misses > 0


if __name__ == "__main__":
    sys.exit(main())
