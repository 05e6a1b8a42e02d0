"""The bugs that campaigns have found in the compilers: one stored finding for each root cause."""

import re
from functools import cache

from hlocheck._campaign.findings import Saved
from hlocheck._compilers import BASELINES
from hlocheck._compilers.properties import COMPILES
from hlocheck.generators.programs import Program
from hlocheck.hlo._text.files import read_text

FIELDS = ("Pass", "Rule", "Versions", "Evidence", "Public")
"""What the header of a stored finding says."""


@cache
def all_bugs() -> list[Saved]:
    return [
        Saved(path, read_text(path)) for folder in BASELINES.values() for path in sorted(folder.glob("*.py"))
    ]


def title_of(bug: Saved) -> str:
    """Such as `on cpu, two results of one scatter lie in one buffer`."""
    return bug.text.splitlines()[1].partition(": ")[2]


def bugs_like(title: str, guilty_pass: str, program: Program) -> list[Saved]:
    """The known bugs with this pass and title, on whichever device of the back end.

    Where several have both, the flags that the program needs tell them apart. A failure of the compiler is known
    by its message alone, since the pass that notices it varies with the version.
    """
    alike = [
        bug
        for bug in all_bugs()
        if _without_device(title_of(bug)) == _without_device(title)
        and (bug.field("Pass") == guilty_pass or bug.failed_property == COMPILES)
    ]
    return [bug for bug in alike if Program.parse(bug.text).options == program.options] or alike


def _without_device(title: str) -> str:
    return re.sub(r"^on gpu:\w+", "on gpu", title)
