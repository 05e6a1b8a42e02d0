"""Other orders of a computation, in which some reads come before a write."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hlocheck.hlo import CallGraph, Instruction


class Reordering(NamedTuple):
    """`readers` are to run before `writer`. All are in one computation."""

    readers: tuple[Instruction, ...]
    writer: Instruction


def reordering_for(
    calls: CallGraph, found: Sequence[tuple[Instruction | None, Instruction]]
) -> Reordering | None:
    """The one move that would put all these reads first, unless a read needs the write or is the result's."""
    pairs = [_side_by_side(calls, reader, writer) if reader else None for reader, writer in found]
    if not pairs or None in pairs:
        return None
    readers, writers = (dict.fromkeys(side) for side in zip(*filter(None, pairs), strict=True))
    # Later writers may wait for the first, and are then held back with it.
    writer = min(writers, key=lambda i: i.parent.instructions.index(i))
    if any(i.parent is not writer.parent for i in (*readers, *writers)) or writer in _closure(
        readers, _earlier
    ):
        return None
    return Reordering(tuple(sorted(readers, key=writer.parent.instructions.index)), writer)


def written_orders(reordering: Reordering) -> Iterator[list[Instruction]]:
    """With the readers and what they need moved up; then with the writer and what needs it moved down."""
    readers, writer = reordering
    instructions = writer.parent.instructions
    first, last = instructions.index(writer), instructions.index(readers[-1]) + 1
    needed, waiting = _closure(readers, _earlier), _closure([writer], _later)
    for is_late in (lambda i: i not in needed), waiting.__contains__:
        yield (
            instructions[:first]
            + sorted(instructions[first:last], key=is_late)
            + instructions[max(first, last) :]
        )


@contextmanager
def applied(reordering: Reordering, order: list[Instruction]) -> Iterator[None]:
    """For a while, the computation has this written order, and control edges from the readers to the writer."""
    readers, writer = reordering
    computation, original = writer.parent, writer.parent.instructions
    added = [reader for reader in readers if reader not in writer.control_predecessors]
    computation.instructions = order
    for reader in added:
        computation.add_control_edge(reader, writer)
    try:
        yield
    finally:
        computation.instructions = original
        for reader in added:
            computation.remove_control_edge(reader, writer)


def _side_by_side(calls: CallGraph, a: Instruction, b: Instruction) -> tuple[Instruction, Instruction] | None:
    """The two, or their callers, in the innermost computation that holds both."""
    around_b = {outer.parent: outer for outer in _with_callers(calls, b)}
    outer_a = next(outer for outer in _with_callers(calls, a) if outer.parent in around_b)
    return None if outer_a is around_b[outer_a.parent] else (outer_a, around_b[outer_a.parent])


def _with_callers(calls: CallGraph, instruction: Instruction) -> Iterator[Instruction]:
    yield instruction
    while callers := calls.callers(instruction.parent):
        yield (instruction := callers[0])


def _earlier(instruction: Instruction) -> Iterable[Instruction]:
    return *instruction.operands, *instruction.control_predecessors


def _later(instruction: Instruction) -> Iterable[Instruction]:
    return *instruction.users, *instruction.control_successors


def _closure(
    first: Iterable[Instruction], neighbours: Callable[[Instruction], Iterable[Instruction]]
) -> set[Instruction]:
    reached = set(first)
    pending = list(reached)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending += new
    return reached
