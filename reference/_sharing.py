"""Which opcodes can write their result over an operand of the same shape."""

from hlocheck.hlo import Dataflow, Index, Instruction, Use

_ELEMENTWISE = {
    *("abs", "acos", "acosh", "asin", "asinh", "atanh", "cbrt", "ceil", "convert", "copy", "cosh", "cosine"),
    *(
        "count-leading-zeros",
        "erf",
        "exponential",
        "exponential-minus-one",
        "floor",
        "imag",
        "is-finite",
        "log",
    ),
    *("log-plus-one", "logistic", "negate", "not", "popcnt", "real", "reduce-precision", "round-nearest-afz"),
    *("round-nearest-even", "rsqrt", "sign", "sine", "sinh", "sqrt", "tan", "tanh"),
    *("add", "and", "atan2", "compare", "complex", "divide", "maximum", "minimum", "multiply", "or", "power"),
    *("remainder", "shift-left", "shift-right-arithmetic", "shift-right-logical", "stochastic-convert"),
    *("subtract", "xor", "clamp", "select", "rng"),
}


def opcode_allows_sharing(use: Use, output_index: Index, dataflow: Dataflow) -> bool:
    user, operand = use.instruction, use.position.instruction
    match user.opcode, user.attributes.get("kind"):
        case "fusion", "kLoop" | "kInput":
            parameter = user.callees[0].parameters[use.operand_number]
            return _flows_elementwise(parameter, into_tuples=True)
        case "fusion", "kOutput" if user.callees[0].root.opcode == "add":
            return _is_only_added_to_a_product(use, dataflow)
        case "while" | "conditional", _:
            return True
        case "dynamic-update-slice" | "scatter" | "set-dimension-size", _:
            return _slots(user, operand) == [0]
        case "triangular-solve", _:
            return _slots(user, operand) == [1]
        case "sort", _:
            is_own_output = len(user.operands) == 1 or _slots(user, operand) == list(output_index)
            return is_own_output and operand.users == [user]
    return _takes_elementwise(user, use.operand_number)


def _slots(user: Instruction, operand: Instruction) -> list[int]:
    return [number for number, candidate in enumerate(user.operands) if candidate is operand]


def _takes_elementwise(user: Instruction, slot: int) -> bool:
    """Whether each element of this operand is needed for the same element of the result only."""
    match user.opcode:
        case "dynamic-update-slice":
            return slot == 0
        case "bitcast-convert":  # A change of width adds or drops a dimension.
            return user.shape.dimensions == user.operands[0].shape.dimensions
        case "map":
            return user.integers("dimensions") in ([], list(range(len(user.shape.dimensions))))
        case "fusion":
            return _flows_elementwise(user.callees[0].parameters[slot], into_tuples=False)
    return user.opcode in _ELEMENTWISE


def _flows_elementwise(parameter: Instruction, *, into_tuples: bool) -> bool:
    """Whether everything that a fused parameter reaches takes it elementwise."""
    reached = {parameter}
    for user in parameter.parent.instructions:
        for slot, operand in enumerate(user.operands):
            if operand in reached:
                if not (_takes_elementwise(user, slot) or (into_tuples and user.opcode == "tuple")):
                    return False
                reached.add(user)
    return True


def _is_only_added_to_a_product(use: Use, dataflow: Dataflow) -> bool:
    """A matrix product can accumulate into its addend."""
    fused = use.instruction.callees[0]
    products = [
        slot for slot, term in enumerate(fused.root.operands) if term.opcode in ("dot", "convolution")
    ]
    addend = dataflow.value_defined_at(fused.parameters[use.operand_number], use.index)
    return bool(products) and list(dataflow.uses(addend)) == [Use(fused.root, 1 - products[0])]
