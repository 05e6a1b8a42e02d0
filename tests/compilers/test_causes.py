"""What is read off a witness."""

import pytest

from hlocheck import hlo, oracles
from hlocheck._compilers.causes import cause_of, is_harmless_repeat

RECOMPUTED = """
HloModule m, is_scheduled=true
{bodies}
ENTRY main {{
  x = s32[8] parameter(0)
  u = s32[2] parameter(1)
  i = s32[] parameter(2)
  own = s32[8] negate(x)
  update = s32[8] fusion(own, u, i), kind=kLoop, calls=first
  ROOT update.remat = s32[8] fusion(own, u, i), kind=kLoop, calls=second
}}
"""
BODY = """
{name} {{
  base = s32[8] parameter(0)
  u = s32[2] parameter(1)
  i = s32[] parameter(2)
  {window}
  ROOT put = s32[8] dynamic-update-slice(base, new, i)
}}
"""
SETS = "new = s32[2] negate(u)"
ADDS = "old = s32[2] dynamic-slice(base, i), dynamic_slice_sizes={2}\n  new = s32[2] add(old, u)"


@pytest.mark.parametrize(("window", "is_harmless"), [(SETS, True), (ADDS, False)])
def test_an_update_that_runs_twice_is_harmless_only_if_it_does_not_read_its_base(window, is_harmless):
    bodies = "".join(BODY.format(name=name, window=window) for name in ("first", "second"))
    witness = oracles.judge(hlo.parse(RECOMPUTED.format(bodies=bodies))).witness
    assert cause_of(witness) == "a recomputed value reads an operand that has been overwritten"
    assert is_harmless_repeat(witness) == is_harmless
