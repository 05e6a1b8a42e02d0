"""HLO's arithmetic on integers and predicates, with its wrap-around and its rules for division."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache

from hlocheck.hlo import Instruction
from hlocheck.oracles._elements._terms import (
    Int,
    all_of,
    any_of,
    applied,
    at_most,
    bounds,
    choose,
    clamp,
    equal,
    known_within,
    maximum,
    minimum,
)


@cache
def range_of(element_type: str) -> tuple[int, int] | None:
    """The least and greatest value of an integer or predicate type; None for other types."""
    if element_type == "pred":
        return 0, 1
    if element_type[0] not in "su" or not element_type[1:].isdigit():
        return None
    count = 1 << int(element_type[1:])
    return (-count // 2, count // 2 - 1) if element_type[0] == "s" else (0, count - 1)


def wrap(value: Int, low: int, high: int) -> Int:
    return known_within((value - low) % (high - low + 1) + low, low, high)


def compute(instruction: Instruction, operands: list[Int], low: int, high: int) -> Int | None:
    """An elementwise result of the type that spans `low` to `high`, or None if the opcode is not modelled."""
    opcode, is_predicate = instruction.opcode, instruction.shape.element_type == "pred"
    if opcode == "compare":
        return COMPARISONS[instruction.attributes["direction"]](*operands)
    if is_predicate and opcode in _LOGIC:
        return _LOGIC[opcode](*operands)
    if is_predicate:
        return None
    if opcode in _LINEAR:
        return wrap(_LINEAR[opcode](*operands), low, high)
    if opcode not in _NONLINEAR:
        return None
    left, right = operands
    if opcode in ("multiply", "and", "or", "xor"):  # These commute: a constant goes last, terms in one order.
        left, right = sorted(operands, key=lambda value: math.inf if isinstance(value, int) else value.number)
    if isinstance(right, int):
        return wrap(_by_constant(opcode, left, right, high - low + 1), low, high)
    return applied(_exact(opcode, low, high), (left, right), low, high)


def _by_constant(opcode: str, left: Int, right: int, modulus: int) -> Int:
    if opcode == "multiply":
        return left * right
    if opcode in ("divide", "remainder"):
        if right == 0:
            return -1 if opcode == "divide" else left
        size, is_natural = abs(right), at_most(0, left)
        if opcode == "remainder":
            return choose(is_natural, left % size, -(-left % size))
        return choose(is_natural, left // size, -(-left // size)) * (right // size)
    if opcode in ("and", "or", "xor"):
        both = _masked(left, right)
        return both if opcode == "and" else left + right - both * (1 if opcode == "or" else 2)
    bits = modulus.bit_length() - 1
    scale = 1 << (right if 0 <= right < bits else bits)
    if opcode == "shift-left":
        return left * scale
    signed = opcode == "shift-right-arithmetic"
    return (wrap(left, -modulus // 2, modulus // 2 - 1) if signed else left % modulus) // scale


def _masked(value: Int, mask: int) -> Int:
    """`value & mask`, with a term for each run of ones in the mask."""
    if mask < 0:
        return value - _masked(value, ~mask)
    total: Int = 0
    while mask:
        first = mask & -mask
        end = (mask + first) & ~mask
        total += value % end - value % first
        mask -= end - first
    return total


@cache
def _exact(opcode: str, low: int, high: int) -> Callable[[int, int], int]:
    def function(left: int, right: int) -> int:
        return bounds(wrap(_by_constant(opcode, left, right, high - low + 1), low, high))[0]

    return function


COMPARISONS: dict[str, Callable[..., Int]] = {
    "EQ": equal,
    "NE": lambda a, b: 1 - equal(a, b),
    "LE": at_most,
    "GT": lambda a, b: 1 - at_most(a, b),
    "GE": lambda a, b: at_most(b, a),
    "LT": lambda a, b: 1 - at_most(b, a),
}
_LOGIC: dict[str, Callable[..., Int]] = {
    "and": lambda a, b: all_of((a, b)),
    "or": lambda a, b: any_of((a, b)),
    "xor": COMPARISONS["NE"],
    "not": lambda a: 1 - a,
    "maximum": maximum,
    "minimum": minimum,
    "multiply": minimum,
    "convert": lambda a: 1 - equal(a, 0),
}
_LINEAR: dict[str, Callable[..., Int]] = {
    "abs": lambda a: maximum(a, -a),
    "add": operator.add,
    "clamp": clamp,
    "convert": lambda a: a,
    "maximum": maximum,
    "minimum": minimum,
    "negate": operator.neg,
    "not": lambda a: -1 - a,
    "sign": lambda a: clamp(-1, a, 1),
    "subtract": operator.sub,
}
_NONLINEAR = frozenset(
    {"multiply", "divide", "remainder", "and", "or", "xor"}
    | {"shift-left", "shift-right-arithmetic", "shift-right-logical"}
)
