"""Which reads are *aligned*: they need each place of an operand only for the same place of an output.

An aligned read is over before that place is written, so the output may lie exactly on the operand.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hlocheck.hlo import Index, Instruction, Shape
from hlocheck.oracles._effects import Slot, needed_slots
from hlocheck.oracles._in_place import updates_of
from hlocheck.oracles._opcodes import ELEMENTWISE

_PLUMBING = ("tuple", "get-tuple-element")


class _Frame(NamedTuple):
    """How an array's elements map to places in an output. `starts` marks the update of a window."""

    dimensions: tuple[int, ...]
    minor_to_major: tuple[int, ...]
    tiles: str
    starts: tuple[Instruction, ...] | None = None


def aligned_reads(instruction: Instruction) -> set[tuple[Slot, Index]]:
    """Each slot with the outputs that may lie on it."""
    if instruction.opcode == "fusion":
        return _aligned_in_fusion(instruction)
    pairs = {(slot, output) for output, slot in updates_of(instruction).items()}
    for output in instruction.shape.array_indices:
        written = instruction.shape.at(output)
        for number in _same_element_operands(instruction, output) or _overwritable_operands(
            instruction, output
        ):
            if _same_places(instruction.operands[number].shape, written):
                pairs.add(((number, ()), output))
    return pairs


def _same_element_operands(instruction: Instruction, output: Index) -> range:
    """The operands of which element j of this output needs only element j, if their dimensions are its own."""
    opcode = instruction.opcode
    if opcode == "map":
        dimensions = instruction.integers("dimensions")
        return range(len(instruction.operands) if dimensions == sorted(dimensions) else 0)
    if opcode in ELEMENTWISE:
        return range(len(instruction.operands))
    if opcode == "scatter":
        return range(len(instruction.operands) // 2)
    if opcode in ("all-reduce", "all-reduce-start"):
        return _own_operand(output)
    return range(opcode in ("dynamic-update-slice", "set-dimension-size"))


def _overwritable_operands(instruction: Instruction, output: Index) -> range:
    """Back ends sort and solve in the output, after copying the operand there unless it is there already."""
    if instruction.opcode == "sort":
        return _own_operand(output)
    return range(1, 2) if instruction.opcode == "triangular-solve" else range(0)


def _own_operand(output: Index) -> range:
    number = output[0] if output else 0
    return range(number, number + 1)


def _frame(shape: Shape) -> _Frame:
    order = tuple(d for d in shape.minor_to_major if shape.dimensions[d] != 1)
    tiles = shape.layout.partition(":")[2].partition("S(")[0]
    return _Frame(shape.dimensions, order, tiles)


def _same_places(a: Shape, b: Shape) -> bool:
    return a is b or (a.is_array and a.element_bytes == b.element_bytes and _frame(a) == _frame(b))


def _aligned_in_fusion(fusion: Instruction) -> set[tuple[Slot, Index]]:
    """One loop makes all outputs, so a slot is aligned only if every path from it to every output is."""
    outputs = fusion.shape.array_indices
    frames = {output: _frames_read(fusion, output, _frame(fusion.shape.at(output))) for output in outputs}
    pairs = set()
    for slot in {slot for read in frames.values() for slot in read}:
        if any(
            frame is None or frame.starts is not None
            for read in frames.values()
            for frame in read.get(slot, ())
        ):
            continue
        operand = fusion.operands[slot[0]].shape.at(slot[1])
        for output in outputs:
            written = fusion.shape.at(output)
            wanted = frames[output].get(slot, {_frame(written)})
            if wanted == {_frame(operand)} and operand.element_bytes == written.element_bytes:
                pairs.add((slot, output))
    return pairs


def _frames_read(fusion: Instruction, output: Index, frame: _Frame | None) -> dict[Slot, set[_Frame | None]]:
    """The frames in which one output needs each slot. `None` stands for any other place."""
    pending = [(fusion.callees[0].root, output, frame)]
    seen = set(pending)
    read: dict[Slot, set[_Frame | None]] = {}
    while pending:
        fused, index, frame = pending.pop()
        if fused.opcode == "parameter":
            read.setdefault((fused.number, index), set()).add(frame)
            continue
        for (number, operand_index), operand_frame in _operand_frames(fused, index, frame):
            state = (fused.operands[number], operand_index, operand_frame)
            if state not in seen:
                seen.add(state)
                pending.append(state)
    return read


def _operand_frames(
    fused: Instruction, index: Index, frame: _Frame | None
) -> Iterator[tuple[Slot, _Frame | None]]:
    if fused.opcode == "fusion":
        # Starts are compared by identity, which means nothing in another computation.
        inner = _frames_read(fused, index, frame if frame and frame.starts is None else None)
        yield from ((slot, found) for slot, frames in inner.items() for found in frames)
        return
    for slot in needed_slots(fused, {index}):
        yield slot, frame and _operand_frame(fused, index, slot, frame)


def _operand_frame(fused: Instruction, index: Index, slot: Slot, frame: _Frame) -> _Frame | None:
    opcode, (number, operand_index) = fused.opcode, slot
    operand, result = fused.operands[number].shape.at(operand_index), fused.shape.at(index)
    if opcode in _PLUMBING:
        return frame
    if number in _same_element_operands(fused, index):
        return frame if operand.dimensions == result.dimensions else None
    if frame.starts is not None:
        same_window = opcode == "dynamic-slice" and number == 0 and tuple(fused.operands[1:]) == frame.starts
        return frame._replace(starts=None) if same_window and operand.dimensions == frame.dimensions else None
    if opcode == "dynamic-update-slice" and number == 1:
        return frame._replace(starts=tuple(fused.operands[2:]))
    if opcode == "bitcast" and frame == _frame(result) and operand.element_count == result.element_count:
        return _frame(operand)
    if fused.is_root and (
        number in _overwritable_operands(fused, index) or updates_of(fused).get(index) == slot
    ):
        return frame if operand.dimensions == result.dimensions else None
    return None
