"""The bugs that campaigns have found in the compilers: one stored finding for each root cause."""

import re
from functools import cache
from pathlib import Path

from hlocheck._campaign.findings import Saved
from hlocheck.hlo import HloError
from hlocheck.hlo._text.files import read_text

BASELINES = {f"jaxlib-{back_end}": Path(__file__).with_name("bugs") / back_end for back_end in ("gpu", "cpu")}
FIELDS = ("Pass", "Rule", "Versions", "Evidence", "Public")
"""What the header of a stored finding says."""


@cache
def all_bugs() -> list[Saved]:
    return [
        Saved(path, read_text(path)) for folder in BASELINES.values() for path in sorted(folder.glob("*.py"))
    ]


def finding_named(name: str) -> Saved:
    """The finding in this file, or else the known bug of this name."""
    listed = None if Path(name).exists() else next((bug for bug in all_bugs() if bug.path.stem == name), None)
    finding = listed or Saved(Path(name), read_text(name))
    finding.require_known_format()
    if not title_of(finding):
        raise HloError(f"{name}:1:1: error: this is no finding of `hlocheck fuzz --compiler`")
    return finding


def title_of(finding: Saved) -> str:
    """Such as `on cpu, two results of one scatter lie in one buffer`."""
    title = re.search(r"(?m)^# [A-Z]+ [a-z]+: (on .*(?:\n#   \S.*)*)", finding.text.replace("\r\n", "\n"))
    return title[1].replace("\n#  ", "").partition(" [")[0] if title else ""


def bugs_like(title: str, guilty_pass: str) -> list[Saved]:
    """The known bugs with this pass and title, on whichever device of the back end."""
    return [
        bug
        for bug in all_bugs()
        if bug.field("Pass") == guilty_pass and _without_device(title_of(bug)) == _without_device(title)
    ]


def _without_device(title: str) -> str:
    return re.sub(r"^on gpu:\w+", "on gpu", title)
