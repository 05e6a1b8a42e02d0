"""Where each position gets its values from."""

from hlocheck.hlo import CallGraph, Instruction, Position


def sources(position: Position, calls: CallGraph) -> list[Position] | None:
    """The positions whose values this one holds, or `None` if it defines a value of its own."""
    instruction, index = position
    operands = instruction.operands
    is_leaf = not position.shape.is_tuple
    match instruction.opcode, index:
        case "tuple", (number, *rest):
            return [Position(operands[number], tuple(rest))]
        case "get-tuple-element", _:
            return [Position(operands[0], (instruction.number, *index))]
        case "add-dependency" | "all-reduce-done" | "bitcast" | "domain" | "opt-barrier", _:
            return [Position(operands[0], index)]
        case "copy", (_, *_):  # The copy of a tuple is shallow.
            return [Position(operands[0], index)]
        case "select", (_, *_):
            return [Position(operands[1], index), Position(operands[2], index)]

        case "call" | "conditional", _:
            return [Position(callee.root, index) for callee in instruction.callees]
        case "while", _:
            return [Position(operands[0], index), Position(instruction.body.root, index)]
        case "parameter", _ if not calls.is_embedded(instruction.parent):
            callers = calls.callers(instruction.parent)
            given = [argument for caller in callers for argument in _arguments(caller, instruction)]
            return [Position(argument, index) for argument in given] or None

        case "async-start", (0, number, *rest) if is_leaf:
            return [Position(operands[number], tuple(rest))]
        case "async-start", (1, *rest) if is_leaf:
            return [Position(instruction.callees[0].root, tuple(rest))]
        case "async-update", _ if is_leaf:
            return [Position(operands[0], index)]
        case "async-done" | "all-gather-done" | "collective-permute-done", _ if is_leaf:
            return [Position(operands[0], (1, *index))]
        case "all-gather-start" | "collective-permute-start", (0, *rest) if is_leaf:
            if len(operands) == 1 or "slice_sizes" in instruction.attributes:
                return [Position(operands[0], tuple(rest))]
            return [Position(operands[rest[0]], tuple(rest[1:]))]
        case "collective-permute-start", (0,):  # XLA gives the tuple of operands no value.
            return []
        case ("copy-start", (1, *rest)) | ("send", (0, *rest)):
            return [Position(operands[0], tuple(rest))]
        case "copy-done", _:
            return [Position(operands[0], (0, *index))]
        case "recv-done", (0, *_):
            return [Position(operands[0], index)]
    return None


def _arguments(caller: Instruction, parameter: Instruction) -> list[Instruction]:
    """What one caller binds a parameter to."""
    if caller.opcode == "while":
        return [caller.operands[0], caller.body.root]
    if caller.opcode == "conditional":
        branches = zip(caller.callees, caller.operands[1:], strict=True)
        return [operand for branch, operand in branches if branch is parameter.parent]
    return [caller.operands[parameter.number]]


def is_merge(instruction: Instruction, calls: CallGraph) -> bool:
    """Whether paths of control flow join here, so that SSA form may need a phi."""
    joiners = calls.callers(instruction.parent) if instruction.opcode == "parameter" else [instruction]
    return any(joiner.opcode in ("while", "conditional") for joiner in joiners)
