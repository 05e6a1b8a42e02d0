"""A compiler's choice of storage, as plain data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from hlocheck.hlo import Index, Shape


class Slice(NamedTuple):
    allocation: int
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def overlaps(self, other: Slice) -> bool:
        return self.allocation == other.allocation and self.offset < other.end and other.offset < self.end

    def starts_with(self, other: Slice) -> bool:
        return self.allocation == other.allocation and self.offset == other.offset

    def __str__(self) -> str:
        return f"bytes {self.offset} to {self.end - 1} of allocation {self.allocation}"


class Allocation(NamedTuple):
    """A temporary allocation is gone when the module returns. `parameter` is a number and an index."""

    size: int
    is_temporary: bool = False
    parameter: tuple[int, Index] | None = None


class Assignment(NamedTuple):
    """`slices` has each value by its instruction's name and its index."""

    allocations: Mapping[int, Allocation]
    slices: Mapping[tuple[str, Index], Slice]


def stored_bytes(shape: Shape) -> int:
    """The least that an array takes. A layout may pack several elements into a byte."""
    packed = re.search(r"E\((\d{1,3})\)", shape.layout)
    return -(-shape.element_count * int(packed[1]) // 8) if packed else shape.byte_size
