"""What XLA assumes of a module without verifying it. No analysis is blamed for a module that breaks this."""

from hlocheck.hlo import CallGraph, Instruction, Position
from hlocheck.oracles._names import FactsIndex
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._unrolling import Read, Write


def self_read_excuse(semantics: Semantics, index: FactsIndex, read: Read, write: Write) -> str | None:
    """Why it is no fault of an analysis that an instruction's own write spoils this read."""
    updater = write.position.instruction
    base = semantics.updates(updater).get(write.position.index)
    if base is None:
        return None
    if base == read.slot:
        return _reads_itself(updater)
    updated = index.values_at(Position(updater.operands[base[0]], base[1]))
    if set(updated).isdisjoint(index.values_at(read.position)):
        return None
    return f"{updater.name} also takes the array that it updates in place as another operand"


def planning_excuse(semantics: Semantics, used_roots: bool) -> str | None:
    """Why copy insertion cannot be expected to make the module safe."""
    calls = CallGraph(semantics.module)
    for computation in filter(calls.runs_on_buffers, semantics.module.computations):
        if used_roots and (computation.root.users or computation.root.control_successors):
            return f"the root {computation.root.name} has a user or a control successor"
        for fusion in computation.instructions:
            if fusion.opcode != "fusion" or not (updates := semantics.updates(fusion)):
                continue
            if len(set(updates.values())) < len(updates):
                return f"two outputs of {fusion.name} update one operand in place"
            reads = semantics.effects(fusion).reads
            if any(s in reads and not semantics.is_aligned(fusion, s, out) for out, s in updates.items()):
                return _reads_itself(fusion)
    return None


def _reads_itself(fusion: Instruction) -> str:
    return f"{fusion.name} reads other elements of the array that it updates in place"
