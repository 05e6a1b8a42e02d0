"""Live ranges against a block of columns at once.

Every rule of the form "`b` is such and such" becomes a mask of the block's values `b`. The values that
begin after `a` has ended are then an AND of one mask for its definition and one for each of its uses.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from operator import attrgetter, or_

from hlocheck.hlo import Computation, Instruction
from hlocheck.optimized._lifetimes import Lifetime, Lifetimes

Edges = Callable[[Instruction], Sequence[Instruction]]
"""The predecessors of an instruction."""

_INSTRUCTION, _PARENT = attrgetter("instruction"), attrgetter("parent")
_ASYNC_STEPS = frozenset({"async-start", "async-update", "async-done"})
_ENTERING = _ASYNC_STEPS | {"while", "conditional", "call"}


class Block:
    """The masks, by computation unless it says otherwise:

    - `nested`: the values nested in it. `inside`: those that climb from it to its sole caller.
    - `parameters`: the values at its own parameters, those of the computations around it, and the entry's.
    - `loops`, `conditionals`: the phis of the whiles, or the conditionals, that it is nested in.
    - `earlier`: the values in earlier branches of the conditionals around it.
    - `later`: the values in or at its sole caller that come after it.
    - `under`, by caller: the values `inside` its callees.
    - `after`, by instruction: the values whose instructions it executes before, and its `loops`.
      Only this one depends on the ordering.
    """

    def __init__(self, lifetimes: Lifetimes, columns: range) -> None:
        self.lifetimes, self.start, self.width = lifetimes, columns.start, len(columns)
        self.everything = (1 << self.width) - 1
        self.entry = lifetimes.call_graph.module.entry
        self.nested = dict.fromkeys(lifetimes.computations, 0)
        self.inside = dict(self.nested)
        self.own: dict[Instruction, int] = {}
        self._gather_upwards(columns)
        self.entry_parameters = self._own_of(self.entry.parameters)
        self.all_parameters = 0
        self.parameters: dict[Computation | None, int] = {None: self.entry_parameters}
        self.loops: dict[Computation | None, int] = {None: 0}
        self.conditionals: dict[Computation | None, int] = {None: 0}
        self.earlier: dict[Computation, int] = {}
        self.later: dict[Computation, int] = {}
        self.under: dict[Instruction, int] = {}
        self.after: dict[Instruction, int] = {}
        for computation in reversed(lifetimes.computations):
            self._inherit(computation)

    def _gather_upwards(self, columns: range) -> None:
        lifetimes, tree, own, local = self.lifetimes, self.lifetimes.tree, self.own, self.nested
        bit = 1
        definers = map(_INSTRUCTION, lifetimes.rows[columns.start : columns.stop])
        for computation, instructions in groupby(definers, _PARENT):
            first = bit
            for instruction in instructions:
                own[instruction] = own[instruction] | bit if instruction in own else bit
                bit <<= 1
            local[computation] = bit - first
        self.inside.update(local)
        for computation in lifetimes.computations:
            if dominator := tree.dominator[computation]:
                self.nested[dominator] |= self.nested[computation]
            if caller := tree.sole_caller.get(computation):
                self.inside[caller.parent] |= self.inside[computation]
            else:
                self.inside[computation] = 0

    def _own_of(self, instructions: Sequence[Instruction]) -> int:
        mask = 0
        for instruction in instructions:
            if instruction in self.own:
                mask |= self.own[instruction]
        return mask

    def _inherit(self, computation: Computation) -> None:
        dominator = self.lifetimes.tree.dominator[computation]
        parameters = self._own_of(computation.parameters)
        self.all_parameters |= parameters
        self.parameters[computation] = self.parameters[dominator] | parameters
        loops, conditionals = self.loops[dominator], self.conditionals[dominator]
        for caller in self.lifetimes.call_graph.callers(computation):
            if caller.opcode == "while":
                loops |= self.own.get(caller, 0)
            elif caller.opcode == "conditional":
                conditionals |= self.own.get(caller, 0)
        self.loops[computation], self.conditionals[computation] = loops, conditionals
        self.earlier.setdefault(computation, 0)
        if (
            sole_caller := self.lifetimes.tree.sole_caller.get(computation)
        ) and sole_caller not in self.under:
            self._pass_down(sole_caller)

    def _pass_down(self, caller: Instruction) -> None:
        later, earlier, under = self.after_callees(caller), self.earlier_branches(caller), 0
        for number, callee in enumerate(caller.callees):
            if callee in self.lifetimes.tree.sole_caller:
                under |= self.inside[callee]
                self.later[callee] = later[number]
                self.earlier[callee] = self.earlier[caller.parent] | earlier[number]
        self.under[caller] = under

    def _order(self, edges: Edges | None) -> None:
        self.after = {}
        for computation in reversed(self.lifetimes.computations):
            beyond = self.loops[computation]
            if caller := self.lifetimes.tree.sole_caller.get(computation):
                beyond |= self.after[caller] | self.later[computation]
            if edges is None:
                self._order_as_written(computation, beyond)
            else:
                self._order_by_edges(computation, beyond, edges)

    def _order_by_edges(self, computation: Computation, beyond: int, edges: Edges) -> None:
        after, own, under = self.after, self.own, self.under
        for instruction in reversed(computation.instructions):
            reached = after.setdefault(instruction, beyond)
            if predecessors := edges(instruction):
                if instruction in own:
                    reached |= own[instruction]
                if instruction in under:
                    reached |= under[instruction]
                for earlier in predecessors:
                    after[earlier] = after[earlier] | reached if earlier in after else reached

    def _order_as_written(self, computation: Computation, beyond: int) -> None:
        after, own, under, reached = self.after, self.own, self.under, beyond
        for instruction in reversed(computation.instructions):
            after[instruction] = reached
            if instruction in own:
                reached |= own[instruction]
            if instruction in under:
                reached |= under[instruction]
        after[computation.root] = self.after_root(computation.root, beyond)

    def after_root(self, root: Instruction, beyond: int) -> int:
        """In written order the root precedes nothing of its own computation, wherever it stands."""
        return beyond

    def after_callees(self, caller: Instruction) -> list[int]:
        """For each callee, the values in or at the same caller that come after it."""
        if caller.opcode == "while":
            return [self.inside[caller.body], 0]
        if caller.opcode == "conditional":
            later = [self.inside[branch] for branch in caller.callees[:0:-1]]
            return list(accumulate(later, or_, initial=self.own.get(caller, 0)))[::-1]
        return [0]

    def earlier_branches(self, caller: Instruction) -> list[int]:
        """For each callee, the values that are ordered before it but never run with it."""
        if caller.opcode == "conditional":
            return list(accumulate([self.inside[branch] for branch in caller.callees[:-1]], or_, initial=0))
        return [0] * len(caller.callees)

    def entered_by(self, user: Instruction) -> int:
        """The values that begin only once this caller has taken its operands."""
        if user.opcode == "while":
            return self.nested[user.body] | self._own_of(user.condition.parameters)
        mask = self.own.get(user, 0) if user.opcode == "conditional" else 0
        for callee in (user.async_start if user.opcode in _ASYNC_STEPS else user).callees:
            mask |= self.nested[callee]
        return mask

    def outlived(self, lifetime: Lifetime, returner: Computation) -> int:
        """The values that cannot follow one which this computation returns."""
        return self.nested[returner]

    def escaping(self, lifetime: Lifetime) -> int:
        """The values in a branch before a use, under a conditional that takes this value second-hand."""
        under = earlier = 0
        for conditional in lifetime.indirect_conditionals:
            for branch in conditional.callees:
                under |= self.nested[branch]
        for user, _ in lifetime.uses:
            earlier |= self.earlier[user.parent]
        return under & earlier

    def rows(self, edges: Edges | None) -> Iterator[int]:
        """For each value, the block's values whose live ranges are strictly after its own.

        `edges` is `None` for the sequential ordering.
        """
        self._order(edges)
        entered: dict[Instruction, int] = {}
        after, earlier, everything = self.after, self.earlier, self.everything
        first_column, start, width = self.lifetimes.first_column, self.start, self.width
        computation, visible, conditionals = None, 0, 0
        for lifetime in self.lifetimes.rows:
            instruction, is_live_out, returned_by, uses, indirect_conditionals = lifetime
            if is_live_out:
                yield 0
                continue
            if instruction.parent is not computation:
                computation = instruction.parent
                visible, conditionals = (
                    everything ^ self.parameters[computation],
                    self.conditionals[computation],
                )
            row = (after[instruction] | conditionals if conditionals else after[instruction]) & visible
            if instruction.opcode == "parameter":
                if computation is self.entry:
                    row = visible
                else:
                    row |= self.nested[computation] & ~self.all_parameters
            for user, overwriters in uses:
                if not row:
                    break
                allowed = after[user]
                if overwriters and (shift := first_column[user] - start) < width:
                    allowed |= overwriters << shift if shift >= 0 else overwriters >> -shift
                if exclusive := earlier[user.parent]:
                    allowed |= exclusive
                if user.opcode in _ENTERING:
                    if user not in entered:
                        entered[user] = self.entered_by(user)
                    allowed |= entered[user]
                row &= allowed
            for returner in returned_by:
                row &= ~self.outlived(lifetime, returner)
            yield row & ~self.escaping(lifetime) if indirect_conditionals else row
