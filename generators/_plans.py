"""Swarm testing: each module gets its own few steps and styles, so that these meet often."""

from functools import lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

from hlocheck.generators._scope import Plan, Step
from hlocheck.generators._shapes import MATRIX, VECTOR
from hlocheck.generators._steps import (
    arithmetic,
    asynchronous,
    control,
    data,
    fusions,
    in_place,
    moves,
    nests,
)
from hlocheck.generators._tour import Switch, Tour


class _Odds(NamedTuple):
    """The share of plans that have a step, its weight in those, and roughly the instructions that it adds."""

    share: float
    weight: float
    cost: float


_STEPS: dict[Step, _Odds] = {
    data.unary: _Odds(1.0, 2, 1.3),
    data.binary: _Odds(0.6, 2, 1.5),
    data.reverse: _Odds(0.55, 2, 1.3),
    moves.any_move: _Odds(0.15, 2, 2.5),
    arithmetic.any_arithmetic: _Odds(0.05, 2, 5),
    data.copy: _Odds(0.25, 2, 1.3),
    data.bitcast: _Odds(0.2, 2, 1.3),
    data.constant: _Odds(0.12, 1, 1),
    data.pack: _Odds(0.2, 1.5, 2),
    data.copy_tuple: _Odds(0.06, 2, 3),
    data.side_effect: _Odds(0.15, 2.5, 1.5),
    control.loop: _Odds(0.4, 2, 9),
    control.conditional: _Odds(0.35, 2, 9),
    control.call: _Odds(0.2, 2, 4),
    control.switch: _Odds(0.03, 2, 12),
    in_place.update: _Odds(0.3, 2, 3),
    in_place.scatter: _Odds(0.15, 2, 5.5),
    in_place.variadic_scatter: _Odds(0.05, 2, 8),
    in_place.custom_call: _Odds(0.1, 2, 2),
    fusions.fusion: _Odds(0.3, 3, 7),
    fusions.in_place_fusion: _Odds(0.15, 3, 10),
    asynchronous.wrapped: _Odds(0.04, 3, 6),
    asynchronous.permute: _Odds(0.02, 3, 4),
}
_RARE_STEPS: tuple[Step, ...] = (
    data.ternary, data.convert, data.relayout, moves.matrix_move, data.reduce, data.map_elements, data.sort,
    data.triangular_solve, data.random_numbers, data.barrier, data.domain, data.add_dependency,
    in_place.set_dimension_size, fusions.annotated_fusion, fusions.chain_fusion,
    fusions.output_fusion, asynchronous.copy_start,
    asynchronous.send, asynchronous.receive, asynchronous.all_reduce, asynchronous.all_gather,
    asynchronous.permute_in_place, asynchronous.ragged_all_to_all,
)  # fmt: skip
_OF_MANY_FORMS: tuple[Step, ...] = (
    arithmetic.any_arithmetic, moves.any_move, data.sort, fusions.fusion, fusions.in_place_fusion,
    fusions.chain_fusion, fusions.output_fusion,
)  # fmt: skip
_STEPS |= dict.fromkeys(_RARE_STEPS, _Odds(0.015, 2.5, 4))

_STYLES = {
    "tuples": 0.7,
    "nested-tuples": 0.2,
    "tokens": 0.06,
    "scalars": 0.08,
    "counters": 0.25,
    "busy-conditions": 0.3,
    "dead-code": 0.3,
    "wide": 0.08,
    "writable": 0.4,
    "threaded": 0.3,
    "pass-through": 0.3,
    "rotations": 0.15,
    "late-code": 0.2,
    "shuffled": 0.4,
    "scheduled": 0.4,
    "control-edges": 0.25,
    "edges-on-plumbing": 0.35,
    "aliases": 0.4,
    "repeated-operands": 0.3,
    "multi-output": 0.35,
    "nested-fusions": 0.3,
    "fused-updates": 0.35,
    "fused-tuples": 0.2,
    "fused-identities": 0.15,
    # These two lead outside what XLA expects of its input, where fewer properties apply.
    "used-roots": 0.15,
    "self-reading-fusions": 0.12,
}

_LATE_STEPS: tuple[Step, ...] = (
    data.unary, data.reverse, *[in_place.update] * 2, in_place.custom_call, control.loop, control.call,
)  # fmt: skip
_INSTRUCTIONS = (11, 15, 20, 26, 36)
_INSTRUCTIONS_A_BLOCK = 7
_INSTRUCTIONS_A_MEDLEY = 30
_FOCUS_WEIGHT = 4
_ON_REQUEST_SHARE = 0.1
_NEST_SHARE = 0.36
_MEDLEY_SHARE = 0.35
MAX_LENGTH = 24


@lru_cache(maxsize=4)
def _tour(seed: int) -> Tour:
    return Tour(seed, [*_STEPS, *_STYLES])


def plan_for(seed: int, number: int, *, selects: bool = False, shared: bool = False) -> Plan:
    """The tour gives a nesting and two switches that are sure to be on. The other switches are drawn."""
    rng = Random(f"plan {seed} {number}")
    focus, nesting = _tour(seed).pair(number), _tour(seed).nesting(number)
    blocks = max(0, len(nesting) - 1)
    if not nesting and rng.random() < _NEST_SHARE:
        nesting, blocks = (nests.nest,), 3

    is_medley = not nesting and rng.random() < _MEDLEY_SHARE
    weights = _medley(rng, focus) if is_medley else _swarm(rng, focus)
    styles = frozenset(style for style, share in _STYLES.items() if rng.random() < share or style in focus)
    cost = sum(weight * _STEPS[step].cost for step, weight in weights.items()) / sum(weights.values())
    room = _INSTRUCTIONS_A_MEDLEY if is_medley else rng.choice(_INSTRUCTIONS) - _INSTRUCTIONS_A_BLOCK * blocks
    length = min(MAX_LENGTH, max(2, round(room / cost)) + len(nesting))

    for step, asked in ((data.select_tuple, selects), (control.call_again, shared)):
        if rng.random() < _ON_REQUEST_SHARE and asked:
            weights[step] = sum(weights.values()) / 3
    shape = MATRIX if rng.random() < 0.2 else VECTOR
    freshness = 8 if is_medley else rng.choice((1.2, 2, 4))
    totals = list(accumulate(weights.values()))
    return Plan(
        shape, list(weights), totals, _LATE_STEPS, styles, nesting, freshness, length, rng.getrandbits(32)
    )


def _swarm(rng: Random, focus: tuple[Switch, ...]) -> dict[Step, float]:
    return {
        step: odds.weight * (_FOCUS_WEIGHT if step in focus else rng.choice((0.5, 1, 2)))
        for step, odds in _STEPS.items()
        if rng.random() < odds.share or step in focus
    }


def _medley(rng: Random, focus: tuple[Switch, ...]) -> dict[Step, float]:
    """Seldom-seen steps in a row, each mostly the last to use its operands, so that its own rule decides."""
    steps = [*rng.sample(_RARE_STEPS, 6), *rng.sample(_OF_MANY_FORMS, 3), *(s for s in focus if callable(s))]
    return dict.fromkeys(steps, 1.0)
