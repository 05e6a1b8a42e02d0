"""What each opcode reads, writes and passes on: one row for each. Control flow is left to those who run a module.

A transfer, such as a `copy-start`, may touch its arrays at any time until it is done. So its start writes the
destination and its done reads source and destination alike: any write in between then spoils that read.
"""

from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import NamedTuple

from hlocheck.hlo import Index, Instruction
from hlocheck.oracles._verdicts import Undecided

Slot = tuple[int, Index]
"""An operand's number, and an index into that operand."""


class Effects(NamedTuple):
    """Each array of the result is either forwarded from a slot or written."""

    forwards: Mapping[Index, Slot]
    writes: tuple[Index, ...] = ()
    reads: tuple[Slot, ...] = ()


def _operand_arrays(instruction: Instruction) -> tuple[Slot, ...]:
    operands = instruction.operands
    return tuple([(n, index) for n, operand in enumerate(operands) for index in operand.shape.array_indices])


def _computes(instruction: Instruction) -> Effects:
    return Effects({}, instruction.shape.array_indices, _operand_arrays(instruction))


def _renames(instruction: Instruction) -> Effects:
    return Effects({index: (0, index) for index in instruction.shape.array_indices})


def _copies(copy: Instruction) -> Effects:
    return _renames(copy) if copy.shape.is_tuple else _computes(copy)


def _packs(packing: Instruction) -> Effects:
    return Effects({index: (index[0], index[1:]) for index in packing.shape.array_indices})


def _unpacks(element: Instruction) -> Effects:
    return Effects({index: (0, (element.number, *index)) for index in element.shape.array_indices})


def _measures(size: Instruction) -> Effects:
    return _computes(size) if size.operands[0].shape.dynamic_dimensions else Effects({}, ((),))


def _fuses(fusion: Instruction) -> Effects:
    """It reads the operand arrays that reach the fused root."""
    root = fusion.callees[0].root
    needed = {root: set(root.shape.array_indices)}
    reads: list[Slot] = []
    for fused in reversed(fusion.callees[0].instructions):
        if not (indices := needed.get(fused)):
            continue
        if fused.opcode == "parameter":
            reads += [(fused.number, index) for index in indices]
            continue
        is_control_flow = fused.opcode in ("call", "while", "conditional")
        forwards, _, slots = _computes(fused) if is_control_flow else row_of(fused).effects(fused)
        for number, index in (*slots, *[forwards[index] for index in indices if index in forwards]):
            needed.setdefault(fused.operands[number], set()).add(index)
    return Effects({}, fusion.shape.array_indices, tuple(sorted(reads)))


def _starts_transfer(start: Instruction) -> Effects:
    first = start.operands[0].shape
    if start.opcode == "copy-start":
        held = {(1, *index): (0, index) for index in first.array_indices}
    elif start.shape.elements[0].is_compatible(first):
        held = {(0, *index): (0, index) for index in first.array_indices}
    else:
        held = {(0, number, *index): (number, index) for number, index in _operand_arrays(start)}
    return Effects(held, tuple(i for i in start.shape.array_indices if i not in held), _operand_arrays(start))


def _ends_transfer(arrived_at: Index, done: Instruction) -> Effects:
    return Effects(
        {index: (0, arrived_at + index) for index in done.shape.array_indices}, (), _operand_arrays(done)
    )


def _starts_async(start: Instruction) -> Effects:
    """The wrapped computation does the work of an async chain, which itself keeps only a context."""
    arrays = start.shape.array_indices
    held = {index: (index[1], index[2:]) for index in arrays if index[0] == 0 and len(index) > 1}
    return Effects(held, tuple(index for index in arrays if index[0] > 1))


def _ends_async(done: Instruction) -> Effects:
    # XLA's versions differ on whether an async-update passes its context on, so neither is demanded.
    slots = _operand_arrays(done) if done.operands[0].opcode == "async-start" else ()
    context = tuple(slot for slot in slots if slot[1][0] > 1)
    return Effects({index: (0, (1, *index)) for index in done.shape.array_indices}, (), context)


def _own_operand(_: Instruction, output: Index) -> tuple[int]:
    return (output[0] if output else 0,)


def _every_operand(instruction: Instruction, _: Index) -> range:
    return range(len(instruction.operands))


def _mapped_operands(mapping: Instruction, _: Index) -> range:
    dimensions = mapping.integers("dimensions")
    return range(len(mapping.operands) if dimensions == sorted(dimensions) else 0)


def _updates_own_operands(instruction: Instruction) -> dict[Index, Slot]:
    return {index: (index[0] if index else 0, ()) for index in instruction.shape.array_indices}


def _updates_slices(at: Index, permute: Instruction) -> dict[Index, Slot]:
    if "slice_sizes" not in permute.attributes:
        return {}
    return {at + index: (1, index) for index in permute.operands[1].shape.array_indices}


