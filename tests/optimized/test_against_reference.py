"""Every answer of the optimized analysis, beside the reference's."""

from itertools import product
from random import Random

import pytest
from support import MODULES, sample

from hlocheck import hlo, optimized, reference
from hlocheck.optimized._thresholds import LOWEST, Thresholds

ORDERINGS = ("dependency", "sequential")
MODES = [
    {"ssa_form": ssa_form, "bitcast_defines_value": bitcast_defines_value}
    for ssa_form, bitcast_defines_value in product((True, False), repeat=2)
]
RARE = """
HloModule rare
sum { x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT z = f32[] add(x, y) }
uncalled { u = f32[] parameter(0)  ROOT w = f32[] call(u), to_apply=negated }
negated { m = f32[] parameter(0)  ROOT n = f32[] negate(m) }
innermost { i = f32[4] parameter(0)  ROOT r = f32[4] reverse(i), dimensions={0} }
inner {
  j = f32[4] parameter(0)
  k = f32[4] parameter(1)
  f = f32[4] fusion(j), kind=kLoop, calls=innermost
  ROOT g = f32[4] add(f, k)
}
outer {
  p = f32[4] parameter(0)
  q = f32[4] parameter(1)
  ROOT h = f32[4] fusion(p, q), kind=kLoop, calls=inner
}
update {
  base = f32[4] parameter(0)
  zero = s32[] constant(0)
  piece = f32[1] constant({1})
  ROOT updated = f32[4] dynamic-update-slice(base, piece, zero)
}
update_twice {
  given = f32[4] parameter(0)
  once = f32[4] fusion(given), kind=kLoop, calls=update
  one = s32[] constant(1)
  other = f32[1] constant({2})
  ROOT twice = f32[4] dynamic-update-slice(once, other, one)
}
ENTRY main {
  a = f32[4] parameter(0)
  b = f32[4] negate(a)
  nested = f32[4] fusion(a, b), kind=kLoop, calls=outer
  same_width = f32[4] bitcast-convert(nested)
  narrower = u8[4,4] bitcast-convert(same_width)
  start = f32[4] all-reduce-start(same_width), to_apply=sum, backend_config={"backend":"NVSHMEM"}
  done = f32[4] all-reduce-done(start)
  in_place = f32[4] fusion(done), kind=kLoop, calls=update_twice
  begun = ((f32[4]), f32[4], s32[]) negate-start(in_place)
  ended = f32[4] negate-done(begun)
  s = f32[] constant(0)
  ROOT t = f32[] call(s), to_apply=negated
}
"""
"""What the generator seldom or never makes."""


