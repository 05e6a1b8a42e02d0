"""All runs of a module at once: guarded steps in a partial order, and where each array's contents come from.

Sets of writes are integers, with the bit `Write.number` for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hlocheck.hlo import Computation, Index, Instruction, OrderingName, Position
from hlocheck.oracles._effects import Slot, is_tuple_select
from hlocheck.oracles._semantics import Semantics, awaited_start, runs_in_background
from hlocheck.oracles._verdicts import Undecided

MAX_INSTRUCTIONS = 100_000
"""After unrolling. The order takes memory that grows with the square of this."""

Trips = tuple[int, ...]
"""The trip that each enclosing loop is on, from 0, outermost first."""

Choices = dict[tuple[Instruction, Trips], int]
"""A conditional's branch, a select's operand, or whether a loop goes on (1) at one test. The default is 0."""


class Guard:
    """One option of a choice. It holds in the runs that get to the choice and take this option."""

    __slots__ = ("choice", "number", "option", "options", "parent")

    def __init__(
        self, number: int, parent: Guard | None, choice: tuple[Instruction, Trips], option: int
    ) -> None:
        self.number, self.parent, self.choice, self.option = number, parent, choice, option
        self.options: Sequence[Guard] = ()


def implied(guard: Guard | None) -> Iterator[Guard]:
    """The guard and those around it. `None` is the guard that always holds."""
    while guard:
        yield guard
        guard = guard.parent


class Flow:
    """Which write a position holds: that of the option whose guard holds."""

    __slots__ = ("options", "sources")

    def __init__(self, options: Sequence[tuple[Guard, Flow]]) -> None:
        self.options = options
        self.sources = 0
        for _, flow in options:
            self.sources |= flow.sources

    def path_to(self, source: Write) -> Iterator[Guard]:
        """Guards under which this holds `source`. A path meets no choice twice, so they can all hold."""
        flow = self
        while flow.options:
            guard, flow = next(option for option in flow.options if option[1].sources & source.sources)
            yield guard


class Write(Flow):
    __slots__ = ("guard", "number", "position", "step", "trips")

    def __init__(self, number: int, position: Position, trips: Trips, guard: Guard | None, step: int) -> None:
        self.options, self.sources = (), 1 << number
        self.number, self.position, self.trips, self.guard, self.step = number, position, trips, guard, step


class Read(NamedTuple):
    """The module's result has no reader. A while reads its condition's root as slot 0."""

    reader: Instruction | None
    slot: Slot
    position: Position
    flow: Flow
    trips: Trips
    guard: Guard | None
    step: int


Flows = dict[Index, Flow]


class Binding(NamedTuple):
    instruction: Instruction
    flows: Flows
    trips: Trips
    guard: Guard | None


class Unrolling:
    """Steps are numbered in written order, so each comes after its predecessors in both orderings."""

    def __init__(self, semantics: Semantics, max_trips: int) -> None:
        self.semantics = semantics
        self.max_trips = max_trips
        self.guards: list[Guard] = []
        self.writes: list[Write] = []
        self.reads: list[Read] = []
        self.bindings: list[Binding] = []
        self.tuple_select: Instruction | None = None
        self._by_dependency: list[Sequence[int]] = [()]
        self._by_schedule: list[Sequence[int]] = [()]
        self._latest: tuple[int, ...] = (0,)
        self._in_flight: dict[Instruction | None, int] = {}

        entry = semantics.module.entry
        arguments: list[Flows] = [
            {index: self._write(parameter, index, (), None, 0) for index in parameter.shape.array_indices}
            for parameter in entry.parameters
        ]
        result, end = self._computation(entry, arguments, 0, (), None)
        step = self._step((end,))
        for index, flow in result.items():
            self.reads.append(Read(None, (0, index), Position(entry.root, index), flow, (), None, step))

    def predecessors(self, ordering: OrderingName) -> Sequence[Sequence[int]]:
        return self._by_dependency if ordering == "dependency" else self._by_schedule

    def excluded_by(self, guard: Guard | None) -> int:
        """The writes that happen in no run in which the guard holds."""
        return self._excluded[guard.number] if guard else 0

    @cached_property
    def _excluded(self) -> list[int]:
        under = [0] * len(self.guards)
        for write in self.writes:
            if write.guard:
                under[write.guard.number] |= write.sources
        for guard in reversed(self.guards):
            if guard.parent:
                under[guard.parent.number] |= under[guard.number]
        excluded: list[int] = []
        for guard in self.guards:
            others = sum(under[option.number] for option in guard.options if option is not guard)
            excluded.append(others | (excluded[guard.parent.number] if guard.parent else 0))
        return excluded

    def _step(self, predecessors: Sequence[int]) -> int:
        step = len(self._by_dependency)
        self._by_dependency.append(predecessors)
        self._by_schedule.append(self._latest)
        self._latest = (step,)
        return step

    def _join(self, steps: Sequence[int]) -> int:
        return steps[0] if len(steps) == 1 else self._step(steps)

    def _write(
        self, writer: Instruction, index: Index, trips: Trips, guard: Guard | None, step: int
    ) -> Write:
        self.writes.append(Write(len(self.writes), Position(writer, index), trips, guard, step))
        return self.writes[-1]

    def _choose(self, chooser: Instruction, trips: Trips, guard: Guard | None, count: int) -> list[Guard]:
        options = [
            Guard(len(self.guards) + option, guard, (chooser, trips), option) for option in range(count)
        ]
        for option in options:
            option.options = options
        self.guards += options
        return options

    def _computation(
        self,
        computation: Computation,
        arguments: Sequence[Flows],
        start: int,
        trips: Trips,
        guard: Guard | None,
    ) -> tuple[Flows, int]:
        """The flows at the root, and a step that follows every instruction, dead ones included."""
        if len(self.bindings) > MAX_INSTRUCTIONS:
            raise Undecided(f"unrolled, the module has more than {MAX_INSTRUCTIONS:,} instructions")
        held: dict[Instruction, Flows] = {}
        finished: dict[Instruction, int] = {}
        ends = set()
        for instruction in computation.instructions:
            operands = [held[operand] for operand in instruction.operands]
            waits = [*{finished[i] for i in (*instruction.operands, *instruction.control_predecessors)}] or [
                start
            ]
            if instruction.opcode == "parameter":
                flows, step = arguments[instruction.number], self._join(waits)
            else:
                flows, step = self._instruction(instruction, operands, waits, trips, guard)
            held[instruction], finished[instruction] = flows, step
            self.bindings.append(Binding(instruction, flows, trips, guard))
            if not instruction.users:
                ends.add(step)
        return held[computation.root], self._join([*ends])

    def _instruction(
        self,
        instruction: Instruction,
        operands: list[Flows],
        waits: list[int],
        trips: Trips,
        guard: Guard | None,
    ) -> tuple[Flows, int]:
        opcode = instruction.opcode
        if opcode == "call":
            return self._computation(instruction.callees[0], operands, self._join(waits), trips, guard)
        if opcode == "while":
            return self._loop(instruction, operands[0], self._join(waits), trips, guard)
        if opcode == "conditional" or is_tuple_select(instruction):
            return self._branch(instruction, operands, self._step(waits), trips, guard)
        if opcode == "async-done" and (wrapped := self._in_flight.pop(awaited_start(instruction), None)):
            self._latest += (wrapped,)
            waits = [self._step([*waits, wrapped])]

        forwards, writes, reads = self.semantics.effects(instruction)
        flows = {index: operands[number][inner] for index, (number, inner) in forwards.items()}
        if not (writes or reads or instruction.callees):
            return flows, self._join(waits)
        step = self._step(waits)
        for slot in reads:
            position = Position(instruction.operands[slot[0]], slot[1])
            self.reads.append(
                Read(instruction, slot, position, operands[slot[0]][slot[1]], trips, guard, step)
            )
        for index in writes:
            flows[index] = self._write(instruction, index, trips, guard, step)
        if opcode == "async-start":
            result, end = self._computation(instruction.callees[0], operands, step, trips, guard)
            flows |= {(1, *index): flow for index, flow in result.items()}
            if not runs_in_background(instruction):
                return flows, end
            self._in_flight[instruction], self._latest = self._step((end,)), (step,)
        return flows, step

    def _loop(
        self, loop: Instruction, state: Flows, step: int, outer: Trips, guard: Guard | None
    ) -> tuple[Flows, int]:
        exits: list[tuple[Guard, Flows]] = []
        for trip in range(self.max_trips + 1):
            trips = (*outer, trip)
            tested, step = self._computation(loop.condition, [state], step, trips, guard)
            step = self._step((step,))
            self.reads.append(
                Read(loop, (0, ()), Position(loop.condition.root), tested[()], trips, guard, step)
            )
            if trip < self.max_trips:
                stop, guard = self._choose(loop, trips, guard, 2)
                exits.append((stop, state))
                state, step = self._computation(loop.body, [state], step, trips, guard)
        return (_merge([*exits, (guard, state)]) if exits and guard else state), step

    def _branch(
        self, chooser: Instruction, operands: list[Flows], step: int, trips: Trips, guard: Guard | None
    ) -> tuple[Flows, int]:
        selector, *given = operands
        self.reads.append(
            Read(chooser, (0, ()), Position(chooser.operands[0]), selector[()], trips, guard, step)
        )
        options = self._choose(chooser, trips, guard, len(given))
        if chooser.opcode == "select":
            self.tuple_select = chooser
            return _merge(list(zip(options, given, strict=True))), step
        results, ends = [], set()
        for option, branch, argument in zip(options, chooser.callees, given, strict=True):
            flows, end = self._computation(branch, [argument], step, trips, option)
            results.append((option, flows))
            ends.add(end)
        return _merge(results), self._join([*ends])


def _merge(results: Sequence[tuple[Guard, Flows]]) -> Flows:
    merged = {}
    for index, first in results[0][1].items():
        options = [(guard, flows[index]) for guard, flows in results]
        merged[index] = first if all(flow is first for _, flow in options) else Flow(options)
    return merged


def choices_for(*guards: Guard | None) -> Choices:
    return {guard.choice: guard.option for innermost in guards for guard in implied(innermost)}


def members(mask: int) -> Iterator[int]:
    """The numbers of the bits that are set."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
