"""Steering towards what a campaign has not yet seen, with no state for its workers to share.

A module's number is its place on a tour, whose order the seed gives. A lap visits every pair of switches once, or
every nesting of blocks, the commoner ones several times. Each lap puts another step inside each nesting.
"""

from collections.abc import Sequence
from itertools import combinations, product
from random import Random

from hlocheck.generators._scope import Step
from hlocheck.generators._steps import asynchronous, control, data, fusions, in_place

Switch = Step | str

_BLOCKS: tuple[Step, ...] = (
    *[control.loop] * 3,
    *[control.conditional] * 2,
    control.switch,
    *[control.loop_with_busy_condition] * 2,
    *[control.call] * 2,
)
_INNERMOST: tuple[Step, ...] = (
    data.unary, data.reverse, data.copy, data.bitcast, data.copy_tuple, *[in_place.update] * 2, in_place.scatter,
    in_place.variadic_scatter, in_place.custom_call, *[fusions.fusion] * 2, fusions.in_place_fusion,
    asynchronous.wrapped,
)  # fmt: skip
_DEPTHS = (0, 2, 0, 3, 1, 0, 2, 0, 3, 1, 0, 2, 0, 4, 0, 2, 0)


class Tour:
    def __init__(self, seed: int, switches: Sequence[Switch]) -> None:
        rng = Random(f"tour {seed}")
        self._pairs = list(combinations(switches, 2))
        self._nestings = {depth: list(product(_BLOCKS, repeat=depth)) for depth in sorted(set(_DEPTHS))}
        self._innermost = rng.sample(_INNERMOST, len(_INNERMOST))
        rng.shuffle(self._pairs)
        for stops in self._nestings.values():
            rng.shuffle(stops)

    def pair(self, number: int) -> tuple[Switch, Switch]:
        return self._pairs[number % len(self._pairs)]

    def nesting(self, number: int) -> tuple[Step, ...]:
        """Blocks from the outside in, and a step for the innermost; or nothing."""
        cycle, place = divmod(number, len(_DEPTHS))
        depth = _DEPTHS[place]
        visit = cycle * _DEPTHS.count(depth) + _DEPTHS[:place].count(depth)
        lap, stop = divmod(visit, len(self._nestings[depth]))
        innermost = self._innermost[(lap + stop) % len(self._innermost)]
        return (*self._nestings[depth][stop], innermost) if depth else ()
