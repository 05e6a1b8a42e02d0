"""Which operations write their result into an operand."""

from hlocheck.hlo import Index, Instruction, Position, Use

InPlacePair = tuple[Use, Index]


def in_place_pairs(instruction: Instruction) -> list[InPlacePair]:
    """Each updated operand, with the index of the output that it becomes."""
    match instruction.opcode:
        case "dynamic-update-slice" | "set-dimension-size":
            return _first_operands(instruction, 1)
        case "scatter":  # Its operands are n arrays, the indices, and n updates.
            return _first_operands(instruction, len(instruction.operands) // 2)
        case "all-reduce-start" if "nvshmem" not in instruction.attributes.get("backend_config", "").lower():
            return _first_operands(instruction, len(instruction.operands))
        case "ragged-all-to-all":
            return [(Use(instruction, 1), ())]
        case "collective-permute" | "collective-permute-start" if "slice_sizes" in instruction.attributes:
            result = (1,) if instruction.opcode.endswith("start") else ()
            return [(Use(instruction, 1, i), (*result, *i)) for i in instruction.operands[1].shape.indices]
        case "custom-call" | "async-start":
            return _annotated(instruction)
        case "fusion":
            return _traced(instruction) + _annotated(instruction)
    return []


def _first_operands(instruction: Instruction, count: int) -> list[InPlacePair]:
    return [(Use(instruction, number), (number,) if count > 1 else ()) for number in range(count)]


def _annotated(instruction: Instruction) -> list[InPlacePair]:
    return [
        (Use(instruction, alias.parameter_number, alias.parameter_index), alias.output_index)
        for alias in instruction.operand_aliases
    ]


def _traced(fusion: Instruction) -> list[InPlacePair]:
    """The outputs of a fusion that are in-place updates of its parameters."""
    pairs = []
    for index, shape in fusion.shape.subshapes.items():
        updated = None if shape.is_tuple else _updated_by(_follow(Position(fusion.callees[0].root, index)))
        if updated is None:
            continue
        if updated.instruction.opcode == "fusion":
            updated = _updated_by(updated) or updated
        source = updated.instruction
        if source.opcode == "bitcast":
            source = source.operands[0]
        if source.opcode == "parameter":
            pairs.append((Use(fusion, source.number, updated.index), index))
    return pairs


def _updated_by(output: Position) -> Position | None:
    for use, index in in_place_pairs(output.instruction):
        if index == output.index:
            return _follow(use.position)
    return None


def _follow(position: Position) -> Position:
    """Step into tuples, then back out of get-tuple-elements."""
    instruction, index = position
    while instruction.opcode == "tuple" and index:
        instruction, index = instruction.operands[index[0]], index[1:]
    while instruction.opcode == "get-tuple-element":
        instruction, index = instruction.operands[0], (instruction.number, *index)
    return Position(instruction, index)
