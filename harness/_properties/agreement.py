"""The property that two analyses give the same answers."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from hlocheck import hlo
from hlocheck._properties.differences import Difference, first_difference
from hlocheck._properties.outcome import Failure
from hlocheck._properties.trial import WITHOUT_PHIS, Answers, Trial

_DEFINING_BITCASTS = hlo.Request(orderings=(), bitcast_defines_value=True)
_SAMPLED_QUERIES = 12
_QUERIES_ON_LARGE = 200
_QUERIES_TIMES_INSTRUCTIONS = 20_000


def agreement(trial: Trial) -> Failure | None:
    ours, theirs = trial.answers, trial.second_opinion
    if theirs is None:
        raise hlo.Unsupported("there is no analysis to compare with")
    if difference := next(_differences(trial, ours, theirs), None):
        we, they = ours.subject.name, theirs.subject.name
        message = f"{we} and {they} differ\n{difference.told(we, they)}"
        return Failure("agreement", "mismatch", message, difference.aspect)
    trial.outcome._premises.add("agreement")
    return None


def _differences(trial: Trial, ours: Answers, theirs: Answers) -> Iterator[Difference]:
    # If only one of them has phis, it is asked to do without.
    mine, other = (
        s.to(WITHOUT_PHIS) if s.is_ssa > o.is_ssa else s.facts for s, o in ((ours, theirs), (theirs, ours))
    )
    if difference := first_difference(mine, other):
        yield difference
    modes = {"without phis": WITHOUT_PHIS}
    if any(instruction.opcode == "bitcast" for instruction in trial.module.instructions()):
        modes["when bitcasts define values"] = _DEFINING_BITCASTS
    for mode, request in modes.items():
        try:
            difference = first_difference(ours.in_mode(request), theirs.in_mode(request))
        except hlo.Unsupported:
            continue
        if difference:
            yield difference._replace(question=f"{difference.question[:-1]}, {mode}?")
    if all(hasattr(side.subject.analysis, "ordering_type") for side in (ours, theirs)):
        yield from _of_queries(trial, ours, theirs)


def _of_queries(trial: Trial, ours: Answers, theirs: Answers) -> Iterator[Difference]:
    """Implementations of the whole interface can answer one query by other code than they use for facts."""
    # A module that is being shrunk must show its failure again, so the smallest get the most queries.
    count = _SAMPLED_QUERIES
    if trial.is_thorough:
        count = max(_QUERIES_ON_LARGE, _QUERIES_TIMES_INSTRUCTIONS // trial.module.instruction_count)
    for ordering in ours.request.orderings:
        mine, other = (
            side.subject.call(trial.module, _answers(side.subject.analysis, trial.module, ordering, count))
            for side in (ours, theirs)
        )
        for (query, about, a), (_, _, b) in zip(mine, other, strict=False):
            if a != b:
                question = f"What is {query}({', '.join(map(str, about))}) under the {ordering} ordering?"
                yield Difference(query, question, str(a), str(b))


def _answers(
    analysis: Any, module: hlo.Module, name: hlo.OrderingName, count: int
) -> Callable[[], list[tuple[str, tuple[object, ...], object]]]:
    def ask() -> list[tuple[str, tuple[object, ...], object]]:
        dataflow: hlo.Dataflow = analysis.dataflow_type(module)
        aliases: hlo.Aliases = analysis.aliases_type(dataflow)
        ordering: hlo.Ordering = analysis.ordering_type(aliases, name)
        aliases.verify()
        values = [v for v in dataflow.values if dataflow.call_graph.runs_on_buffers(v.instruction.parent)]
        answers: list[tuple[str, tuple[object, ...], object]] = [("values", (), list(dataflow.values))]
        rng = Random(len(values))
        for _ in range(min(count, 4 * len(values) ** 2)):
            a = rng.choice(values)
            uses = sorted(dataflow.uses(a), key=str)
            b = rng.choice(
                _around(rng.choice(uses).instruction, values) if uses and rng.random() < 0.6 else values
            )
            asked: list[tuple[Callable[..., object], tuple[object, ...]]] = [
                (dataflow.id_of, (a,)),
                (aliases.buffer_of, (a,)),
                (ordering.executes_before, (a.instruction, b.instruction)),
                (ordering.defined_before, (a, b)),
                (ordering.live_range_strictly_before, (a, b)),
                (ordering.may_interfere, (a, b)),
                *((ordering.use_before_definition, (use, b)) for use in uses[:3]),
            ]
            answers += [(query.__name__, about, query(*about)) for query, about in asked]
            answers.append(("positions", (a,), list(dataflow.positions(a))))
            answers.append(("value_set", (b,), list(dataflow.value_set(*dataflow.positions(b)[-1]))))
        return answers

    return ask


def _around(user: hlo.Instruction, values: list[hlo.Value]) -> list[hlo.Value]:
    """Those that a user or its callees define. The rules are at their subtlest there."""
    callees = user.async_start.callees if user.opcode in ("async-update", "async-done") else user.callees
    return [v for v in values if v.instruction is user or v.instruction.parent in callees] or values
