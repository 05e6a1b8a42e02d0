"""Value semantics: each instruction runs alone on copies of its operands, so nothing can be overwritten."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from hlocheck import hlo
from hlocheck._confirm.client import Array, Executable, dtype_of
from hlocheck._confirm.rewrite import for_the_client

Value = Any
"""An array, None for a token, or a tuple of values."""
Operation = Callable[[hlo.Instruction, list[Array]], list[Array]]
MAX_TRIPS = 10_000


class EndlessLoop(Exception):
    pass


def run_alone(instruction: hlo.Instruction, operands: list[Array]) -> list[Array]:
    """The arrays of an instruction's result from those of its operands, computed by XLA."""
    return _executable_of(instruction)(operands)


@cache
def _executable_of(instruction: hlo.Instruction) -> Executable:
    computation = hlo.Computation("alone")
    parameters = [
        computation.add(hlo.Instruction(f"operand.{n}", "parameter", operand.shape, number=n))
        for n, operand in enumerate(instruction.operands)
    ]
    computation.root = computation.add(instruction.clone(parameters, instruction.callees))
    computation.root.name = "result"
    module = hlo.Module("alone", [*dict.fromkeys(_callees(instruction)), computation], computation)
    return _compile(hlo.to_text(for_the_client(module)))


@cache
def _compile(text: str) -> Executable:
    return Executable(text, {})


def _callees(instruction: hlo.Instruction) -> Iterator[hlo.Computation]:
    for callee in instruction.callees:
        for inner in callee.instructions:
            yield from _callees(inner)
        yield callee


class Evaluation:
    """Of a row-major module. Control flow, fusions and tuples are interpreted. `operation` computes everything else."""

    def __init__(self, operation: Operation = run_alone, trips: int = MAX_TRIPS) -> None:
        self._operation = operation
        self._trips_left = trips

    def run(self, entry: hlo.Computation, inputs: Sequence[Array]) -> list[Array]:
        return list(_arrays(self._call(entry, inputs)))

    def _call(self, computation: hlo.Computation, arguments: Sequence[Value]) -> Value:
        values: dict[hlo.Instruction, Value] = {}
        for instruction in _needed(computation):
            if instruction.opcode == "parameter":
                values[instruction] = arguments[instruction.number]
            else:
                values[instruction] = self._step(instruction, [values[o] for o in instruction.operands])
        return values[computation.root]

    def _step(self, instruction: hlo.Instruction, operands: list[Value]) -> Value:
        match instruction.opcode:
            case "tuple":
                return tuple(operands)
            case "get-tuple-element":
                return operands[0][instruction.number]
            case "copy" | "opt-barrier" | "add-dependency" | "domain":
                return operands[0]
            case "bitcast" | "reshape":
                return (
                    operands[0]
                    .reshape(-1)
                    .view(dtype_of(instruction.shape))
                    .reshape(instruction.shape.dimensions)
                )
            case "after-all":
                return None
            case "fusion" | "call":
                return self._call(instruction.callees[0], operands)
            case "conditional":
                selector, last = operands[0], len(instruction.callees) - 1
                branch = int(not selector) if selector.dtype == bool else int(selector)
                branch = branch if 0 <= branch < last else last
                return self._call(instruction.callees[branch], [operands[1 + branch]])
            case "while":
                while self._call(instruction.condition, operands):
                    self._trips_left -= 1
                    if self._trips_left < 0:
                        raise EndlessLoop
                    operands = [self._call(instruction.body, operands)]
                return operands[0]
        results = self._operation(instruction, list(_arrays(tuple(operands))))
        return _assemble(instruction.shape, iter(results))


@cache
def _needed(computation: hlo.Computation) -> list[hlo.Instruction]:
    needed = {computation.root}
    for instruction in reversed(computation.instructions):
        if instruction in needed:
            needed.update(instruction.operands)
    return [instruction for instruction in computation.instructions if instruction in needed]


def _arrays(value: Value) -> Iterator[Array]:
    if isinstance(value, tuple):
        for element in value:
            yield from _arrays(element)
    elif value is not None:
        yield value


def _assemble(shape: hlo.Shape, arrays: Iterator[Array]) -> Value:
    if shape.is_tuple:
        return tuple(_assemble(element, arrays) for element in shape.elements)
    return next(arrays) if shape.is_array else None
