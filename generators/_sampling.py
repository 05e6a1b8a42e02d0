"""Modules for a campaign: the same for a seed on any worker, and shrunk only when one fails.

Hypothesis's own search opens each run with trivial examples, and mixes in constants from whatever source files
are imported. So the strategy is driven through `fuzz_one_input`, its interface for outside fuzzers, from seeded
bytes. To shrink, those bytes are made to fail into a database, from which an ordinary run replays and shrinks them.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from hypothesis.database import ExampleDatabase, InMemoryExampleDatabase

from hlocheck.generators._plans import MAX_LENGTH, plan_for
from hlocheck.generators._scope import Plan
from hlocheck.generators._strategies import build, gene_lists
from hlocheck.hlo import Module

BATCH_SIZE = 21
_BYTES = 8 * MAX_LENGTH
_PATIENCE = 40
"""Examples without progress after which shrinking stops. Lowering a gene only draws another step at random."""

_Genes = tuple[int, ...]


class _StillFails(Exception):
    pass


class _Stop(BaseException):
    """Ends a Hypothesis run at once, which an `Exception` would not."""


def _as_test(
    check: Callable[[_Genes], None], genes: st.SearchStrategy[_Genes], database: ExampleDatabase | None
) -> Any:
    @settings(
        settings.get_profile("default"),
        database=database,
        derandomize=False,
        deadline=None,
        phases=[Phase.reuse, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(genes)
    def test(drawn: _Genes) -> None:
        check(drawn)

    return test


@dataclass(frozen=True)
class Sample:
    """A generated module that can still be shrunk."""

    module: Module
    _plan: Plan = field(repr=False)
    _starts: Sequence[Module] = field(repr=False)
    _bytes: bytes = field(repr=False)

    def shrink(self, still_fails: Callable[[Module], bool], deadline: float) -> Module:
        """The smallest failing module that Hypothesis finds by `deadline`, a `time.monotonic()`."""
        search = _Search(self._plan, self._starts, still_fails, deadline)
        test = _as_test(search.check, gene_lists(self._plan.length), InMemoryExampleDatabase())
        with suppress(_StillFails):
            test.hypothesis.fuzz_one_input(self._bytes)
        with suppress(_StillFails, _Stop):
            test()
        if search.error is not None:
            raise search.error
        return search.best or self.module


class _Search:
    """Judges the shrinker's examples. It takes the first to fail, and asks only about smaller modules."""

    def __init__(
        self, plan: Plan, starts: Sequence[Module], still_fails: Callable[[Module], bool], deadline: float
    ) -> None:
        self._plan, self._starts, self._still_fails, self._deadline = plan, starts, still_fails, deadline
        self._verdicts: dict[_Genes, bool] = {}
        self._idle = 0
        self.best: Module | None = None
        self.error: Exception | None = None

    def check(self, genes: _Genes) -> None:
        if genes not in self._verdicts:
            self._verdicts[genes] = self._improves(genes)
        if self._verdicts[genes]:
            raise _StillFails

    def _improves(self, genes: _Genes) -> bool:
        self._idle += 1
        if self.best and (time.monotonic() >= self._deadline or self._idle > _PATIENCE):
            raise _Stop
        try:
            module = build(self._plan, self._starts, genes)
            if self.best and not (
                module.instruction_count < self.best.instruction_count and self._still_fails(module)
            ):
                return False
        except Exception as error:
            self.error = error
            raise _Stop from error
        self.best, self._idle = module, 0
        return True


def sample(
    seed: int, batch: int, *, starts: Sequence[Module] = (), selects: bool = False, shared: bool = False
) -> Iterator[Sample]:
    """`BATCH_SIZE` samples, which depend on nothing but the arguments. The options are those of `modules`."""
    plans = [
        plan_for(seed, batch * BATCH_SIZE + n, selects=selects, shared=shared) for n in range(BATCH_SIZE)
    ]
    lengths = iter([plan.length for plan in plans])
    drawn: list[_Genes] = []
    genes = st.none().flatmap(lambda _: gene_lists(next(lengths)))
    draw = _as_test(drawn.append, genes, None).hypothesis.fuzz_one_input
    rng = Random(f"genes {seed} {batch}")
    for plan in plans:
        entropy = rng.randbytes(_BYTES)
        draw(entropy)
        yield Sample(build(plan, starts, drawn.pop()), plan, starts, entropy)
