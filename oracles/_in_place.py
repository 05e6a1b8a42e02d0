"""Which operands an instruction updates in place, so that they and its result must be one piece of storage."""

from hlocheck.hlo import Index, Instruction
from hlocheck.oracles._effects import Slot

_MAY_UPDATE = frozenset({
    "all-reduce-start", "async-start", "collective-permute", "collective-permute-start", "custom-call",
    "dynamic-update-slice", "fusion", "ragged-all-to-all", "scatter", "set-dimension-size",
})  # fmt: skip


def updates_of(instruction: Instruction) -> dict[Index, Slot]:
    """Each array of the result that is an operand, changed."""
    opcode, arrays = instruction.opcode, instruction.shape.array_indices
    if opcode not in _MAY_UPDATE:
        return {}
    if opcode in ("dynamic-update-slice", "set-dimension-size"):
        return {(): (0, ())}
    if opcode == "ragged-all-to-all":
        return {(): (1, ())}
    if opcode in ("scatter", "all-reduce-start"):
        # NVSHMEM's all-reduce cannot work in place.
        if "nvshmem" in instruction.attributes.get("backend_config", "").lower() and opcode != "scatter":
            return {}
        return {index: (index[0] if index else 0, ()) for index in arrays}
    if opcode.startswith("collective-permute"):
        if "slice_sizes" not in instruction.attributes:
            return {}
        at = (1,) if opcode.endswith("start") else ()
        return {at + index: (1, index) for index in instruction.operands[1].shape.array_indices}
    updates = _fused_updates(instruction) if opcode == "fusion" else {}
    if "output_to_operand_aliasing" in instruction.attributes:
        for alias in instruction.operand_aliases:
            if alias.output_index in arrays:
                updates[alias.output_index] = (alias.parameter_number, alias.parameter_index)
    return updates


def _fused_updates(fusion: Instruction) -> dict[Index, Slot]:
    """Back ends emit a fusion in place only in these forms, so no more may be demanded of an analysis."""
    updates = {}
    for output in fusion.shape.array_indices:
        base = _updated(*_behind_tuples(fusion.callees[0].root, output))
        if base is None:
            continue
        if base[0].opcode == "fusion":
            base = _updated(*base) or base
        origin, index = base
        if origin.opcode == "bitcast":
            origin = origin.operands[0]
        if origin.opcode == "parameter":
            updates[output] = (origin.number, index)
    return updates


def _updated(instruction: Instruction, index: Index) -> tuple[Instruction, Index] | None:
    slot = updates_of(instruction).get(index)
    return slot and _behind_tuples(instruction.operands[slot[0]], slot[1])


def _behind_tuples(instruction: Instruction, index: Index) -> tuple[Instruction, Index]:
    while instruction.opcode == "tuple" and index:
        instruction, index = instruction.operands[index[0]], index[1:]
    while instruction.opcode == "get-tuple-element":
        instruction, index = instruction.operands[0], (instruction.number, *index)
    return instruction, index
