"""Buffers: values that four rules force into the same storage."""

from collections.abc import Iterator, Sequence

from hlocheck import hlo
from hlocheck.hlo import Buffer, CanShareBuffer, Index, Instruction, Position, Use, Value
from hlocheck.reference._in_place import InPlacePair, in_place_pairs
from hlocheck.reference._sharing import opcode_allows_sharing


class Aliases(hlo.Aliases):
    """Which values share a buffer, worked out straight from the rules."""

    def __init__(self, dataflow: hlo.Dataflow, *, can_share_buffer: CanShareBuffer | None = None) -> None:
        super().__init__(dataflow, can_share_buffer=can_share_buffer)
        companions = {value: {value} for value in dataflow.values}
        for positions in self._colocated():
            values = [value for position in positions for value in dataflow.value_set(*position)]
            merged = {companion for value in values for companion in companions[value]}
            companions.update(dict.fromkeys(merged, merged))

        members: dict[frozenset[Value], list[Value]] = {}
        for value in dataflow.values:
            members.setdefault(frozenset(companions[value]), []).append(value)
        self._buffers = [
            Buffer(buffer_id, tuple(values)) for buffer_id, values in enumerate(members.values())
        ]
        self._buffer_of = {value: buffer for buffer in self._buffers for value in buffer.values}

    def _colocated(self) -> Iterator[list[Position]]:
        """Groups of positions whose values share a buffer."""
        entry = self.dataflow.module.entry
        for output_index, number, parameter_index, _ in self.dataflow.module.alias_config:
            yield [Position(entry.root, output_index), Position(entry.parameters[number], parameter_index)]
        for instruction in self.dataflow.module.instructions():
            if others := self._same_storage_as(instruction):
                for index in instruction.shape.indices:
                    yield [Position(holder, index) for holder in (instruction, *others)]
            for use, index in self.in_place_pairs(instruction):
                yield [use.position, Position(instruction, index)]

    def _same_storage_as(self, instruction: Instruction) -> list[Instruction]:
        """A loop keeps its state in one place, and all branches leave their result in one."""
        if instruction.opcode == "while":
            body, condition = instruction.body, instruction.condition
            return [instruction.operands[0], condition.parameters[0], body.parameters[0], body.root]
        if instruction.opcode == "conditional":
            return [branch.root for branch in instruction.callees]
        return []

    @property
    def buffers(self) -> Sequence[Buffer]:
        return self._buffers

    def buffer_of(self, value: Value) -> Buffer:
        return self._buffer_of[value]

    def in_place_pairs(self, instruction: Instruction) -> Sequence[InPlacePair]:
        return in_place_pairs(instruction)

    def can_share(self, use: Use, output_index: Index = ()) -> bool:
        output = Position(use.instruction, output_index)
        if use.position.instruction.opcode == "constant":
            return False
        same_shape = use.position.shape == output.shape
        if same_shape and self._becomes_in_place(use, output_index):
            return True
        if self.can_share_buffer and (hint := self.can_share_buffer(use, output)) is not None:
            return hint
        return same_shape and opcode_allows_sharing(use, output_index, self.dataflow)

    def _becomes_in_place(self, use: Use, output_index: Index) -> bool:
        """Whether the used value is updated into this output, through this operand slot or another."""
        used = set(self.dataflow.value_set(*use.position))
        return any(
            index == output_index and not used.isdisjoint(self.dataflow.value_set(*updated.position))
            for updated, index in self.in_place_pairs(use.instruction)
        )
