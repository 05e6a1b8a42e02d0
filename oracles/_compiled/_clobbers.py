"""Hazards between instructions: a write that can come between another write and a read of it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from hlocheck.hlo import Index, Instruction, Position
from hlocheck.oracles._collisions import Collision, Order, Suspect, collisions
from hlocheck.oracles._compiled._assignment import Slice
from hlocheck.oracles._compiled._hazards import Hazard, Lead
from hlocheck.oracles._compiled._local import shared_bytes
from hlocheck.oracles._compiled._memory import Memory
from hlocheck.oracles._effects import Effects, Slot
from hlocheck.oracles._elements import spoiled_element
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._unrolling import Unrolling, Write
from hlocheck.oracles._witnesses import name_of, replay

TRIPS = 2


class Clobber(NamedTuple):
    """The key of a collision, on whichever trips."""

    reader: Instruction | None
    slot: Slot
    intruder: Position


def clobbers(
    semantics: Semantics, memory: Memory, allocations: Container[int] | None = None
) -> Iterator[Lead]:
    """In these allocations, or in all. `_local` judges an instruction against its own operands."""
    order = order_of(_without_idle_copies(semantics, memory))
    unrolling = order.unrolling
    suspects = order.suspects(rivals_of(unrolling.writes, memory, allocations), _always)
    while collision := next(collisions(order, suspects, _always), None):
        key = Clobber(collision.read.reader, collision.read.slot, collision.intruder.position)
        yield Lead(key, partial(_replay, order, memory, collision))
        settled = sum(write.sources for write in unrolling.writes if write.position == key.intruder)
        suspects = [
            Suspect(read, source, left)
            for read, source, intruders in suspects
            if (left := intruders & ~settled if (read.reader, read.slot) == key[:2] else intruders)
        ]


def order_of(semantics: Semantics) -> Order:
    return Order(Unrolling(semantics, TRIPS), "sequential" if semantics.module.is_scheduled else "dependency")


def copied_slots(instruction: Instruction) -> dict[Index, Slot]:
    """Each output with the slot that it is a copy of, if the instruction does nothing but copy arrays."""
    if instruction.opcode == "copy":
        return {} if instruction.shape.is_tuple else {(): (0, ())}
    if instruction.opcode == "copy-start":
        return {(0, *index): (0, index) for index in instruction.operands[0].shape.array_indices}
    if instruction.opcode != "fusion":
        return {}
    root = instruction.callees[0].root
    parts = {(n,): part for n, part in enumerate(root.operands)} if root.opcode == "tuple" else {(): root}
    if not all(
        p.opcode == "copy" and p.shape.is_array and p.operands[0].opcode == "parameter"
        for p in parts.values()
    ):
        return {}
    return {index: (part.operands[0].number, ()) for index, part in parts.items()}


def copied_pairs(instruction: Instruction) -> list[tuple[Position, Position]]:
    return [
        (Position(instruction, output), Position(instruction.operands[number], index))
        for output, (number, index) in copied_slots(instruction).items()
    ]


def idle_copies(memory: Memory) -> list[Instruction]:
    """A copy onto its own source changes nothing, so it spoils no read."""
    return [
        worker
        for worker in memory.origins.workers
        if (pairs := copied_pairs(worker))
        and all(memory.at(a) == memory.at(b) and is_same_layout(a, b) for a, b in pairs)
    ]


def _without_idle_copies(semantics: Semantics, memory: Memory) -> Semantics:
    idle = {i: _forwarding(semantics.effects(i), copied_slots(i)) for i in idle_copies(memory)}
    effects: Callable[[Instruction], Effects] = semantics.effects
    changed = copy(semantics)
    changed.effects = lambda instruction: idle.get(instruction) or effects(instruction)  # type: ignore[assignment]
    return changed


def _forwarding(effects: Effects, slots: dict[Index, Slot]) -> Effects:
    return Effects({**effects.forwards, **slots}, tuple(i for i in effects.writes if i not in slots))


def is_same_layout(a: Position, b: Position) -> bool:
    """Memory space included."""
    first, second = (
        (s.minor_to_major, s.layout.partition(":")[2].replace("S(0)", "")) for s in (a.shape, b.shape)
    )
    return first == second


def _always(*_: object) -> bool:
    return True


def rivals_of(writes: Sequence[Write], memory: Memory, allocations: Container[int] | None) -> list[int]:
    """For each write, those that overlap it: they start before it ends, and end after it starts."""
    places = [memory.at(write.position) for write in writes]
    by_allocation: dict[int, dict[Slice, int]] = {}
    for write, place in zip(writes, places, strict=True):
        if place and (allocations is None or place.allocation in allocations):
            writes_to = by_allocation.setdefault(place.allocation, {})
            writes_to[place] = writes_to.get(place, 0) | write.sources
    rivals: dict[Slice | None, int] = {}
    for writes_to in by_allocation.values():
        by_start, by_end = sorted(writes_to), sorted(writes_to, key=lambda place: place.end)
        started, ended = ([0, *accumulate(map(writes_to.__getitem__, s), or_)] for s in (by_start, by_end))
        for place in writes_to:
            begun = started[bisect_left(by_start, place.end, key=lambda other: other.offset)]
            rivals[place] = begun & ~ended[bisect_right(by_end, place.offset, key=lambda other: other.end)]
    return [rivals.get(place, 0) for place in places]


def _replay(order: Order, memory: Memory, collision: Collision) -> Hazard:
    read, _, intruder, _ = collision
    here, there = memory.at(read.position), memory.at(intruder.position)
    assert here and there
    byte = Slice(here.allocation, max(here.offset, there.offset), 1)

    def cells(position: Position) -> list[Slice]:
        return [byte] if (place := memory.at(position)) and place.overlaps(byte) else []

    semantics = order.unrolling.semantics
    witness = replay(semantics, order.name, collision, cells, _always)
    text = witness.text.removesuffix(".") + shared_bytes(memory, here, there) + "."
    element = spoiled_element(
        read.position,
        read.reader,
        read.slot[0],
        intruder.position,
        there.offset - here.offset,
        semantics.module,
    )
    if element:
        text += f" One element that is spoiled is {name_of(read.position)}[{','.join(map(str, element))}]."
    return Hazard(text, witness.order, witness.source, witness.intruder, witness.reader)
