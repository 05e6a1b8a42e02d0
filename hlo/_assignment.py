"""A compiler's choice of storage, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from hlocheck.hlo._shapes import Index


class Slice(NamedTuple):
    """A range of bytes within one allocation."""

    allocation: int
    offset: int
    size: int

    @property
    def end(self) -> int:
        """The offset of the first byte after it."""
        return self.offset + self.size

    def overlaps(self, other: Slice) -> bool:
        """Whether the two share a byte."""
        return self.allocation == other.allocation and self.offset < other.end and other.offset < self.end

    def starts_with(self, other: Slice) -> bool:
        """Whether the two begin at the same byte."""
        return self.allocation == other.allocation and self.offset == other.offset

    def __str__(self) -> str:
        return f"bytes {self.offset} to {self.end - 1} of allocation {self.allocation}"


class Allocation(NamedTuple):
    """One block of memory. A temporary one is gone when the module returns.

    `parameter` is the number and index of the entry parameter that the caller puts there, if any.
    """

    size: int
    is_temporary: bool = False
    parameter: tuple[int, Index] | None = None


class BufferAssignment(NamedTuple):
    """Where a compiler puts each value. `slices` has each value by its instruction's name and its index.

    Where names repeat between computations, give the instruction as `computation/name`.
    """

    allocations: Mapping[int, Allocation]
    slices: Mapping[tuple[str, Index], Slice]
