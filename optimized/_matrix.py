"""All pairs at once, as a bit matrix that is worked out in blocks of columns."""

from collections.abc import Iterator

from hlocheck.hlo import Interference
from hlocheck.optimized._aliases import Aliases
from hlocheck.optimized._bits import ColumnCounter, transpose
from hlocheck.optimized._block import Block, Edges
from hlocheck.optimized._lifetimes import Lifetimes

_MASKS_PER_COMPUTATION = 8


class Matrix:
    """Row `a` has a bit for each value whose live range is strictly after that of `a`."""

    _lifetimes_type = Lifetimes
    _block_type = Block

    def __init__(self, aliases: Aliases) -> None:
        self._lifetimes = lifetimes = self._lifetimes_type(aliases)
        self.slots = lifetimes.values
        self._size = len(lifetimes.rows)
        self._thresholds = aliases.dataflow._thresholds
        masks = sum([len(c.instructions) + _MASKS_PER_COMPUTATION for c in lifetimes.computations])
        self._width = max(self._thresholds.block_bits // masks, self._size // self._thresholds.blocks + 1)
        self._only_block = (
            self._block_type(lifetimes, range(self._size)) if self._size <= self._width else None
        )

    def interference(self, edges: Edges | None, *, pairs: bool) -> Interference:
        """`edges` is `None` for the sequential ordering."""
        if not pairs:
            return Interference(self._lifetimes.names, self._counts(edges))
        rows = self._interfering(edges)
        return Interference(self._lifetimes.names, list(map(int.bit_count, rows)), rows)

    def _blocks(self) -> Iterator[Block]:
        if self._only_block is not None:
            yield self._only_block
            return
        for start in range(0, self._size, self._width):
            yield self._block_type(self._lifetimes, range(start, min(start + self._width, self._size)))

    def later(self, edges: Edges | None) -> list[int]:
        """The rows. Values go by their places in `slots`."""
        later: list[int] = []
        for block in self._blocks():
            if block.start:
                for value, part in enumerate(block.rows(edges)):
                    later[value] |= part << block.start
            else:
                later = list(block.rows(edges))
        return later

    def _interfering(self, edges: Edges | None) -> list[int]:
        later = self.later(edges)
        everything = (1 << self._size) - 1
        return [
            everything ^ (later[value] | earlier | 1 << value)
            for value, earlier in enumerate(transpose(later, is_large=self._size >= self._thresholds.rows))
        ]

    def _counts(self, edges: Edges | None) -> list[int]:
        """No two values are each defined before the other, so no pair is in both a row and its column."""
        partners = [self._size - 1] * self._size
        for block in self._blocks():
            counter = ColumnCounter(block.width, self._size)
            for value, row in enumerate(block.rows(edges)):
                if row:
                    partners[value] -= row.bit_count()
                    counter.add(row)
            for value, earlier in enumerate(counter.counts(), block.start):
                partners[value] -= earlier
        return partners
