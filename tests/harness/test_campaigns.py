"""`hlocheck fuzz`, as a user runs it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import run

pytestmark = pytest.mark.usefixtures("folder")
REVERSE = ["--analysis", "analyses:ReverseShares", "--against", "none", "--property", "sharing"]


def fuzz(*options, code, seed=1):
    result = run("fuzz", "--json", "--seed", seed, *options)
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr
    return json.loads(result.stdout)


def test_the_same_modules_whatever_the_cores_or_shards():
    quick = ["--examples", 50, "--against", "none", "--property", "sharing"]
    one, two = (fuzz(*quick, "-j", jobs, code=0) for jobs in (1, 2))
    assert (one["modules"], one["undecided"], one["findings"]) == (50, 0, [])
    assert one["reach"] == two["reach"]
    shards = [fuzz(*quick, "--shard", shard, code=0) for shard in ("1/2", "2/2")]
    for feature, share in one["reach"]["features"].items():
        assert sum(round(s["reach"]["features"][feature] * s["modules"]) for s in shards) == round(share * 50)


def test_a_bug_is_one_small_finding_that_replays():
    summary = fuzz(*REVERSE, "--examples", 60, code=1)
    [finding] = summary["findings"]
    assert (finding["kind"], summary["modules"]) == ("unsound", 60)
    assert finding["instructions"] <= 3 and finding["sightings"] > 1
    assert list(Path("findings").iterdir()) == [Path(finding["file"])]

    text = Path(finding["file"]).read_text()
    assert "// UNSOUND sharing: " in text and "// Witness: " in text and "// Found: seed 1, " in text
    replay = run(*shlex.split(text.partition("// Replay: hlocheck ")[2].splitlines()[0]))
    assert (replay.returncode, "Witness: " in replay.stdout) == (1, True)
    assert run("test", finding["file"]).returncode == 0

    again = fuzz(*REVERSE, "--examples", 0, code=1)
    assert [f["file"] for f in again["findings"]] == [finding["file"]]


def test_a_baseline_lets_known_findings_pass_and_says_when_they_are_fixed():
    [finding] = fuzz(*REVERSE, "--examples", 60, "--fail-fast", "--out", "known", code=1)["findings"]
    summary = fuzz(*REVERSE, "--examples", 40, "--baseline", "known", seed=2, code=0)
    assert summary["known"][0]["sightings"] > 0
    assert fuzz("--examples", 0, "--baseline", "known", code=0)["fixed"] == [finding["file"]]
    worse = ["--analysis", "analyses:NothingInterferes", *REVERSE[2:]]
    assert fuzz(*worse, "--examples", 40, "--baseline", "known", "--fail-fast", code=1)["findings"]


@pytest.mark.parametrize(
    ("analysis", "kind"), [("Dies", "crash"), ("Hangs", "timeout"), ("TalksNonsense", "malformed")]
)
def test_a_wild_analysis_costs_one_module(analysis, kind):
    options = ["--property", "answers", "--timeout", 1.5, "--shrink-time", 2]
    summary = fuzz("--analysis", f"analyses:{analysis}", "--examples", 10, *options, code=1)
    assert summary["modules"] == 10
    assert {finding["kind"] for finding in summary["findings"]} == {kind}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_run_loses_no_finding(stop):
    command = [sys.executable, "-P", "-m", "hlocheck", "fuzz", "-j", "1", "--seed", "1", "--timeout", "100"]
    options = ["--analysis", "analyses:StallsOnceSaved", *REVERSE[2:]]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, start_new_session=True) as process:
        while not Path("stalled").exists():
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, stop)
        assert (
            (b"Interrupted" in process.stdout.readlines()[-1]) if stop != signal.SIGKILL else process.wait()
        )
    [sighting] = Path("findings").iterdir()
    assert "not shrunk" in sighting.read_text()

    [finding] = fuzz("--analysis", "analyses:NothingInterferes", *REVERSE[2:], "--examples", 0, code=1)[
        "findings"
    ]
    assert finding["instructions"] <= 4
    assert list(Path("findings").iterdir()) == [Path(finding["file"])]


def test_a_damaged_saved_finding_is_left_alone():
    Path("findings").mkdir()
    Path("findings/cut.hlo").write_text("ENTRY main {")
    result = run("fuzz", "--examples", 1)
    assert (result.returncode, "findings/cut.hlo:1:" in result.stderr) == (0, True)
    assert Path("findings/cut.hlo").read_text() == "ENTRY main {"


def test_reports_keep_an_analysis_words_as_text():
    options = ["--property", "answers", "--junit-xml", "out/run.xml", "--html", "out/run.html"]
    [finding] = fuzz("--analysis", "analyses:Raises", "--examples", 30, *options, code=1)["findings"]
    [failure] = ElementTree.parse("out/run.xml").iter("failure")
    assert "<script>" in failure.text
    page = Path("out/run.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert run("analyze", finding["file"]).returncode == 0


def test_the_page_marks_the_colliding_values_and_charts_them():
    Path("m.hlo").write_text("p = f32[4] parameter(0) a = negate(p) b = abs(p) c = add(a, b)")
    run("test", "m.hlo", "--analysis", "analyses:NothingInterferes", "--html", "run.html")
    page = Path("run.html").read_text()
    assert all(
        part in page for part in ('<mark class="victim">', '<mark class="intruder">', '<g class="victim">')
    )
    assert "://" not in page and "<script" not in page


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--analysis", "best"], "no analysis is named 'best'"),
        (["--analysis", "analyses:Absent"], "cannot load the analysis"),
        (["--analysis", "analyses:has"], "needs a method facts"),
        (["--analysis", "exec:./absent"], "absent"),
        (
            ["--against", "exec:true", "--seed", "1", "--examples", "4"],
            "is more than 1% and so no pass: agreement: exec:true crashes",
        ),
        (["--time", "nan"], "no number of seconds"),
        (["--shard", "3/2"], "I from 1 to N"),
        (["--baseline", "absent"], "no folder of findings"),
        (["--out", "analyses.py/findings"], "cannot save findings"),
        (["--from", "absent.hlo"], "cannot read the file"),
    ],
)
def test_a_run_that_cannot_start_says_why(options, words):
    result = run("fuzz", "--examples", 1, *options)
    assert (result.returncode, words in result.stderr, "Traceback" in result.stderr) == (2, True, False)
