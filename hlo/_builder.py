"""Modules from Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hlocheck.hlo._alias_config import Alias, AliasConfig
from hlocheck.hlo._ir import Computation, Instruction, Module
from hlocheck.hlo._names import Names
from hlocheck.hlo._shapes import Shape


class Builder:
    """Builds one computation. `nested` starts another of the same module, and `module` ends them all."""

    def __init__(self, name: str = "main") -> None:
        self._names = Names([name])
        self._finished: list[Computation] = []
        self._computation = Computation(name)

    def nested(self, name: str) -> Builder:
        other = Builder(self._names.fresh(name))
        other._names, other._finished = self._names, self._finished
        return other

    def add(
        self,
        opcode: str,
        shape: Shape,
        operands: Iterable[Instruction] = (),
        *,
        callees: Sequence[Computation] = (),
        after: Iterable[Instruction] = (),
        name: str | None = None,
        **attributes: str,
    ) -> Instruction:
        """Append an instruction, with control edges from those in `after`."""
        instruction = Instruction(
            self._names.fresh(name or opcode), opcode, shape, operands, attributes, tuple(callees)
        )
        for earlier in after:
            self._computation.add_control_edge(earlier, instruction)
        return self._computation.add(instruction)

    def parameter(self, shape: Shape, name: str = "p") -> Instruction:
        number = len(self._computation.parameters)
        return self._computation.add(Instruction(self._names.fresh(name), "parameter", shape, number=number))

    def constant(self, shape: Shape, literal: str, name: str = "k") -> Instruction:
        return self._computation.add(Instruction(self._names.fresh(name), "constant", shape, literal=literal))

    def tuple(self, elements: Sequence[Instruction], name: str = "t") -> Instruction:
        return self.add("tuple", Shape.tuple_of(element.shape for element in elements), elements, name=name)

    def get_tuple_element(self, operand: Instruction, index: int, name: str = "g") -> Instruction:
        element = self.add("get-tuple-element", operand.shape.elements[index], [operand], name=name)
        element.number = index
        return element

    def finish(self, root: Instruction | None = None) -> Computation:
        """End the computation. Its root is the last instruction unless given."""
        self._computation.root = root or self._computation.instructions[-1]
        self._finished.append(self._computation)
        return self._computation

    def module(
        self,
        root: Instruction | None = None,
        *,
        name: str = "m",
        aliases: Iterable[Alias] = (),
        is_scheduled: bool = False,
    ) -> Module:
        """End this computation as the entry of a module. `verify` checks the result."""
        entry = self.finish(root)
        return Module(
            name, self._finished, entry, is_scheduled=is_scheduled, alias_config=AliasConfig(aliases)
        )
