"""The modules of a campaign. They depend on the seed and their number, and on no analysis under test."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from random import Random

from hlocheck import hlo, optimized, planning
from hlocheck._campaign.setup import Budget
from hlocheck._properties.trial import has_tuple_select
from hlocheck.generators._sampling import BATCH_SIZE, Sample, sample

# In a raw module most buffers interfere anyway. The later stages are where an analysis has to be sharp.
STAGES = ("raw", "copies inserted", "copies deleted")


@dataclass(frozen=True)
class Case:
    number: int
    _sample: Sample

    @property
    def stage(self) -> str:
        return STAGES[self.number % len(STAGES)]

    @cached_property
    def module(self) -> hlo.Module:
        return self._staged(self._sample.module)

    def shrink(self, still_fails: Callable[[hlo.Module], bool], deadline: float) -> hlo.Module:
        """By Hypothesis's shrinker, on the module before it was staged."""
        return self._staged(self._sample.shrink(lambda raw: still_fails(self._staged(raw)), deadline))

    def _staged(self, raw: hlo.Module) -> hlo.Module:
        if self.stage == "raw" or has_tuple_select(raw) or not hlo.CallGraph(raw).is_flat:
            return raw
        module = planning.insert_copies(
            raw, optimized.Analysis(), "sequential" if raw.is_scheduled else "dependency"
        )
        if self.stage == "copies deleted":
            rng = Random(self.number)
            copies = [i for i in module.instructions() if _is_deletable_copy(i)]
            for copy in rng.sample(copies, min(len(copies), rng.choice((1, 2)))):
                hlo.remove_copy(copy)
        return module


def _is_deletable_copy(instruction: hlo.Instruction) -> bool:
    return instruction.opcode == "copy" and instruction.shape == instruction.operands[0].shape


def batches(budget: Budget) -> Iterator[range]:
    """The numbers of this shard's modules, a batch at a time. All shards together make the unsharded run."""
    shard, shards = budget.shard
    for batch in count(shard, shards):
        first, end = batch * BATCH_SIZE, (batch + 1) * BATCH_SIZE
        if budget.examples is not None and first >= budget.examples:
            return
        yield range(first, end if budget.examples is None else min(end, budget.examples))


def cases(seed: int, numbers: range, starts: Sequence[hlo.Module] = ()) -> Iterator[Case]:
    """`numbers` lie within one batch."""
    batch = numbers.start // BATCH_SIZE
    samples = sample(seed, batch, starts=starts, selects=True, shared=True)
    for number, drawn in zip(range(batch * BATCH_SIZE, numbers.stop), samples, strict=False):
        if number in numbers:
            yield Case(number, drawn)
