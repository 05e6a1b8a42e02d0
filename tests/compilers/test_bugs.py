"""The list of the compilers' bugs, and bug reports."""

import json

import pytest
from support import REPOSITORY, run

from hlocheck._compilers import known
from hlocheck.generators.programs import Program


@pytest.mark.parametrize("bug", known.all_bugs(), ids=lambda bug: f"{bug.path.parent.name}-{bug.path.stem}")
def test_a_stored_finding_is_short_complete_and_in_the_docs(bug):
    program = Program.parse(bug.text)
    assert program.statements <= 8 and not program.edited
    assert program.compiler.startswith(bug.path.parent.name)
    assert all(map(bug.field, known.FIELDS))
    assert known.bugs_like(known.title_of(bug), bug.field("Pass"), program) == [bug]
    docs = "".join(page.read_text("utf-8") for page in (REPOSITORY / "docs").glob("*.md"))
    assert f"{bug.path.parent.name}/{bug.path.name})" in docs


def test_the_list_has_every_stored_finding():
    rows = [json.loads(line) for line in run("bugs", "--json").stdout.splitlines()]
    assert [row["file"] for row in rows] == [str(bug.path) for bug in known.all_bugs()]
    assert len({row["name"] for row in rows}) == len(rows) > 6
    assert "window-of-a-view: on gpu:h100, a dynamic-update-slice" in run("bugs").stdout


@pytest.mark.gpu
def test_a_finding_prints_as_a_bug_report():
    [bug] = [bug for bug in known.all_bugs() if bug.path.stem == "window-of-a-view"]
    report = run("export", bug.path, "--compiler", "gpu", "--timeout", 200).stdout
    assert f"```python\n{Program.parse(bug.text).script}```" in report
    assert "```sh\npython storage-" in report
    assert "- Guilty pass: priority-fusion\n" in report and "ShouldFuseInPlaceOp" in report
