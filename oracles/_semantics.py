"""The tables of effects, in-place updates and aligned reads, remembered for the instructions of one module."""

from functools import cache, cached_property

from hlocheck.hlo import Index, Instruction, Module
from hlocheck.oracles._alignment import aligned_reads
from hlocheck.oracles._effects import Slot, effects_of
from hlocheck.oracles._elements import ElementVerdict, Overlap, overlap_hazard
from hlocheck.oracles._in_place import updates_of


class Semantics:
    """All that the encoding and the executor share."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.effects = cache(effects_of)
        self.updates = cache(updates_of)
        self._aligned = cache(aligned_reads)
        self._hazards: dict[tuple[Instruction, Overlap], ElementVerdict] = {}

    def is_aligned(self, instruction: Instruction, slot: Slot, output: Index) -> bool:
        return (slot, output) in self._aligned(instruction) or (instruction, slot, output) in self._promised

    def may_overwrite(self, instruction: Instruction, slot: Slot, output: Index) -> bool:
        """Whether the output can lie exactly on the slot: by the table, or else element by element."""
        return (
            self.is_aligned(instruction, slot, output)
            or self.hazard(instruction, slot, output).status == "safe"
        )

    def hazard(self, instruction: Instruction, slot: Slot, output: Index, offset: int = 0) -> ElementVerdict:
        """What happens to the elements if the slot begins `offset` bytes into the output."""
        overlap = Overlap(output, *slot, offset)
        if (instruction, overlap) not in self._hazards:
            base = self.updates(instruction).get(output)
            overlaps = {overlap: None} | ({Overlap(output, *base): None} if base else {})
            self._hazards[instruction, overlap] = overlap_hazard(instruction, list(overlaps), self.module)
        return self._hazards[instruction, overlap]

    @cached_property
    def _promised(self) -> set[tuple[Instruction, Slot, Index]]:
        """An async-start's aliasing annotation vouches for the instruction that it wraps."""
        return {
            (root, (number, index), output[1:])
            for start in self.module.instructions()
            if start.opcode == "async-start"
            for output, (parameter, index) in self.updates(start).items()
            for root in [start.callees[0].root]
            for number, operand in enumerate(root.operands)
            if operand is start.callees[0].parameters[parameter]
        }


def awaited_start(done: Instruction) -> Instruction | None:
    """The async-start that runs until this async-done. `None` if anything else can see the chain meanwhile."""
    step = done.operands[0]
    while len(step.users) == 1 and not step.is_root:
        if step.opcode != "async-update":
            return step if step.opcode == "async-start" else None
        step = step.operands[0]
    return None


def runs_in_background(start: Instruction) -> bool:
    """Otherwise the wrapped computation is taken to finish within the async-start."""
    step = start
    while step.users and step.opcode != "async-done":
        step = step.users[0]
    return step.opcode == "async-done" and awaited_start(step) is start
