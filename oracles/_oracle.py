"""The questions that the harness asks about one module."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations

from hlocheck.hlo import CallGraph, Facts, Index, Instruction, Module, OrderingName, Position
from hlocheck.oracles._claims import Claims
from hlocheck.oracles._collisions import Collision, Order, collisions
from hlocheck.oracles._contract import planning_excuse, self_read_excuse
from hlocheck.oracles._effects import Slot
from hlocheck.oracles._flow import unaccounted_write
from hlocheck.oracles._names import FactsIndex, Storage, position_names
from hlocheck.oracles._pairs import colliding_pairs
from hlocheck.oracles._placement import Placement
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._unrolling import Read, Unrolling, Write
from hlocheck.oracles._verdicts import Undecided, Verdict, Witness
from hlocheck.oracles._witnesses import replay

_Excuse = Callable[[Read, Write], str | None]


class Oracle:
    """Judges facts about a flat module, over every legal order, every branch and up to `trips` trips of a loop.

    The module must not change while the oracle is in use. Facts must be well-formed.
    """

    def __init__(self, module: Module, *, trips: int = 2) -> None:
        self._semantics = Semantics(module)
        self._trips = trips
        self._names = cache(position_names)
        self._orders: dict[OrderingName, Order] = {}
        self._last_index: FactsIndex | None = None
        self._last_buffers: tuple[FactsIndex, Storage] | None = None

    def flow(self, facts: Facts, *, ssa_form: bool = True) -> Verdict:
        """Do the values at each position account for every write that can get there?"""
        return _decide(lambda: _verdict(unaccounted_write(self._unrolling, self._index(facts), ssa_form)))

    def must_alias(self, facts: Facts) -> Verdict:
        """Are reads in their sources' buffers, updates in their operands', and outputs in their aliases'?"""

        def question() -> Verdict:
            witness = Placement(self._unrolling, self._buffers(facts)).misplaced()
            return _verdict(witness, premise=bool(facts.buffers or witness))

        return _decide(question)

    def buffer(self, facts: Facts, ordering: OrderingName) -> Verdict:
        """Is a buffer that holds no interfering values never clobbered?"""

        def question() -> Verdict:
            claims = self._claims(facts, ordering)
            verdict = self._search(ordering, self._buffers(facts), claims.own_writes(), self._excuse(facts))
            return replace(verdict, premise=any(map(claims.is_sound, claims.several)))

        return _decide(question)

    def sharing(self, facts: Facts, ordering: OrderingName) -> Verdict:
        """Could any two buffers that do not interfere be one piece of storage?"""

        def question() -> Verdict:
            free = self._claims(facts, ordering).free_writes()
            return replace(self._search(ordering, self._buffers(facts), free), premise=any(free.values()))

        return _decide(question)

    def planned(self, facts: Facts, storage: Mapping[str, Hashable], ordering: OrderingName) -> Verdict:
        """Is every run right, and read-only storage left alone, if each value is where `storage` puts it?"""

        def question() -> Verdict:
            cells = self._storage(facts, storage.__getitem__)
            placement = Placement(self._unrolling, cells)
            if witness := placement.misplaced() or placement.read_only_overwritten():
                return _verdict(witness)
            return self._search(ordering, cells, cells.writes_to)

        return _decide(question)

    def planning_excuse(self, *, used_roots: bool = True) -> str | None:
        """Why copy insertion cannot be expected to make this module safe, if that is so.

        `used_roots` excuses a root that has a user or a control successor, which XLA's pass does not expect.
        """
        try:
            return planning_excuse(self._semantics, used_roots)
        except Undecided:
            return None  # `planned` will say what is not modelled.

    def colliding_buffers(self, facts: Facts, ordering: OrderingName) -> dict[str, set[str]] | None:
        """For each buffer that is written, those that cannot share its storage; `None` if that is unknown.

        A buffer goes by the name of its first value. An operand is taken to collide with a result unless
        each of its elements is needed for the same element only.
        """

        def spares(read: Read, write: Write) -> bool:
            return self._semantics.is_aligned(write.position.instruction, read.slot, write.position.index)

        try:
            pairs = colliding_pairs(self._order(ordering), self._buffers(facts), spares)
        except Undecided:
            return None
        return {str(buffer): set(map(str, others)) for buffer, others in pairs.items()}

    def precision(self, facts: Facts, ordering: OrderingName) -> tuple[int, int]:
        """How many pairs of buffers are said to interfere, and how many of those could share storage.

        Counts writable buffers of one shape that are each free of interference.
        """
        colliding = self.colliding_buffers(facts, ordering)
        if colliding is None:
            return 0, 0
        claims, storage = self._claims(facts, ordering), self._buffers(facts)
        writes = list(zip(storage.cell_of_write, (w.position for w in self._unrolling.writes), strict=True))
        read_only = {cell for cell, at in writes if at.instruction.opcode in ("constant", "parameter")}
        shapes = {
            c: at.shape for c, at in writes if c is not None and c not in read_only and claims.is_sound(c)
        }
        called = [
            (a, b) for a, b in combinations(shapes, 2) if shapes[a] == shapes[b] and not claims.are_free(a, b)
        ]
        return len(called), sum(b not in colliding[str(a)] for a, b in called)

    @cached_property
    def _unrolling(self) -> Unrolling:
        if not CallGraph(self._semantics.module).is_flat:
            raise Undecided("a computation has several callers: flatten the module first")
        return Unrolling(self._semantics, self._trips)

    def _order(self, name: OrderingName) -> Order:
        if name not in self._orders:
            self._orders[name] = Order(self._unrolling, name)
        return self._orders[name]

    def _index(self, facts: Facts) -> FactsIndex:
        if self._last_buffers and self._last_buffers[0].facts is facts:
            return self._last_buffers[0]
        if self._last_index is None or self._last_index.facts is not facts:
            self._last_index = FactsIndex(facts, self._names)
        return self._last_index

    def _storage(self, facts: Facts, cell_of: Callable[[str], Hashable]) -> Storage:
        if self._unrolling.tuple_select:
            raise Undecided(
                f"{self._unrolling.tuple_select.name} selects tuples, so a position has no single cell"
            )
        return Storage(self._unrolling, self._index(facts), cell_of)

    def _buffers(self, facts: Facts) -> Storage:
        index = self._index(facts)
        if self._last_buffers is None or self._last_buffers[0] is not index:
            self._last_buffers = index, self._storage(facts, index.buffer_of)
        return self._last_buffers[1]

    def _claims(self, facts: Facts, ordering: OrderingName) -> Claims:
        if ordering not in facts.interference or facts.interference[ordering].rows is None:
            raise Undecided(f"the facts have no pairs for the {ordering} ordering")
        return Claims(self._index(facts), self._buffers(facts), facts.interference[ordering])

    def _excuse(self, facts: Facts) -> _Excuse:
        return lambda read, write: self_read_excuse(self._semantics, self._index(facts), read, write)

    def _search(
        self,
        ordering: OrderingName,
        storage: Storage,
        rivals: Mapping[Hashable, int],
        excuse: _Excuse = lambda read, write: None,
    ) -> Verdict:
        """Look for a run in which one of a cell's `rivals` spoils a read of that cell."""
        excused: list[str] = []
        doubts: list[str] = []

        def spares(read: Read, write: Write) -> bool:
            writer, output = write.position
            if self._semantics.is_aligned(writer, read.slot, output):
                return True
            if reason := excuse(read, write):
                excused.append(reason)
                return True
            hazard = self._semantics.hazard(writer, read.slot, output)
            if hazard.status == "unknown":
                doubts.append(hazard.text)
            return hazard.status != "unsafe"

        order = self._order(ordering)
        for collision in collisions(order, order.suspects(storage.rivals(rivals), spares), spares):
            return _verdict(self._replay(ordering, storage, collision))
        if doubts:
            raise Undecided(doubts[0])
        return Verdict("outside", reason=excused[0], premise=True) if excused else _verdict(None)

    def _replay(self, ordering: OrderingName, storage: Storage, collision: Collision) -> Witness:
        read, source, intruder, _ = collision
        victim, invader = (storage.cell_of_write[write.number] for write in (source, intruder))

        def cells(position: Position) -> list[Hashable]:
            return [victim if cell == invader else cell for cell in storage.cells_at(position)[:1]]

        def spares(writer: Instruction, slot: Slot, output: Index) -> bool:
            is_in_question = writer is read.reader and slot == read.slot
            return not is_in_question or self._semantics.may_overwrite(writer, slot, output)

        if read.step != intruder.step or read.reader is None:
            return replay(self._semantics, ordering, collision, cells, spares)
        hazard = self._semantics.hazard(read.reader, read.slot, intruder.position.index)
        witness = replay(self._semantics, ordering, collision, cells, spares, hazard.text.removesuffix("."))
        return replace(witness, inside=hazard.path)


def _verdict(witness: Witness | None, *, premise: bool = True) -> Verdict:
    return Verdict("unsafe" if witness else "safe", witness, premise=premise)


def _decide(question: Callable[[], Verdict]) -> Verdict:
    try:
        return question()
    except Undecided as error:
        return Verdict("unknown", reason=str(error))
