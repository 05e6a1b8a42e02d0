"""Which failures count as one finding. None of this needs XLA."""

from dataclasses import replace
from pathlib import Path

import pytest

from hlocheck import hlo
from hlocheck._campaign import causes
from hlocheck._campaign.baseline import read_baseline
from hlocheck._campaign.findings import Finding, Saved
from hlocheck._campaign.ledger import Ledger
from hlocheck._campaign.oddities import oddities_of
from hlocheck._campaign.setup import Budget
from hlocheck._properties.outcome import Failure

MODULES = {saved.path.stem: saved.module() for saved in read_baseline("xla-2.21")}
PLAIN = hlo.parse("ENTRY main { p = s32[4] parameter(0)\n ROOT n = s32[4] negate(p) }")

SHARING = Failure("sharing", "unsound", "shares", _check="sharing")
PLANNED = Failure("planned", "unsound", "plans", _check="planned")
MISMATCH = Failure("agreement", "mismatch", "differs", "missing pair", "agreement")
CRASH = Failure("answers", "crash", "dies", "in the analysis", "answers")
CRASH_IN_PLANS = Failure("answers", "crash", "dies", "in copy insertion", "planned")


def finding(name, *failures):
    return Finding.of(MODULES.get(name, PLAIN), list(failures), "a test", is_shrunk=True)


@pytest.mark.parametrize(
    ("name", "oddities"),
    [
        ("merged-operand-stale-use", {"repeated fusion operand"}),
        ("fusion-first-use-unread", {"fused parameter without a use"}),
        ("fusion-root-is-parameter", {"fused parameter without a use"}),
        ("fusion-becomes-in-place", {"tuple inside a fusion"}),
        ("second-way-unchecked", {"two ways from a fused parameter"}),
        ("control-edge-dropped", {"control edge on plumbing"}),
        ("start-left-without-done", {"control edge on a start"}),
        ("tuple-copy-order-lost", {"copy of a tuple"}),
        ("root-copy-removed", {"update that the root does not need"}),
        ("root-fusion-loses-output", {"multi-output fusion taken apart"}),
        ("four-operand-permute", {"ordinary permute of four"}),
        ("async-drops-tokens", {"token in an async call"}),
        ("copy-inside-async", {"aliasing async call"}),
        ("phi-in-multi-value-set", {"shared computation"}),
        ("needless-phi-kept", set()),
        ("async-interference-abort", set()),
    ],
)
def test_oddities(name, oddities):
    assert oddities_of(MODULES[name]) == oddities


@pytest.mark.parametrize(
    ("known", "new", "expected"),
    [
        (SHARING, PLANNED, True),
        (SHARING, MISMATCH, True),
        (SHARING, CRASH_IN_PLANS, True),
        (PLANNED, CRASH_IN_PLANS, True),
        (PLANNED, SHARING, False),
        (PLANNED, CRASH, False),
        (CRASH_IN_PLANS, PLANNED, False),
        (MISMATCH, SHARING, False),
    ],
)
def test_what_one_oddity_can_lead_to(known, new, expected):
    a, b = finding("fusion-repeated-operand", known), finding("merged-operand-stale-use", new)
    assert causes.explains(a, b) == expected


def test_the_same_failure_without_the_oddity_is_new():
    assert not causes.explains(finding("fusion-repeated-operand", SHARING), finding("plain", SHARING))


def test_without_an_oddity_it_takes_the_same_failure_and_all_its_structures():
    known = finding("own-position-dropped", SHARING)
    assert causes.explains(known, replace(known, features=("all-gather-start", "while", "call")))
    assert not causes.explains(known, replace(known, features=("while",)))
    assert not causes.explains(known, finding("own-position-dropped", CRASH_IN_PLANS))


def test_wrong_pairs_explain_wrong_plans_but_not_the_reverse():
    pairs, plan = finding("needless-phi-kept", SHARING), finding("needless-phi-kept", PLANNED)
    assert causes.explains(pairs, plan) and not causes.explains(plan, pairs)
    assert not causes.explains(pairs, finding("plain", PLANNED))


def test_a_crash_in_one_place_is_one_finding():
    known = finding("async-interference-abort", CRASH)
    assert causes.explains(known, finding("plain", CRASH))
    assert not causes.explains(known, finding("async-interference-abort", CRASH_IN_PLANS))


def report(ledger, shrunk):
    sighting = replace(shrunk, is_shrunk=False, origin="unshrunk", text=f"{shrunk.text}\n")
    if ledger.sighted(sighting):
        ledger.shrunk(sighting, shrunk, 0.0)


@pytest.mark.parametrize("order", [1, -1])
def test_the_finding_that_explains_the_other_is_the_one_on_disk(tmp_path, order):
    ledger = Ledger(Budget(seed=0), tmp_path, str)
    wrong, crash = (
        finding("fusion-repeated-operand", SHARING),
        finding("repeated-operand-freed", CRASH_IN_PLANS),
    )
    for shrunk in [wrong, crash][::order]:
        report(ledger, shrunk)
    [entry] = ledger.entries
    assert (entry.finding, entry.sightings, list(tmp_path.iterdir())) == (wrong, 2, [entry.path])


def test_a_sighting_that_shrinks_to_a_known_finding_neither_stays_nor_ends_the_run(tmp_path):
    ledger = Ledger(Budget(seed=0, fail_fast=True), tmp_path, str)
    known = finding("own-position-dropped", SHARING)
    ledger.replayed(Saved(Path("known.hlo"), ""), known, is_known=True)
    sighting = replace(finding("plain", SHARING), is_shrunk=False)
    assert ledger.sighted(sighting) and not ledger.is_over()
    ledger.shrunk(sighting, known, 0.0)
    assert (ledger.entries, ledger.known[0].sightings, list(tmp_path.iterdir())) == ([], 1, [])
