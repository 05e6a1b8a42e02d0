"""Facts speak in names; this finds the values and the buffers at a position."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property

from hlocheck.hlo import Facts, Index, Instruction, Position
from hlocheck.oracles._unrolling import Unrolling
from hlocheck.oracles._verdicts import Undecided


def position_names(instruction: Instruction) -> dict[Index, str]:
    if not instruction.shape.is_tuple:
        return {(): instruction.path + "{}"}
    path = instruction.path
    return {index: f"{path}{{{','.join(map(str, index))}}}" for index in instruction.shape.indices}


class FactsIndex:
    """A buffer goes by the name of its first value."""

    def __init__(self, facts: Facts, names: Callable[[Instruction], Mapping[Index, str]]) -> None:
        self.facts = facts
        self.names = names
        self.held: dict[str, list[str]] = {}
        """The values at each position."""
        for name, value in facts.values.items():
            for position in value.positions:
                self.held.setdefault(position, []).append(name)

    @cached_property
    def _shared(self) -> dict[str, Sequence[str]]:
        if self.facts.buffers is None:
            raise Undecided("the facts have no buffers")
        return {value: buffer for buffer in self.facts.buffers for value in buffer}

    def sharing_with(self, value: str) -> Sequence[str]:
        """The values of the buffer that this one is in."""
        return self._shared.get(value) or (value,)

    def buffer_of(self, value: str) -> str:
        return self.sharing_with(value)[0]

    def values_at(self, position: Position) -> Sequence[str]:
        name = self.names(position.instruction)[position.index]
        return (name,) if name in self.facts.values else self.held.get(name, ())


class Storage:
    """Where an unrolling's writes go, given a cell for each value."""

    def __init__(self, unrolling: Unrolling, index: FactsIndex, cell_of: Callable[[str], Hashable]) -> None:
        self._index = index
        self._cell_of = cell_of
        self._known: dict[Position, Sequence[Hashable]] = {}
        self.writes_to: dict[Hashable, int] = {}
        self.cell_of_write: list[Hashable] = []
        """`None` for a write that the facts have no value for."""
        for write in unrolling.writes:
            cells = self.cells_at(write.position)
            self.cell_of_write.append(cells[0] if cells else None)
            if cells:
                self.writes_to[cells[0]] = self.writes_to.get(cells[0], 0) | write.sources

    def cells_at(self, position: Position) -> Sequence[Hashable]:
        cells = self._known.get(position)
        if cells is None:
            cells = self._known[position] = [
                self._cell_of(value) for value in self._index.values_at(position)
            ]
        return cells

    def rivals(self, by_cell: Mapping[Hashable, int]) -> list[int]:
        return [by_cell.get(cell, 0) for cell in self.cell_of_write]
