"""What facts claim about storage: which buffers are free of interference, alone and in pairs."""

from collections.abc import Hashable

from hlocheck.hlo import Interference
from hlocheck.oracles._names import FactsIndex, Storage

_EVERYTHING = -1


class Claims:
    """About the buffers that are written. A value that was not compared claims nothing."""

    def __init__(self, index: FactsIndex, storage: Storage, interference: Interference) -> None:
        self._writes_to = storage.writes_to
        self._values: dict[Hashable, int] = {}
        self._partners: dict[Hashable, int] = {}
        self.several: list[Hashable] = []
        """The buffers of two values or more."""
        numbers, rows = interference.numbers, interference.rows or ()
        for buffer in storage.writes_to:
            names = index.sharing_with(str(buffer))
            values = partners = 0
            for name in names:
                if rows and name in numbers:
                    values |= 1 << numbers[name]
                    partners |= rows[numbers[name]]
                else:
                    values = partners = _EVERYTHING
            self._values[buffer], self._partners[buffer] = values, partners
            if len(names) > 1:
                self.several.append(buffer)

    def is_sound(self, buffer: Hashable) -> bool:
        return not self._values[buffer] & self._partners[buffer] or buffer not in self.several

    def are_free(self, a: Hashable, b: Hashable) -> bool:
        return not self._partners[a] & self._values[b] and self._values[b] != _EVERYTHING

    def own_writes(self) -> dict[Hashable, int]:
        """The writes to each buffer that is said to hold no interfering values."""
        return {buffer: writes for buffer, writes in self._writes_to.items() if self.is_sound(buffer)}

    def free_writes(self) -> dict[Hashable, int]:
        """For each buffer, the writes to the others that are said not to interfere with it."""
        compared = [
            (b, values, self._writes_to[b]) for b, values in self._values.items() if values != _EVERYTHING
        ]
        free = {}
        for buffer, _, own in compared:
            partners = self._partners[buffer]
            free[buffer] = sum([writes for _, values, writes in compared if not values & partners]) & ~own
        return free
