"""One unrolling that serves many questions about a module's copies."""

from __future__ import annotations

from collections.abc import Container

from hlocheck.oracles._compiled._clobbers import copied_slots, idle_copies, order_of, rivals_of
from hlocheck.oracles._compiled._memory import Memory
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._unrolling import members


class Survey:
    """Clears storage by order alone, where `clobbers` would unroll the module anew and find no suspect."""

    def __init__(self, semantics: Semantics) -> None:
        self._order = order_of(semantics)
        self._flows = {(read.step, read.slot): read.flow for read in self._order.unrolling.reads}

    def clears(self, memory: Memory, allocations: Container[int]) -> bool:
        order, unrolling, idle = self._order, self._order.unrolling, set(idle_copies(memory))
        rivals = rivals_of(unrolling.writes, memory, allocations)
        passed_on: dict[int, int] = {}
        inside = unwritten = 0

        def sources_behind(sources: int) -> int:
            found = sources & ~unwritten
            for number in members(sources & unwritten):
                found |= passed_on[number]
            return found

        for write in (write for write in unrolling.writes if rivals[write.number]):
            inside |= write.sources
            writer, index = write.position
            if writer in idle and (slot := copied_slots(writer).get(index)):
                passed_on[write.number] = sources_behind(self._flows[write.step, slot].sources)
                unwritten |= write.sources
        for read in unrolling.reads:
            if not read.flow.sources & inside or read.reader in idle:
                continue
            harmless = unwritten | order.at[read.step] | order.after[read.step]
            harmless |= unrolling.excluded_by(read.guard)
            for source in (unrolling.writes[number] for number in members(sources_behind(read.flow.sources))):
                earlier = source.sources | order.before[source.step] | unrolling.excluded_by(source.guard)
                if rivals[source.number] & ~(harmless | earlier):
                    return False
        return True
