"""Dataflow: define values, let them flow to a fixed point, and replace needless phis."""

from collections.abc import Sequence

from hlocheck import hlo
from hlocheck.hlo import Index, Instruction, Module, Position, Use, Value
from hlocheck.reference._forwarding import is_merge, sources


class Dataflow(hlo.Dataflow):
    """Which values are at each position, as a plain fixed point."""

    def __init__(self, module: Module, *, ssa_form: bool = True, bitcast_defines_value: bool = False) -> None:
        super().__init__(module, ssa_form=ssa_form, bitcast_defines_value=bitcast_defines_value)
        everywhere = [Position(i, index) for i in module.instructions() for index in i.shape.indices]
        self._sources = {position: self._sources_of(position) for position in everywhere}
        self._held = {position: self._defined_at(position) for position in everywhere}
        self._propagate()
        self._replace_needless_phis()

        self._positions = {value: [p] for p in everywhere for value in self._held[p] if value.position == p}
        self._ids = {value: value_id for value_id, value in enumerate(self._positions)}
        for position in everywhere:
            for value in self._held[position]:
                if self._positions[value][0] != position:
                    self._positions[value].append(position)
        self._uses = {value: self._find_uses(value) for value in self._ids}

    def _sources_of(self, position: Position) -> list[Position] | None:
        if self.bitcast_defines_value and position.instruction.opcode == "bitcast":
            return None
        return sources(position, self.call_graph)

    def _defined_at(self, position: Position) -> set[Value]:
        if self._sources[position] is None:
            return {Value(*position)}
        if self.ssa_form and is_merge(position.instruction, self.call_graph):
            return {Value(*position, is_phi=True)}
        return set()

    def _arriving_at(self, position: Position) -> set[Value]:
        return {value for source in self._sources[position] or () for value in self._held[source]}

    def _propagate(self) -> None:
        """A position that defines nothing holds all that arrives at it."""
        forwarding = [position for position, defined in self._held.items() if not defined]
        changed = True
        while changed:
            changed = False
            for position in forwarding:
                arriving = self._arriving_at(position)
                changed |= arriving != self._held[position]
                self._held[position] = arriving

    def _replace_needless_phis(self) -> None:
        phis = [
            value for p, held in self._held.items() for value in held if value.is_phi and value.position == p
        ]
        changed = True
        while changed:
            changed = False
            for phi in list(phis):
                if (replacement := self._replacement_for(phi)) is not None:
                    for held in self._held.values():
                        if phi in held:
                            held.remove(phi)
                            held.update(replacement)
                    phis.remove(phi)
                    changed = True

    def _replacement_for(self, phi: Value) -> set[Value] | None:
        """A phi is needless if it has one input but itself, or at most one origin that is no phi."""
        inputs = self._arriving_at(phi.position) - {phi}
        if len(inputs) == 1:
            return inputs
        reached, pending = {phi}, [phi]
        while pending:
            new = self._arriving_at(pending.pop().position) - reached
            reached |= new
            pending += [value for value in new if value.is_phi]
        origins = {value for value in reached if not value.is_phi}
        return origins if len(origins) <= 1 else None

    def _find_uses(self, value: Value) -> list[Use]:
        holders = {holder for holder, _ in self._positions[value]}
        slots = (
            Use(user, number, index)
            for holder, index in self._positions[value]
            for user in holder.users
            for number, operand in enumerate(user.operands)
            if operand is holder
        )
        return [
            use
            for use in slots
            if self._reads(use) or (use.instruction.is_root and use.instruction in holders)
        ]

    def _reads(self, use: Use) -> bool:
        """Whether the instruction does more with this operand than pass it on."""
        if use.instruction.opcode in ("tuple", "domain"):
            return False
        if use.instruction.opcode in ("get-tuple-element", "copy", "select"):
            return use.index == ()
        return True

    @property
    def values(self) -> Sequence[Value]:
        return list(self._ids)

    def value_set(self, instruction: Instruction, index: Index = ()) -> Sequence[Value]:
        return sorted(self._held[Position(instruction, index)], key=self._ids.__getitem__)

    def positions(self, value: Value) -> Sequence[Position]:
        return self._positions[value]

    def uses(self, value: Value) -> Sequence[Use]:
        return self._uses[value]
