"""What interference needs to know of each value, under any ordering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from hlocheck.hlo import Computation, Index, Instruction, Shape, Use
from hlocheck.optimized._call_tree import CallTree

if TYPE_CHECKING:
    from hlocheck.optimized._aliases import Aliases

MANY_OUTPUTS = 8
"""From this many outputs on, a use is not compared with each of them, but once with those of its shape."""


class Lifetime(NamedTuple):
    """`uses` has each user that counts, with a bit for each of its values that may overwrite this one."""

    instruction: Instruction
    is_live_out: bool
    returned_by: Sequence[Computation]
    uses: list[tuple[Instruction, int]]
    indirect_conditionals: list[Instruction]


class Lifetimes:
    """The values that control flow defines, numbered in stable order: the rows and columns of the matrix."""

    def __init__(self, aliases: Aliases) -> None:
        dataflow = aliases.dataflow
        self.aliases, self.table, self.flow = aliases, dataflow._table, dataflow._flow
        self.call_graph = call_graph = dataflow.call_graph
        self.tree = CallTree(call_graph)
        self.computations = [c for c in dataflow.module.computations if not call_graph.is_embedded(c)]
        self.callers_in: dict[Computation, list[Instruction]] = {}
        for caller in dict.fromkeys(caller for c in self.computations for caller in call_graph.callers(c)):
            self.callers_in.setdefault(caller.parent, []).append(caller)
        covered = set(filter(call_graph.is_control_flow, self.computations))
        owner, index = self.flow.owner, self.flow.index
        self.values = [value for value in self.table.positions if owner[value].parent in covered]
        self.first_column: dict[Instruction, int] = {}
        self.outputs: dict[Instruction, list[Index]] = {}
        for column, value in enumerate(self.values):
            if (instruction := owner[value]) in self.outputs:
                self.outputs[instruction].append(index[value])
            else:
                self.first_column[instruction] = column
                self.outputs[instruction] = [index[value]]
        self._by_shape: dict[Instruction, tuple[dict[Shape, int], dict[Index, int]]] = {}
        self.rows = list(map(self._lifetime, self.values))

    def _lifetime(self, value: int) -> Lifetime:
        table = self.table
        instruction = self.flow.owner[value]
        if value in table.live_out:
            return Lifetime(instruction, True, (), [], [])
        uses, conditionals = [], []
        for user, number, slot in table.uses[value]:
            use = Use(user, number, self.flow.index[slot])
            if user.opcode == "conditional":
                uses.append((user, 0))
                if user.operands[number] is not instruction:
                    conditionals.append(user)
            elif user.opcode != "fusion" or not self.is_unread(use):
                uses.append((user, self._overwriters(use) if user in self.outputs else 0))
        return Lifetime(instruction, False, table.roots.get(value, ()), uses, conditionals)

    def is_unread(self, use: Use) -> bool:
        """Whether a fusion ignores what it is given there."""
        fusion, number, index = use
        if fusion.attributes.get("kind") != "kLoop":
            return False
        parameter = self.flow.slot(fusion.callees[0].parameters[number], index)
        return not self.table.uses[parameter] and parameter not in self.table.roots

    def _overwriters(self, use: Use) -> int:
        user, aliases = use.instruction, self.aliases
        outputs = self.outputs[user]
        if len(outputs) >= MANY_OUTPUTS and user.opcode != "sort" and aliases.can_share_buffer is None:
            return self._overwriters_by_shape(use)
        mask = 0
        for number, output in enumerate(outputs):
            if aliases.can_share(use, output):
                mask |= 1 << number
        return mask

    def _overwriters_by_shape(self, use: Use) -> int:
        """Outputs of one shape get one answer, except those that the used value becomes in place."""
        user, aliases = use.instruction, self.aliases
        if user not in self._by_shape:
            masks: dict[Shape, int] = {}
            for number, output in enumerate(self.outputs[user]):
                shape = user.shape.at(output)
                masks[shape] = masks.get(shape, 0) | 1 << number
            self._by_shape[user] = masks, {output: number for number, output in enumerate(self.outputs[user])}
        masks, numbers = self._by_shape[user]
        others, mask = masks.get(use.position.shape, 0), 0
        for output in aliases._outputs_in_place(use):
            if output in numbers:
                others &= ~(1 << numbers[output])
                mask |= aliases.can_share(use, output) << numbers[output]
        if others and aliases.can_share(use, self.outputs[user][others.bit_length() - 1]):
            mask |= others
        return mask
