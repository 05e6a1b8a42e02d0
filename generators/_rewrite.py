"""Changes to a module's structure that the generator and the reducer share."""

from hlocheck.hlo import Computation, Instruction


def called_from(entry: Computation) -> list[Computation]:
    """`entry` and what it reaches, each after those that it calls."""
    done: dict[Computation, None] = {}
    pending = [(entry, False)]
    while pending:
        computation, is_expanded = pending.pop()
        if is_expanded:
            done[computation] = None
        elif computation not in done:
            pending.append((computation, True))
            callees = [callee for instruction in computation.instructions for callee in instruction.callees]
            pending += [(callee, False) for callee in reversed(callees)]
    return list(done)


def is_chained(instruction: Instruction) -> bool:
    """Whether this is an operation in flight, which must have the next step of its chain as its only user."""
    return instruction.opcode.endswith("-start") or instruction.opcode in ("async-update", "send", "recv")
