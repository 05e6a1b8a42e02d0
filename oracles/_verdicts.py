"""What the oracle answers."""

from dataclasses import dataclass
from typing import Literal

from hlocheck.hlo import Instruction, Position

Status = Literal["safe", "unsafe", "unknown", "outside"]


class Undecided(Exception):
    """The oracle cannot answer. The message says why, and becomes the reason of an unknown verdict."""


@dataclass(frozen=True)
class Witness:
    """A run that goes wrong, as the executor replayed it.

    `intruder` overwrites what `source` wrote and `reader` needs. Each is `None` where the failure has no such
    part; a run whose result is spoiled has no reader. `order` lists what ran, up to the failure, and `inside`
    the fused instructions that lead to the read, if the reader overwrites its own operand.
    """

    text: str
    order: tuple[Instruction, ...] = ()
    source: Position | None = None
    intruder: Position | None = None
    reader: Instruction | None = None
    inside: tuple[Instruction, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """`outside` means that all that goes wrong is excused by the contract.

    `reason` explains `unknown` and `outside`. `premise` is whether the facts claimed anything to check.
    """

    status: Status
    witness: Witness | None = None
    reason: str = ""
    premise: bool = False
