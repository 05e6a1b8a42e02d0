"""Which operands are taken element by element."""

import re

from hlocheck.hlo import Computation, Instruction, Shape, Use

ALWAYS_ELEMENTWISE = frozenset(
    """
    abs acos acosh asin asinh atanh cbrt ceil convert copy cosh cosine count-leading-zeros erf exponential
    exponential-minus-one floor imag is-finite log log-plus-one logistic negate not popcnt real
    reduce-precision round-nearest-afz round-nearest-even rsqrt sign sine sinh sqrt tan tanh
    add and atan2 compare complex divide maximum minimum multiply or power remainder shift-left
    shift-right-arithmetic shift-right-logical stochastic-convert subtract xor clamp select rng
    """.split()
)


class Elementwise:
    """One backward sweep answers for all the parameters of a fused computation."""

    def __init__(self) -> None:
        self._spoiled: dict[tuple[Computation, bool], set[Instruction]] = {}
        self._feeders: dict[Instruction, dict[str, set[Instruction]]] = {}

    def takes(self, user: Instruction, operand_number: int) -> bool:
        opcode = user.opcode
        if opcode in ALWAYS_ELEMENTWISE:
            return True
        if opcode == "dynamic-update-slice":
            return operand_number == 0
        if opcode == "fusion":
            return self.fusion_takes(user, operand_number, tuples_pass=False)
        if opcode == "bitcast-convert":
            return _bit_width(user.shape) == _bit_width(user.operands[0].shape)
        return opcode == "map" and user.integers("dimensions") in (
            [],
            list(range(len(user.shape.dimensions))),
        )

    def fusion_takes(self, fusion: Instruction, operand_number: int, *, tuples_pass: bool) -> bool:
        """Whether everything that the slot's parameter reaches takes it elementwise."""
        fused = fusion.callees[0]
        if (fused, tuples_pass) not in self._spoiled:
            for nested in reversed(self._unswept_within(fused)):
                self._sweep(nested, tuples_pass=False)
            self._sweep(fused, tuples_pass=tuples_pass)
        return fused.parameters[operand_number] not in self._spoiled[fused, tuples_pass]

    def keeps_places(self, use: Use) -> bool:
        """Whether the operand feeds only such outputs of a multi-output fusion as are laid out like itself."""
        fusion = use.instruction
        if fusion not in self._feeders:
            self._feeders[fusion] = _feeders_by_arrangement(fusion)
        parameter, own = fusion.callees[0].parameters[use.operand_number], _arrangement(use.position.shape)
        return all(other == own for other, feeders in self._feeders[fusion].items() if parameter in feeders)

    def _unswept_within(self, fused: Computation) -> list[Computation]:
        """Outer ones first. Sweeping them in reverse keeps deep nesting off the call stack."""
        found, seen = [fused], {fused}
        for computation in found:
            for nested in [i.callees[0] for i in computation.instructions if i.opcode == "fusion"]:
                if nested not in seen and (nested, False) not in self._spoiled:
                    seen.add(nested)
                    found.append(nested)
        return found[1:]

    def _sweep(self, fused: Computation, *, tuples_pass: bool) -> None:
        spoiled: set[Instruction] = set()
        for user in reversed(fused.instructions):
            if user in spoiled:
                spoiled.update(user.operands)
            elif user.opcode not in ALWAYS_ELEMENTWISE and not (tuples_pass and user.opcode == "tuple"):
                for number, operand in enumerate(user.operands):
                    if not self.takes(user, number):
                        spoiled.add(operand)
        self._spoiled[fused, tuples_pass] = spoiled


def _feeders_by_arrangement(fusion: Instruction) -> dict[str, set[Instruction]]:
    """For each arrangement that an output has, the fused instructions that such outputs are computed from."""
    fused = fusion.callees[0]
    feeders: dict[str, set[Instruction]] = {}
    pending = [(fused.root, fusion.shape)]
    for output, shape in pending:
        if output.opcode == "tuple":
            pending += zip(output.operands, shape.elements, strict=True)
        else:
            for index in shape.array_indices:
                feeders.setdefault(_arrangement(shape.subshapes[index]), set()).add(output)
    for found in feeders.values():
        for instruction in reversed(fused.instructions):
            if instruction in found:
                found.update(instruction.operands)
    return feeders


def _arrangement(shape: Shape) -> str:
    """Equal for arrays of equal dimensions that keep each element at the same place in memory."""
    if tiles := re.search(r"T(\([^)]*\))+", shape.layout):
        return f"{shape.minor_to_major}{tiles[0]}"
    return str([number for number in shape.minor_to_major if shape.dimensions[number] != 1])


def _bit_width(shape: Shape) -> int:
    bits = re.search(r"\d+", shape.element_type)
    return int(bits[0]) if bits else 1
