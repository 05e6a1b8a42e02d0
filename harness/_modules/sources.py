"""The modules of a campaign. They depend on the seed and their number, and on no analysis under test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice
from random import Random
from typing import Protocol

from hlocheck import hlo, optimized, planning
from hlocheck._campaign.tally import Tally
from hlocheck._campaign.tester import Case
from hlocheck._properties.trial import has_tuple_select
from hlocheck.generators._sampling import BATCH_SIZE, sample

# In a raw module most buffers interfere anyway. The later stages are where an analysis has to be sharp.
STAGES = ("raw", "copies inserted", "copies deleted")


class Source(Protocol):
    """Modules by number, so that any worker or shard can make its own."""

    @property
    def count(self) -> int | None:
        """How many there are, unless they never end."""

    def draw(self, seed: int, number: int) -> Case[hlo.Module]: ...

    def conclude(self, tally: Tally, *, is_clean_sweep: bool) -> Mapping[str, str]:
        """As `Tester.conclude`."""


@dataclass(frozen=True)
class RandomModules:
    """What `fuzz` checks by default. Some are mutations of `starts`."""

    starts: tuple[hlo.Module, ...] = ()
    count = None

    def draw(self, seed: int, number: int) -> Case[hlo.Module]:
        raw, stage = (
            _batch(seed, number // BATCH_SIZE, self.starts)[number % BATCH_SIZE],
            STAGES[number % len(STAGES)],
        )
        return Case(_staged(raw, stage, Random(number)), stage)

    def conclude(self, tally: Tally, *, is_clean_sweep: bool) -> Mapping[str, str]:
        return {}


def for_xla(source: Source, seed: int) -> Iterator[tuple[int, hlo.Module]]:
    """A source's modules with their numbers, flattened, and without those that XLA would refuse."""
    for number in islice(count(), source.count):
        if not has_tuple_select(module := source.draw(seed, number).input):
            yield number, hlo.flatten(module)


@lru_cache(maxsize=1)
def _batch(seed: int, batch: int, starts: Sequence[hlo.Module]) -> list[hlo.Module]:
    return [drawn.module for drawn in sample(seed, batch, starts=starts, selects=True, shared=True)]


def _staged(raw: hlo.Module, stage: str, rng: Random) -> hlo.Module:
    if stage == "raw" or has_tuple_select(raw) or not hlo.CallGraph(raw).is_flat:
        return raw
    module = planning.insert_copies(
        raw, optimized.Analysis(), "sequential" if raw.is_scheduled else "dependency"
    )
    if stage == "copies deleted":
        copies = [i for i in module.instructions() if _is_deletable_copy(i)]
        for copy in rng.sample(copies, min(len(copies), rng.choice((1, 2)))):
            hlo.remove_copy(copy)
    return module


def _is_deletable_copy(instruction: hlo.Instruction) -> bool:
    return instruction.opcode == "copy" and instruction.shape == instruction.operands[0].shape
