"""What follows edits must answer as a fresh run of the reference does."""

from random import Random

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support import sample

from hlocheck import generators, hlo, optimized, reference
from hlocheck.optimized._thresholds import Thresholds

LOOP = """
condition { q = (f32[], f32[]) parameter(0)  ROOT go = pred[] constant(true) }
body {
  p = (f32[], f32[]) parameter(0)
  a = f32[] get-tuple-element(p), index=0
  b = f32[] get-tuple-element(p), index=1
  n = f32[] negate(b)
  ROOT next = (f32[], f32[]) tuple(a, n)
}
ENTRY main {
  x = f32[] parameter(0)
  start = (f32[], f32[]) tuple(x, x)
  ROOT loop = (f32[], f32[]) while(start), condition=condition, body=body
}
"""


def comparable(facts):
    values = {name: (v.positions, sorted(v.uses), v.phi, v.live_out) for name, v in facts.values.items()}
    return list(values.items()), facts.buffers, facts.interference


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()

    def teardown(self):
        self.patch.undo()

    @initialize(
        module=generators.modules(selects=True, shared=True),
        many_operands=st.sampled_from([1, Thresholds().operands]),
        ssa_form=st.booleans(),
        bitcast_defines_value=st.booleans(),
    )
    def start(self, module, many_operands, **mode):
        self.patch.setattr(optimized.Dataflow, "_thresholds", Thresholds(operands=many_operands))
        self.module, self.mode = module.clone(), mode
        self.dataflow = optimized.Dataflow(self.module, **mode)
        self.follower = optimized.Analysis().follow(self.module)

    @rule(seed=st.integers(0, 2**32), count=st.integers(1, 3))
    def edit(self, seed, count):
        rng = Random(seed)
        for _ in range(count):
            if change := generators.random_edit(self.module, rng):
                self.dataflow.update(change)
                self.follower.update(change)

    @invariant()
    def queries_match(self):
        fresh = reference.Dataflow(self.module, **self.mode)
        assert str(self.dataflow) == str(fresh)
        for instruction in self.module.instructions():
            for index in instruction.shape.indices:
                assert list(self.dataflow.value_set(instruction, index)) == list(
                    fresh.value_set(instruction, index)
                )

    @invariant()
    def facts_match(self):
        for request in {hlo.Request(), hlo.Request(**self.mode)}:
            fresh = reference.Analysis().facts(self.module, request)
            assert comparable(self.follower.facts(request)) == comparable(fresh)


TestEdits = Edits.TestCase
TestEdits.settings = settings(
    max_examples=40,
    stateful_step_count=6,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("many_operands", [1, Thresholds().operands])
@pytest.mark.parametrize("ssa_form", [True, False])
def test_long_runs_of_edits(ssa_form, many_operands, monkeypatch):
    monkeypatch.setattr(optimized.Dataflow, "_thresholds", Thresholds(operands=many_operands))
    rng = Random(0)
    for drawn in sample(6, many_operands, selects=True, shared=True):
        module = drawn.module
        dataflow = optimized.Dataflow(module, ssa_form=ssa_form)
        for _ in range(4):
            for _ in range(10):
                if change := generators.random_edit(module, rng):
                    dataflow.update(change)
            assert str(dataflow) == str(reference.Dataflow(module, ssa_form=ssa_form)), module


def phis(dataflow):
    return {str(value) for value in dataflow.values if value.is_phi and value.index}


def test_an_edit_adds_phis_and_its_reversal_removes_them():
    module = hlo.parse(LOOP)
    dataflow = optimized.Dataflow(module)
    second = {"condition/q{1}", "body/p{1}", "main/loop{1}"}
    assert phis(dataflow) == second
    dataflow.update(hlo.insert_copy(module.find("next"), 0, "c"))
    assert phis(dataflow) == second | {"condition/q{0}", "body/p{0}", "main/loop{0}"}
    dataflow.update(hlo.remove_copy(module.find("c")))
    assert phis(dataflow) == second
    dataflow.update(hlo.replace_root(module.find("p")))
    assert phis(dataflow) == set()
    assert dataflow.unique_value_at(module.find("loop"), (1,)) == hlo.Value(module.find("x"))


def test_an_update_looks_only_downstream_of_the_edit():
    solved = []

    class Watched(optimized.Dataflow):
        class _phi_graph_type(optimized.Dataflow._phi_graph_type):
            def settle(self):
                solved.append(len(self.inputs))
                super().settle()

    module = hlo.parse(LOOP)
    Watched(module).update(hlo.insert_copy(module.find("next"), 0, "c"))
    assert solved == [9, 3]
