"""Swarm testing: each module gets its own few steps and styles, so that these meet often."""

from functools import lru_cache
from itertools import accumulate, combinations, product
from random import Random
from typing import NamedTuple

from hlocheck.generators._scope import Plan, Step
from hlocheck.generators._shapes import MATRIX, VECTOR
from hlocheck.generators._steps import asynchronous, control, data, fusions, in_place


class _Odds(NamedTuple):
    """The share of plans that have a step, its weight in those, and roughly the instructions that it adds."""

    share: float
    weight: float
    cost: float


_STEPS: dict[Step, _Odds] = {
    data.unary: _Odds(1.0, 2, 1.3),
    data.binary: _Odds(0.6, 2, 1.5),
    data.reverse: _Odds(0.55, 2, 1.3),
    data.copy: _Odds(0.25, 2, 1.3),
    data.bitcast: _Odds(0.2, 2, 1.3),
    data.constant: _Odds(0.12, 1, 1),
    data.pack: _Odds(0.2, 1.5, 2),
    data.copy_tuple: _Odds(0.06, 2, 3),
    data.side_effect: _Odds(0.15, 2.5, 1.5),
    control.loop: _Odds(0.4, 2, 9),
    control.conditional: _Odds(0.35, 2, 9),
    control.call: _Odds(0.2, 2, 4),
    in_place.update: _Odds(0.3, 2, 3),
    in_place.scatter: _Odds(0.15, 2, 5.5),
    in_place.variadic_scatter: _Odds(0.05, 2, 8),
    in_place.custom_call: _Odds(0.1, 2, 2),
    fusions.fusion: _Odds(0.2, 3, 7),
    fusions.in_place_fusion: _Odds(0.15, 3, 10),
    asynchronous.wrapped: _Odds(0.04, 3, 6),
    asynchronous.permute: _Odds(0.02, 3, 4),
}
_RARE_STEPS: tuple[Step, ...] = (
    data.ternary, data.convert, data.relayout, data.rearrange, data.reduce, data.map_elements, data.sort,
    data.triangular_solve, data.random_numbers, data.barrier, data.domain, data.add_dependency,
    in_place.set_dimension_size, fusions.annotated_fusion, fusions.output_fusion, asynchronous.copy_start,
    asynchronous.send, asynchronous.receive, asynchronous.all_reduce, asynchronous.all_gather,
    asynchronous.permute_in_place, asynchronous.ragged_all_to_all,
)  # fmt: skip
_STEPS |= dict.fromkeys(_RARE_STEPS, _Odds(0, 2.5, 4))

_STYLES = {
    "tuples": 0.7,
    "nested-tuples": 0.2,
    "tokens": 0.06,
    "scalars": 0.08,
    "counters": 0.25,
    "busy-conditions": 0.3,
    "dead-code": 0.3,
    "shuffled": 0.5,
    "scheduled": 0.3,
    "control-edges": 0.25,
    "edges-on-plumbing": 0.35,
    "aliases": 0.4,
    "repeated-operands": 0.2,
    "multi-output": 0.35,
    "nested-fusions": 0.2,
    "fused-updates": 0.25,
    "fused-tuples": 0.2,
    "fused-identities": 0.15,
    # These two lead outside what XLA expects of its input, where fewer properties apply.
    "used-roots": 0.08,
    "self-reading-fusions": 0.12,
}

_BLOCKS: tuple[Step, ...] = (
    *[control.loop] * 3,
    *[control.conditional] * 2,
    control.loop_with_busy_condition,
    control.call,
)
_DEPTHS = (0, 2, 0, 3, 0, 2, 0)
_INSTRUCTIONS = (14, 22, 30, 38, 50)
_ON_REQUEST_SHARE = 0.1
MAX_LENGTH = 24


@lru_cache(maxsize=4)
def _tour(seed: int) -> tuple[list[tuple[Step | str, Step | str]], dict[int, list[tuple[Step, ...]]]]:
    """Every pair of steps or styles, and every nesting of each depth, in an order that the seed gives."""
    rng = Random(f"tour {seed}")
    switches: list[Step | str] = [*_STEPS, *_STYLES]
    pairs = list(combinations(switches, 2))
    nestings = {depth: list(product(_BLOCKS, repeat=depth)) for depth in sorted(set(_DEPTHS))}
    rng.shuffle(pairs)
    for stops in nestings.values():
        rng.shuffle(stops)
    return pairs, nestings


def plan_for(seed: int, number: int, *, selects: bool = False, shared: bool = False) -> Plan:
    """Successive numbers visit every pair of switches and every nesting before they repeat one."""
    rng = Random(f"plan {seed} {number}")
    pairs, nestings = _tour(seed)
    focus = pairs[number % len(pairs)]
    lap, place = divmod(number, len(_DEPTHS))
    depth = _DEPTHS[place]
    visit = lap * _DEPTHS.count(depth) + _DEPTHS[:place].count(depth)
    nesting = nestings[depth][visit % len(nestings[depth])]

    odds = {step: odds for step, odds in _STEPS.items() if rng.random() < odds.share or step in focus}
    weights = {step: odds[step].weight * (1.5 if step in focus else rng.choice((0.5, 1, 2))) for step in odds}
    styles = frozenset(style for style, share in _STYLES.items() if rng.random() < share or style in focus)
    cost = sum(weights[step] * odds[step].cost for step in odds) / sum(weights.values())
    length = min(MAX_LENGTH, max(2, round((rng.choice(_INSTRUCTIONS) - 6 * depth) / cost)) + depth)

    for step, asked in ((data.select_tuple, selects), (control.call_again, shared)):
        if rng.random() < _ON_REQUEST_SHARE and asked:
            weights[step] = sum(weights.values()) / 3
    shape = MATRIX if rng.random() < 0.2 else VECTOR
    freshness = rng.choice((1.2, 2, 4))
    totals = list(accumulate(weights.values()))
    return Plan(shape, list(weights), totals, styles, nesting, freshness, length, rng.getrandbits(32))
