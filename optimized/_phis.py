"""The phi graph, which decides the merges that need a phi."""

from collections import deque
from collections.abc import Collection, Container, Mapping

NOTHING = -1
"""What a merge holds until a value arrives, and for good if it only merges empty positions."""


class PhiGraph:
    """`inputs` gives the values that meet at each merge, as if every merge defined a phi.

    `phis` also has the phis that were settled earlier. Several values that are not phis reach each of
    those, or it would be gone, so nothing upstream of them needs another look.
    """

    def __init__(self, inputs: Mapping[int, Collection[int]], phis: Container[int]) -> None:
        self.inputs = inputs
        self.phis = phis
        self.holds = dict.fromkeys(inputs, NOTHING)
        self.users: dict[int, list[int]] = {merge: [] for merge in inputs}
        for merge, values in inputs.items():
            for value in values:
                if value in inputs:
                    self.users[value].append(merge)

    def settle(self) -> None:
        self.propagate()
        self.prune()

    def propagate(self) -> None:
        """Leave a phi wherever several values that are not phis arrive, through any chain of merges."""
        holds, inputs, phis, pending = self.holds, self.inputs, self.phis, deque(self.inputs)
        while pending:
            merge = pending.popleft()
            if (
                holds[merge] == merge
            ):  # It only ever goes from nothing to a value to its own phi, so this ends.
                continue
            held = NOTHING
            for value in inputs[merge]:
                if value in holds:
                    value = holds[value]
                if value != held and value != NOTHING:
                    held = value if held == NOTHING and value not in phis else merge
            if held != holds[merge]:
                holds[merge] = held
                pending += self.users[merge]

    def prune(self) -> None:
        """Replace each phi that has one input besides itself, until none is left."""
        holds = self.holds
        pending = [merge for merge, held in holds.items() if held == merge]
        while pending:
            phi = pending.pop()
            if holds.get(phi) == phi:
                others = set()
                for value in self.inputs[phi]:
                    others.add(value if holds.get(value, value) == value else self.resolve(value))
                others -= {phi, NOTHING}
                if len(others) == 1:
                    pending += self.retire(phi, others.pop())

    def retire(self, phi: int, replacement: int) -> list[int]:
        """Returns the merges that may now have one input fewer.

        The phi stays in `holds`, as a pointer for whatever still refers to it.
        """
        self.holds[phi] = replacement
        if replacement not in self.users:
            return self.users[phi]
        shorter, longer = self.users[phi], self.users[replacement]
        if len(shorter) > len(longer):
            shorter, longer = longer, shorter
        longer += shorter
        self.users[replacement] = longer
        # A merge that takes both is in both lists. Looking at the longer makes a row of loops quadratic.
        return [*shorter, replacement]

    def resolve(self, value: int) -> int:
        """The live end of a chain of replacements."""
        holds, end = self.holds, value
        while (following := holds.get(end, end)) != end:
            end = following
        while value != end:
            holds[value], value = end, holds[value]
        return end

    def substitute(self, values: tuple[int, ...]) -> tuple[int, ...]:
        """A value set with its needless phis replaced."""
        if len(values) == 1:
            value = self.resolve(values[0])
            return () if value == NOTHING else (value,)
        return tuple(set(map(self.resolve, values)) - {NOTHING})
