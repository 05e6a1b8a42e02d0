"""The sizes from which the analysis takes its paths for large modules. They change no answer."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    slots: int = 2_000
    """From this many on, what edits need is made at once, so that the first costs no more than later ones."""
    operands: int = 16
    """From this many on, a tuple's or call's operands are remembered, so that an edit relinks only the new ones."""
    outputs: int = 5
    """From this many on, a use is not compared with each output, but once with those of its shape."""
    rows: int = 1_025
    """From this many on, a matrix is transposed row by row, and not as one integer."""
    block_bits: int = 1 << 31
    """About how many bits the masks of one block of columns may take together."""
    blocks: int = 1 << 31
    """The most blocks, however wide they get. Each costs a pass over the module."""
    queries: int = 128
    """From this many calls of `may_interfere` on, it works out all pairs and looks the answer up."""


LOWEST = Thresholds(slots=0, operands=1, outputs=1, rows=0, block_bits=1_500, blocks=4, queries=4)
"""With these a module of a few dozen instructions takes every such path."""
