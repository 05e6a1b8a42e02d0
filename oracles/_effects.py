"""What each instruction reads, writes and passes on. Control flow is left to those who run the module.

A transfer, such as a `copy-start`, may touch its arrays at any time until it is done. So its start writes the
destination and its done reads source and destination alike: any write in between then spoils that read.
"""

from collections.abc import Mapping
from typing import NamedTuple

from hlocheck.hlo import Index, Instruction
from hlocheck.oracles._opcodes import COMPUTING, FINISHED_AT, RENAMING
from hlocheck.oracles._verdicts import Undecided

Slot = tuple[int, Index]
"""An operand's number, and an index into that operand."""


class Effects(NamedTuple):
    """Each array of the result is either forwarded from a slot or written."""

    forwards: Mapping[Index, Slot]
    writes: tuple[Index, ...] = ()
    reads: tuple[Slot, ...] = ()


def effects_of(instruction: Instruction) -> Effects:
    """Of anything but a parameter, while, conditional, call or select of tuples."""
    opcode, arrays = instruction.opcode, instruction.shape.array_indices
    if opcode == "get-tuple-element":
        return Effects({index: (0, (instruction.number, *index)) for index in arrays})
    if opcode == "tuple":
        return Effects({index: (index[0], index[1:]) for index in arrays})
    if opcode in RENAMING or (opcode == "copy" and instruction.shape.is_tuple):
        if opcode == "async-update" and len(instruction.operands) > 1:
            raise Undecided(f"{instruction.name} binds operands late, which is not modelled")
        return Effects({index: (0, index) for index in arrays})
    if opcode == "fusion":
        return Effects({}, arrays, _fusion_reads(instruction))
    if opcode == "get-dimension-size" and not instruction.operands[0].shape.dynamic_dimensions:
        return Effects({}, arrays)
    if opcode in COMPUTING:
        return Effects({}, arrays, _operand_arrays(instruction))
    if opcode in FINISHED_AT:
        arrived = {index: (0, FINISHED_AT[opcode] + index) for index in arrays}
        return Effects(arrived, (), _operand_arrays(instruction))
    # The wrapped computation does the work of an async chain, which itself keeps only a context.
    if opcode == "async-start":
        held = {index: (index[1], index[2:]) for index in arrays if index[0] == 0 and len(index) > 1}
        return Effects(held, tuple(index for index in arrays if index[0] > 1))
    if opcode == "async-done":
        # XLA's versions differ on whether an async-update passes its context on, so neither is demanded.
        slots = _operand_arrays(instruction) if instruction.operands[0].opcode == "async-start" else ()
        context = tuple(slot for slot in slots if slot[1][0] > 1)
        return Effects({index: (0, (1, *index)) for index in arrays}, (), context)
    held = _held_by_transfer(instruction)
    return Effects(held, tuple(index for index in arrays if index not in held), _operand_arrays(instruction))


def is_tuple_select(instruction: Instruction) -> bool:
    return instruction.opcode == "select" and instruction.shape.is_tuple


def _operand_arrays(instruction: Instruction) -> tuple[Slot, ...]:
    return tuple(
        (number, index)
        for number, operand in enumerate(instruction.operands)
        for index in operand.shape.array_indices
    )


def _held_by_transfer(start: Instruction) -> dict[Index, Slot]:
    """Where the start of a transfer keeps its sources."""
    if start.opcode == "copy-start":
        return {(1, *index): (0, index) for index in start.operands[0].shape.array_indices}
    if start.opcode not in ("send", "all-gather-start", "collective-permute-start"):
        raise Undecided(f"{start.name} has the opcode {start.opcode}, which is not modelled")
    if start.shape.elements[0].is_compatible(start.operands[0].shape):
        return {(0, *index): (0, index) for index in start.operands[0].shape.array_indices}
    return {(0, number, *index): (number, index) for number, index in _operand_arrays(start)}


def _fusion_reads(fusion: Instruction) -> tuple[Slot, ...]:
    """The operand arrays that reach the fused root."""
    root = fusion.callees[0].root
    needed = {root: set(root.shape.array_indices)}
    reads: list[Slot] = []
    for fused in reversed(fusion.callees[0].instructions):
        indices = needed.get(fused)
        if not indices:
            continue
        if fused.opcode == "parameter":
            reads += [(fused.number, index) for index in indices]
            continue
        for number, index in needed_slots(fused, indices):
            needed.setdefault(fused.operands[number], set()).add(index)
    return tuple(sorted(reads))


def needed_slots(fused: Instruction, indices: set[Index]) -> tuple[Slot, ...]:
    """What an instruction inside a fusion takes to make these arrays of its result."""
    if fused.opcode in ("call", "while", "conditional") or is_tuple_select(fused):
        return _operand_arrays(fused)
    forwards, _, reads = effects_of(fused)
    return (*reads, *(forwards[index] for index in indices if index in forwards)) if forwards else reads
