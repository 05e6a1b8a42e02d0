import pytest

from hlocheck import hlo

MODULE = hlo.parse("p = (f32[4], s32[4], f32[8]) parameter(0)\nq = f32[4] parameter(1)\nr = tuple(q, q)")
CONFIG = hlo.AliasConfig([hlo.Alias((1,), 1), hlo.Alias((0,), 0, (1,), "must-alias")])


def test_lookups_in_both_directions():
    assert CONFIG.aliased_parameter((0,)) == CONFIG.aliased_output(0, (1,)) == ((0,), 0, (1,), "must-alias")
    assert CONFIG.aliased_parameter(()) is CONFIG.aliased_output(0, (0,)) is None
    assert [alias.output_index for alias in CONFIG] == [(0,), (1,)]


def test_text():
    assert str(CONFIG) == "{ {0}: (0, {1}, must-alias), {1}: (1, {}, may-alias) }"
    assert hlo.AliasConfig.from_text(str(CONFIG)) == CONFIG


def test_the_proto_has_xlas_field_numbers():
    first, second = "0a0100" "1a0101" "2002", "0a0101" "1001" "2001"  # fmt: skip
    assert CONFIG.to_proto() == bytes.fromhex(f"0a08{first}0a07{second}")
    assert hlo.AliasConfig.from_proto(CONFIG.to_proto()) == CONFIG


def test_a_damaged_proto_is_our_error():
    with pytest.raises(hlo.HloError):
        hlo.AliasConfig.from_proto(CONFIG.to_proto()[:-3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{ {2}: (1, {}) }", "output {2} does not exist"),
        ("{ {0}: (2, {}) }", "parameter 2 at {}, which does not exist"),
        ("{ {0}: (0, {3}) }", "parameter 0 at {3}, which does not exist"),
        ("{ {0}: (0, {2}) }", "differ in size"),
        ("{ {0}: (1, {}), {1}: (1, {}) }", "parameter 1 at {} is aliased twice"),
        ("{ {0}: (1, {}), {0}: (0, {0}) }", "output {0} is aliased twice"),
        ("{ {0}: 1, }", "cannot read"),
    ],
)
def test_verification(text, cause):
    CONFIG.verify(MODULE)
    with pytest.raises(hlo.InvalidModule) as caught:
        hlo.AliasConfig.from_text(text).verify(MODULE)
    assert cause in str(caught.value)
