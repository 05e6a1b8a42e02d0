"""Reads facts from JSON that anyone may have written."""

import re
from typing import Any, TypeVar

from hlocheck.hlo._assignment import Allocation, BufferAssignment, Slice
from hlocheck.hlo._errors import HloError
from hlocheck.hlo._facts import ORDERINGS, Facts, Interference, ValueFacts
from hlocheck.hlo._shapes import Index

_POSITION = re.compile(r"([^{]+)\{((?:\d{1,9}(?:,\d{1,9})*)?)\}", re.ASCII)
_T = TypeVar("_T")
_KINDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "true or false",
    int: "an integer",
}


class MalformedFacts(HloError):
    """Facts that break the format or contradict themselves."""


def read_facts(data: object) -> Facts:
    facts = _typed(data, dict, "the answer")
    values = {
        name: _value(name, value) for name, value in _typed(facts.get("values"), dict, "`values`").items()
    }
    buffers = facts.get("buffers")
    if buffers is not None:
        buffers = [_names(buffer, "a buffer") for buffer in _typed(buffers, list, "`buffers`")]
    answers = _typed(facts.get("interference", {}), dict, "`interference`")
    interference = {name: _interference(name, answers[name]) for name in ORDERINGS if name in answers}
    offered = _typed(facts.get("assignments", {}), dict, "`assignments`")
    assignments = {name: read_assignment(offered[name]) for name in ORDERINGS if name in offered}
    return Facts(_typed(facts.get("module", ""), str, "`module`"), values, buffers, interference, assignments)


def read_assignment(data: object) -> BufferAssignment:
    allocations: dict[int, Allocation] = {}
    slices: dict[tuple[str, Index], Slice] = {}
    for number, item in enumerate(_typed(data, list, "an assignment")):
        what = f"allocation {number}"
        allocation = _typed(item, dict, what)
        parameter = _counts(allocation.get("parameter", []), f"`parameter` of {what}")
        allocations[number] = Allocation(
            _counts([allocation.get("size")], f"`size` of {what}")[0],
            _typed(allocation.get("temporary", False), bool, f"`temporary` of {what}"),
            (parameter[0], tuple(parameter[1:])) if parameter else None,
        )
        for name, place in _typed(allocation.get("slices"), dict, f"`slices` of {what}").items():
            if not (match := _POSITION.fullmatch(name)):
                raise MalformedFacts(f"{what} has a slice for {name[:80]!r}, which is not a position")
            if len(extent := _counts(place, f"the slice of {name}")) != 2:
                raise MalformedFacts(f"the slice of {name} must be an offset and a size")
            value = match[1], tuple(int(step) for step in match[2].split(",") if step)
            if value in slices:
                raise MalformedFacts(f"{name} has a slice in two allocations")
            slices[value] = Slice(number, *extent)
    return BufferAssignment(allocations, slices)


def _counts(item: object, what: str) -> list[int]:
    numbers = [_typed(number, int, what) for number in _typed(item, list, what)]
    if min(numbers, default=0) < 0:
        raise MalformedFacts(f"{what} must not be negative")
    return numbers


def _typed(item: object, kind: type[_T], what: str) -> _T:
    if not isinstance(item, kind) or (kind is int and isinstance(item, bool)):
        raise MalformedFacts(f"{what} must be {_KINDS[kind]}, not {repr(item)[:80]}")
    return item


def _names(item: object, what: str) -> list[str]:
    names: list[Any] = _typed(item, list, what)
    for name in names:
        if not isinstance(name, str):
            raise MalformedFacts(f"{what} must list names, not {repr(name)[:80]}")
    return names


def _value(name: str, item: object) -> ValueFacts:
    value = _typed(item, dict, f"the value {name}")
    uses, phi, live_out = value.get("uses"), value.get("phi"), value.get("live_out")
    return ValueFacts(
        _names(value.get("positions"), f"`positions` of {name}"),
        None if uses is None else _names(uses, f"`uses` of {name}"),
        None if phi is None else _typed(phi, bool, f"`phi` of {name}"),
        None if live_out is None else _typed(live_out, bool, f"`live_out` of {name}"),
    )


def _interference(ordering: str, item: object) -> Interference:
    answer = _typed(item, dict, f"`{ordering}`")
    count = _typed(answer.get("count"), int, f"`count` of {ordering}")
    partners = _typed(answer.get("partners"), dict, f"`partners` of {ordering}")
    stated = [_typed(number, int, f"`partners` of {name}") for name, number in partners.items()]
    if sum(stated) != 2 * count:
        raise MalformedFacts(
            f"{ordering}: `count` is {count}, but `partners` add up to {sum(stated)}, not twice that"
        )
    if "pairs" not in answer:
        return Interference(list(partners), stated)
    pairs = _typed(answer["pairs"], list, f"`pairs` of {ordering}")
    try:
        listed = Interference.from_pairs(partners, pairs)
    except (KeyError, TypeError, ValueError) as error:
        raise MalformedFacts(
            f"{ordering}: each of `pairs` must be two values that `partners` has ({error})"
        ) from error
    if len(pairs) != count:
        raise MalformedFacts(f"{ordering}: `count` is {count}, but {len(pairs)} pairs are listed")
    for name, claimed, found in zip(partners, stated, listed.partners, strict=True):
        if claimed != found:
            raise MalformedFacts(
                f"{ordering}: `partners` of {name} is {claimed}, but it is in {found} distinct pairs"
            )
    return listed
