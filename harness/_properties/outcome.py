"""What checking one module gives."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from hlocheck import hlo

if TYPE_CHECKING:
    from hlocheck.oracles import Witness

Kind = Literal["crash", "timeout", "malformed", "unsound", "mismatch"]


@dataclass(frozen=True)
class Failure:
    """One property that an analysis fails on a module. `message` gives the evidence in words."""

    property: str
    kind: Kind
    message: str
    _detail: str = ""  # What tells this failure from others of its property, in words that fit any module.
    _check: str = ""  # The property that was being checked; a crash in any of them fails `answers`.
    _witness: Witness | None = field(default=None, repr=False)
    _module: hlo.Module | None = field(default=None, repr=False)  # What the message speaks of: maybe a plan.

    def __str__(self) -> str:
        return f"{self.kind.upper()} {self.property}: {self.message}"


def key_of(failure: Failure) -> str:
    """Failures with one key may have one cause."""
    return f"{failure.property}/{failure.kind}/{failure._detail}"


def gist(message: str) -> str:
    """A message's first line, without the names, numbers and quotations that vary with the module."""
    words = re.sub(r"'[^']*'|\"[^\"]*\"", "", message.partition("\n")[0]).split()
    return " ".join([word for word in words if len(word) > 2 and not re.search(r"[0-9/{]", word)][:12])


@dataclass
class Outcome:
    """`undecided` and `skipped` give a reason for each property. Neither is a pass."""

    failures: list[Failure] = field(default_factory=list)
    undecided: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    outside_contract: dict[str, str] = field(default_factory=dict)
    _checked: set[str] = field(default_factory=set, repr=False)
    _premises: set[str] = field(
        default_factory=set, repr=False
    )  # Those for which there was something to refute.
    _precision: tuple[int, int] = field(default=(0, 0), repr=False)
