"""Which failures count as one finding, and that no finding hides another bug."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import REPOSITORY

from hlocheck import hlo
from hlocheck._campaign.budget import Budget
from hlocheck._campaign.campaign import Campaign
from hlocheck._campaign.findings import Finding, Saved, file_text, headline
from hlocheck._campaign.store import FindingStore
from hlocheck._campaign.triage import Triage
from hlocheck._fault_benchmark.pairs import together
from hlocheck._fault_benchmark.search import setup_for
from hlocheck._faults import FAULTS, fault_named
from hlocheck._setup import Setup

TESTER = Setup().tester()
SHARING, BUFFER, PLANNED, FLOW = (f"{name}/unsound/" for name in ("sharing", "buffer", "planned", "flow"))
OWN_PLAN, CRASH, SELF = f"{PLANNED}own copy insertion", "answers/crash/here", "overwrites its operand"


def finding(keys, *trigger, **fields):
    keys = (keys,) if isinstance(keys, str) else keys
    name, kind, _ = keys[0].split("/")
    fields = {"is_shrunk": True, "check": name, **fields}
    return Finding(
        name, kind, "wrong", f"{keys}{trigger}{fields}", 3, keys, trigger=frozenset(trigger), **fields
    )


@pytest.mark.parametrize(
    ("known", "new", "expected"),
    [
        (finding(SHARING, "while"), finding(BUFFER, "while", "call"), True),
        (finding(SHARING, "while"), finding(SHARING, "call"), False),
        (finding(SHARING, "while"), finding(PLANNED, "while"), True),
        (finding(PLANNED, "while"), finding(SHARING, "while"), False),
        (finding((SHARING, PLANNED), "while"), finding((OWN_PLAN, SHARING), "while"), False),
        (finding(SHARING, SELF), finding(SHARING, "while"), False),
        (finding(SHARING), finding(SHARING, SELF), False),
        (finding(FLOW, "while"), finding((SHARING, FLOW), "while"), True),
        (finding(FLOW, "while"), finding(SHARING, "while"), False),
        (finding(SHARING), finding((CRASH, SHARING)), False),
        (finding(CRASH, "while"), finding(CRASH, "call"), True),
        (finding(CRASH), finding("answers/crash/there"), False),
        (finding(CRASH), finding(CRASH, "the patch"), False),
        (finding(PLANNED, guilty_pass="one"), finding(PLANNED, guilty_pass="another"), False),
    ],
)
def test_what_a_finding_explains(known, new, expected):
    assert TESTER.explains(known, new) == expected


def stored_finding(fault, analysis=None):
    tester = replace(setup_for(fault), **({"analysis": analysis} if analysis else {})).tester()
    module = hlo.load(REPOSITORY / "tests" / "faults" / "modules" / f"{fault.name}.hlo")
    return tester.finding(module, tester.check(module).failures, "a test", is_shrunk=True)


def test_no_stored_fault_explains_another_and_each_has_a_title_of_its_own():
    findings = {fault.name: stored_finding(fault) for fault in FAULTS if fault.make}
    hidden = [
        (a, b) for a in findings for b in findings if a != b and TESTER.explains(findings[a], findings[b])
    ]
    assert hidden == []
    assert headline(findings["reverse-shares-operand"]).endswith(f"[{SELF}, reverse]")
    assert "reverse" not in findings["operand-and-result-overlap"].trigger


@pytest.mark.parametrize("second", ["while-init-dead-in-condition", "operand-and-result-overlap"])
def test_a_baseline_does_not_hide_a_second_fault_that_is_on_with_it(second):
    first = fault_named("reverse-shares-operand")
    known = Saved(Path("known.hlo"), file_text(stored_finding(first), "", "//"))
    run = Setup(together(first, fault_named(second)), "none").new_run(
        Budget(1, examples=2000, fail_fast=True), None
    )
    Campaign(run).fuzz([known])
    [entry] = run.store.entries
    assert setup_for(fault_named(second)).tester().check(hlo.parse(entry.finding.text)).failures


def test_a_baseline_does_not_vouch_for_a_property_that_its_module_passed():
    old = replace(stored_finding(fault_named("reverse-shares-operand")), passes=("answers",))

    class CrashesLater:
        facts = fault_named("reverse-shares-operand").make().facts

        def follow(self, module):
            raise RuntimeError

    run = Setup(CrashesLater, "none").new_run(Budget(1, examples=0), None)
    Campaign(run).fuzz([Saved(Path("known.hlo"), file_text(old, "", "//"))])
    assert (len(run.store.known), [entry.finding.kind for entry in run.store.entries]) == (1, ["crash"])


def report(triage, shrunk):
    triage.sight([replace(shrunk, is_shrunk=False, text=f"large {shrunk.text}")], 0.0, 1)
    sighting = triage.take_unexplained() or triage.take_doubt(1.0)
    triage.finish(sighting, shrunk, 0.0)


@pytest.mark.parametrize("order", [1, -1])
def test_the_finding_that_explains_the_other_is_the_one_on_disk(tmp_path, order):
    store = FindingStore(TESTER, tmp_path, str)
    triage, cause = Triage(TESTER, store), finding(SHARING, "while")
    for shrunk in [cause, finding(PLANNED, "while", "call")][::order]:
        report(triage, shrunk)
    [entry] = store.entries
    assert (entry.finding, entry.sightings, list(tmp_path.iterdir())) == (cause, 2, [entry.path])


def test_a_rare_symptom_is_doubted_before_a_frequent_one_is_again():
    store = FindingStore(TESTER, None, str)
    triage = Triage(TESTER, store)
    report(triage, finding(SHARING))
    for symptom in ["frequent"] * 5 + ["rare"] + ["frequent"] * 100:
        triage.sight([finding(SHARING, is_shrunk=False, symptom=symptom)], 0.0, 1)
    doubted = []
    for _ in range(2):
        doubted.append(triage.take_doubt(1.0))
        triage.finish(doubted[-1], finding(SHARING), 0.0)
    assert {sighting.symptom for sighting in doubted} == {"frequent", "rare"}


def test_findings_come_in_order_of_severity():
    store = FindingStore(TESTER, None, str)
    triage = Triage(TESTER, store)
    for key in ("agreement/mismatch/uses", CRASH, SHARING):
        report(triage, finding(key))
    store.sort()
    assert [entry.finding.kind for entry in store.entries] == ["unsound", "crash", "mismatch"]