class Opcode(NamedTuple):
    """One row of the table.

    - `updates`: each output that is an operand, changed in place. A target may add to these or take away.
    - `overwrites`: the operands on which an output may lie exactly, if their elements are arranged like its own.
    - `is_pointwise`: each element needs only the same element of those operands, so this holds inside a fusion too.
    - `is_opaque`: a library or another device does the work, and does not say when it is done with an operand.
    """

    effects: Callable[[Instruction], Effects] = _computes
    updates: Callable[[Instruction], dict[Index, Slot]] | None = None
    overwrites: Callable[[Instruction, Index], Container[int]] = lambda instruction, output: ()
    is_pointwise: bool = False
    is_opaque: bool = False


ELEMENTWISE = frozenset(
    """
    abs acos acosh add and asin asinh atan2 atanh bitcast-convert cbrt ceil clamp compare complex convert copy
    cosh cosine count-leading-zeros divide erf exp2 exponential exponential-minus-one floor fma imag is-finite
    log log-plus-one log2 logistic map maximum minimum mulhi multiply negate not or popcnt power real reduce-precision
    remainder rng round-nearest-afz round-nearest-even rsqrt select shift-left shift-right-arithmetic
    shift-right-logical sign sine sinh sqrt stochastic-convert subtract tan tanh xor
    """.split()
)

_ROWS = {
    " ".join(ELEMENTWISE): Opcode(overwrites=_every_operand, is_pointwise=True),
    "copy": Opcode(_copies, overwrites=_every_operand, is_pointwise=True),
    "map": Opcode(overwrites=_mapped_operands, is_pointwise=True),
    """after-all batch-norm-grad batch-norm-inference batch-norm-training broadcast cholesky concatenate constant
    dynamic-reshape dynamic-slice gather infeed iota outfeed pad partition-id recv reduce reduce-window replica-id
    reshape reverse rng-bit-generator rng-get-and-update-state scan select-and-scatter shuffle slice
    transpose""": Opcode(),
    """all-gather all-to-all convolution custom-call dot dot-general fft ragged-dot reduce-scatter
    scaled-dot topk""": Opcode(is_opaque=True),
    "add-dependency async-update bitcast domain opt-barrier": Opcode(_renames),
    "tuple": Opcode(_packs),
    "get-tuple-element": Opcode(_unpacks),
    "get-dimension-size": Opcode(_measures),
    "fusion": Opcode(_fuses),
    "dynamic-update-slice set-dimension-size": Opcode(_computes, _updates_own_operands, _own_operand, True),
    "scatter": Opcode(updates=_updates_own_operands, overwrites=_own_operand),
    # Back ends sort and solve in the output, after copying the operand there unless it is there already.
    "sort": Opcode(overwrites=_own_operand),
    "triangular-solve": Opcode(overwrites=lambda solve, output: (1,)),
    "all-reduce collective-broadcast collective-reduce": Opcode(overwrites=_own_operand, is_opaque=True),
    "all-reduce-start": Opcode(updates=_updates_own_operands, is_opaque=True),
    "ragged-all-to-all": Opcode(updates=lambda exchange: {(): (1, ())}, is_opaque=True),
    "collective-permute": Opcode(updates=partial(_updates_slices, ()), is_opaque=True),
    "collective-permute-start": Opcode(_starts_transfer, partial(_updates_slices, (1,)), is_opaque=True),
    "all-gather-start copy-start send": Opcode(_starts_transfer, is_opaque=True),
    "all-gather-done collective-permute-done": Opcode(partial(_ends_transfer, (1,))),
    "all-reduce-done recv-done send-done": Opcode(partial(_ends_transfer, ())),
    "copy-done": Opcode(partial(_ends_transfer, (0,))),
    "async-start": Opcode(_starts_async),
    "async-done": Opcode(_ends_async),
}
OPCODES = {opcode: row for opcodes, row in _ROWS.items() for opcode in opcodes.split()}


def row_of(instruction: Instruction) -> Opcode:
    """Raises `Undecided` for an opcode that has no row."""
    if row := OPCODES.get(instruction.opcode):
        return row
    raise Undecided(f"{instruction.name} has the opcode {instruction.opcode}, which is not modelled")


def is_tuple_select(instruction: Instruction) -> bool:
    return instruction.opcode == "select" and instruction.shape.is_tuple


def copied_slots(instruction: Instruction) -> dict[Index, Slot]:
    """Each output with the slot that it is a copy of, if the instruction does nothing but copy arrays."""
    if instruction.opcode == "copy":
        return {} if instruction.shape.is_tuple else {(): (0, ())}
    if instruction.opcode == "copy-start":
        return {(0, *index): (0, index) for index in instruction.operands[0].shape.array_indices}
    if instruction.opcode != "fusion":
        return {}
    root = instruction.callees[0].root
    parts = {(n,): part for n, part in enumerate(root.operands)} if root.opcode == "tuple" else {(): root}
    if all(
        p.opcode == "copy" and p.shape.is_array and p.operands[0].opcode == "parameter"
        for p in parts.values()
    ):
        return {index: (part.operands[0].number, ()) for index, part in parts.items()}
    return {}


def runs_in_background(start: Instruction) -> bool:
    """Whether a done awaits what an async-start wraps. If none does, that is taken to finish within the start."""
    return any(
        user.opcode == "async-done" or (user.opcode == "async-update" and runs_in_background(user))
        for user in start.users
    )
