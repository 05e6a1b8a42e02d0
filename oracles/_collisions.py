"""The search for a wrong run, which takes three events: a read, its source, and an intruding write.

If all three happen, some legal order puts the intruder between the other two exactly when it is not before
the source and not after the read. So the formula is Boolean, and linear in the unrolling.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from hlocheck.hlo import OrderingName
from hlocheck.oracles._solver import Clauses
from hlocheck.oracles._unrolling import Flow, Guard, Read, Unrolling, Write, implied, members

Rivals = Sequence[int]
"""For each write, the writes that are to share storage with it."""

Spares = Callable[[Read, Write], bool]
"""Whether an instruction is done with a read before its own write gets there."""


class Collision(NamedTuple):
    read: Read
    source: Write
    intruder: Write
    guards: Sequence[Guard]


class Suspect(NamedTuple):
    """A read and one of its sources, with the writes that may come between them."""

    read: Read
    source: Write
    intruders: int


class Order:
    """The writes before, at and after each step."""

    def __init__(self, unrolling: Unrolling, name: OrderingName) -> None:
        self.unrolling = unrolling
        self.name = name
        self.predecessors = unrolling.predecessors(name)
        count = len(self.predecessors)
        self.at, self.before, self.after = at, before, after = [0] * count, [0] * count, [0] * count
        for write in unrolling.writes:
            at[write.step] |= write.sources
        for step, predecessors in enumerate(self.predecessors):
            for earlier in predecessors:
                before[step] |= before[earlier] | at[earlier]
        for step in range(count - 1, 0, -1):
            for earlier in self.predecessors[step]:
                after[earlier] |= after[step] | at[step]

    def suspects(self, rivals: Rivals, spares: Spares) -> list[Suspect]:
        """What order and the guards of the three events do not clear. Only these need to be in the formula."""
        writes, excluded_by, found = self.unrolling.writes, self.unrolling.excluded_by, []
        for read in self.unrolling.reads:
            flow, too_late = read.flow, self.after[read.step]
            for source in (flow,) if isinstance(flow, Write) else [writes[n] for n in members(flow.sources)]:
                intruders = rivals[source.number] & ~(too_late | self.before[source.step] | source.sources)
                if not intruders:
                    continue
                intruders &= ~(excluded_by(read.guard) | excluded_by(source.guard))
                for number in members(intruders & self.at[read.step]):
                    if spares(read, writes[number]):
                        intruders ^= 1 << number
                if intruders:
                    found.append(Suspect(read, source, intruders))
        return found


def collisions(
    order: Order, suspects: Sequence[Suspect], spares: Spares, *, few_trips: bool = True
) -> Iterator[Collision]:
    """Each way in which the suspects collide, with few trips. Raises `Undecided` if Z3 runs out of time."""
    if suspects:
        formula = _Formula(order, suspects, spares)
        while formula.clauses.solve():
            if few_trips:
                formula.avoid_trips()
            yield formula.take_collision()


class _Formula:
    """Variables select a read, a path of flows to its source, and an intruder."""

    def __init__(self, order: Order, suspects: Sequence[Suspect], spares: Spares) -> None:
        self.clauses = clauses = Clauses()
        self._writes = order.unrolling.writes
        self._guards: dict[Guard, int] = {}
        self._flows: dict[Flow, int] = {}
        self._options: dict[Flow, list[tuple[int, Guard, Flow]]] = {}
        self._rivals: dict[Write, int] = {}
        self._sources = all_intruders = 0
        for _, source, intruders in suspects:
            self._rivals[source] = self._rivals.get(source, 0) | intruders
            self._sources |= source.sources
            all_intruders |= intruders
        self._reads = {read: clauses.variables() for read, _, _ in suspects}
        self._intruders = {self._writes[number]: clauses.variables() for number in members(all_intruders)}

        clauses.add(list(self._reads.values()))
        for read, selected in self._reads.items():
            self._require(selected, read.guard)
            clauses.implies(selected, self._flow(read.flow))
            for number in members(order.at[read.step] & all_intruders):
                rivalled = any(
                    self._rivals[self._writes[n]] >> number & 1
                    for n in members(read.flow.sources & self._sources)
                )
                if rivalled and spares(read, self._writes[number]):
                    clauses.implies(selected, -self._intruders[self._writes[number]])
        for source, rivals in self._rivals.items():
            clauses.add([-self._flows[source], *(self._intruders[self._writes[n]] for n in members(rivals))])
        for intruder, selected in self._intruders.items():
            self._require(selected, intruder.guard)
        self._add_order(order.predecessors)

    def _require(self, variable: int, guard: Guard | None) -> None:
        """Make the variable imply the guard, which implies those around it and excludes the other options."""
        while guard:
            is_new = guard not in self._guards
            if is_new:
                first = self.clauses.variables(len(guard.options))
                self._guards |= {option: first + option.option for option in guard.options}
                for a, b in combinations(range(first, first + len(guard.options)), 2):
                    self.clauses.implies(a, -b)
            self.clauses.implies(variable, self._guards[guard])
            if not is_new or not guard.parent:
                return
            variable = self.clauses.variables()
            for option in guard.options:
                self.clauses.implies(self._guards[option], variable)
            guard = guard.parent

    def _flow(self, flow: Flow) -> int:
        """A variable that implies one of the flow's options, and so on down to a suspected source."""
        pending = []
        if flow not in self._flows:
            self._flows[flow] = self.clauses.variables()
            pending.append(flow)
        while pending:
            merge = pending.pop()
            if not merge.options:
                continue
            options = self._options[merge] = [
                (self.clauses.variables(), guard, inner)
                for guard, inner in merge.options
                if inner.sources & self._sources
            ]
            self.clauses.add([-self._flows[merge], *(taken for taken, _, _ in options)])
            for taken, guard, inner in options:
                if inner not in self._flows:
                    self._flows[inner] = self.clauses.variables()
                    pending.append(inner)
                self._require(taken, guard)
                self.clauses.implies(taken, self._flows[inner])
        return self._flows[flow]

    def _add_order(self, predecessors: Sequence[Sequence[int]]) -> None:
        """`before + s`: step s precedes the source. `after + s`: it is the read's step or follows it."""
        clauses = self.clauses
        steps = [read.step for read in self._reads] + [w.step for w in (*self._rivals, *self._intruders)]
        first, last = min(steps), max(steps)  # No path between two of them leaves this range.
        before = clauses.variables(last + 1 - first) - first
        after = clauses.variables(last + 1 - first) - first
        inside = {step: [p for p in predecessors[step] if p >= first] for step in range(first, last + 1)}
        # Each half matters only where it can reach an intruder.
        intruding = [intruder.step for intruder in self._intruders]
        for step in range(min(intruding), max(source.step for source in self._rivals)):
            for earlier in inside[step]:
                clauses.implies(before + step, before + earlier)
        for step in range(min(read.step for read in self._reads), max(intruding)):
            for earlier in inside[step]:
                clauses.implies(after + earlier, after + step)
        for source in self._rivals:
            for earlier in inside[source.step]:
                clauses.implies(self._flows[source], before + earlier)
        for read, selected in self._reads.items():
            clauses.implies(selected, after + read.step)
        for intruder, selected in self._intruders.items():
            clauses.implies(selected, -(before + intruder.step))
            for earlier in inside[intruder.step]:
                clauses.implies(selected, -(after + earlier))

    def avoid_trips(self) -> None:
        """Move to a model with fewer trips, giving up the later ones first."""
        avoided: list[int] = []
        trips = [guard for guard in self._guards if guard.option and guard.choice[0].opcode == "while"]
        for guard in sorted(trips, key=lambda guard: -guard.number)[:_TRIPS_TRIED]:
            variable = self._guards[guard]
            if not self.clauses.holds(variable) or self.clauses.solve([*avoided, variable]):
                avoided.append(variable)

    def take_collision(self) -> Collision:
        """The collision in the current model, which is then ruled out."""
        holds = self.clauses.holds
        read = next(read for read, selected in self._reads.items() if holds(selected))
        flow, path, taken = read.flow, [], []
        while not isinstance(flow, Write):
            variable, guard, flow = next(option for option in self._options[flow] if holds(option[0]))
            path.append(guard)
            taken.append(variable)
        rivals = (self._writes[number] for number in members(self._rivals[flow]))
        intruder = next(write for write in rivals if holds(self._intruders[write]))
        self.clauses.add([-v for v in (self._reads[read], self._intruders[intruder], *taken)])
        return Collision(read, flow, intruder, [*path, *implied(read.guard), *implied(intruder.guard)])


_TRIPS_TRIED = 32
