"""Hazards that no order of instructions avoids: those within one instruction, and on read-only storage."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, takewhile

from hlocheck.hlo import Index, Instruction, Module, Position
from hlocheck.oracles._compiled._assignment import Slice
from hlocheck.oracles._compiled._hazards import Hazard, Lead, certain, doubtful
from hlocheck.oracles._compiled._memory import Memory
from hlocheck.oracles._elements import Overlap, overlap_hazard
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._witnesses import name_of

# Libraries and other devices do this work, and promise nothing about when they are done with an operand.
_OPAQUE = ("custom-call", "convolution", "dot", "dot-general", "fft", "ragged-dot", "scaled-dot", "topk")
_TRANSFERS = ("all-gather", "all-reduce", "all-to-all", "collective-", "copy-start", "reduce-scatter")
# XLA's GPU back end lets the first output of these calls lie on this operand, with no annotation.
_WORKS_IN_PLACE = {'"__cublas$lt$matmul"': 2, '"__cusolver$cholesky"': 0}
_DONOR = re.compile(r"\(\s*(\d{1,9})\s*,\s*\{([\d,\s]*)\}")


def within(semantics: Semantics, memory: Memory, instruction: Instruction) -> Iterator[Lead]:
    """An instruction's outputs against each other and against its operands."""
    _, writes, reads = semantics.effects(instruction)
    outputs = [(index, place) for index in writes if (place := memory.at(Position(instruction, index)))]
    for (a, here), (b, there) in combinations(outputs, 2):
        if here.overlaps(there):
            yield outputs_overlap(instruction, a, b, shared_bytes(memory, here, there))
    operands = [(s, place) for s in reads if (place := memory.at(Position(instruction.operands[s[0]], s[1])))]
    overlaps = [
        Overlap(output, *slot, there.offset - here.offset)
        for output, here in outputs
        for slot, there in operands
        if here.overlaps(there)
    ]
    yield from over_operands(semantics, instruction, overlaps)


def in_flight(memory: Memory, writes: Sequence[Position]) -> Iterator[Lead]:
    """Writes to the operand of an all-reduce-start that does not work in place, before it is done.

    Other transfers keep their sources in their results, so that their ends are seen to read them.
    """
    for start in (worker for worker in memory.origins.workers if worker.opcode == "all-reduce-start"):
        for number, operand in enumerate(start.operands):
            source, result = Position(operand, ()), Position(start, (number,) if start.shape.is_tuple else ())
            if not (here := memory.at(source)) or here == memory.at(result):
                continue
            meanwhile = _until_done(start)
            for write in (write for write in writes if write.instruction in meanwhile):
                if (there := memory.at(write)) and here.overlaps(there):
                    text = (
                        f"{name_of(write)} overwrites {name_of(source)}, which {start.name} reads until it is "
                        f"done{shared_bytes(memory, here, there)}."
                    )
                    hazard = Hazard(text, (start, write.instruction), source, write, start)
                    yield certain((start, source, write), hazard)


def _until_done(start: Instruction) -> set[Instruction]:
    """What runs in the written order, callees included."""
    later = start.parent.instructions[start.parent.instructions.index(start) + 1 :]
    found = list(takewhile(lambda i: i.opcode != "all-reduce-done" or start not in i.operands, later))
    for instruction in found:
        found += [inner for callee in instruction.callees for inner in callee.instructions]
    return set(found)


def outputs_overlap(instruction: Instruction, a: Index, b: Index, where: str = "") -> Lead:
    first, second = Position(instruction, a), Position(instruction, b)
    text = f"Two outputs of one instruction, {name_of(first)} and {name_of(second)}, are written to the same storage"
    hazard = Hazard(f"{text}{where}.", (instruction,), first, second, kind="outputs-overlap")
    return certain((first, second), hazard)


