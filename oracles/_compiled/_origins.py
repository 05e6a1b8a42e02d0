"""Whose storage each array position names, and which storage control flow ties together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hlocheck.hlo import Computation, Index, Instruction, Position
from hlocheck.oracles._effects import is_tuple_select
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._verdicts import Undecided

_Held = dict[Index, Position]


class Tie(NamedTuple):
    """`caller` moves nothing, so it needs `source` and `merge` to be one piece of storage."""

    caller: Instruction
    merge: Position
    source: Position


class Origins:
    """An origin is a write, or a *merge*: a callee's parameter, or the result of a while or conditional.

    Covers the instructions that run on buffers. The first tie of a merge is to an earlier origin.
    """

    def __init__(self, semantics: Semantics) -> None:
        self._semantics = semantics
        self.held: dict[Instruction, _Held] = {}
        self.writes: list[Position] = []
        self.ties: list[Tie] = []
        self.workers: list[Instruction] = []
        """The instructions that write."""
        entry = semantics.module.entry
        self.writes += [Position(p, index) for p in entry.parameters for index in p.shape.array_indices]
        self._visit(entry)

    def of(self, position: Position) -> Position:
        return self.held[position.instruction][position.index]

    def _visit(self, computation: Computation) -> _Held:
        for instruction in computation.instructions:
            self.held[instruction] = self._find(instruction, [self.held[o] for o in instruction.operands])
        return self.held[computation.root]

    def _find(self, instruction: Instruction, operands: list[_Held]) -> _Held:
        match instruction.opcode:
            case "parameter":
                return _own(instruction)
            case "call":
                return self._call(instruction, instruction.callees[0], operands)
            case "while":
                self._tie(instruction, instruction, operands[0])
                self._call(instruction, instruction.condition, operands)
                self._tie(instruction, instruction, self._call(instruction, instruction.body, operands))
                return _own(instruction)
            case "conditional":
                for branch, argument in zip(instruction.callees, operands[1:], strict=True):
                    self._tie(instruction, instruction, self._call(instruction, branch, [argument]))
                return _own(instruction)
        if is_tuple_select(instruction):
            raise Undecided(f"{instruction.name} selects between tuples, so its arrays have no one place")
        forwards, writes, _ = self._semantics.effects(instruction)
        held = {index: operands[number][inner] for index, (number, inner) in forwards.items()}
        if writes:
            self.workers.append(instruction)
            held |= {index: Position(instruction, index) for index in writes}
            self.writes += [held[index] for index in writes]
        if instruction.opcode == "async-start":
            result = self._call(instruction, instruction.callees[0], operands)
            held |= {(1, *index): origin for index, origin in result.items()}
        return held

    def _call(self, caller: Instruction, callee: Computation, arguments: Sequence[_Held]) -> _Held:
        for parameter, argument in zip(callee.parameters, arguments, strict=True):
            self._tie(caller, parameter, argument)
        return self._visit(callee)

    def _tie(self, caller: Instruction, holder: Instruction, sources: _Held) -> None:
        self.ties += [Tie(caller, Position(holder, index), source) for index, source in sources.items()]


def _own(instruction: Instruction) -> _Held:
    return {index: Position(instruction, index) for index in instruction.shape.array_indices}
