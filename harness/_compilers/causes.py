"""Tells witnesses apart by how the storage is misused, so that a common bug does not drown a rare one.

A cause is made of the traits that XLA's rules look at. It needs no further compile, and names no instruction.
"""

from __future__ import annotations

from hlocheck import hlo
from hlocheck.oracles import Witness

_PLAIN_CLOBBER = "a value is overwritten while it is still needed"
_RESULT_CLOBBERED = "an array that the module returns is overwritten"
OF_ANY_PASS = (_PLAIN_CLOBBER, _RESULT_CLOBBERED)
"""The causes that say too little to tell which pass is guilty."""
_VIEWS = ("bitcast", "reshape")
_IN_PLACE = ("dynamic-update-slice", "scatter", "sort")


def cause_of(witness: Witness) -> str:
    writer = witness.intruder.instruction if witness.intruder else None
    if writer is None or witness.intruder is None:
        return (
            _PLAIN_CLOBBER
            if witness.kind == "clobber"
            else f"the storage has a fault of the kind {witness.kind}"
        )
    if writer.opcode == "parameter":
        return "two arguments lie in one buffer"
    if witness.kind == "outputs-overlap":
        return f"two results of one {_operation(witness.intruder)} lie in one buffer"
    if witness.kind in ("in-place", "element-order"):
        return _overwrites_what_it_reads(witness.intruder, witness.inside)
    if witness.reader and ".remat" in witness.reader.name:
        return "a recomputed value reads an operand that has been overwritten"
    if ".remat" in writer.name:
        return "a recomputed value overwrites a live one"
    if witness.kind == "assignment":
        return f"a {_operation(witness.intruder)} is not given the storage that it needs"
    if witness.kind == "read-only":
        return "a constant or an argument is overwritten"
    return _PLAIN_CLOBBER if witness.reader else _RESULT_CLOBBERED


def _overwrites_what_it_reads(output: hlo.Position, path: tuple[hlo.Instruction, ...]) -> str:
    source, operation = _source(output), _operation(output)
    others = [other for other in _fused_outputs(output.instruction) if other is not source]
    if any(step.opcode == "custom-call" for step in path):
        return f"a library call writes its result, through a {operation}, over an operand that it reads"
    if others:
        feeds = _ancestors(source).issuperset(step for step in path if step.opcode not in (*_VIEWS, "tuple"))
        return f"a {operation} is fused with {'a producer' if feeds else 'a sibling'} that reads what it overwrites"
    if source.opcode not in _IN_PLACE:
        return f"a {operation} lies on an operand that it reads elsewhere"
    if output.index:
        return f"a {operation} with several results reads a base that it overwrites"
    base = source.operands[0]
    if _unviewed(base).opcode != "parameter":
        return f"a {operation} of a computed base lies on an operand that it reads elsewhere"
    is_viewed = any(step.opcode in _VIEWS for step in (base, *path))
    return f"a {operation} reads the array that it overwrites{', in another shape' if is_viewed else ''}"


def _operation(output: hlo.Position) -> str:
    opcode = _source(output).opcode
    is_fused = output.instruction.opcode in ("fusion", "async-start")
    return "fusion" if is_fused and opcode not in _IN_PLACE else opcode


def _source(output: hlo.Position) -> hlo.Instruction:
    """The instruction that computes an output, inside the fusion if there is one."""
    source, index = output.instruction, list(output.index)
    if source.opcode == "async-start":
        index = index[1:]
    while source.opcode in ("fusion", "async-start", "tuple", "get-tuple-element", *_VIEWS):
        if source.opcode != "tuple":
            source = source.callees[0].root if source.callees else source.operands[0]
        elif index:
            source = source.operands[index.pop(0)]
        else:
            break
    return source


def _fused_outputs(instruction: hlo.Instruction) -> list[hlo.Instruction]:
    is_multiple = instruction.opcode == "fusion" and instruction.callees[0].root.opcode == "tuple"
    return [_unviewed(output) for output in instruction.callees[0].root.operands] if is_multiple else []


def _unviewed(instruction: hlo.Instruction) -> hlo.Instruction:
    while instruction.opcode in _VIEWS:
        instruction = instruction.operands[0]
    return instruction


def _ancestors(instruction: hlo.Instruction) -> set[hlo.Instruction]:
    """Itself included."""
    found: set[hlo.Instruction] = set()
    pending = [instruction]
    while pending:
        if (operand := pending.pop()) not in found:
            found.add(operand)
            pending += operand.operands
    return found
