"""The list of the compilers' bugs, and bug reports."""

import json

import pytest
from support import REPOSITORY, run

from hlocheck._compilers import known
from hlocheck.generators.programs import Argument, Program

HEADER = """\
# hlocheck finding, format 1
# UNSOUND storage: on gpu:a100, a dynamic-update-slice reads the array that it overwrites, in another
#   shape [listed bug window-of-a-view]
# A name with ```` in it is written over its operand.
# Pass: priority-fusion
# Found: seed 3, program 7
# Replay: hlocheck test f.py --compiler gpu
"""
SCRIPT = Program("return x\n", (Argument("x", (8,), "int32"),)).script


@pytest.mark.parametrize("bug", known.all_bugs(), ids=lambda bug: f"{bug.path.parent.name}-{bug.path.stem}")
def test_a_stored_finding_is_short_complete_and_in_the_docs(bug):
    program = Program.parse(bug.text)
    assert program.statements <= 8 and not program.edited
    assert program.compiler.startswith(bug.path.parent.name)
    assert all(map(bug.field, known.FIELDS))
    assert known.bugs_like(known.title_of(bug), bug.field("Pass")) == [bug]
    assert f"{bug.path.parent.name}/{bug.path.name})" in (REPOSITORY / "docs" / "compilers.md").read_text("utf-8")


def test_the_list_has_every_stored_finding():
    rows = [json.loads(line) for line in run("bugs", "--json").stdout.splitlines()]
    assert [row["file"] for row in rows] == [str(bug.path) for bug in known.all_bugs()]
    assert len({row["name"] for row in rows}) == len(rows) > 6
    assert "window-of-a-view: on gpu:h100, a dynamic-update-slice" in run("bugs").stdout


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_finding_prints_as_a_bug_report(tmp_path, line_end):
    (tmp_path / "f.py").write_text(HEADER + SCRIPT, newline=line_end)
    report = run("bugs", tmp_path / "f.py").stdout
    assert report.splitlines()[0] == (
        "# [XLA:GPU] A dynamic-update-slice reads the array that it overwrites, in another shape (priority-fusion)"
    )
    assert f"```python\n{SCRIPT}```" in report
    assert "`````text\nUNSOUND" in report and "Replay" not in report
    assert "It looks like the known bug `window-of-a-view`" in report


def test_a_known_bug_prints_by_its_name():
    assert "ShouldFuseInPlaceOp" in run("bugs", "window-of-a-view").stdout


def test_another_file_is_refused(tmp_path):
    (tmp_path / "f.py").write_text(SCRIPT)
    result = run("bugs", "f.py", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (2, "f.py:1:1: error: this is no finding of `hlocheck fuzz --compiler`\n")
