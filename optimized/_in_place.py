"""Which operands an instruction updates in place."""

from hlocheck.hlo import Index, Instruction, Module, Position, Use

Pairs = list[tuple[Use, Index]]

_UPDATED_OPERAND = {"dynamic-update-slice": 0, "set-dimension-size": 0, "ragged-all-to-all": 1}
_PERMUTES = frozenset({"collective-permute", "collective-permute-start"})
_ANNOTATED = frozenset({"custom-call", "fusion", "async-start"})


class InPlace:
    """The pairs of a whole module. Callees come first in it, so nested fusions need no recursion."""

    opcodes = frozenset({*_UPDATED_OPERAND, *_PERMUTES, *_ANNOTATED, "scatter", "all-reduce-start"})

    def __init__(self, module: Module) -> None:
        self.pairs: dict[Instruction, Pairs] = {}
        self.updated: dict[Instruction, dict[Index, Use]] = {}
        opcodes = self.opcodes
        for instruction in [i for c in module.computations for i in c.instructions if i.opcode in opcodes]:
            if pairs := self.pairs_of(instruction):
                self.pairs[instruction] = pairs
                self.updated[instruction] = {output: use for use, output in reversed(pairs)}

    def pairs_of(self, instruction: Instruction) -> Pairs:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode in _UPDATED_OPERAND:
            return [(Use(instruction, _UPDATED_OPERAND[opcode]), ())]
        if opcode == "scatter":
            return _leading_operands(instruction, len(operands) // 2)
        if opcode == "all-reduce-start":
            is_nvshmem = "nvshmem" in instruction.attributes.get("backend_config", "").lower()
            return [] if is_nvshmem else _leading_operands(instruction, len(operands))
        if opcode in _PERMUTES:
            return self.permute_pairs(instruction)
        pairs = self.traced_pairs(instruction) if opcode == "fusion" else []
        if "output_to_operand_aliasing" in instruction.attributes:
            for alias in instruction.operand_aliases:
                pairs.append(
                    (Use(instruction, alias.parameter_number, alias.parameter_index), alias.output_index)
                )
        return pairs

    def permute_pairs(self, permute: Instruction) -> Pairs:
        if "slice_sizes" not in permute.attributes:
            return []
        prefix = (1,) if permute.opcode == "collective-permute-start" else ()
        return [(Use(permute, 1, index), prefix + index) for index in permute.operands[1].shape.indices]

    def traced_pairs(self, fusion: Instruction) -> Pairs:
        pairs = []
        for leaf, shape in fusion.shape.subshapes.items():
            if not shape.is_tuple and (updated := self._updated_by(_follow(fusion.callees[0].root, leaf))):
                if updated.instruction.opcode == "fusion":
                    updated = self._updated_by(updated) or updated
                source = self.past_bitcast(updated.instruction)
                if source.opcode == "parameter":
                    pairs.append((Use(fusion, source.number, updated.index), leaf))
        return pairs

    def past_bitcast(self, instruction: Instruction) -> Instruction:
        return instruction.operands[0] if instruction.opcode == "bitcast" else instruction

    def _updated_by(self, output: Position) -> Position | None:
        use = self.updated.get(output.instruction, {}).get(output.index)
        return None if use is None else _follow(*use.position)


def _leading_operands(instruction: Instruction, count: int) -> Pairs:
    return [(Use(instruction, number), () if count == 1 else (number,)) for number in range(count)]


def _follow(instruction: Instruction, index: Index) -> Position:
    while index and instruction.opcode == "tuple":
        instruction, index = instruction.operands[index[0]], index[1:]
    while instruction.opcode == "get-tuple-element":
        instruction, index = instruction.operands[0], (instruction.number, *index)
    return Position(instruction, index)
