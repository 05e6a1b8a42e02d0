"""Integer expressions that simplify as they are built.

Every function here also takes plain integers and then returns one, so an index map is written once and runs
on unknowns or on numbers. A condition is an integer that is 0 or 1. Sums are kept in a normal form and every
term knows its bounds, which settles most questions before a solver is asked.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

Int: TypeAlias = "int | Term"
Point: TypeAlias = "tuple[Int, ...]"
"""The index of an array's element."""


class Term:
    """Equal terms of one `Table` are one object.

    | kind | means |
    | --- | --- |
    | `sum` | `detail[0] + detail[1] * operands[0] + ...` |
    | `quotient` | `operands[0] // detail` |
    | `nonpositive`, `zero` | a comparison of `operands[0]` with 0 |
    | `all`, `choice` | a conjunction; `operands[1] if operands[0] else operands[2]` |
    | `unknown` | the element at `operands` of the unknown array named `detail` |
    | `applied` | `detail(*operands)`, of which a solver knows only the bounds |
    """

    __slots__ = ("detail", "high", "kind", "low", "number", "operands", "table")

    def __init__(self, table: Table, kind: str, operands: Point, detail: Any, low: int, high: int) -> None:
        self.table, self.kind, self.operands, self.detail = table, kind, operands, detail
        self.low, self.high = low, high
        self.number = len(table.terms)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value until its unknowns have values")

    def __add__(self, other: Int) -> Int:
        if isinstance(other, int) and other == 0:
            return self
        constant, factors = _as_sum(self)
        other_constant, other_factors = _as_sum(other)
        for atom, factor in other_factors.items():
            factors[atom] = factors.get(atom, 0) + factor
        low, high = bounds(other)
        return known_within(_sum(constant + other_constant, factors), self.low + low, self.high + high)

    def __mul__(self, scale: int) -> Int:
        if scale == 1:
            return self
        constant, factors = _as_sum(self)
        scaled = _sum(constant * scale, {atom: factor * scale for atom, factor in factors.items()})
        return known_within(scaled, *sorted((self.low * scale, self.high * scale)))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        return self + -other

    def __rsub__(self, other: int) -> Int:
        return -self + other

    def __floordiv__(self, divisor: int) -> Int:
        """The divisor is positive."""
        if self.low // divisor == self.high // divisor:
            return self.low // divisor
        if self.kind == "quotient":
            return self.operands[0] // int(self.detail * divisor)
        constant, factors = _as_sum(self)
        whole = _sum(constant // divisor, {a: f // divisor for a, f in factors.items() if f % divisor == 0})
        rest = _sum(constant % divisor, {a: f for a, f in factors.items() if f % divisor})
        low, high = bounds(rest)
        part = self.table.term("quotient", (rest,), divisor, low // divisor, high // divisor)
        return known_within(whole + part, self.low // divisor, self.high // divisor)

    def __mod__(self, divisor: int) -> Int:
        # Written with the quotient, so that digits which are put together again cancel.
        return known_within(self - self // divisor * divisor, 0, divisor - 1)


class Table:
    """The terms of one question, each after its operands."""

    def __init__(self) -> None:
        self.terms: dict[Hashable, Term] = {}

    def term(self, kind: str, operands: Point, detail: Hashable, low: int, high: int) -> Int:
        if low == high:
            return low
        key = (kind, operands, detail)
        if key not in self.terms:
            self.terms[key] = Term(self, kind, operands, detail, low, high)
        return self.terms[key]

    def unknown(self, name: Hashable, low: int, high: int, at: Point = ()) -> Int:
        return self.term("unknown", at, (name, low, high), low, high)


def _as_sum(value: Int) -> tuple[int, dict[Term, int]]:
    if isinstance(value, int):
        return value, {}
    if value.kind == "sum":
        return value.detail[0], dict(zip(value.operands, value.detail[1:], strict=True))  # type: ignore[arg-type]
    return 0, {value: 1}


def _sum(constant: int, factors: dict[Term, int]) -> Int:
    atoms = sorted((atom for atom, factor in factors.items() if factor), key=lambda atom: atom.number)
    if not atoms:
        return constant
    if len(atoms) == 1 and constant == 0 and factors[atoms[0]] == 1:
        return atoms[0]
    low = high = constant
    for atom in atoms:
        factor = factors[atom]
        low += factor * (atom.low if factor > 0 else atom.high)
        high += factor * (atom.high if factor > 0 else atom.low)
    return atoms[0].table.term("sum", tuple(atoms), (constant, *map(factors.get, atoms)), low, high)


def bounds(value: Int) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value.low, value.high)


def known_within(value: Int, low: int, high: int) -> Int:
    """Record bounds that hold whatever the unknowns are."""
    if isinstance(value, int):
        return value
    value.low, value.high = max(value.low, low), min(value.high, high)
    return value.low if value.low == value.high else value


def at_most(left: Int, right: Int) -> Int:
    gap = left - right
    if isinstance(gap, int):
        return int(gap <= 0)
    return gap.table.term("nonpositive", (gap,), None, int(gap.high <= 0), int(gap.low <= 0))


def equal(left: Int, right: Int) -> Int:
    gap = left - right
    if isinstance(gap, int):
        return int(gap == 0)
    return gap.table.term("zero", (gap,), None, 0, int(gap.low <= 0 <= gap.high))


def all_of(conditions: Iterable[Int]) -> Int:
    undecided: dict[Term, None] = {}
    for condition in conditions:
        if isinstance(condition, Term):
            undecided[condition] = None
        elif not condition:
            return 0
    if len(undecided) < 2:
        return next(iter(undecided), 1)
    return next(iter(undecided)).table.term("all", tuple(undecided), None, 0, 1)


def any_of(conditions: Iterable[Int]) -> Int:
    return 1 - all_of(1 - condition for condition in conditions)


def choose(condition: Int, then: Int, otherwise: Int) -> Int:
    if isinstance(condition, int):
        return then if condition else otherwise
    if then == otherwise:
        return then
    ends = (*bounds(then), *bounds(otherwise))
    return condition.table.term("choice", (condition, then, otherwise), None, min(ends), max(ends))


def minimum(left: Int, right: Int) -> Int:
    lows, highs = zip(bounds(left), bounds(right), strict=True)
    return known_within(choose(at_most(left, right), left, right), min(lows), min(highs))


def maximum(left: Int, right: Int) -> Int:
    lows, highs = zip(bounds(left), bounds(right), strict=True)
    return known_within(choose(at_most(right, left), left, right), max(lows), max(highs))


def clamp(low: Int, value: Int, high: Int) -> Int:
    return minimum(maximum(value, low), high)


def same_point(left: Point, right: Point) -> Int:
    return all_of(equal(a, b) for a, b in zip(left, right, strict=True))


def inside(point: Point, sizes: Sequence[int]) -> Int:
    return all_of(
        all_of((at_most(0, place), at_most(place, size - 1)))
        for place, size in zip(point, sizes, strict=True)
    )


def applied(function: Callable[..., int], operands: Point, low: int, high: int) -> Int:
    """A function that is beyond linear arithmetic. Its results lie within `low` and `high`."""
    for operand in operands:
        if isinstance(operand, Term):
            return operand.table.term("applied", operands, function, low, high)
    return function(*operands)
