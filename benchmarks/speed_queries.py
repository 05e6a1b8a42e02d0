"""The speed of single `may_interfere` queries, beside XLA's on the same pairs in the same order."""

import gc
import math
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise, starmap
from pathlib import Path
from random import Random

import speed_processes
from speed_figures import Figure, timed

from hlocheck import hlo, optimized

LARGE = 20_000
"""The instructions from which all targets apply."""
_LAPS = (1_000, 10_000, 100_000, 1_000_000)
_RUNS = 2

_Pairs = Sequence[tuple[int, int]]


def first_query(module: hlo.Module) -> Iterator[Figure]:
    """It pays for whatever it needs."""
    aliases, rng = optimized.Aliases(optimized.Dataflow(module)), Random(0)
    all_pairs, _ = timed(lambda: optimized.Ordering(aliases).interference(pairs=False))
    values = _compared(aliases.dataflow)
    seconds = statistics.mean(
        timed(lambda: optimized.Ordering(aliases).may_interfere(*rng.choices(values, k=2)))[0]
        for _ in range(20)
    )
    yield Figure("all pairs", all_pairs * 1e3, "ms")
    needed = 10 if module.instruction_count >= LARGE else -math.inf
    yield Figure("all pairs / a first query", all_pairs / seconds, "x", f"{seconds * 1e3:.1f} ms", needed)


def many_queries(module: hlo.Module, path: Path, xla: Path | None) -> Iterator[Figure]:
    """Each side starts from its alias analysis, and pays for its ordering and any table. `path` has the module."""
    names = list(map(str, _compared(optimized.Dataflow(module))))
    for order, pairs in _orders(len(names)).items() if len(names) > 1 else ():
        ours, theirs, listing = [], [], path.with_suffix(".queries")
        listing.write_text(" ".join([str(len(names)), *names, *(f"{a} {b}" for a, b in pairs)]), "utf-8")
        for _ in range(_RUNS):
            ours.append(_our_laps(module, pairs))
            theirs += [_their_laps(xla, listing, path)] if xla else []
        for lap, count in enumerate(_LAPS):
            our, their = (min((s[lap] for s, _ in side), default=0) / count * 1e6 for side in (ours, theirs))
            what = f"{count:,} queries {order}"
            if xla:
                limit = 5 if count == _LAPS[-1] else math.inf
                detail = f"each {our:.2f} us, XLA {their:.2f} us"
                yield Figure(f"{what}, ours / XLA's", our / their, "x", detail, at_most=limit)
            else:
                yield Figure(f"{what}, each", our, "us")
        if xla:
            difference = abs(ours[0][1] - theirs[0][1])
            yield Figure("difference in those that interfere", difference, "", at_most=theirs[0][1] // 1000)


def _compared(dataflow: hlo.Dataflow) -> list[hlo.Value]:
    return [
        value for value in dataflow.values if dataflow.call_graph.is_control_flow(value.instruction.parent)
    ]


def _orders(count: int) -> dict[str, _Pairs]:
    """A pass compares one value with many others. Random pairs mostly miss the processor's cache."""
    rng = Random(0)
    firsts = iter(partial(rng.randrange, count), None)
    by_rows = ((a, b) for a in firsts for b in range(count) if a != b)
    seconds = (rng.choices(range(count), k=_LAPS[-1]), rng.choices(range(1, count), k=_LAPS[-1]))
    at_random = [(a, (a + step) % count) for a, step in zip(*seconds, strict=True)]
    return {"by rows": list(islice(by_rows, _LAPS[-1])), "at random": at_random}


def _our_laps(module: hlo.Module, pairs: _Pairs) -> tuple[list[float], int]:
    """The seconds until the end of each lap, and how many pairs interfere."""
    aliases = optimized.Aliases(optimized.Dataflow(module))
    values = _compared(aliases.dataflow)
    parts = [[(values[a], values[b]) for a, b in pairs[start:end]] for start, end in pairwise((0, *_LAPS))]
    gc.collect()
    making, ordering = timed(lambda: optimized.Ordering(aliases))
    laps = [timed(partial(sum, starmap(ordering.may_interfere, part))) for part in parts]
    return [making + s for s in accumulate(seconds for seconds, _ in laps)], sum(count for _, count in laps)


def _their_laps(xla: Path, listing: Path, path: Path) -> tuple[list[float], int]:
    answer = speed_processes.run(xla, "--queries", listing, path).answer
    until = dict(zip(map(int, answer["seconds"]), accumulate(answer["seconds"].values()), strict=True))
    return [until[count] for count in _LAPS], answer["interfering"]
