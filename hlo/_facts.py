"""Facts: an analysis's answers about a module, by name. docs/formats.md defines the JSON form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

from hlocheck.hlo._assignment import BufferAssignment
from hlocheck.hlo._shapes import format_index

OrderingName = Literal["dependency", "sequential"]
ORDERINGS: tuple[OrderingName, ...] = ("dependency", "sequential")


def set_bits(mask: int) -> Iterator[int]:
    """The numbers of the bits that are set, from the lowest."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


@dataclass(frozen=True, kw_only=True)
class Request:
    """Which facts are wanted. Buffers and interference exist only in SSA form with forwarding bitcasts."""

    orderings: tuple[OrderingName, ...] = ORDERINGS
    pairs: bool = True
    ssa_form: bool = True
    bitcast_defines_value: bool = False

    @property
    def has_buffers(self) -> bool:
        """Whether the answer can have buffers and interference."""
        return self.ssa_form and not self.bitcast_defines_value


class ValueFacts(NamedTuple):
    """What an analysis says of one value. `None` stands for a fact that the analysis does not offer."""

    positions: Sequence[str]
    uses: Sequence[str] | None = None
    phi: bool | None = None
    live_out: bool | None = None


@dataclass(frozen=True)
class Interference:
    """Which values interfere under one ordering.

    Bit `j` of `rows[i]` is set if `names[i]` and `names[j]` do; `partners[i]` counts the bits of `rows[i]`.
    `rows` is `None` when only counts were asked for.
    """

    names: Sequence[str]
    partners: Sequence[int]
    rows: Sequence[int] | None = None

    @staticmethod
    def from_rows(names: Sequence[str], rows: Sequence[int]) -> Interference:
        """From a bit mask for each of `names`, with a bit for each value that it interferes with."""
        return Interference(names, [row.bit_count() for row in rows], rows)

    @staticmethod
    def from_pairs(names: Iterable[str], pairs: Iterable[Sequence[str]]) -> Interference:
        """`names` are all the values that were compared, and `pairs` those among them that interfere."""
        numbers = {name: number for number, name in enumerate(names)}
        rows = [0] * len(numbers)
        for a, b in pairs:
            rows[numbers[a]] |= 1 << numbers[b]
            rows[numbers[b]] |= 1 << numbers[a]
        return Interference.from_rows(list(numbers), rows)

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        """Each name's place in `names`."""
        return {name: number for number, name in enumerate(self.names)}

    @property
    def count(self) -> int:
        """How many pairs interfere."""
        return sum(self.partners) // 2

    def interferes(self, a: str, b: str) -> bool:
        """A value that was not compared is taken to interfere with every other."""
        if self.rows is None or a not in self.numbers or b not in self.numbers:
            return a != b
        return bool(self.rows[self.numbers[a]] >> self.numbers[b] & 1)

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Each pair that interferes, once."""
        for number, row in enumerate(self.rows or ()):
            for other in set_bits(row & ((1 << number) - 1)):
                yield self.names[other], self.names[number]


@dataclass(frozen=True)
class Facts:
    """An analysis's answers about one module, with values and positions by name.

    `buffers` lists those of two values or more, and is `None` if the analysis offers none.
    `assignments` has a buffer assignment for each ordering under which the analysis offers one.
    """

    module: str
    values: Mapping[str, ValueFacts]
    buffers: Sequence[Sequence[str]] | None = None
    interference: Mapping[OrderingName, Interference] = field(default_factory=dict)
    assignments: Mapping[OrderingName, BufferAssignment] = field(default_factory=dict)

    def limited_to(self, request: Request) -> Facts:
        """Without the orderings and pairs that were not asked for."""
        interference = {
            name: answer if request.pairs else replace(answer, rows=None)
            for name, answer in self.interference.items()
            if name in request.orderings
        }
        assignments = {name: chosen for name, chosen in self.assignments.items() if name in request.orderings}
        return replace(self, interference=interference, assignments=assignments)

    def to_json(self) -> dict[str, Any]:
        """The facts as JSON data, in the form that `from_json` reads."""
        values = {
            name: {"phi": phi, "live_out": live_out, "positions": positions, "uses": uses}
            for name, (positions, uses, phi, live_out) in self.values.items()
        }
        if None in chain.from_iterable(self.values.values()):
            values = {name: _offered(facts) for name, facts in values.items()}
        answer: dict[str, Any] = {"module": self.module, "values": values}
        if self.buffers is not None:
            answer["buffers"] = self.buffers
        if self.buffers is not None or self.interference:
            answer["interference"] = {name: _interference_json(i) for name, i in self.interference.items()}
        if self.assignments:
            answer["assignments"] = {name: assignment_json(a) for name, a in self.assignments.items()}
        return answer

    @staticmethod
    def from_json(data: object) -> Facts:
        """Raises `MalformedFacts` unless `data` has the documented form and its counts are right."""
        from hlocheck.hlo._facts_json import read_facts  # That module imports this one.

        return read_facts(data)


def _offered(facts: dict[str, Any]) -> dict[str, Any]:
    return {key: fact for key, fact in facts.items() if fact is not None}


def assignment_json(assignment: BufferAssignment) -> list[dict[str, Any]]:
    """The allocations in the order of their numbers, each with its slices."""
    listed: dict[int, dict[str, Any]] = {}
    for number, allocation in sorted(assignment.allocations.items()):
        listed[number] = {"size": allocation.size, "temporary": allocation.is_temporary, "slices": {}}
        if allocation.parameter is not None:
            listed[number]["parameter"] = [allocation.parameter[0], *allocation.parameter[1]]
    for (name, index), place in assignment.slices.items():
        listed[place.allocation]["slices"][name + format_index(index)] = [place.offset, place.size]
    return list(listed.values())


def _interference_json(answer: Interference) -> dict[str, Any]:
    counts = {"count": answer.count, "partners": dict(zip(answer.names, answer.partners, strict=True))}
    return counts if answer.rows is None else {**counts, "pairs": [sorted(pair) for pair in answer.pairs()]}
