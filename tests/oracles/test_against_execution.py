"""The encoding against the executor, which tries runs at random, and against itself with no shortcut."""

from itertools import combinations_with_replacement
from random import Random

import pytest

from hlocheck import hlo, optimized
from hlocheck.generators._sampling import sample
from hlocheck.oracles import Oracle, _claims
from hlocheck.oracles._collisions import collisions
from hlocheck.oracles._executor import Machine, Run

MODULES = [drawn.module for batch in range(2) for drawn in sample(7, batch)]
RUNS, MOST_TRIPS = 6, 4
pytestmark = pytest.mark.parametrize("ordering", ["dependency", "sequential"])


def prepared(module, ordering):
    oracle, facts = Oracle(module), optimized.Analysis().facts(module, hlo.Request(orderings=()))
    return oracle, oracle._buffers(facts), oracle.colliding_buffers(facts, ordering)


def random_run(oracle, ordering, rng):
    """The tasks under random choices, in a random legal order."""

    def choose(chooser, trips):
        if chooser.opcode == "while":
            return int(trips[-1] < MOST_TRIPS - len(trips) and rng.random() < 0.7)
        return rng.randrange(len(chooser.callees))

    run = Run(oracle._semantics, ordering, choose)
    return run, rng.sample(run.tasks, len(run.tasks))


def test_no_run_spoils_a_pair_that_is_called_safe(ordering):
    """Each buffer gets a cell that it shares with as many as are said not to collide with any in it."""
    rng, shared = Random(0), 0
    for module in MODULES:
        oracle, storage, colliding = prepared(module, ordering)
        for _ in range(RUNS):
            groups = []
            for buffer in rng.sample(sorted(colliding), len(colliding)):
                fits = (group for group in groups if not colliding[buffer] & {buffer, *group})
                group = next((group for group in fits if group[0] not in colliding[group[0]]), None)
                groups.append([buffer]) if group is None else group.append(buffer)
            cell_of = {buffer: group[0] for group in groups for buffer in group}
            shared += len(colliding) - len(groups)

            def cells(position, storage=storage, cell_of=cell_of):
                return [cell_of[buffer] for buffer in storage.cells_at(position) if position.shape.is_array]

            run, order = random_run(oracle, ordering, rng)
            machine = Machine(run, cells, oracle._semantics.is_aligned)
            for task in order:
                machine.reach(task)
            spoiled = {
                storage.cells_at(wrong.task.reads[wrong.slot].position)[0] for wrong in machine.misreads
            }
            assert all(buffer in colliding[buffer] for buffer in spoiled), module
    assert shared > 500


def test_z3_alone_gives_the_same_pairs_and_each_replays(ordering):
    rng, verdicts = Random(0), []
    for module in MODULES:
        oracle, storage, colliding = prepared(module, ordering)
        order = oracle._order(ordering)

        def spares(read, write, semantics=oracle._semantics):
            return semantics.is_aligned(write.position.instruction, read.slot, write.position.index)

        pairs = list(combinations_with_replacement(sorted(colliding), 2))
        for a, b in rng.sample(pairs, min(len(pairs), 8)):
            rivals = storage.rivals({a: storage.writes_to[b], b: storage.writes_to[a]})
            collision = next(collisions(order, order.suspects(rivals, spares), spares), None)
            assert (collision is not None) == (b in colliding[a]), (a, b, module)
            if collision and collision.read.step != collision.intruder.step:
                assert " overwrites " in oracle._replay(ordering, storage, collision).text
            verdicts.append(collision is None)
    assert 50 < sum(verdicts) < len(verdicts) - 50


def test_free_writes_by_blocks_are_those_of_free_pairs(ordering, monkeypatch):
    monkeypatch.setattr(_claims, "_ROWS_AT_ONCE", 3)
    for module in MODULES:
        oracle, facts = Oracle(module), optimized.Analysis().facts(module, hlo.Request())
        claims, writes_to = oracle._claims(facts, ordering), oracle._buffers(facts).writes_to
        free = claims.free_writes()
        for a in writes_to:
            assert free.get(a, 0) == sum(w for b, w in writes_to.items() if a != b and claims.are_free(a, b))
