"""What checking one input gives."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from hlocheck import hlo

if TYPE_CHECKING:
    from hlocheck._subjects.passes import PassRun
    from hlocheck.oracles import Witness

Kind = Literal["unsound", "crash", "timeout", "malformed", "mismatch"]
"""From the most severe to the least."""


class Listing(NamedTuple):
    """A labelled text that a report prints beside the input, such as what a pass made of it."""

    title: str
    text: str


@dataclass(frozen=True)
class Failure:
    """One property that a subject fails on an input.

    `message` says so in a sentence, and gives the evidence on further lines. `module` is the module that it speaks
    of, which for a plan is the one with copies. An unsound failure has a `witness`: a run of it that goes wrong.
    `guilty_pass` names the compiler pass at fault, if that is known.
    """

    property: str
    kind: Kind
    message: str
    _detail: str = ""  # What tells this failure from others of its property, in words that fit any input.
    _check: str = ""  # The property that was being checked; a crash in any of them fails `answers`.
    witness: Witness | None = field(default=None, repr=False)
    module: hlo.Module | None = field(default=None, repr=False)
    guilty_pass: str = ""
    _needs_patch: bool = field(default=False, repr=False)  # Whether the subject passes without its patch.
    _pair: tuple[str, ...] = field(default=(), repr=False)  # The values that two analyses disagree about.
    _listings: tuple[Listing, ...] = field(default=(), repr=False)
    _pass_run: PassRun | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.kind.upper()} {self.property}: {self.message}"


def key_of(failure: Failure) -> str:
    """Failures with one key may have one cause."""
    return "/".join([failure.property, failure.kind, *filter(None, [failure.guilty_pass]), failure._detail])


def gist(message: str) -> str:
    """A message's first line, without the names, numbers and quotations that vary with the input."""
    words = re.sub(r"'[^']*'|\"[^\"]*\"", "", message.partition("\n")[0]).split()
    return " ".join([word for word in words if len(word) > 2 and not re.search(r"[0-9/{%]", word)][:12])


@dataclass
class Outcome:
    """What checking one module gave: its `failures`, and the reason for each property that has no verdict.

    A property is `undecided` if the judge could not tell, `skipped` if the subject does not offer what it needs, and
    `outside_contract` if the module breaks an assumption that the subject may make. None of these is a pass.
    """

    failures: list[Failure] = field(default_factory=list)
    undecided: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    outside_contract: dict[str, str] = field(default_factory=dict)
    _checked: set[str] = field(default_factory=set, repr=False)
    # The properties for which there was something to refute.
    _premises: set[str] = field(default_factory=set, repr=False)
    # The subject never offered to take such an input, so skipping it is no refusal.
    _is_out_of_scope: bool = field(default=False, repr=False)
    # Whatever else a subject counts. A run sums these over its inputs.
    _counts: dict[str, float] = field(default_factory=dict, repr=False)
    # An exception in hlocheck itself, with its last frames.
    _own_error: str = field(default="", repr=False)


def passed_properties(outcome: Outcome) -> frozenset[str]:
    """The properties that were checked and decided, and hold."""
    failed = {name for failure in outcome.failures for name in (failure.property, failure._check)}
    return frozenset(outcome._checked - outcome.undecided.keys() - failed)
