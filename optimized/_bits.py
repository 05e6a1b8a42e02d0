"""Bit matrices as lists of Python integers, one a row."""

import struct
from collections.abc import Sequence
from functools import cache

_WORDS = {8: "B", 16: "H", 32: "I", 64: "Q"}


def transpose(rows: Sequence[int], *, is_large: bool) -> list[int]:
    """Of a square matrix, by swapping ever smaller off-diagonal blocks (Eklundh's method)."""
    size = 1 << max(len(rows) - 1, 7).bit_length()
    return _transpose_by_rows(rows, size) if is_large else _transpose_packed(rows, size)


def _transpose_packed(rows: Sequence[int], size: int) -> list[int]:
    stride, from_bytes = size // 8, int.from_bytes
    layout = f"<{len(rows)}{_WORDS[size]}" if size in _WORDS else ""
    packed = (
        struct.pack(layout, *rows) if layout else b"".join([row.to_bytes(stride, "little") for row in rows])
    )
    matrix = from_bytes(packed, "little")
    for shift, mask in _swaps(size):
        swapped = (matrix >> shift ^ matrix) & mask
        matrix ^= swapped | swapped << shift
    packed = matrix.to_bytes(len(packed), "little")
    if layout:
        return list(struct.unpack(layout, packed))
    return [from_bytes(packed[start : start + stride], "little") for start in range(0, len(packed), stride)]


@cache
def _swaps(size: int) -> list[tuple[int, int]]:
    """For each block size, how far the upper right blocks are from the lower left ones, and their bits."""
    swaps = []
    for half in (1 << level for level in range(size.bit_length() - 1)):
        row = sum(1 << column for column in range(size) if column & half).to_bytes(size // 8, "little")
        mask = (row * half + bytes(len(row) * half)) * (size // (2 * half))
        swaps.append((half * (size - 1), int.from_bytes(mask, "little")))
    return swaps


def _transpose_by_rows(rows: Sequence[int], size: int) -> list[int]:
    result = [*rows, *[0] * (size - len(rows))]
    half = size >> 1
    mask = (1 << half) - 1
    while half:
        for start in range(0, len(rows), 2 * half):
            for upper in range(start, start + half):
                if swapped := (result[upper] >> half ^ result[upper + half]) & mask:
                    result[upper] ^= swapped << half
                    result[upper + half] ^= swapped
        half >>= 1
        mask ^= mask << half
    return result[: len(rows)]


class ColumnCounter:
    """Counts the set bits of each column, at about five integer operations a row.

    Level k holds up to two rows of weight 2**k. A third goes through a full adder, which carries one up.
    """

    def __init__(self, width: int, most_rows: int) -> None:
        self._width = width
        self._sums = [0] * (most_rows.bit_length() + 1)
        self._waiting = [0] * (most_rows.bit_length() + 1)

    def add(self, row: int) -> None:
        sums, waiting, level = self._sums, self._waiting, 0
        while row and (other := waiting[level]):
            waiting[level] = 0
            odd = row ^ other
            row, sums[level] = row & other | odd & sums[level], odd ^ sums[level]
            level += 1
        if row:
            waiting[level] = row

    def counts(self) -> list[int]:
        digits, carry = [], 0
        for total, waiting in zip(self._sums, self._waiting, strict=True):
            odd = total ^ waiting
            digits.append(odd ^ carry)
            carry = total & waiting | odd & carry
        while len(digits) > 1 and not digits[-1]:
            digits.pop()
        width = self._width
        planes = "".join(f"{digit:0{width}b}" for digit in reversed(digits))
        return [int(planes[column::width], 2) for column in reversed(range(width))]
