"""Whether arrays are where they must be: where their readers look, and off read-only storage."""

from collections.abc import Hashable

from hlocheck.hlo import Instruction, Position
from hlocheck.oracles._executor import Machine, Run, Task
from hlocheck.oracles._names import Storage
from hlocheck.oracles._unrolling import Binding, Read, Unrolling, Write, choices_for, members
from hlocheck.oracles._verdicts import Undecided, Witness
from hlocheck.oracles._witnesses import (
    NO_REPLAY,
    decisions_in,
    instructions_of,
    lay_out,
    name_of,
    reading,
    sentence,
    writing,
)


class Placement:
    def __init__(self, unrolling: Unrolling, storage: Storage) -> None:
        self._unrolling, self._semantics, self._storage = unrolling, unrolling.semantics, storage

    def misplaced(self) -> Witness | None:
        """A read whose source is elsewhere, an update that is not in place, or an alias that is not honoured."""
        for read in self._unrolling.reads:
            if witness := self._source_elsewhere(read):
                return witness
        for binding in self._unrolling.bindings:
            if witness := self._not_in_place(binding):
                return witness
        return self._alias_not_honoured()

    def _source_elsewhere(self, read: Read) -> Witness | None:
        cells = self._storage.cells_at(read.position)
        if not cells or not read.flow.sources & ~self._storage.writes_to.get(cells[0], 0):
            return None
        sources = self._placed_sources(read)
        # A reader looks in one cell, whichever write it is to find there.
        used = [self._storage.cell_of_write[source.number] for source in sources]
        cell = next((cell for cell in cells if cell in used), cells[0])
        reader = name_of(Position(read.reader), read.trips) if read.reader else "the module's caller"
        for source, actual in zip(sources, used, strict=True):
            if actual != cell:
                written = name_of(source.position, source.trips)
                event = f"{reader} reads {name_of(read.position)}, but {written} wrote it to another buffer"
                return self._replay_read(read, source, cell, event)
        return None

    def _alias_not_honoured(self) -> Witness | None:
        module = self._semantics.module
        results = {read.position.index: read for read in self._unrolling.reads if read.reader is None}
        for alias in module.alias_config:
            parameter = Position(module.entry.parameters[alias.parameter_number], alias.parameter_index)
            read = results.get(alias.output_index)
            if read is None or not (cells := self._storage.cells_at(parameter)):
                continue
            for source in self._placed_sources(read):
                if self._storage.cell_of_write[source.number] != cells[0]:
                    event = (
                        f"the module must return {name_of(read.position)} in the buffer of {name_of(parameter)}, "
                        f"but {name_of(source.position, source.trips)} wrote it to another"
                    )
                    return self._replay_read(read, source, cells[0], event)
        return None

    def _placed_sources(self, read: Read) -> list[Write]:
        numbers = members(read.flow.sources)
        return [self._unrolling.writes[n] for n in numbers if self._storage.cell_of_write[n] is not None]

    def _replay_read(self, read: Read, source: Write, cell: Hashable, event: str) -> Witness:
        run = lay_out(self._semantics, choices_for(read.guard, source.guard, *read.flow.path_to(source)))
        task = reading(run, read, source)
        machine = self._just_before(run, task)
        if machine.memory.get(cell) == task.reads[read.slot]:
            raise Undecided(NO_REPLAY)
        return _witness(run, machine, task, event, source.position, None)

    def _not_in_place(self, binding: Binding) -> Witness | None:
        updater = binding.instruction
        for output, (number, inner) in self._semantics.updates(updater).items():
            base, result = Position(updater.operands[number], inner), Position(updater, output)
            base_cells, cells = self._storage.cells_at(base), self._storage.cells_at(result)
            if not base_cells or not cells or cells[0] in base_cells:
                continue
            run = lay_out(self._semantics, choices_for(binding.guard))
            task = next(t for t in run.tasks if t.instruction is updater and t.trips == binding.trips)
            held = next(c for i, trips, c in run.bound if i is base.instruction and trips == binding.trips)
            machine = self._just_before(run, task)
            if machine.memory.get(cells[0]) == held[inner]:
                raise Undecided(NO_REPLAY)
            event = (
                f"{name_of(result, binding.trips)} updates {name_of(base)} in place, but is in another buffer"
            )
            return _witness(run, machine, task, event, base, result)
        return None

    def read_only_overwritten(self) -> Witness | None:
        """A second writer on the storage of a constant, or of a parameter that the caller did not give away."""
        writes = self._unrolling.writes
        for owner, cell in zip(writes, self._storage.cell_of_write, strict=True):
            if cell is None or not (what := self._read_only_kind(owner.position)):
                continue
            for number in members(self._storage.writes_to[cell]):
                intruder = writes[number]
                if intruder.position == owner.position:
                    continue
                run = lay_out(self._semantics, choices_for(intruder.guard))
                task, token = writing(run, intruder)
                machine = self._just_before(run, task)
                machine.reach(task, token)
                if machine.memory.get(cell) != token:
                    raise Undecided(NO_REPLAY)
                event = f"{name_of(*token)} is written to the storage of {name_of(owner.position)}, {what}"
                return _witness(run, machine, task, event, owner.position, intruder.position)
        return None

    def _read_only_kind(self, position: Position) -> str | None:
        writer = position.instruction
        if writer.opcode == "constant":
            return "which is a constant"
        if writer.opcode == "parameter" and not self._is_donated(writer, position):
            return "a parameter that is not donated"
        return None

    def _is_donated(self, parameter: Instruction, position: Position) -> bool:
        place = (parameter.number, position.index)
        return any(
            (a.parameter_number, a.parameter_index) == place for a in self._semantics.module.alias_config
        )

    def _just_before(self, run: Run, task: Task) -> Machine:
        machine = Machine(
            run, lambda position: self._storage.cells_at(position)[:1], self._semantics.is_aligned
        )
        for need in task.needs:
            machine.reach(need)
        return machine


def _witness(
    run: Run, machine: Machine, task: Task, event: str, source: Position, intruder: Position | None
) -> Witness:
    ran = {**machine.executed, task: None}
    reader = None if intruder else task.instruction
    return Witness(sentence(decisions_in(run, ran), event), instructions_of(ran), source, intruder, reader)
