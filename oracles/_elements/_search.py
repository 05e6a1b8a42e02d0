"""Values for the unknowns that make a condition true: a few guesses first, then Z3."""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable, Iterable

from hlocheck.oracles._elements._terms import Int, Point, Table, Term
from hlocheck.oracles._solver import solve
from hlocheck.oracles._verdicts import Undecided

# How far from 0 each guess goes. Small numbers first: they make the witness easy to read.
_REACHES = (0, 1, 4, 7, 12, 17, 24, 31, 40, 49, *(4**power for power in range(3, 16) for _ in range(3)))


class Assignment:
    """A number for every term of a table. `pick` chooses each unknown's."""

    def __init__(self, table: Table, pick: Callable[[Term], int]) -> None:
        self._unknowns: dict[Hashable, int] = {}
        self._values: list[int] = []
        for term in table.terms.values():
            self._values.append(self._evaluate(term, pick))

    def __getitem__(self, value: Int) -> int:
        return value if isinstance(value, int) else self._values[value.number]

    def unknown(self, name: Hashable, low: int, high: int, at: Point = ()) -> Int:
        return self._unknowns.get(((name, low, high), at), max(low, 0))

    def _evaluate(self, term: Term, pick: Callable[[Term], int]) -> int:
        operands = [self[operand] for operand in term.operands]
        match term.kind:
            case "sum":
                return int(sum(map(int.__mul__, term.detail[1:], operands), term.detail[0]))
            case "quotient":
                return int(operands[0] // term.detail)
            case "nonpositive":
                return int(operands[0] <= 0)
            case "zero":
                return int(operands[0] == 0)
            case "all":
                return int(all(operands))
            case "choice":
                return operands[1] if operands[0] else operands[2]
            case "applied":
                return int(term.detail(*operands))
        return self._unknowns.setdefault((term.detail, tuple(operands)), pick(term))


def satisfy(table: Table, goal: Int) -> Assignment | None:
    """An assignment under which `goal` holds, or None if there is none. Raises `Undecided`."""
    if goal == 0:
        return None
    if found := _guess(table, goal, _REACHES):
        return found
    if (model := solve(_script(table, goal), "its index maps")) is None:
        return None
    found = Assignment(table, lambda term: model(_integer(term)))
    # Z3 knows only the bounds of a product, so its model may not hold. Small factors often do.
    if found := found if found[goal] else _guess(table, goal, (1, 2, 3) * 100):
        return found
    raise Undecided("an index depends on arithmetic that is not linear")


def _guess(table: Table, goal: Int, reaches: Iterable[int]) -> Assignment | None:
    rng = random.Random(0)
    for reach in reaches:

        def pick(term: Term, reach: int = reach) -> int:
            low = max(term.low, 0)
            return rng.randint(low, min(term.high, low + reach))

        guess = Assignment(table, pick)
        if guess[goal]:
            return guess
    return None


def _script(table: Table, goal: Int) -> str:
    lines = []
    functions: dict[Hashable, str] = {}
    for term in table.terms.values():
        name, operands = _integer(term), [_integer(operand) for operand in term.operands]
        if term.kind in ("unknown", "applied"):
            lines.append(f"(declare-const {name} Int)")
            lines.append(f"(assert (<= {_integer(term.low)} {name} {_integer(term.high)}))")
            if operands:
                if term.detail not in functions:
                    functions[term.detail] = f"f{term.number}"
                    lines.append(f"(declare-fun f{term.number} ({' Int' * len(operands)}) Int)")
                lines.append(f"(assert (= {name} ({functions[term.detail]} {' '.join(operands)})))")
        elif term.kind in _CONDITIONS:
            lines.append(f"(define-fun c{term.number} () Bool {_definition(term, operands)})")
            lines.append(f"(define-fun {name} () Int (ite c{term.number} 1 0))")
        else:
            lines.append(f"(define-fun {name} () Int {_definition(term, operands)})")
    return "\n".join([*lines, f"(assert {_boolean(goal)})"])


_CONDITIONS = ("nonpositive", "zero", "all")


def _definition(term: Term, operands: list[str]) -> str:
    match term.kind:
        case "sum":
            constant, *factors = map(_integer, term.detail)
            return f"(+ {constant} {' '.join(map('(* {} {})'.format, factors, operands))})"
        case "quotient":
            return f"(div {operands[0]} {term.detail})"
        case "nonpositive":
            return f"(<= {operands[0]} 0)"
        case "zero":
            return f"(= {operands[0]} 0)"
        case "all":
            return f"(and {' '.join(map(_boolean, term.operands))})"
    return f"(ite {_boolean(term.operands[0])} {operands[1]} {operands[2]})"


def _integer(value: Int) -> str:
    if isinstance(value, Term):
        return f"n{value.number}"
    return f"{value:d}" if value >= 0 else f"(- {-value})"


def _boolean(value: Int) -> str:
    if isinstance(value, Term):
        if value.kind in _CONDITIONS:
            return f"c{value.number}"
        if value.kind == "sum" and value.detail == (1, -1):
            return f"(not {_boolean(value.operands[0])})"
    return f"(= {_integer(value)} 1)"
