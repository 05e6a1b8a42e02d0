"""Whether value sets account for every write that can reach a position.

Without SSA form, a position's set must hold each such write. In SSA form, the position must hold what was last
bound where one of its values is defined.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import z3

from hlocheck.hlo import Instruction, Position
from hlocheck.oracles._executor import Run, Token
from hlocheck.oracles._names import FactsIndex
from hlocheck.oracles._solver import is_satisfiable, load
from hlocheck.oracles._unrolling import Choices, Flow, Guard, Unrolling, Write, choices_for, implied, members
from hlocheck.oracles._verdicts import Undecided, Witness
from hlocheck.oracles._witnesses import NO_REPLAY, decisions_in, instructions_of, lay_out, name_of, sentence

_History = Sequence[tuple[Guard | None, Flow]]
"""What one position was bound to so far, in order."""


class _Doubt(NamedTuple):
    """A position that holds something other than its values' latest bindings, at least in form."""

    guard: Guard | None
    flow: Flow
    histories: Sequence[_History]


def unaccounted_write(unrolling: Unrolling, index: FactsIndex, ssa_form: bool) -> Witness | None:
    choices = _stale_binding(unrolling, index) if ssa_form else _missing_write(unrolling, index)
    if choices is None:
        return None
    witness = _replay(lay_out(unrolling.semantics, choices), index, ssa_form)
    if witness is None:
        raise Undecided(NO_REPLAY)
    for choice in [choice for choice, option in choices.items() if option][::-1]:
        fewer = {**choices, choice: 0}
        if simpler := _replay(lay_out(unrolling.semantics, fewer), index, ssa_form):
            choices, witness = fewer, simpler
    return witness


def _missing_write(unrolling: Unrolling, index: FactsIndex) -> Choices | None:
    # A value that is defined where nothing is written, as at a bitcast, stands for all that gets there.
    stands_for: dict[str, int] = {}
    for instruction, flows, _, guard in unrolling.bindings:
        names = index.names(instruction)
        for leaf, flow in flows.items():
            name = names[leaf]
            stands_for[name] = stands_for.get(name, 0) | flow.sources
            missing = flow.sources
            for value in index.held.get(name, ()):
                missing &= ~stands_for.get(value, 0)
            for number in members(missing):
                return choices_for(guard, *flow.path_to(unrolling.writes[number]))
    return None


def _stale_binding(unrolling: Unrolling, index: FactsIndex) -> Choices | None:
    histories: dict[str, list[tuple[Guard | None, Flow]]] = {}
    doubts = []
    for instruction, flows, _, guard in unrolling.bindings:
        names = index.names(instruction)
        for leaf, flow in flows.items():
            if names[leaf] in index.facts.values:
                histories.setdefault(names[leaf], []).append((guard, flow))
        for leaf, flow in flows.items():
            values = index.held.get(names[leaf], ())
            for value in values:
                if value in histories:
                    bound_under, bound = histories[value][-1]
                    if bound is flow and (
                        bound_under is guard or not bound_under or bound_under in implied(guard)
                    ):
                        break
            else:
                doubts.append(_Doubt(guard, flow, [tuple(histories.get(value, ())) for value in values]))
    return _confirm(unrolling, doubts) if doubts else None


def _confirm(unrolling: Unrolling, doubts: Sequence[_Doubt]) -> Choices | None:
    """Ask Z3 for choices under which a doubt is real. A flow is a term whose value is a write's number."""
    lines = []
    for guard in unrolling.guards:
        choice = f"c{guard.options[0].number}"
        if not guard.option:
            lines.append(f"(declare-const {choice} Int)(assert (<= 0 {choice} {len(guard.options) - 1}))")
        lines.append(
            f"(define-fun g{guard.number} () Bool (and {_holds(guard.parent)} (= {choice} {guard.option})))"
        )
    terms: dict[Flow, str] = {}
    for binding in unrolling.bindings:
        for flow in binding.flows.values():
            if isinstance(flow, Write):
                terms[flow] = str(flow.number)
            elif flow not in terms:
                terms[flow] = f"f{len(terms)}"
                lines.append(f"(define-fun {terms[flow]} () Int {_latest(flow.options, terms)})")
    real = [
        f"(and {_holds(guard)} {' '.join(f'(distinct {terms[flow]} {_latest(h, terms)})' for h in histories)})"
        for guard, flow, histories in doubts
    ]
    solver = load("\n".join([*lines, f"(assert (or {' '.join(real)}))"]), "QF_LIA")
    if not is_satisfiable(solver):
        return None
    model = solver.model()
    firsts = [guard for guard in unrolling.guards if not guard.option]
    return {g.choice: model.eval(z3.Int(f"c{g.number}"), model_completion=True).as_long() for g in firsts}


def _holds(guard: Guard | None) -> str:
    return f"g{guard.number}" if guard else "true"


def _latest(history: _History, terms: Mapping[Flow, str]) -> str:
    """The last flow whose guard holds, or no write at all."""
    cases = "".join(f"(ite {_holds(guard)} {terms[flow]} " for guard, flow in reversed(history))
    return f"{cases}(- 1){')' * len(history)}"


def _replay(run: Run, index: FactsIndex, ssa_form: bool) -> Witness | None:
    bound: dict[str, list[Token]] = {}
    ran: list[tuple[Instruction, tuple[int, ...]]] = []
    for instruction, trips, contents in run.bound:
        ran.append((instruction, trips))
        names = index.names(instruction)
        for leaf, token in contents.items():
            bound.setdefault(names[leaf], []).append(token)
        for leaf, token in contents.items():
            values = index.held.get(names[leaf], ())
            if ssa_form:
                is_accounted = any(bound.get(value, [])[-1:] == [token] for value in values)
            else:
                is_accounted = any(
                    t.position == token.position for value in values for t in bound.get(value, ())
                )
            if not is_accounted:
                return _describe(run, ran, Token(Position(instruction, leaf), trips), token, values)
    return None


def _describe(
    run: Run,
    ran: Sequence[tuple[Instruction, tuple[int, ...]]],
    at: Token,
    token: Token,
    values: Sequence[str],
) -> Witness:
    finished = set(ran)
    # A while or conditional decides before it is bound, so look for the last task of anything that is.
    end = max(
        (n for n, task in enumerate(run.tasks) if (task.instruction, task.trips) in finished), default=0
    )
    while end + 1 < len(run.tasks) and run.tasks[end + 1].instruction in (None, at.position.instruction):
        end += 1
    tasks = run.tasks[: end + 1]
    what = "writes a new array" if at == token else f"holds what {name_of(*token)} wrote"
    claim = f"only {' and '.join(values)}" if values else "no value"
    text = sentence(decisions_in(run, tasks), f"{name_of(*at)} {what}, but the facts put {claim} there")
    return Witness(text, instructions_of(tasks), token.position, reader=at.position.instruction)
