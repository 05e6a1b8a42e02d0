"""Reads facts from JSON that anyone may have written."""

from typing import Any, TypeVar

from hlocheck.hlo._errors import HloError
from hlocheck.hlo._facts import ORDERINGS, Facts, Interference, ValueFacts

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
    return Facts(_typed(facts.get("module", ""), str, "`module`"), values, buffers, interference)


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
