"""An analysis's facts about one module, looked up by position."""

from collections.abc import Iterable, Sequence

from hlocheck.hlo import Facts, Instruction, Module, OrderingName, Position, Unsupported


class Survey:
    """Nothing here trusts the facts to be right or complete. A buffer is named by its first value."""

    def __init__(self, module: Module, facts: Facts, ordering: OrderingName) -> None:
        interference = facts.interference.get(ordering)
        if facts.buffers is None or interference is None or interference.rows is None:
            raise Unsupported(f"planning needs buffers and the interfering pairs of the {ordering} ordering")
        self.module = module
        self.facts = facts
        self._values_at: dict[str, list[str]] = {}
        for name, value in facts.values.items():
            for position in value.positions:
                self._values_at.setdefault(position, []).append(name)
        self._buffer_of = {value: buffer[0] for buffer in facts.buffers for value in buffer}
        self._members = {buffer[0]: buffer for buffer in facts.buffers if buffer}
        self._numbers = dict(interference.numbers)
        self._rows = interference.rows
        self._uncompared = -1 << len(self._rows)

    def values_at(self, position: Position) -> Sequence[str]:
        return self._values_at.get(str(position), ())

    def buffers_at(self, position: Position) -> set[str]:
        return set(map(self.buffer_of, self.values_at(position)))

    def buffer_of(self, value: str) -> str:
        return self._buffer_of.get(value, value)

    def members(self, buffer: str) -> Sequence[str]:
        return self._members.get(buffer, (buffer,))

    def defined_by(self, instructions: Iterable[Instruction]) -> list[str]:
        """The array values that these instructions define."""
        return [name for name in array_names(instructions) if name in self.facts.values]

    def held_by(self, instructions: Iterable[Instruction]) -> set[str]:
        """The array values at these instructions."""
        return {value for name in array_names(instructions) for value in self._values_at.get(name, ())}

    def is_compared(self, value: str) -> bool:
        return self._numbers.get(value, len(self._rows)) < len(self._rows)

    def bit(self, value: str) -> int:
        """The value's place in a row."""
        return 1 << self._numbers.setdefault(value, len(self._numbers))

    def row(self, value: str) -> int:
        """The values that interfere with this one. One that was not compared interferes with all."""
        return self._rows[self._numbers[value]] | self._uncompared if self.is_compared(value) else -1

    def read_only_values(self) -> set[str]:
        """The arrays of constants, and of the entry's parameters unless they are donated."""
        module = self.module
        parameters = module.entry.parameters
        donated = {
            str(Position(parameters[alias.parameter_number], alias.parameter_index))
            for alias in module.alias_config
        }
        constants = [instruction for instruction in module.instructions() if instruction.opcode == "constant"]
        return set(array_names([*parameters, *constants])) - donated


def array_names(instructions: Iterable[Instruction]) -> list[str]:
    return [str(Position(i, index)) for i in instructions for index in i.shape.array_indices]
