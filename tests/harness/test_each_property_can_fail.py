from dataclasses import replace
from importlib import import_module

import pytest
from hypothesis import given, settings

import hlocheck
from hlocheck import generators, hlo

LOOP = hlo.parse("""
cond { c = f32[4] parameter(0) ROOT go = pred[] constant(true) }
body { s = f32[4] parameter(0) ROOT r = f32[4] reverse(s), dimensions={0} }
main {
  p = f32[4] parameter(0)
  a = f32[4] copy(f32[4] bitcast(f32[4] negate(p)))
  w = f32[4] while(a), condition=cond, body=body
  ROOT sum = f32[4] add(w, a)
}""")


@pytest.fixture
def analyses(folder):
    return import_module("analyses")


@pytest.mark.parametrize(
    ("analysis", "name", "kind"),
    [
        ("Raises", "answers", "crash"),
        ("TalksNonsense", "well-formed", "malformed"),
        ("ValueInTwoBuffers", "well-formed", "malformed"),
        ("LosesPositions", "flow", "unsound"),
        ("MergesNothing", "must-alias", "unsound"),
        ("NothingInterferes", "buffer", "unsound"),
        ("NothingInterferes", "sharing", "unsound"),
        ("ComparesNothing", "sharing", "unsound"),
        ("NothingInterferes", "planned", "unsound"),
        ("InsertsNoCopies", "planned", "unsound"),
        ("EverythingInterferes", "agreement", "mismatch"),
        ("EverythingInterferes", "copies", "mismatch"),
        ("NeverUpdates", "incremental", "mismatch"),
        ("ReadsNames", "invariance", "mismatch"),
    ],
)
def test_a_property_fails_a_broken_analysis_and_passes_a_clean_one(analyses, analysis, name, kind):
    [failure] = hlocheck.check(LOOP, getattr(analyses, analysis), properties=[name]).failures
    assert (failure.property, failure.kind) == (name, kind)
    assert ("Witness: " in failure.message) == (kind == "unsound")
    clean = hlocheck.check(LOOP, "optimized", properties=[name])
    assert (clean.failures, clean.undecided, clean.skipped) == ([], {}, {})


def test_being_careful_is_no_failure(analyses):
    outcome = hlocheck.check(LOOP, analyses.EverythingInterferes, against=None)
    assert (outcome.failures, outcome.undecided) == ([], {})


def test_an_analysis_is_checked_on_what_it_offers(analyses):
    outcome = hlocheck.check(LOOP, analyses.OneOrdering)
    assert (outcome.failures, outcome.undecided, list(outcome.skipped)) == ([], {}, ["incremental"])


def test_a_broken_second_opinion_is_undecided(analyses):
    outcome = hlocheck.check(LOOP, "optimized", against=analyses.Raises, properties=["agreement"])
    assert (outcome.failures, list(outcome.undecided)) == ([], ["agreement"])


def test_an_unknown_property_is_refused():
    with pytest.raises(hlo.HloError, match="no property is named 'speed'"):
        hlocheck.check(LOOP, "optimized", properties=["speed"])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(generators.modules())
def test_the_strategy_works_in_ones_own_test(module):
    assert not hlocheck.check(module, "optimized", against=None, properties=["flow", "sharing"]).failures


def test_values_without_partners_may_be_left_out(analyses):
    class Sparse(analyses.Clean):
        def spoil(self, facts, module):
            pairs = {name: list(answer.pairs()) for name, answer in facts.interference.items()}
            listed = {
                name: hlo.Interference.from_pairs(dict.fromkeys(sum(p, ())), p) for name, p in pairs.items()
            }
            return replace(facts, interference=listed)

    outcome = hlocheck.check(hlo.parse("p = f32[4] parameter(0) n = negate(p)"), Sparse)
    assert (outcome.failures, outcome.undecided) == ([], {})
