"""What is read off a witness."""

from hlocheck import hlo, oracles
from hlocheck._compilers.causes import cause_of

RECOMPUTED = """
HloModule m, is_scheduled=true
ENTRY main {
  x = s32[8] parameter(0)
  u = s32[2] parameter(1)
  i = s32[] parameter(2)
  own = s32[8] negate(x)
  update = s32[8] dynamic-update-slice(own, u, i)
  sum.remat = s32[8] add(own, own)
  ROOT both = (s32[8], s32[8]) tuple(update, sum.remat)
}
"""


def test_a_read_by_a_recomputed_value_is_a_cause_of_its_own():
    witness = oracles.judge(hlo.parse(RECOMPUTED)).witness
    assert cause_of(witness) == "a recomputed value reads an operand that has been overwritten"
