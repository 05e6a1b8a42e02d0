"""Shapes: arrays, tokens and nested tuples of them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

Index = tuple[int, ...]
"""A path into nested tuples; `()` is the whole shape."""

UNBOUNDED = -1
"""The size of a dimension written `?`."""


def format_index(index: Index) -> str:
    return "{" + ",".join(map(str, index)) + "}" if index else "{}"


@dataclass(frozen=True, repr=False)
class Shape:
    """Equal shapes have equal layouts too; `is_compatible` ignores them.

    `layout` is the text between the braces, and empty for the default (row-major) layout.
    `is_pinned` marks XLA's buffer types, written `b(f32[4])`, which must not be copied.
    """

    element_type: str
    dimensions: tuple[int, ...] = ()
    layout: str = ""
    dynamic_dimensions: frozenset[int] = frozenset()
    elements: tuple[Shape, ...] = ()
    is_pinned: bool = False

    @staticmethod
    def array(element_type: str, *dimensions: int) -> Shape:
        return Shape(element_type, dimensions)

    @staticmethod
    def tuple_of(elements: Iterable[Shape]) -> Shape:
        return Shape("tuple", elements=tuple(elements))

    @cached_property
    def is_tuple(self) -> bool:
        return self.element_type == "tuple"

    @cached_property
    def is_array(self) -> bool:
        """Whether this has storage of its own: tuples and tokens do not."""
        return self.element_type not in ("tuple", "token", "opaque")

    @cached_property
    def subshapes(self) -> dict[Index, Shape]:
        """Every index with its shape, a tuple before its elements."""
        found: dict[Index, Shape] = {(): self}
        for number, element in enumerate(self.elements):
            for index, subshape in element.subshapes.items():
                found[(number, *index)] = subshape
        return found

    @cached_property
    def indices(self) -> tuple[Index, ...]:
        return tuple(self.subshapes)

    @cached_property
    def array_indices(self) -> tuple[Index, ...]:
        return tuple(index for index, subshape in self.subshapes.items() if subshape.is_array)

    @cached_property
    def index_count(self) -> int:
        """`len(indices)`, without listing them."""
        return 1 + sum(element.index_count for element in self.elements)

    @cached_property
    def depth(self) -> int:
        return 1 + max((element.depth for element in self.elements), default=0) if self.is_tuple else 0

    def at(self, index: Index) -> Shape:
        shape = self
        for number in index:
            shape = shape.elements[number]
        return shape

    @property
    def minor_to_major(self) -> tuple[int, ...]:
        written = self.layout.partition(":")[0]
        return tuple(map(int, written.split(","))) if written else tuple(range(len(self.dimensions)))[::-1]

    @property
    def element_count(self) -> int:
        return math.prod(self.dimensions)

    @property
    def element_bytes(self) -> int:
        """Types narrower than a byte take one, as they do unless a layout packs them."""
        bits = re.search(r"[0-9]{1,3}", self.element_type)
        return math.ceil(int(bits[0]) / 8) if bits else 1

    @property
    def byte_size(self) -> int:
        """The bytes of all the arrays in the shape, without the padding of tiles."""
        if self.is_array:
            return self.element_count * self.element_bytes
        return sum(element.byte_size for element in self.elements)

    def is_compatible(self, other: Shape) -> bool:
        """Equal but for layouts and for which dimensions are dynamic."""
        return self is other or (
            self.element_type == other.element_type
            and len(self.dimensions) == len(other.dimensions)
            and all(
                a == b or UNBOUNDED in (a, b) for a, b in zip(self.dimensions, other.dimensions, strict=True)
            )
            and len(self.elements) == len(other.elements)
            and all(map(Shape.is_compatible, self.elements, other.elements))
        )

    @cached_property
    def _text(self) -> str:
        if self.is_tuple:
            return "(" + ", ".join(map(str, self.elements)) + ")"
        sizes = (
            "?" if size == UNBOUNDED else f"<={size}" if number in self.dynamic_dimensions else str(size)
            for number, size in enumerate(self.dimensions)
        )
        array = f"{self.element_type}[{','.join(sizes)}]" + (f"{{{self.layout}}}" if self.layout else "")
        return f"b({array})" if self.is_pinned else array

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)


TOKEN = Shape("token")
