"""What facts claim about storage: which buffers are free of interference, alone and in pairs."""

from collections.abc import Hashable, Sequence

from hlocheck.hlo import Interference
from hlocheck.oracles._names import FactsIndex, Storage

_ROWS_AT_ONCE = 512


class Claims:
    """About the buffers that are written. One with a value that was not compared claims nothing of it."""

    def __init__(self, index: FactsIndex, storage: Storage, interference: Interference) -> None:
        self._storage = storage
        self._value_count = len(interference.names)
        self._members: dict[Hashable, Sequence[int]] = {}
        self._partners: dict[Hashable, int] = {}
        self.several: set[Hashable] = set()
        """The buffers of two values or more."""
        numbers, rows = interference.numbers, interference.rows or ()
        for buffer in storage.writes_to:
            names = index.sharing_with(str(buffer))
            if len(names) > 1:
                self.several.add(buffer)
            if all(name in numbers for name in names):
                self._members[buffer] = [numbers[name] for name in names]
                self._partners[buffer] = 0
                for number in self._members[buffer]:
                    self._partners[buffer] |= rows[number]

    def is_sound(self, buffer: Hashable) -> bool:
        return buffer not in self.several or self.are_free(buffer, buffer)

    def are_free(self, a: Hashable, b: Hashable) -> bool:
        if a not in self._members or b not in self._members:
            return False
        return not any(self._partners[a] >> number & 1 for number in self._members[b])

    def own_writes(self) -> dict[Hashable, int]:
        """The writes to each buffer that is said to hold no interfering values."""
        return {buffer: writes for buffer, writes in self._storage.writes_to.items() if self.is_sound(buffer)}

    def free_writes(self) -> dict[Hashable, int]:
        """For each buffer, the writes to the others that are said not to interfere with it."""
        import numpy as np  # It takes longer to import than `check` does to run.

        buffers, writes_to = list(self._members), self._storage.writes_to
        places = {buffer: place for place, buffer in enumerate(buffers)}
        place_of_write = [places.get(cell, 0) for cell in self._storage.cell_of_write]
        values = [number for members in self._members.values() for number in members]
        firsts = np.cumsum([0, *map(len, self._members.values())])[:-1]
        compared = sum(map(writes_to.__getitem__, buffers))
        width, free = self._value_count // 8 + 1, {}
        for start in range(0, len(buffers), _ROWS_AT_ONCE):
            block = buffers[start : start + _ROWS_AT_ONCE]
            packed = b"".join([self._partners[buffer].to_bytes(width, "little") for buffer in block])
            by_value = np.unpackbits(np.frombuffer(packed, np.uint8).reshape(-1, width), 1, bitorder="little")
            by_buffer = np.bitwise_or.reduceat(by_value[:, values], firsts, axis=1)
            by_write = np.packbits(by_buffer[:, place_of_write], 1, bitorder="little")
            for buffer, row in zip(block, by_write, strict=True):
                free[buffer] = compared & ~(int.from_bytes(row.tobytes(), "little") | writes_to[buffer])
        return free
