"""The text of XLA's buffer assignment, and the order of instructions that it was made for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from hlocheck.hlo import Allocation, BufferAssignment, Index, Instruction, Module, Slice, SourceError

_INDEX = r"\{(?P<index>(?:\d{1,9},? ?)*)\}"
# Old versions print an address after the number.
_ALLOCATION = re.compile(
    r"allocation (?P<number>\d{1,9}):(?: 0x\w+,)? size (?P<size>\d{1,19})(?P<traits>[,:].*)"
)
_PARAMETER = re.compile(rf", parameter (?P<number>\d{{1,9}})(?:, shape \|.*?\|)? at ShapeIndex {_INDEX}")
_VALUE = re.compile(
    rf"value: <\d+ %?(?P<name>[^\s{{>]+) ?(?:{_INDEX})?[^>]*> "
    r"\(size=(?P<size>\d{1,19}), ?offset=(?P<offset>\d{1,19})\): (?P<shape>.*)"
)
_SAYS_NOTHING_NEW = re.compile(
    r"BufferAssignment:|reused by buffers of a different color:|value: <[^>]*> \(color=-?\d+\)"
)
_LATER_SECTION = re.compile(r"Total bytes used|Used values:|HloLiveRange|BufferAssignment stats")
_SEQUENCE = re.compile(r"InstructionSequence:\s*((?:\d+:\S+\s+)*)")
_ARRAY = re.compile(r"(\w+)\[([\d,]*)\]")

Key = tuple[str, Index]
"""A value, by its instruction's name and its index."""


class Listing(NamedTuple):
    """`shapes` has the text of each value's shape. If it `is_guessed`, some values may be wrongly named."""

    assignment: BufferAssignment
    shapes: dict[Key, str]
    is_guessed: bool = False


def parse_assignment(text: str, path: str) -> Listing:
    allocations: dict[int, Allocation] = {}
    slices: dict[Key, Slice] = {}
    shapes: dict[Key, str] = {}
    number = None
    for offset, line in _lines(text):
        if _LATER_SECTION.match(line):
            break
        if match := _ALLOCATION.fullmatch(line):
            number = int(match["number"])
            if number in allocations:
                raise SourceError.at(f"allocation {number} is listed twice", path, text, offset)
            allocations[number] = _allocation(int(match["size"]), match["traits"])
        elif number is not None and (match := _VALUE.fullmatch(line)):
            value = (match["name"], _index(match["index"]))
            if value in slices:
                raise SourceError.at(f"this value of {match['name']} is listed twice", path, text, offset)
            slices[value], shapes[value] = (
                Slice(number, int(match["offset"]), int(match["size"])),
                match["shape"],
            )
        elif not _SAYS_NOTHING_NEW.fullmatch(line):
            cause = (
                "expected `allocation N: size N, ...:`, or under one `value: <...> (size=N,offset=N): SHAPE`"
            )
            raise SourceError.at(cause, path, text, offset)
    return Listing(BufferAssignment(allocations, slices), shapes)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for match in re.finditer(r"\S[^\r\n]*", text):
        if not match[0].startswith(("//", "#")):
            yield match.start(), " ".join(match[0].split())


def _allocation(size: int, traits: str) -> Allocation:
    parameter = _PARAMETER.search(traits)
    return Allocation(
        size,
        is_temporary=", preallocated-temp" in traits,
        parameter=(int(parameter["number"]), _index(parameter["index"])) if parameter else None,
    )


def _index(numbers: str | None) -> Index:
    return tuple(map(int, re.findall(r"\d+", numbers or "")))


def array_in(shape_text: str) -> tuple[str, tuple[int, ...]] | None:
    """The element type and dimensions, unless the shape is a tuple, a token or dynamic."""
    array = _ARRAY.match(shape_text)
    return (array[1], _index(array[2])) if array and array[1] != "token" else None


def mismatch(listing: Listing, module: Module) -> str | None:
    """A sign that the assignment was made for another module, as in a folder that several runs wrote to."""
    instructions = {instruction.name: instruction for instruction in module.instructions()}
    for (name, index), text in listing.shapes.items():
        if name not in instructions or index not in instructions[name].shape.subshapes:
            return f"it has a value of {name}, which the module has not"
        shape, listed = instructions[name].shape.at(index), array_in(text)
        if listed and listed != (shape.element_type, shape.dimensions):
            return f"it gives {name} the shape {text}, not {shape}"
    return None


def adopt_sequence(module: Module, text: str) -> None:
    """Schedule the module by the `InstructionSequence` in the text, if there is a legal one.

    Early versions for the CPU keep the schedule out of the module.
    """
    if not (match := _SEQUENCE.search(text)):
        return
    times = {name: int(time) for time, name in re.findall(r"(\d{1,19}):(\S+)", match[1])}
    orders: list[list[Instruction]] = []
    for computation in module.computations:
        if computation is module.entry or computation.root.name in times:
            if not all(
                i.name in times and all(times.get(o.name, -1) < times[i.name] for o in i.operands)
                for i in computation.instructions
            ):
                return
            orders.append(computation.instructions)
    for instructions in orders:
        instructions.sort(key=lambda instruction: times[instruction.name])
    module.is_scheduled = True