def generated(seed, count):
    """As many modules with tuple selects and with shared computations as plain ones."""
    wanted = {"plain": count // 3, "selects": count // 3, "shared": count // 3}
    for batch in range(1000):
        for drawn in sample(seed, batch, selects=True, shared=True):
            module = drawn.module
            selects = any(i.opcode == "select" and i.shape.is_tuple for i in module.instructions())
            kind = "selects" if selects else "plain" if hlo.CallGraph(module).is_flat else "shared"
            if wanted[kind]:
                wanted[kind] -= 1
                yield module
        if not any(wanted.values()):
            return
    raise AssertionError(f"the generator still owes {wanted}")


def stored():
    modules = [hlo.flatten(hlo.load(path)) for path in sorted(MODULES.glob("cases/*.hlo"))]
    assert modules
    return [*modules, hlo.parse(RARE)]


def comparable(facts):
    values = {name: (v.positions, sorted(v.uses), v.phi, v.live_out) for name, v in facts.values.items()}
    return list(values.items()), facts.buffers, facts.interference


def hook(use, output):
    """A back end with arbitrary opinions, the same whoever asks."""
    return Random(f"{use} {output}").choice([True, False, None])


def uses_in(module):
    for user in module.instructions():
        for number, operand in enumerate(user.operands):
            yield from (hlo.Use(user, number, index) for index in operand.shape.indices)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_facts(mode):
    request = hlo.Request(**mode)
    for module in [*generated(1, 90), *stored()]:
        ours, theirs = (side.Analysis().facts(module, request) for side in (optimized, reference))
        assert comparable(ours) == comparable(theirs), module


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_dataflow_queries(mode):
    for module in generated(2, 45):
        ours, theirs = optimized.Dataflow(module, **mode), reference.Dataflow(module, **mode)
        assert list(ours.values) == list(theirs.values), module
        assert ours.value_count == theirs.value_count
        assert str(ours) == str(theirs), module
        for number, value in enumerate(theirs.values):
            assert (ours.id_of(value), ours.value_by_id(number)) == (number, value)
            assert ours.is_live_out_of_computation(value) == theirs.is_live_out_of_computation(value)
        for instruction in module.instructions():
            for index in instruction.shape.indices:
                assert list(ours.value_set(instruction, index)) == list(theirs.value_set(instruction, index))
                assert ours.is_defined_at(instruction, index) == theirs.is_defined_at(instruction, index)


@pytest.mark.parametrize("can_share_buffer", [None, hook])
def test_alias_queries(can_share_buffer):
    for module in [*generated(3, 45), *stored()]:
        ours, theirs = (
            side.Aliases(side.Dataflow(module), can_share_buffer=can_share_buffer)
            for side in (optimized, reference)
        )
        ours.verify()
        assert list(ours.buffers) == list(theirs.buffers), module
        assert ours.live_out_buffers == theirs.live_out_buffers
        for instruction in module.instructions():
            assert set(ours.in_place_pairs(instruction)) == set(theirs.in_place_pairs(instruction)), module
        for use in uses_in(module):
            for index in use.instruction.shape.indices:
                assert ours.can_share(use, index) == theirs.can_share(use, index), (use, index, module)


@pytest.mark.parametrize("can_share_buffer", [None, hook])
@pytest.mark.parametrize("name", ORDERINGS)
def test_ordering_queries(name, can_share_buffer):
    rng = Random(0)
    for module in [*generated(4, 36), *stored()]:
        ours, theirs = (
            side.Ordering(side.Aliases(side.Dataflow(module), can_share_buffer=can_share_buffer), name)
            for side in (optimized, reference)
        )
        instructions, values = list(module.instructions()), list(theirs.dataflow.values)
        uses = [use for value in values for use in theirs.dataflow.uses(value)]
        questions = {
            "executes_before": (instructions, instructions),
            "defined_before": (values, values),
            "use_before_definition": (uses, values),
            "live_range_strictly_before": (values, values),
            "may_interfere": (values, values),
        }
        for query, sides in questions.items():
            pairs = list(product(*sides))
            for pair in pairs if module.name == "rare" else rng.sample(pairs, min(len(pairs), 400)):
                assert getattr(ours, query)(*pair) == getattr(theirs, query)(*pair), (query, pair, module)
        assert ours.interference() == theirs.interference(), module


@pytest.mark.parametrize("block_bits", [1, 700, Thresholds().block_bits])
def test_paths_meant_for_large_modules(block_bits, monkeypatch):
    monkeypatch.setattr(
        optimized.Dataflow, "_thresholds", LOWEST._replace(block_bits=block_bits, blocks=10**6)
    )
    for module in [*generated(5, 45), *stored()]:
        expected = reference.Analysis().facts(module, hlo.Request()).interference
        assert optimized.Analysis().facts(module, hlo.Request()).interference == expected, module
        counted = optimized.Analysis().facts(module, hlo.Request(pairs=False)).interference
        for name in ORDERINGS:
            assert counted[name] == hlo.Interference(expected[name].names, expected[name].partners), module


def test_a_changed_rule_still_holds_after_many_queries():
    class Careless(optimized.Ordering):
        def live_range_strictly_before(self, a, b):
            return True

    dataflow = optimized.Dataflow(hlo.parse("p = f32[4] parameter(0) r = f32[4] reverse(p), dimensions={0}"))
    for ordering_type, answer in ((optimized.Ordering, True), (Careless, False)):
        ordering = ordering_type(optimized.Aliases(dataflow))
        answers = {ordering.may_interfere(*dataflow.values) for _ in range(2 * Thresholds().queries)}
        assert (answers, bool(ordering._rows)) == ({answer}, answer)


def test_the_two_implementations_do_not_mix():
    dataflow = reference.Dataflow(stored()[0])
    with pytest.raises(TypeError, match="needs an optimized"):
        optimized.Aliases(dataflow)
    with pytest.raises(TypeError, match="needs optimized"):
        optimized.Ordering(reference.Aliases(dataflow))


def test_a_position_that_does_not_exist_is_not_mistaken_for_its_neighbour():
    module = hlo.parse("p = (f32[], f32[]) parameter(0)\nq = f32[] parameter(1)")
    dataflow = optimized.Dataflow(module)
    with pytest.raises(IndexError, match=r"no position .*p\{2\}"):
        dataflow.value_set(module.find("p"), (2,))
    with pytest.raises(ValueError, match="not a value"):
        dataflow.id_of(hlo.Value(module.find("p"), (), is_phi=True))
