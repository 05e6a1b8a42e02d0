"""Single queries, which implementations of the whole interface can answer by other code than they use for facts."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from hlocheck import hlo
from hlocheck._properties.differences import Difference
from hlocheck._properties.trial import Answers, Trial

_SAMPLED_QUERIES = 12
_QUERIES_ON_LARGE = 200
_QUERIES_TIMES_INSTRUCTIONS = 20_000
_MOST_VALUES_FOR_ALL_PAIRS = 60

_Answer = tuple[str, tuple[object, ...], object]


def differences_in_queries(trial: Trial, ours: Answers, theirs: Answers) -> Iterator[Difference]:
    if not all(hasattr(side.subject.analysis, "ordering_type") for side in (ours, theirs)):
        return
    size = trial.module.instruction_count
    # A module that is being shrunk must show its failure again, so the smallest get the most queries.
    count = (
        max(_QUERIES_ON_LARGE, _QUERIES_TIMES_INSTRUCTIONS // size) if trial.is_thorough else _SAMPLED_QUERIES
    )
    for number, ordering in enumerate(ours.request.orderings):
        hooks = (None, _arbitrary_hook)
        for hook in hooks if trial.is_thorough else [hooks[size % 4 == number]]:
            mine, other = (
                side.subject.call(
                    partial(_answers, side.subject.analysis, trial.module, ordering, hook, count),
                )
                for side in (ours, theirs)
            )
            for (query, about, a), (_, _, b) in zip(mine, other, strict=False):
                if a != b:
                    setting = f"under the {ordering} ordering{', with a can_share_buffer hook' * bool(hook)}"
                    yield Difference(
                        query, f"What is {query}({', '.join(map(str, about))}) {setting}?", str(a), str(b)
                    )


def _arbitrary_hook(use: hlo.Use, output: hlo.Position) -> bool | None:
    """Says nothing that depends on names, which the reducer changes."""
    words = f"{use.instruction.opcode} {use.operand_number} {use.index} {output.index}"
    return (True, False, None)[zlib.crc32(words.encode()) % 3]


def _answers(
    analysis: Any, module: hlo.Module, name: hlo.OrderingName, hook: hlo.CanShareBuffer | None, count: int
) -> list[_Answer]:
    dataflow: hlo.Dataflow = analysis.dataflow_type(module)
    aliases: hlo.Aliases = analysis.aliases_type(dataflow, can_share_buffer=hook)
    ordering: hlo.Ordering = analysis.ordering_type(aliases, name)
    aliases.verify()
    everywhere = list(dataflow.values)
    values = [v for v in everywhere if dataflow.call_graph.runs_on_buffers(v.instruction.parent)]
    answers: list[_Answer] = [("values", (), everywhere)]
    rng = Random(len(values))
    for _ in range(min(count, 4 * len(values) ** 2)):
        pool = everywhere if rng.random() < 0.2 else values
        a = rng.choice(pool)
        uses = sorted(dataflow.uses(a), key=str)
        is_near = uses and rng.random() < 0.6
        b = rng.choice(_around(rng.choice(uses).instruction, pool) if is_near else pool)
        asked: list[tuple[Callable[..., object], tuple[object, ...]]] = [
            (dataflow.id_of, (a,)),
            (aliases.buffer_of, (a,)),
            (ordering.executes_before, (a.instruction, b.instruction)),
            (ordering.defined_before, (a, b)),
            (ordering.live_range_strictly_before, (a, b)),
            (ordering.may_interfere, (a, b)),
            *((ordering.use_before_definition, (use, b)) for use in uses[:3]),
            *((aliases.can_share, (use, b.index)) for use in uses if use.instruction is b.instruction),
        ]
        answers += [(query.__name__, about, query(*about)) for query, about in asked]
        answers += [
            ("positions", (a,), list(dataflow.positions(a))),
            ("value_set", (b,), list(dataflow.value_set(*dataflow.positions(b)[-1]))),
            ("in_place_pairs", (b.instruction,), sorted(aliases.in_place_pairs(b.instruction), key=str)),
        ]
    if hook and len(values) <= _MOST_VALUES_FOR_ALL_PAIRS:
        answers.append(("interference", (), sorted(map(sorted, ordering.interference().pairs()))))
    return answers


def _around(user: hlo.Instruction, values: list[hlo.Value]) -> list[hlo.Value]:
    """Those that a user or its callees define. The rules are at their subtlest there."""
    callees = user.async_start.callees if user.opcode in ("async-update", "async-done") else user.callees
    return [v for v in values if v.instruction is user or v.instruction.parent in callees] or values
