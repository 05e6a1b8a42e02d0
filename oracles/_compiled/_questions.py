"""The questions about a whole module. It must be flat."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator
from itertools import chain, combinations

from hlocheck.hlo import CallGraph, Instruction, Module, Position
from hlocheck.oracles._compiled._assignment import Assignment
from hlocheck.oracles._compiled._clobbers import clobbers
from hlocheck.oracles._compiled._hazards import Lead, verdict_of
from hlocheck.oracles._compiled._local import in_flight, on_read_only, outputs_overlap, over_operands, within
from hlocheck.oracles._compiled._memory import Memory, as_assigned, in_buffers, misassigned
from hlocheck.oracles._compiled._survey import Survey
from hlocheck.oracles._compiled._versions import NewerSemantics, newly_in_place
from hlocheck.oracles._elements import Overlap
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._verdicts import Verdict


def judge(module: Module, assignment: Assignment | None = None) -> Verdict:
    """Is every run right, under the module's schedule or else in every legal order?

    Without an assignment, each buffer is one piece of storage. The witness is a `Hazard`.
    """

    def question() -> Iterator[Lead]:
        semantics = semantics_for(module) if assignment is None else Semantics(module)
        memory = in_buffers(semantics) if assignment is None else as_assigned(semantics, assignment)
        yield from leads(semantics, memory)
        yield from misassigned(semantics, memory)

    return verdict_of(question())


def beyond_repair(module: Module) -> Verdict:
    """Is an update in place wrong even if each operand is a copy of its own?"""

    def question() -> Iterator[Lead]:
        semantics = NewerSemantics(module) if newly_in_place(module) else Semantics(module)
        calls = CallGraph(module)
        for computation in filter(calls.runs_on_buffers, module.computations):
            for updater in computation.instructions:
                updates = [
                    (o, slot)
                    for o, slot in semantics.updates(updater).items()
                    if updater.shape.at(o).byte_size
                ]
                for (a, slot), (b, other) in combinations(updates, 2):
                    if slot == other:
                        yield outputs_overlap(updater, a, b)
                yield from over_operands(semantics, updater, [Overlap(o, *slot) for o, slot in updates])

    return verdict_of(question())


def judge_sharing(module: Module, a: Position, b: Position) -> Verdict:
    """What goes wrong because the buffers of two arrays are one piece of storage? They may be one already."""

    def question() -> Iterator[Lead]:
        semantics = Semantics(module)
        memory = in_buffers(semantics)
        buffers = buffers_at(memory, (a, b))
        if len(buffers) == 1:
            return (yield from leads(semantics, memory, buffers))
        known = {lead.key for lead in leads(semantics, memory, buffers)}
        yield from (
            lead for lead in leads(semantics, memory.joined([(a, b)]), buffers) if lead.key not in known
        )

    return verdict_of(question())


def semantics_for(module: Module) -> Semantics:
    """Those of newer versions of XLA, unless the module lacks the copies that these would have inserted."""
    if outputs := newly_in_place(module):
        newer = NewerSemantics(module)
        memory = in_buffers(newer)
        buffers = buffers_at(
            memory, [output for output in outputs if output.instruction in memory.origins.held]
        )
        writes = [write for write in memory.origins.writes if buffers_at(memory, [write]) & buffers]
        if not any(chain(on_read_only(module, memory, writes), clobbers(newer, memory, buffers))):
            return newer
    return Semantics(module)


def buffers_at(memory: Memory, positions: Collection[Position]) -> set[int]:
    return {place.allocation for place in map(memory.at, positions) if place}


def leads(
    semantics: Semantics,
    memory: Memory,
    allocations: Container[int] | None = None,
    removed: Container[Instruction] = (),
    survey: Survey | None = None,
) -> Iterator[Lead]:
    """All that is wrong in these allocations, or in any, if the copies `removed` write nothing."""
    writes = [
        write
        for write in memory.origins.writes
        if (place := memory.at(write))
        and (allocations is None or place.allocation in allocations)
        and write.instruction not in removed
    ]
    for worker in dict.fromkeys(write.instruction for write in writes):
        if worker.opcode != "parameter":
            yield from within(semantics, memory, worker)
    yield from in_flight(memory, writes)
    yield from on_read_only(semantics.module, memory, writes)
    if survey is None or allocations is None or not survey.clears(memory, allocations):
        yield from clobbers(semantics, memory, allocations)
