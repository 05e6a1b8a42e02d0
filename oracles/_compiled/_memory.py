"""Where each array lies: in the one piece of storage of its buffer, or where an assignment puts it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from hlocheck.hlo import Position
from hlocheck.oracles._compiled._assignment import Assignment, Slice, stored_bytes
from hlocheck.oracles._compiled._hazards import Hazard, Lead, certain
from hlocheck.oracles._compiled._origins import Origins
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._verdicts import Undecided
from hlocheck.oracles._witnesses import name_of

Pair = tuple[Position, Position]


class Memory:
    """Without an assignment, an allocation is only the number of a buffer. An empty array has no slice."""

    def __init__(
        self, origins: Origins, slices: Mapping[Position, Slice], assignment: Assignment | None = None
    ) -> None:
        self.origins, self.assignment = origins, assignment
        self._slices = slices

    def at(self, position: Position) -> Slice | None:
        origin = self.origins.held[position.instruction].get(position.index)
        return self._slices.get(origin) if origin else None

    def joined(self, pairs: Iterable[Pair]) -> Memory:
        """With the buffers of each pair made one."""
        leaders: dict[int, int] = {}

        def leader(buffer: int) -> int:
            while buffer in leaders:
                above = leaders[buffer]
                leaders[buffer] = leaders.get(above, above)
                buffer = above
            return buffer

        for a, b in ((self.at(a), self.at(b)) for a, b in pairs):
            if a and b and (first := leader(a.allocation)) != (second := leader(b.allocation)):
                leaders[max(first, second)] = min(first, second)
        moved = {
            origin: Slice(leader(place.allocation), 0, place.size)
            for origin, place in self._slices.items()
            if place.allocation in leaders
        }
        return Memory(self.origins, {**self._slices, **moved})


def in_buffers(semantics: Semantics) -> Memory:
    """Arrays share storage only where control flow, an update in place or the alias config says so."""
    origins = Origins(semantics)
    everything = dict.fromkeys([*origins.writes, *(tie.merge for tie in origins.ties)])
    apart = {o: Slice(n, 0, size) for n, o in enumerate(everything) if (size := _size(o))}
    ties = [(tie.merge, tie.source) for tie in origins.ties]
    return Memory(origins, apart).joined([*ties, *_updates(semantics, origins), *_aliases(semantics)])


def as_assigned(semantics: Semantics, assignment: Assignment) -> Memory:
    """Raises `Undecided` unless the assignment has a place for each array of the module."""
    origins = Origins(semantics)
    # XLA lists no value where it passes another on: at a merge that needs no phi, or at some updates.
    passed_on = dict([*_updates(semantics, origins), *((t.merge, t.source) for t in reversed(origins.ties))])
    slices: dict[Position, Slice] = {}
    for origin in filter(_size, [*origins.writes, *(tie.merge for tie in origins.ties)]):
        named = origin
        while not (place := slices.get(named) or _listed(assignment, named)) and named in passed_on:
            named = origins.of(passed_on[named])
        if place is None:
            raise Undecided(f"the buffer assignment has no place for {name_of(named)}")
        slices[origin] = place._replace(size=max(place.size, _size(origin)))
    memory = Memory(origins, slices, assignment)
    for instruction, held in origins.held.items():
        for position in (Position(instruction, index) for index in held):
            listed, place = _listed(assignment, position), memory.at(position)
            if listed and place and not listed.starts_with(place):
                raise Undecided(
                    f"{name_of(position)} has a place of its own, but is modelled as moving nothing"
                )
    return memory


def misassigned(semantics: Semantics, memory: Memory) -> Iterator[Lead]:
    """What is wrong with an assignment whatever the order."""
    for number, (text, position, other) in enumerate(_faults(semantics, memory)):
        yield certain(
            ("assignment", number), Hazard(text, source=position, intruder=other, kind="assignment")
        )


def _faults(semantics: Semantics, memory: Memory) -> Iterator[tuple[str, Position, Position | None]]:
    if (assignment := memory.assignment) is None:
        return
    for write in memory.origins.writes:
        if not (place := memory.at(write)):
            continue
        name, allocation = name_of(write), assignment.allocations[place.allocation]
        if (listed := _listed(assignment, write)) and listed.size < _size(write):
            yield f"{name} takes {_size(write)} bytes, but is given {listed.size}.", write, None
        if place.end > allocation.size:
            yield f"{name} lies in {place}, which has only {allocation.size} bytes.", write, None
        own = (write.instruction.number, write.index)
        if write.instruction.opcode == "parameter" and (allocation.parameter != own or place.offset):
            yield (
                f"The parameter {name} is looked for in {place}, where the caller does not put it.",
                write,
                None,
            )

    # A back end copies the operand of any other update that it finds apart from its result.
    promised = [p for p in _updates(semantics, memory.origins) if p[0].instruction.operand_aliases]
    demands = [
        *((f"The {t.caller.opcode} {t.caller.name}", t.merge, t.source) for t in memory.origins.ties),
        *((f"The aliasing annotation of {a.instruction.name}", a, b) for a, b in promised),
        *(("The module's input_output_alias", a, b) for a, b in _aliases(semantics)),
    ]
    for demander, a, b in demands:
        if (here := memory.at(a)) and (there := memory.at(b)) and not here.starts_with(there):
            text = f"{demander} needs {name_of(a)} and {name_of(b)} in one place, but they lie in {here} and {there}."
            yield text, a, b

    root = semantics.module.entry.root
    for result in (memory.origins.of(Position(root, index)) for index in root.shape.array_indices):
        if (place := memory.at(result)) and assignment.allocations[place.allocation].is_temporary:
            yield f"The module returns {name_of(result)} in {place}, which is temporary.", result, None


def _size(position: Position) -> int:
    """An array of unbounded size has at least a byte."""
    shape = position.shape
    return 1 if min(shape.dimensions, default=0) < 0 else stored_bytes(shape)


def _listed(assignment: Assignment, position: Position) -> Slice | None:
    return assignment.slices.get((position.instruction.name, position.index))


def _updates(semantics: Semantics, origins: Origins) -> Iterator[Pair]:
    for updater in origins.held:
        for output, (number, index) in semantics.updates(updater).items():
            yield Position(updater, output), Position(updater.operands[number], index)


def _aliases(semantics: Semantics) -> Iterator[Pair]:
    entry = semantics.module.entry
    for output, number, index, _ in semantics.module.alias_config:
        for inner in entry.root.shape.at(output).array_indices:
            yield Position(entry.root, output + inner), Position(entry.parameters[number], index + inner)
