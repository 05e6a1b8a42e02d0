"""What can be wrong with a compiled module."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hlocheck.oracles._verdicts import Undecided, Verdict, Witness

Kind = Literal["clobber", "in-place", "element-order", "outputs-overlap", "read-only", "assignment"]
"""docs/dumps.md defines these."""


@dataclass(frozen=True)
class Hazard(Witness):
    kind: Kind = "clobber"


class Lead(NamedTuple):
    """Something wrong or in doubt. It has the same `key` whatever else is wrong.

    `witness` replays it, which is dear, or raises `Undecided`.
    """

    key: Hashable
    witness: Callable[[], Hazard]


def certain(key: Hashable, hazard: Hazard) -> Lead:
    return Lead(key, lambda: hazard)


def doubtful(key: Hashable, reason: str) -> Lead:
    def give_up() -> Hazard:
        raise Undecided(reason)

    return Lead(key, give_up)


def verdict_of(leads: Iterable[Lead]) -> Verdict:
    """One hazard outweighs any doubt."""
    doubts = []
    try:
        for lead in leads:
            try:
                return Verdict("unsafe", lead.witness())
            except Undecided as error:
                doubts.append(str(error))
    except Undecided as error:
        doubts.append(str(error))
    return Verdict("unknown", reason=doubts[0]) if doubts else Verdict("safe")
