"""`--regressions-from` reports what fails now and passed before, and nothing else."""

import json
from pathlib import Path

import pytest
from support import run

pytestmark = pytest.mark.usefixtures("folder")
OLD, WORSE = "analyses:ReverseShares", "analyses:TransposeSharesToo"
SHARING = "--property", "sharing"


def summary_of(*arguments, code):
    result = run(*arguments, "--json")
    assert result.returncode == code, result.stderr
    return json.loads(result.stdout)


def fuzz(now, before, *options, code):
    arguments = "--analysis", now, "--regressions-from", before, "--seed", 1, "-j", 1, *SHARING
    return summary_of("fuzz", *arguments, *options, code=code)


def test_a_bug_that_was_there_before_is_not_reported():
    summary = fuzz(OLD, OLD, "--examples", 40, code=0)
    assert summary["counts"]["failed before the change"] and not summary["repaired"]


def test_a_new_bug_does_not_shrink_into_the_old_one():
    [finding] = fuzz(WORSE, OLD, "--examples", 3000, "--fail-fast", code=1)["findings"]
    text = Path(finding["file"]).read_text()
    assert f"--analysis {WORSE} --regressions-from {OLD}\n" in text and " transpose(" in text
    for analysis, code in ((WORSE, 1), (OLD, 0)):
        summary_of("test", finding["file"], "--analysis", analysis, "--against", "none", *SHARING, code=code)


def test_a_run_says_what_the_change_repaired():
    [repair] = fuzz("reference", OLD, "--examples", 40, code=0)["repaired"]
    assert (repair["property"], repair["modules"] > 0) == ("sharing", True)


def test_reduce_keeps_a_regression_one():
    Path("m.hlo").write_text(
        "p = f32[2,2] parameter(0)\nn = f32[2,2] negate(p)\nt = f32[2,2] transpose(n), dimensions={1,0}\na = abs(t)"
    )
    assert " transpose(" in run("reduce", "m.hlo", "--analysis", WORSE, "--regressions-from", OLD).stdout
    assert run("reduce", "m.hlo", "--analysis", WORSE, "--regressions-from", WORSE).returncode == 2


def test_a_comparison_with_an_analysis_that_never_answers_is_no_pass():
    result = run("fuzz", "--analysis", OLD, "--regressions-from", "exec:true", "--examples", 3, "--seed", 1)
    assert (result.returncode, "exec:true passed nothing on any module" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("now", "before", "reason"),
    [
        (OLD, "analyses:RaisesOnReverse", "it broke down first"),
        ("analyses:DeclinesReverse", "analyses:Clean", "is declined now"),
    ],
)
def test_a_verdict_on_one_side_only_is_no_pass_and_no_repair(now, before, reason):
    Path("m.hlo").write_text("p = f32[4] parameter(0)\nn = negate(p)\nr = f32[4] reverse(n), dimensions={0}")
    summary = summary_of("test", "m.hlo", "--analysis", now, "--regressions-from", before, code=2)
    assert (summary["undecided"], summary["repaired"], reason in summary["problem"]) == (1, [], True)


def test_a_sweep_does_not_say_that_nothing_fails_when_both_sides_do():
    conclusion = fuzz(OLD, OLD, "--exhaustive", 2, code=0)["conclusion"]
    assert conclusion.startswith("No module of up to 2 instructions regresses")
    assert "all of them: sharing." in conclusion and "failed before the change" in conclusion
