"""An interpreter with real cells, which replays witnesses. It shares only `Semantics` with the encoding.

A run is laid out for fixed choices, with the token that value semantics gives to each read. Its tasks are then
executed in some legal order on a memory of cells, and a read that finds another token is wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hlocheck.hlo import Computation, Index, Instruction, OrderingName, Position
from hlocheck.oracles._effects import Slot, is_tuple_select
from hlocheck.oracles._semantics import Semantics, awaited_start, runs_in_background

Chooser = Callable[[Instruction, tuple[int, ...]], int]
"""Given the trips of the enclosing loops: a branch, a select's operand, or whether a loop goes on."""

Cells = Callable[[Position], Iterable[Hashable]]


class Token(NamedTuple):
    """One dynamic write."""

    position: Position
    trips: tuple[int, ...]


Contents = dict[Index, Token]


@dataclass(eq=False)
class Task:
    """One instruction, once. A while has one for each test; the module's start and end have no instruction."""

    instruction: Instruction | None
    trips: tuple[int, ...]
    needs: list[Task]
    reads: dict[Slot, Token] = field(default_factory=dict)
    writes: list[Token] = field(default_factory=list)


class Misread(NamedTuple):
    task: Task
    slot: Slot
    found: Token | None


class Run:
    """The tasks of a module under fixed choices, in written order."""

    def __init__(self, semantics: Semantics, ordering: OrderingName, choose: Chooser) -> None:
        self._semantics = semantics
        self._is_scheduled = ordering == "sequential"
        self._choose = choose
        self._background: dict[Instruction | None, list[Task]] = {}
        self.tasks: list[Task] = []
        self.bound: list[tuple[Instruction, tuple[int, ...], Contents]] = []
        """What each instruction held, in the order in which they finished."""
        self.decisions: list[tuple[Task, int]] = []

        entry = semantics.module.entry
        start = self._task(None, (), [])
        arguments = [
            {index: Token(Position(parameter, index), ()) for index in parameter.shape.array_indices}
            for parameter in entry.parameters
        ]
        start.writes = [token for argument in arguments for token in argument.values()]
        result, last = self._call(entry, arguments, [start], ())
        self._task(None, (), last).reads = {(0, index): token for index, token in result.items()}

    def _task(self, instruction: Instruction | None, trips: tuple[int, ...], needs: list[Task]) -> Task:
        self.tasks.append(Task(instruction, trips, needs))
        return self.tasks[-1]

    def _decide(
        self, chooser: Instruction, trips: tuple[int, ...], needs: list[Task], token: Token
    ) -> tuple[int, Task]:
        task = self._task(chooser, trips, needs)
        task.reads[0, ()] = token
        self.decisions.append((task, self._choose(chooser, trips)))
        return self.decisions[-1][1], task

    def _call(
        self,
        computation: Computation,
        arguments: Sequence[Contents],
        entered: list[Task],
        trips: tuple[int, ...],
    ) -> tuple[Contents, list[Task]]:
        contents: dict[Instruction, Contents] = {}
        last: dict[Instruction, list[Task]] = {}
        previous = entered
        for instruction in computation.instructions:
            earlier = dict.fromkeys((*instruction.operands, *instruction.control_predecessors))
            needs = (
                previous if self._is_scheduled else [*entered, *(task for i in earlier for task in last[i])]
            )
            if instruction.opcode == "parameter":
                held, previous = arguments[instruction.number], [self._task(instruction, trips, needs)]
            else:
                operands = [contents[operand] for operand in instruction.operands]
                held, previous = self._evaluate(instruction, operands, needs, trips)
            contents[instruction], last[instruction] = held, previous
            self.bound.append((instruction, trips, held))
        return contents[computation.root], [
            self._task(None, trips, [t for tasks in last.values() for t in tasks])
        ]

    def _evaluate(
        self, instruction: Instruction, operands: list[Contents], needs: list[Task], trips: tuple[int, ...]
    ) -> tuple[Contents, list[Task]]:
        if instruction.opcode == "call":
            return self._call(instruction.callees[0], operands, needs, trips)
        if instruction.opcode == "while":
            state, trip = operands[0], 0
            while True:
                tested, needs = self._call(instruction.condition, [state], needs, (*trips, trip))
                goes_on, test = self._decide(instruction, (*trips, trip), needs, tested[()])
                if not goes_on:
                    return state, [test]
                state, needs = self._call(instruction.body, [state], [test], (*trips, trip))
                trip += 1
        if instruction.opcode == "conditional" or is_tuple_select(instruction):
            option, test = self._decide(instruction, trips, needs, operands[0][()])
            if instruction.opcode == "select":
                return operands[option + 1], [test]
            return self._call(instruction.callees[option], [operands[option + 1]], [test], trips)
        if instruction.opcode == "async-done":
            needs = needs + self._background.pop(awaited_start(instruction), [])

        effects = self._semantics.effects(instruction)
        task = self._task(instruction, trips, needs)
        task.reads = {(number, index): operands[number][index] for number, index in effects.reads}
        held = {index: Token(Position(instruction, index), trips) for index in effects.writes}
        task.writes = list(held.values())
        held |= {index: operands[number][inner] for index, (number, inner) in effects.forwards.items()}
        if instruction.opcode == "async-start":
            result, wrapped = self._call(instruction.callees[0], operands, [task], trips)
            held |= {(1, *index): token for index, token in result.items()}
            if not runs_in_background(instruction):
                return held, wrapped
            self._background[instruction] = wrapped
        return held, [task]


class Machine:
    """Executes the tasks of a run. A read looks in the cells where its token was put."""

    def __init__(self, run: Run, cells: Cells, spares: Callable[[Instruction, Slot, Index], bool]) -> None:
        self._place = {task: place for place, task in enumerate(run.tasks)}
        self._cells = cells
        self._spares = spares
        self.memory: dict[Hashable, Token] = {}
        self.executed: dict[Task, None] = {}
        self.misreads: list[Misread] = []

    def reach(self, goal: Task, last_write: Token | None = None) -> None:
        """Execute the goal, after just those tasks that it needs."""
        missing, pending = set(), [goal]
        while pending:
            task = pending.pop()
            if task not in self.executed and task not in missing:
                missing.add(task)
                pending += task.needs
        for task in sorted(missing, key=self._place.__getitem__):
            self._execute(task, last_write)

    def _execute(self, task: Task, last_write: Token | None) -> None:
        self.executed[task] = None
        for slot, token in task.reads.items():
            found = {self.memory.get(cell): None for cell in self._cells(token.position)}
            self.misreads += [Misread(task, slot, other) for other in found if other != token]
        # Nothing orders the outputs of one instruction, so any of them may be written last.
        for write in sorted(task.writes, key=lambda token: token == last_write):
            self.memory |= dict.fromkeys(self._cells(write.position), write)
            for slot, token in task.reads.items():
                is_hit = any(self.memory.get(cell) == write for cell in self._cells(token.position))
                if is_hit and not self._spares(write.position.instruction, slot, write.position.index):
                    self.misreads.append(Misread(task, slot, write))
