"""Which copies can go, judged from one set of facts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hlocheck.hlo import CallGraph, Instruction, Position
from hlocheck.planning._survey import Survey


@dataclass(eq=False)
class Content:
    """A value together with its removed copies, which live on in its storage. `names[0]` is the original."""

    names: list[str]
    bits: int
    rivals: int
    cell: Cell


@dataclass(eq=False)
class Cell:
    """A buffer, with the others that removed copies have joined to it."""

    contents: list[Content] = field(default_factory=list)
    bits: int = 0
    is_read_only: bool = False
    is_output: bool = False


class Coalescer:
    """Removing a copy joins two cells, and makes its source and its result one content.

    The facts stay true of the module with fewer copies, because removal keeps every order, and a content is
    live wherever one of its values was.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._call_graph = CallGraph(survey.module)
        self._read_only = survey.read_only_values()
        root = survey.module.entry.root
        self._outputs = {
            v for index in root.shape.array_indices for v in survey.values_at(Position(root, index))
        }
        self._contents: dict[str, Content] = {}

    def needless(self, copies: Sequence[Instruction]) -> list[Instruction]:
        """Those that can all go together. One removal can enable another, so passes repeat."""
        copies = self.in_order(copies)
        removed: dict[Instruction, None] = {}
        while newly := self.one_pass([copy for copy in copies if copy not in removed]):
            removed.update(dict.fromkeys(newly))
        return list(removed)

    def in_order(self, copies: Sequence[Instruction]) -> list[Instruction]:
        """A value that is two outputs should stay in the aliased one: one copy is then enough."""
        return sorted(copies, key=self._is_unaliased_output)

    def one_pass(self, copies: Sequence[Instruction]) -> list[Instruction]:
        return [copy for copy in copies if self._try_to_remove(copy)]

    def can_join(self, copy: Instruction, source: Content, result: Content) -> bool:
        if source.cell.is_output and result.cell.is_output:
            return False
        if result.cell.is_read_only:
            return False
        if source.cell.is_read_only and (result.cell.is_output or len(result.cell.contents) > 1):
            return False
        return not any(self.clashes(copy, source, result))

    def clashes(
        self, copy: Instruction, source: Content, result: Content
    ) -> Iterator[tuple[Content, Content]]:
        """The contents of the source's cell and of the result's that cannot be in one."""
        for theirs in result.cell.contents:
            rivals = theirs.rivals & source.cell.bits
            if not rivals:
                continue
            harmless = [source, *self._written_before(copy)] if theirs is result else []
            for ours in source.cell.contents:
                if ours.bits & rivals and ours not in harmless:
                    yield ours, theirs

    def content_at(self, position: Position) -> Content | None:
        values = self.survey.values_at(position)
        if len(values) != 1:
            return None
        if values[0] not in self._contents:
            self._open_cell(self.survey.members(self.survey.buffer_of(values[0])))
        return self._contents.get(values[0])

    def _is_unaliased_output(self, copy: Instruction) -> bool:
        result = self.content_at(Position(copy))
        return result is not None and result.cell.is_output and len(result.cell.contents) == 1

    def _written_before(self, copy: Instruction) -> Iterator[Content | None]:
        """The initial values of the loops in whose conditions the copy is.

        They interfere with all that a condition writes, but a removed copy writes nothing.
        """
        computation = copy.parent
        while callers := self._call_graph.callers(computation):
            caller = callers[0]
            if caller.opcode == "while" and computation is caller.condition:
                initial = caller.operands[0]
                yield from (self.content_at(Position(initial, index)) for index in initial.shape.indices)
            computation = caller.parent

    def _try_to_remove(self, copy: Instruction) -> bool:
        source, result = self.content_at(Position(copy.operands[0])), self.content_at(Position(copy))
        if source is None or result is None:
            return False
        if source.cell is not result.cell:
            if not self.can_join(copy, source, result):
                return False
            _absorb(source.cell, result.cell)
        if source is not result:
            source.cell.contents.remove(result)
            source.names += result.names
            source.bits |= result.bits
            source.rivals |= result.rivals
            self._contents.update(dict.fromkeys(result.names, source))
        return True

    def _open_cell(self, values: Sequence[str]) -> None:
        cell = Cell(
            is_read_only=not self._read_only.isdisjoint(values),
            is_output=not self._outputs.isdisjoint(values),
        )
        for value in values:
            if value not in self._contents:
                content = self._contents[value] = Content(
                    [value], self.survey.bit(value), self.survey.row(value), cell
                )
                cell.contents.append(content)
                cell.bits |= content.bits


def _absorb(cell: Cell, other: Cell) -> None:
    for content in other.contents:
        content.cell = cell
    cell.contents += other.contents
    cell.bits |= other.bits
    cell.is_read_only |= other.is_read_only
    cell.is_output |= other.is_output
