"""Async operations whose tuple is carried from one trip of a loop to the next, and so cannot be copied."""

from hlocheck.hlo import Computation, Instruction, Position
from hlocheck.planning._rewriter import Rewriter
from hlocheck.planning._survey import Survey


class Pipelines:
    """The data of such an operation is copied on its way into the tuple and on its way out."""

    def __init__(self, survey: Survey, computations: list[Computation]) -> None:
        self._survey = survey
        self._in_flight: set[str] = set()
        self._starts: dict[Instruction, str] = {}
        self._ends: dict[Instruction, str] = {}
        for instruction in (i for computation in computations for i in computation.instructions):
            if _holds_async_tuple(instruction):
                self._in_flight |= survey.buffers_at(Position(instruction))
                self._record(self._starts, instruction, instruction)
            elif instruction.opcode.endswith("-done"):
                self._record(self._ends, instruction, instruction.operands[0])

    def is_in_flight(self, position: Position) -> bool:
        """Whether the position is inside the tuple of an async operation, carried or not."""
        instruction, index = position
        return bool(self._in_flight) and any(
            self._in_flight & self._survey.buffers_at(Position(instruction, index[:depth]))
            for depth in range(len(index))
        )

    def add_copies(self, rewriter: Rewriter) -> None:
        """In one trip, the last operation is over and its data is out before the next one's goes in."""
        filling = {start: [start, *_copy_inputs(rewriter, start)] for start in self._starts}
        for end, buffer in self._ends.items():
            emptying = [end, *rewriter.copy_for_all_users(end, end.shape.array_indices).values()]
            for start, steps in filling.items():
                if start.parent is end.parent and self._starts[start] == buffer:
                    _order(emptying, steps)

    def _record(self, steps: dict[Instruction, str], step: Instruction, holder: Instruction) -> None:
        for buffer in self._survey.buffers_at(Position(holder)) if holder.shape.is_tuple else ():
            if len(self._survey.members(buffer)) > 1 and step.opcode != "async-update":
                steps[step] = buffer


def _holds_async_tuple(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    is_step = opcode.endswith("-start") or opcode in ("async-update", "send", "recv")
    return is_step and instruction.shape.is_tuple and opcode != "all-reduce-start"


def _copy_inputs(rewriter: Rewriter, start: Instruction) -> list[Instruction]:
    return [
        copy
        for slot, operand in enumerate(start.operands)
        for copy in rewriter.copy_operand(start, slot, operand.shape.array_indices).values()
    ]


def _order(first: list[Instruction], then: list[Instruction]) -> None:
    """Add the edges from the one group to the other that close no cycle."""
    ancestors, pending = set(first), list(first)
    while pending:
        last = pending.pop()
        unseen = {*last.operands, *last.control_predecessors} - ancestors
        ancestors |= unseen
        pending += unseen
    for later in then:
        for earlier in first if later not in ancestors else ():
            later.parent.add_control_edge(earlier, later)
