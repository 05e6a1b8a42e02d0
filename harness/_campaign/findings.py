"""A finding, and the self-contained file that holds it."""

from __future__ import annotations

import hashlib
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from hlocheck import hlo
from hlocheck._campaign.oddities import oddities_of
from hlocheck._modules.timeline import Timeline, timeline_of
from hlocheck._properties.outcome import Failure, key_of
from hlocheck.generators._features import features_of

FORMAT = 1
_TITLE = re.compile(r"//\s*hlocheck finding, format ([0-9]{1,9})")
_UNSHRUNK = "not shrunk"


@dataclass(frozen=True)
class Finding:
    """Plain data, so that it can go between processes and machines.

    `keys` are those of all the failures on the module, the reported one first. `shown` is the module that the
    message speaks of, if that is another: the plan, or the flattened module.
    """

    property: str
    kind: str
    message: str
    text: str
    instructions: int
    keys: tuple[str, ...]
    features: tuple[str, ...]
    origin: str = ""
    is_shrunk: bool = False
    shown: str = ""
    timeline: Timeline | None = None
    oddities: tuple[str, ...] = ()
    check: str = ""  # The property that was being checked, which for a crash is not `property`.
    is_self_inflicted: bool | None = None  # Whether the witness's reader overwrites its own operand.

    @staticmethod
    def of(module: hlo.Module, failures: list[Failure], origin: str, *, is_shrunk: bool) -> Finding:
        failure, text = failures[0], hlo.to_text(module)
        spoken_of, witness = failure._module or module, failure._witness
        shown = text if spoken_of is module else hlo.to_text(spoken_of)
        return Finding(
            failure.property,
            failure.kind,
            failure.message,
            text,
            module.instruction_count,
            tuple(dict.fromkeys(map(key_of, failures))),
            tuple(sorted(features_of(module))),
            origin,
            is_shrunk,
            "" if shown == text else shown,
            timeline_of(spoken_of, witness) if witness else None,
            tuple(sorted(oddities_of(module))),
            failure._check,
            witness.reader is witness.intruder.instruction if witness and witness.intruder else None,
        )


def headline(finding: Finding) -> str:
    return f"{finding.kind.upper()} {finding.property}: {finding.message.splitlines()[0]}"


def evidence(finding: Finding) -> list[str]:
    return finding.message.splitlines()[1:]


def file_name(finding: Finding) -> str:
    digest = hashlib.sha256(f"{finding.keys[0]}\n{finding.text}".encode()).hexdigest()
    return f"{finding.property}-{digest[:8]}.hlo"


def file_text(finding: Finding, replay: str) -> str:
    wrap = textwrap.TextWrapper(
        116, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    ).wrap
    header = [
        f"hlocheck finding, format {FORMAT}",
        *(part for line in (headline(finding), *evidence(finding)) for part in wrap(line)),
        *(["That speaks of this module, made from the one below:"] if finding.shown else []),
        *(f"  {line}" for line in finding.shown.splitlines() if line),
        f"Found: {finding.origin}{'' if finding.is_shrunk else f', {_UNSHRUNK}'}",
        f"Replay: {replay}",
    ]
    # Messages quote what an analysis printed, and nothing in that may end the comment.
    lines = ("".join(character if character.isprintable() else " " for character in line) for line in header)
    return "".join(f"// {line}\n" for line in lines) + finding.text


@dataclass(frozen=True)
class Saved:
    """A file to check again. Only its module counts: what it fails is found out afresh."""

    path: Path
    text: str

    def module(self) -> hlo.Module:
        title = _TITLE.match(self.text.lstrip())
        if title and int(title[1]) > FORMAT:
            raise hlo.HloError(
                f"{self.path}:1:1: error: a newer hlocheck wrote this finding; upgrade to read it"
            )
        return hlo.parse(self.text, str(self.path))

    @property
    def failed_property(self) -> str | None:
        headline = re.search(r"(?m)^// [A-Z]+ ([a-z-]+): ", self.text)
        return headline[1] if headline else None

    @property
    def origin(self) -> str:
        found = re.search(r"(?m)^// Found: (.*?)\s*$", self.text)
        return found[1].removesuffix(f", {_UNSHRUNK}") if found else f"in {self.path.name}"

    @property
    def is_shrunk(self) -> bool:
        return not re.search(rf"(?m)^// Found: .*, {_UNSHRUNK}\s*$", self.text)
