"""Why each copy is there. A copy is needed if a module without it alone has a new hazard."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import Literal, NamedTuple

from hlocheck.hlo import CallGraph, Computation, Instruction, Module, Position, flatten
from hlocheck.oracles._compiled._assignment import stored_bytes
from hlocheck.oracles._compiled._clobbers import Clobber, copied_pairs, is_same_layout
from hlocheck.oracles._compiled._hazards import Lead, verdict_of
from hlocheck.oracles._compiled._memory import Memory, in_buffers
from hlocheck.oracles._compiled._questions import buffers_at, leads, semantics_for
from hlocheck.oracles._compiled._reordering import Reordering, applied, reordering_for, written_orders
from hlocheck.oracles._compiled._survey import Survey
from hlocheck.oracles._elements import trip_count
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._verdicts import Undecided, Witness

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


def judge_copies(module: Module) -> CopyReport:
    """With each buffer one piece of storage: an assignment would not outlast a removal."""
    remover = _Remover(module)
    copies = [remover.judge(copy) for copy in sorted(remover.copies(), key=lambda c: -c.size * c.trips)]
    together: list[Instruction] = []
    for candidate in (copy.instruction for copy in copies if copy.verdict == "needless"):
        if not together or remover.can_remove(candidate, together):
            together.append(candidate)
    return CopyReport(copies, together)


class _Remover:
    """A copy in a shared computation has a clone for each caller, and they can only go together."""

    def __init__(self, module: Module) -> None:
        self._module = flatten(module)
        self._calls = CallGraph(self._module)
        self._clones: dict[Instruction, list[Instruction]] = {}
        pending = [(module.entry, self._module.entry)]
        for written, flat in pending:
            for original, clone in zip(written.instructions, flat.instructions, strict=True):
                callees = zip(original.callees, clone.callees, strict=True)
                pending += [pair for pair in callees if self._calls.runs_on_buffers(pair[1])]
                if original.opcode == "copy" or copied_pairs(original):
                    self._clones.setdefault(original, []).append(clone)
        self._known = cache(self._find_known)
        self._trips = cache(self._count_trips)

    @cached_property
    def _semantics(self) -> Semantics:
        return semantics_for(self._module)

    @cached_property
    def _memory(self) -> Memory:
        return in_buffers(self._semantics)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._semantics)

    def copies(self) -> Iterator[Copy]:
        for copy, clones in self._clones.items():
            size = sum(stored_bytes(result.shape) for result, _ in copied_pairs(copy))
            trips, are_known = zip(*(self._trips(clone.parent) for clone in clones), strict=True)
            yield Copy(copy, size, sum(trips), all(are_known))

    def _pairs(self, *copies: Instruction) -> list[tuple[Position, Position]]:
        return [pair for copy in copies for clone in self._clones[copy] for pair in copied_pairs(clone)]

    def _count_trips(self, computation: Computation) -> tuple[int, bool]:
        if computation is self._module.entry:
            return 1, True
        caller = self._calls.callers(computation)[0]
        trips, is_known = self._trips(caller.parent)
        if caller.opcode != "while":
            return trips, is_known
        own = trip_count(caller, self._module)
        return (
            (trips, False) if own is None else (trips * (own + (computation is caller.condition)), is_known)
        )

    def judge(self, copy: Copy) -> Copy:
        instruction = copy.instruction
        for result, source in copied_pairs(instruction):
            if not is_same_layout(result, source):
                reason = f"It changes the layout or memory space, from {_shown(source)} to {_shown(result)}."
                return replace(copy, verdict="needed", reason=reason)
        verdict = verdict_of(self._new_leads(instruction))
        if verdict.witness:
            reason = verdict.witness.text
            reordering = self._reordering(instruction)
            return replace(
                copy, verdict="needed", reason=reason, witness=verdict.witness, reordering=reordering
            )
        if verdict.status == "unknown":
            return replace(copy, reason=verdict.reason)
        return replace(copy, verdict="needless", reason=self._caveat(instruction))

    def can_remove(self, copy: Instruction, others: Sequence[Instruction]) -> bool:
        try:
            return next(self._new_leads(copy, others), None) is None
        except Undecided:
            return False

    def _new_leads(self, copy: Instruction, others: Sequence[Instruction] = ()) -> Iterator[Lead]:
        """What is wrong in the copy's buffers once it and the others are gone, and was not before."""
        removed = {clone for gone in (copy, *others) for clone in self._clones[gone]}
        pairs = self._pairs(copy, *others)
        memory = self._memory.joined(pairs)
        joined = buffers_at(memory, [result for result, _ in self._pairs(copy)])
        parts = buffers_at(
            self._memory, [p for pair in pairs for p in pair if buffers_at(memory, [p]) & joined]
        )
        for lead in leads(self._semantics, memory, joined, removed, self._survey):
            if not any(lead.key in self._known(part) for part in parts):
                yield lead

    def _find_known(self, buffer: int) -> set[Hashable]:
        if self._is_sound:
            return set()
        return {lead.key for lead in leads(self._semantics, self._memory, {buffer}, (), self._survey)}

    @cached_property
    def _is_sound(self) -> bool:
        return next(leads(self._semantics, self._memory), None) is None

    def _reordering(self, copy: Instruction) -> Reordering | None:
        """One that is tried out: with it, and without the copy, the whole module is safe."""
        clone, *further = self._clones[copy]
        if further:
            return None
        try:
            keys = [lead.key for lead in islice(self._new_leads(copy), _MOST_CLOBBERS_REORDERED)]
            found = [key for key in keys if isinstance(key, Clobber)]
            if len(found) < len(keys) or not (reordering := reordering_for(self._calls, found)):
                return None
            memory = self._memory.joined(copied_pairs(clone))
            for order in written_orders(reordering):
                with applied(reordering, order):
                    if next(leads(self._semantics, memory, None, {clone}), None) is None:
                        return reordering
        except Undecided:
            pass
        return None

    def _caveat(self, copy: Instruction) -> str:
        pairs = self._pairs(copy)
        if any(
            self._known(buffer) for buffer in buffers_at(self._memory, [p for pair in pairs for p in pair])
        ):
            return "Its buffers are not shown to be safe with it either: see `hlocheck check`."
        if self._shared_results(self._memory.joined(pairs)) > self._shared_results(self._memory):
            return "No read would be spoiled, but XLA gives each result of a module storage of its own."
        return ""

    def _shared_results(self, memory: Memory) -> int:
        """How many results lie on another, on a constant, or on a parameter that they are not aliased with."""
        root, aliased = self._module.entry.root, self._module.alias_config.aliased_parameter
        given = [w for w in memory.origins.writes if w.instruction.opcode in ("constant", "parameter")]
        results = [Position(root, index) for index in root.shape.array_indices if not aliased(index)]
        return len(results) - len(buffers_at(memory, results) - buffers_at(memory, given))


def _shown(position: Position) -> str:
    shape = position.shape
    return str(replace(shape, layout=shape.layout or ",".join(map(str, shape.minor_to_major))))
