"""`hlocheck copies` beside `hlocheck check`, on modules with many copies and with ten times as many.

Exits 1 if `copies` takes over 10 times as long as `check`, or if ten times the copies take over 13 times as long.
"""

import sys
import tempfile
from pathlib import Path

from speed_processes import HLOCHECK, run

LOOPS = 150
MOST_BESIDE_CHECK, MOST_GROWTH = 10, 13
STATE = "(s32[], f32[64], f32[64])"
LOOP = """
more@ {
  s = STATE parameter(0)
  trip = s32[] get-tuple-element(s), index=0
  limit = s32[] constant(5)
  ROOT go = pred[] compare(trip, limit), direction=LT
}
step@ {
  s = STATE parameter(0)
  trip = s32[] get-tuple-element(s), index=0
  a = f32[64] get-tuple-element(s), index=1
  b = f32[64] get-tuple-element(s), index=2
  old_trip = s32[] copy(trip)
  old_a = f32[64] copy(a)
  old_b = f32[64] copy(b)
  one = s32[] constant(1)
  next = s32[] add(old_trip, one)
  new_a = f32[64] reverse(old_b), dimensions={0}
  new_b = f32[64] reverse(old_a), dimensions={0}
  ROOT t = STATE tuple(next, new_a, new_b)
}"""
CALL = """
  i@ = s32[] copy(zero)
  a@ = f32[64] copy(x@)
  b@ = f32[64] copy(x@)
  t@ = STATE tuple(i@, a@, b@)
  w@ = STATE while(t@), condition=more@, body=step@, backend_config={"known_trip_count":{"n":"5"}}
  r@ = f32[64] get-tuple-element(w@), index=1
  NEXT = f32[64] add(r@, x@)"""


def loops_in_a_row(count: int) -> str:
    """Each loop has six copies, of which some are needed."""
    loops = "".join(LOOP.replace("@", str(n)) for n in range(count))
    calls = "".join(CALL.replace("@", str(n)).replace("NEXT", f"x{n + 1}") for n in range(count))
    entry = f"ENTRY main {{\n  x0 = f32[64] parameter(0)\n  zero = s32[] constant(0){calls}\n}}\n"
    return f"HloModule m, is_scheduled=true\n{loops}\n{entry}".replace("STATE", STATE)


def compare(title: str, path: Path) -> tuple[float, float]:
    """The CPU seconds of `copies`, and their ratio to those of `check`."""
    check, copies = (
        min(run(*HLOCHECK, name, "--json", path).seconds for _ in range(2)) for name in ("check", "copies")
    )
    print(
        f"{title}, CPU seconds: check {check:.2f}, copies {copies:.2f}, which is {copies / check:.1f} times"
    )
    return copies, copies / check


def main(dumps: list[str]) -> int:
    results = [compare(dump, Path(dump)) for dump in dumps]
    with tempfile.TemporaryDirectory() as scratch:
        for count in (LOOPS, 10 * LOOPS):
            (path := Path(scratch, "loops.hlo")).write_text(loops_in_a_row(count))
            results.append(compare(f"{6 * count:,} copies", path))
    growth = results[-1][0] / results[-2][0]
    print(f"Ten times the copies take {growth:.1f} times as long")
    return int(growth > MOST_GROWTH or any(ratio > MOST_BESIDE_CHECK for _, ratio in results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
