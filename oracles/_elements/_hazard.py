"""The question, its search, and the replay of what the search finds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from hlocheck.hlo import Instruction, Module
from hlocheck.oracles._elements._errors import Undecided
from hlocheck.oracles._elements._graph import Graph, leading_to
from hlocheck.oracles._elements._layouts import same_arrangement
from hlocheck.oracles._elements._maps import ELEMENTWISE, reads
from hlocheck.oracles._elements._search import Assignment, satisfy
from hlocheck.oracles._elements._steps import Collision, Overlap, Steps, Sweep
from hlocheck.oracles._elements._terms import Table, all_of, any_of, at_most
from hlocheck.oracles._elements._values import Learned, Values
from hlocheck.oracles._elements._walk import Walk
from hlocheck.oracles._elements._words import describe


class ElementVerdict(NamedTuple):
    """`text` is the witness or the reason. `path` leads from the root down to the spoiled read."""

    status: Literal["safe", "unsafe", "unknown"]
    text: str = ""
    overlap: Overlap | None = None
    path: tuple[Instruction, ...] = ()
    right_ascending: bool = False


class _Candidate(NamedTuple):
    reading: Sweep
    walk: Walk
    overlap: Overlap
    collision: Collision


def overlap_hazard(
    instruction: Instruction, overlaps: Iterable[Overlap], module: Module | None = None
) -> ElementVerdict:
    """Whether some order of the instruction's steps spoils a read, given all that its outputs overlap.

    With `module`, starts are also traced out of loop bodies and branches.
    """
    graph, overlaps = Graph(instruction, module), list(dict.fromkeys(overlaps))
    try:
        return ElementVerdict("safe") if _is_plainly_aligned(graph, overlaps) else _search(graph, overlaps)
    except Undecided as error:
        reason = str(error)
    except (LookupError, ValueError, ZeroDivisionError) as error:
        reason = f"its attributes and shapes do not fit together ({error})"
    return ElementVerdict("unknown", f"{instruction.name} writes over an operand, and {reason}")


def _is_plainly_aligned(graph: Graph, overlaps: list[Overlap]) -> bool:
    """Whether each step reads, of the overlapping operands, only the very bytes that it writes."""
    shape = graph.subject.shape
    operands = [graph.operand(overlap.operand, overlap.index) for overlap in overlaps]
    for overlap, operand in zip(overlaps, operands, strict=True):
        if overlap.offset or not same_arrangement(shape.at(overlap.output), operand.shape):
            return False
    nodes = leading_to(operands, map(graph.output, shape.array_indices))
    if len({node.shape.dimensions for node in nodes}) > 1:
        return False
    return all(
        node.slot is not None
        or node.opcode in ELEMENTWISE
        or (node.opcode == "dynamic-update-slice" and not any(o in nodes for o in node.operands[1:]))
        for node in nodes
    )


def _search(graph: Graph, overlaps: list[Overlap]) -> ElementVerdict:
    table, learned = Table(), Learned()
    run = Values(table, learned)
    steps = Steps(graph, overlaps, run)
    if any(node.shape.dynamic_dimensions for node in steps.nodes):
        raise Undecided("it has a dynamic dimension")
    candidates = []
    for reading in steps.sweeps:
        if reading.node not in steps.nodes:
            continue
        reader, first = steps.any_step(reading, run)
        walk = Walk(reading, first, steps.nodes, run)
        candidates += [
            _Candidate(reading, walk, overlap, steps.collision(reader, walk.reached, overlap, writing, run))
            for overlap, operand in steps.operands.items()
            for writing in steps.sweeps
            if operand in walk.reached and writing.output == overlap.output
        ]
    in_any_order = [candidate.collision.happens for candidate in candidates]
    in_ascending_order = [
        happens if lead is None else all_of((happens, at_most(1, lead)))
        for happens, _, _, lead in (candidate.collision for candidate in candidates)
    ]
    wrong, wrong_ascending = any_of(in_any_order), any_of(in_ascending_order)
    found = satisfy(table, wrong)
    if found is None:
        return ElementVerdict("safe")
    right_ascending = False
    if not found[wrong_ascending]:
        try:
            better = satisfy(table, wrong_ascending)
            found, right_ascending = better or found, better is None
        except Undecided:
            pass
    conditions = in_ascending_order if found[wrong_ascending] else in_any_order
    guilty = next(c for c, happens in zip(candidates, conditions, strict=True) if found[happens])
    return _replay(steps, guilty, found, Values(found, learned), right_ascending)


def _replay(
    steps: Steps, candidate: _Candidate, found: Assignment, run: Values, right_ascending: bool
) -> ElementVerdict:
    """Follow the one path through the index maps again, with plain numbers and no terms."""
    overlap, operand = candidate.overlap, steps.operands[candidate.overlap]
    reader, choices = steps.any_step(candidate.reading, run)
    path = []
    for number in candidate.walk.path_to(operand, found):
        path.append(choices[number])
        if path[-1].node is not operand:
            choices = reads(path[-1].node, path[-1].point, run)
    reached = {read.node: read for read in path}
    collision = steps.collision(reader, reached, overlap, candidate.collision.writer.sweep, run)
    if run.guessed:
        raise Undecided(
            f"the verdict depends on the contents of {run.guessed.name}, which were not worked out"
        )
    if collision.happens != 1 or any(read.happens != 1 for read in path):
        raise Undecided("a collision that the search found did not replay")
    instructions = [candidate.reading.node.instruction, *(read.node.instruction for read in path[:-1])]
    text = describe(steps, reader, path, overlap, collision, run, right_ascending)
    return ElementVerdict("unsafe", text, overlap, tuple(dict.fromkeys(instructions)), right_ascending)
