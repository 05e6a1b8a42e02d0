"""Every pair of buffers that cannot share storage."""

from collections.abc import Hashable

from hlocheck.oracles._collisions import Order, Spares, Suspect, collisions
from hlocheck.oracles._names import Storage
from hlocheck.oracles._unrolling import members


def colliding_pairs(order: Order, storage: Storage, spares: Spares) -> dict[Hashable, set[Hashable]]:
    """For each cell, those that collide with it in some run; itself too, if it is wrong alone.

    Most collisions show on the first path from a source to its read. Z3 decides the rest.
    """
    unrolling, writes_to, cell_of = order.unrolling, storage.writes_to, storage.cell_of_write
    everything = sum(writes_to.values())
    suspects = order.suspects(storage.rivals(dict.fromkeys(writes_to, everything)), spares)
    pairs: dict[Hashable, set[Hashable]] = {cell: set() for cell in writes_to}
    settled = dict.fromkeys(writes_to, 0)

    def record(a: Hashable, b: Hashable) -> None:
        for one, other in ((a, b), (b, a)):
            pairs[one].add(other)
            settled[one] |= writes_to[other]

    for read, source, intruders in suspects:
        cell = cell_of[source.number]
        if intruders & ~settled[cell]:
            for guard in read.flow.path_to(source):
                intruders &= ~unrolling.excluded_by(guard)
            while intruders := intruders & ~settled[cell]:
                record(cell, cell_of[next(members(intruders))])
    while True:
        open_ones = [Suspect(r, s, left) for r, s, x in suspects if (left := x & ~settled[cell_of[s.number]])]
        collision = next(collisions(order, open_ones, spares, few_trips=False), None)
        if collision is None:
            return pairs
        record(cell_of[collision.source.number], cell_of[collision.intruder.number])
        suspects = open_ones
