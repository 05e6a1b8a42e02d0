"""Which fusions work in place depends on the version of XLA.

That of tensorflow-cpu 2.21, which the oracle follows, passes one bitcast, below the update. That of jaxlib 0.10
passes any number, above the update too.
"""

from functools import cache

from hlocheck.hlo import Index, Instruction, Module, Position
from hlocheck.oracles._effects import Slot
from hlocheck.oracles._in_place import updates_of
from hlocheck.oracles._semantics import Semantics


class NewerSemantics(Semantics):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.updates = cache(_updates_through_bitcasts)


def newly_in_place(module: Module) -> list[Position]:
    """The outputs that only newer versions update in place. None unless the metadata is in their spelling."""
    fusions = [i for i in module.instructions() if i.opcode == "fusion"]
    metadata = "".join(fusion.attributes.get("metadata", "") for fusion in fusions)
    if "stack_frame_id=" not in metadata or "source_file=" in metadata:
        return []
    return [
        Position(fusion, output)
        for fusion in fusions
        for output in _updates_through_bitcasts(fusion)
        if output not in updates_of(fusion)
    ]


def _updates_through_bitcasts(instruction: Instruction) -> dict[Index, Slot]:
    updates = updates_of(instruction)
    for output in instruction.shape.array_indices if instruction.opcode == "fusion" else ():
        updater, index = _behind(instruction.callees[0].root, output)
        if output not in updates and (slot := updates_of(updater).get(index)):
            base, index = _behind(updater.operands[slot[0]], slot[1])
            if base.opcode == "parameter":
                updates[output] = (base.number, index)
    return updates


def _behind(instruction: Instruction, index: Index) -> tuple[Instruction, Index]:
    while True:
        if instruction.opcode == "tuple" and index:
            instruction, index = instruction.operands[index[0]], index[1:]
        elif instruction.opcode == "get-tuple-element":
            instruction, index = instruction.operands[0], (instruction.number, *index)
        elif instruction.opcode == "bitcast":
            instruction = instruction.operands[0]
        else:
            return instruction, index
