"""A small dataflow analysis without phis: which values can be at each position. It has a bug."""

from hlocheck import hlo

PASS_ON = ("bitcast", "add-dependency", "domain", "opt-barrier")


class Reaching:
    def facts(self, module: hlo.Module, request: hlo.Request) -> hlo.Facts:
        if any(i.opcode.endswith(("-start", "-done")) for i in module.instructions()):
            raise hlo.Unsupported("it does not know asynchronous instructions")
        if request.ssa_form or request.bitcast_defines_value:
            raise hlo.Unsupported("it offers only dataflow without phis")

        calls = hlo.CallGraph(module)
        positions = [hlo.Position(i, index) for i in module.instructions() for index in i.shape.indices]
        held = {position: set() if sources(position, calls) else {position} for position in positions}
        is_growing = True
        while is_growing:
            is_growing = False
            for position in positions:
                for source in sources(position, calls):
                    is_growing |= not held[source] <= held[position]
                    held[position] |= held[source]

        values = [position for position in positions if position in held[position]]
        appears_at = {value: [str(p) for p in positions if value in held[p]] for value in values}
        return hlo.Facts(module.name, {str(value): hlo.ValueFacts(appears_at[value]) for value in values})


def sources(position: hlo.Position, calls: hlo.CallGraph) -> list[hlo.Position]:
    """Where a position gets its values from. One with no source defines a value."""
    instruction, index = position
    opcode, operands = instruction.opcode, instruction.operands
    if opcode == "tuple" and index:
        return [hlo.Position(operands[index[0]], index[1:])]
    if opcode == "get-tuple-element":
        return [hlo.Position(operands[0], (instruction.number, *index))]
    if opcode in PASS_ON or (opcode == "copy" and index):
        return [hlo.Position(operands[0], index)]
    if opcode in ("call", "conditional"):
        return [hlo.Position(callee.root, index) for callee in instruction.callees]
    if opcode == "while":
        return [hlo.Position(instruction.body.root, index)]
    if opcode == "parameter" and not calls.is_embedded(instruction.parent):
        callers = calls.callers(instruction.parent)
        return [hlo.Position(given, index) for caller in callers for given in arguments(caller, instruction)]
    return []


def arguments(caller: hlo.Instruction, parameter: hlo.Instruction) -> list[hlo.Instruction]:
    if caller.opcode == "while":
        return [caller.operands[0], caller.body.root]
    if caller.opcode == "conditional":
        return [caller.operands[1 + caller.callees.index(parameter.parent)]]
    return [caller.operands[parameter.number]]
