"""The positions and uses of all values at once, in one sweep over the module."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import chain

from hlocheck.hlo import Computation, Index, Instruction, Module, ValueFacts
from hlocheck.optimized._flow import FlowGraph
from hlocheck.optimized._solver import Held

SlotUse = tuple[Instruction, int, int]
"""A user, its operand number, and the slot that it uses."""


@cache
def _braces(index: Index) -> str:
    return "{" + ",".join(map(str, index)) + "}"


class ValueTable:
    """`positions` and `uses` have every value, in stable order; `roots` those that a computation returns."""

    def __init__(
        self, module: Module, flow: FlowGraph, held: Held, read_count: Callable[[Instruction, int], int]
    ) -> None:
        self.module, self.flow, self.held = module, flow, held
        order = list(chain.from_iterable(map(flow.slots.__getitem__, module.instructions())))
        self.positions = positions = {slot: [slot] for slot in order if slot in held[slot]}
        for slot in order:
            if slot not in positions:
                for value in held[slot]:
                    positions[value].append(slot)
        self.uses: dict[int, list[SlotUse]] = {value: [] for value in positions}
        self.roots: dict[int, list[Computation]] = {}
        for computation in module.computations:
            returned = self._returned_by(computation)
            for value in returned:
                self.roots.setdefault(value, []).append(computation)
            self._add_uses(computation, returned, read_count)
        self.live_out = self._returned_by(module.entry)

    def _returned_by(self, computation: Computation) -> set[int]:
        slots = self.flow.slots[computation.root]
        return set(chain.from_iterable(self.held[slots.start : slots.stop]))

    def _add_uses(
        self, computation: Computation, returned: set[int], read_count: Callable[[Instruction, int], int]
    ) -> None:
        all_slots, held, uses, root = self.flow.slots, self.held, self.uses, computation.root
        for user in computation.instructions:
            for number, operand in enumerate(user.operands):
                slots = all_slots[operand]
                count = read_count(user, len(slots))
                if count:
                    for slot in slots if count == len(slots) else slots[:count]:
                        for value in held[slot]:
                            uses[value].append((user, number, slot))
                if user is root:
                    for slot in slots[count:]:
                        for value in held[slot]:
                            if value in returned:
                                uses[value].append((user, number, slot))

    @cached_property
    def _paths(self) -> dict[Instruction, str]:
        return {i: f"{c.name}/{i.name}" for c in self.module.computations for i in c.instructions}

    @cached_property
    def _indices(self) -> list[str]:
        return list(map(_braces, self.flow.index))

    @cached_property
    def names(self) -> list[str]:
        """By slot. Those of deleted instructions are never asked for."""
        path = self._paths.get
        return [path(owner, "") + index for owner, index in zip(self.flow.owner, self._indices, strict=True)]

    def facts(self, ssa_form: bool) -> dict[str, ValueFacts]:
        paths, indices, names, live_out = self._paths, self._indices, self.names, self.live_out
        phis = self.flow.merges if ssa_form else ()
        name = names.__getitem__
        return {
            names[value]: ValueFacts(
                [*map(name, slots)],
                [f"{paths[user]}:{number}{indices[slot]}" for user, number, slot in uses],
                value in phis,
                value in live_out,
            )
            for (value, slots), uses in zip(self.positions.items(), self.uses.values(), strict=True)
        }