def over_operands(
    semantics: Semantics, instruction: Instruction, overlaps: Sequence[Overlap]
) -> Iterator[Lead]:
    doubted = [overlap for overlap in overlaps if not _is_harmless(semantics, instruction, overlap)]
    if not doubted:
        return
    is_transfer = instruction.opcode.startswith(_TRANSFERS) and not semantics.updates(instruction)
    if instruction.opcode in _OPAQUE or is_transfer:
        source, output = _ends(instruction, doubted[0])
        text = (
            f"{name_of(output)} is written over its operand {name_of(source)}, and nothing promises that the "
            f"{instruction.opcode} reads all of that first."
        )
        hazard = Hazard(text, (instruction,), source, output, instruction, kind="in-place")
        yield certain((instruction, doubted[0]), hazard)
        return
    found = overlap_hazard(instruction, overlaps, semantics.module)
    if found.status == "unknown":
        yield doubtful((instruction, *doubted), found.text)
    elif found.overlap:
        source, output = _ends(instruction, found.overlap)
        yield certain(
            (instruction, found.overlap),
            Hazard(
                found.text,
                (instruction,),
                source,
                output,
                instruction,
                found.path,
                "element-order" if found.right_ascending else "in-place",
            ),
        )


def _ends(instruction: Instruction, overlap: Overlap) -> tuple[Position, Position]:
    return Position(instruction.operands[overlap.operand], overlap.index), Position(
        instruction, overlap.output
    )


def _is_harmless(semantics: Semantics, instruction: Instruction, overlap: Overlap) -> bool:
    output, number, index, offset = overlap
    if offset:
        return False
    if semantics.is_aligned(instruction, (number, index), output):
        return True
    attributes = instruction.attributes
    if "_xla_disjoint_read_write_regions" in attributes.get("frontend_attributes", ""):
        return instruction.opcode not in ("fusion", "scatter") and output in semantics.updates(instruction)
    if instruction.opcode == "collective-broadcast":
        return number == sum(output)
    return not any(output) and _WORKS_IN_PLACE.get(attributes.get("custom_call_target", "")) == number


def on_read_only(module: Module, memory: Memory, writes: Iterable[Position]) -> Iterator[Lead]:
    """Writes to the storage of a constant, or of a parameter that the caller keeps. They are there all along."""
    is_donated = _donations(module)
    owners: dict[int, list[tuple[Position, Slice]]] = {}
    for write in memory.origins.writes:
        opcode = write.instruction.opcode
        if (opcode == "constant" or (opcode == "parameter" and not is_donated(write))) and (
            place := memory.at(write)
        ):
            owners.setdefault(place.allocation, []).append((write, place))
    for write in writes:
        if not (here := memory.at(write)):
            continue
        for owner, there in owners.get(here.allocation, ()):
            if owner != write and here.overlaps(there):
                what = (
                    "a constant"
                    if owner.instruction.opcode == "constant"
                    else "a parameter that is not donated"
                )
                verb = "lies in" if write.instruction.opcode in ("constant", "parameter") else "is written to"
                text = f"{name_of(write)} {verb} the storage of {name_of(owner)}, which is {what}"
                hazard = Hazard(
                    f"{text}{shared_bytes(memory, here, there)}.", (), owner, write, kind="read-only"
                )
                yield certain(("read-only", owner, write), hazard)


def _donations(module: Module) -> Callable[[Position], bool]:
    donated = {(alias.parameter_number, alias.parameter_index) for alias in module.alias_config}
    for number, index in _DONOR.findall(module.attributes.get("buffer_donor", "")):
        donated.add((int(number), tuple(map(int, re.findall(r"\d{1,9}", index)))))
    return lambda at: any((at.instruction.number, at.index[:n]) in donated for n in range(len(at.index) + 1))


def shared_bytes(memory: Memory, a: Slice, b: Slice) -> str:
    """In parentheses; nothing if there are no real addresses."""
    start = max(a.offset, b.offset)
    return f" ({Slice(a.allocation, start, min(a.end, b.end) - start)})" if memory.assignment else ""
