"""Why each copy is there. A copy is needed if a module without it alone has a new hazard."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from hlocheck.hlo import CallGraph, Computation, Instruction, Module, Position, flatten
from hlocheck.oracles._elements import Surroundings, same_storage, stored_bytes, trip_count
from hlocheck.oracles._judge import Targets
from hlocheck.oracles._removal import CopyRemoval, copied_pairs
from hlocheck.oracles._reordering import Reordering, applied, reordering_for, written_orders
from hlocheck.oracles._verdicts import Witness

_REORDERING_WORK = 50_000
"""Instructions to judge in all while trying other orders, the dearest copies first."""
_MOST_CLOBBERS_REORDERED = 32


@dataclass(frozen=True)
class Copy:
    """`trips` is the product of the trip counts of the loops around it, summed over its computation's callers.

    A trip count that is not known counts as 1.

    `reason` is the witness's text if there is one. `reordering` would make a needed copy needless.
    """

    instruction: Instruction
    size: int
    trips: int
    knows_trips: bool
    verdict: Literal["needed", "needless", "unknown"] = "unknown"
    reason: str = ""
    witness: Witness | None = None
    reordering: Reordering | None = None


class CopyReport(NamedTuple):
    """`copies` has the dearest first. All of `together` can go at once, and no other needless copy with them."""

    copies: list[Copy]
    together: list[Instruction]


def judge_copies(module: Module, target: Targets = None) -> CopyReport:
    """With each buffer one piece of storage: an assignment would not outlast a removal."""
    remover = _Remover(module, target)
    copies = [remover.judge(copy) for copy in sorted(remover.copies(), key=lambda c: -c.size * c.trips)]
    needless = (copy.instruction for copy in copies if copy.verdict == "needless")
    return CopyReport(copies, [copy for copy in needless if remover.remove_if_safe(copy)])


class _Remover:
    """A copy in a shared computation has a clone for each caller, and they can only go together."""

    def __init__(self, module: Module, target: Targets) -> None:
        self._module, self._target = flatten(module), target
        self._removal, self._surroundings = CopyRemoval(self._module, target), Surroundings(self._module)
        self._tries = max(2, _REORDERING_WORK // self._module.instruction_count)
        self._calls = CallGraph(self._module)
        self._clones: dict[Instruction, list[Instruction]] = {}
        pending = [(module.entry, self._module.entry)]
        for written, flat in pending:
            for original, clone in zip(written.instructions, flat.instructions, strict=True):
                callees = zip(original.callees, clone.callees, strict=True)
                pending += [pair for pair in callees if self._calls.runs_on_buffers(pair[1])]
                if original.opcode == "copy" or copied_pairs(original):
                    self._clones.setdefault(original, []).append(clone)
        self._trips = cache(self._count_trips)

    def copies(self) -> Iterator[Copy]:
        for copy, clones in self._clones.items():
            size = sum(stored_bytes(result.shape) for result, _ in copied_pairs(copy))
            trips, are_known = zip(*(self._trips(clone.parent) for clone in clones), strict=True)
            yield Copy(copy, size, sum(trips), all(are_known))

    def _count_trips(self, computation: Computation) -> tuple[int, bool]:
        if computation is self._module.entry:
            return 1, True
        caller = self._calls.callers(computation)[0]
        trips, is_known = self._trips(caller.parent)
        if caller.opcode != "while":
            return trips, is_known
        own = trip_count(caller, self._surroundings)
        return (
            (trips, False) if own is None else (trips * (own + (computation is caller.condition)), is_known)
        )

    def judge(self, copy: Copy) -> Copy:
        instruction = copy.instruction
        for result, source in copied_pairs(instruction):
            if not same_storage(result.shape, source.shape):
                reason = f"It changes the layout or memory space, from {_shown(source)} to {_shown(result)}."
                return replace(copy, verdict="needed", reason=reason)
        verdict = self._removal.without(*self._clones[instruction])
        if verdict.witness:
            reason = verdict.witness.text
            reordering = self._reordering(instruction) if verdict.witness.kind == "clobber" else None
            return replace(
                copy, verdict="needed", reason=reason, witness=verdict.witness, reordering=reordering
            )
        if verdict.status == "unknown":
            return replace(copy, reason=verdict.reason)
        return replace(copy, verdict="needless", reason=self._caveat(instruction))

    def remove_if_safe(self, copy: Instruction) -> bool:
        is_safe = self._removal.without(*self._clones[copy]).status == "safe"
        if is_safe:
            self._removal.remove(*self._clones[copy])
        return is_safe

    def _reordering(self, copy: Instruction) -> Reordering | None:
        """One that is tried out: with it, and without the copy, the whole module is safe."""
        clone, *further = self._clones[copy]
        found = (
            list(islice(self._removal.conflicts(clone), _MOST_CLOBBERS_REORDERED)) if self._tries > 0 else []
        )
        if further or not (reordering := reordering_for(self._calls, found)):
            return None
        for order in written_orders(reordering):
            self._tries -= 1
            with applied(reordering, order):
                removal = CopyRemoval(self._module, self._target)
                if removal.without(clone).status == removal.as_it_is().status == "safe":
                    return reordering
        return None

    def _caveat(self, copy: Instruction) -> str:
        if self._removal.as_it_is(*self._clones[copy]).status != "safe":
            return "Its buffers are not shown to be safe with it either: see `hlocheck check`."
        if self._removal.joins_results(*self._clones[copy]):
            return "No read would be spoiled, but XLA gives each result of a module storage of its own."
        return ""


def _shown(position: Position) -> str:
    shape = position.shape
    return str(replace(shape, layout=shape.layout or ",".join(map(str, shape.minor_to_major))))
