"""Order, live ranges and interference."""

from itertools import combinations

from hlocheck import hlo
from hlocheck.hlo import Computation, Instruction, Interference, OrderingName, Use, Value


class Ordering(hlo.Ordering):
    def __init__(self, aliases: hlo.Aliases, name: OrderingName = "dependency") -> None:
        super().__init__(aliases, name)
        self._calls = self.dataflow.call_graph
        self._entry = self.dataflow.module.entry
        self._earlier: dict[Instruction, set[Instruction]] = {}
        self._with_callers = {i: self._find_callers(i) for i in self.dataflow.module.instructions()}
        for computation in self.dataflow.module.computations:
            for place, instruction in enumerate(computation.instructions):
                self._earlier[instruction] = self._find_earlier(instruction, place)

    def _find_earlier(self, instruction: Instruction, place: int) -> set[Instruction]:
        """What precedes an instruction within its own computation."""
        if self.name == "sequential":
            # What the root holds lasts to the end, so nothing counts as coming after it.
            return set(instruction.parent.instructions[:place]) - {instruction.parent.root}
        direct = {*instruction.operands, *instruction.control_predecessors}
        return direct.union(*(self._earlier[predecessor] for predecessor in direct))

    # Interference

    def interference(self, *, pairs: bool = True) -> Interference:
        compared = [v for v in self.dataflow.values if self._calls.is_control_flow(v.instruction.parent)]
        interfering = ((str(a), str(b)) for a, b in combinations(compared, 2) if self.may_interfere(a, b))
        answer = Interference.from_pairs(map(str, compared), interfering)
        return answer if pairs else Interference(answer.names, answer.partners)

    def may_interfere(self, a: Value, b: Value) -> bool:
        """Two distinct values interfere unless one is finished before the other begins."""
        return a != b and not (self.live_range_strictly_before(a, b) or self.live_range_strictly_before(b, a))

    def live_range_strictly_before(self, a: Value, b: Value) -> bool:
        return (
            self.defined_before(a, b)
            and not self._is_returned_around(a, b)
            and all(self.use_before_definition(use, b) for use in self._reads(a))
            and not self._may_come_round(a, b)
        )

    def _is_returned_around(self, a: Value, b: Value) -> bool:
        """What a computation returns outlives all that happens in it, and the module's result outlives all."""
        return any(
            holder is self._entry.root or (holder.is_root and self._is_in(b.instruction, holder.parent))
            for holder, _ in self.dataflow.positions(a)
        )

    def _reads(self, value: Value) -> list[Use]:
        """The uses that keep a value alive."""
        return [use for use in self.dataflow.uses(value) if not self._is_unread(use)]

    def _is_unread(self, use: Use) -> bool:
        """A loop fusion may take a tuple and leave an element alone."""
        if use.instruction.opcode != "fusion" or use.instruction.attributes.get("kind") != "kLoop":
            return False
        parameter = use.instruction.callees[0].parameters[use.operand_number]
        inside = self.dataflow.value_defined_at(parameter, use.index)
        return not self.dataflow.uses(inside) and not self.dataflow.is_live_out_of_computation(inside)

    def _may_come_round(self, a: Value, b: Value) -> bool:
        """A later branch reads `a`, which was forwarded to the conditional: a loop could feed `b` back to it."""
        uses = self._reads(a)
        return any(
            use.instruction.opcode == "conditional"
            and use.position.instruction is not a.instruction
            and self._is_under(b.instruction, use.instruction)
            for use in uses
        ) and any(self._is_in_earlier_branch(b.instruction, use.instruction) for use in uses)

    # Definitions and uses

    def defined_before(self, a: Value, b: Value) -> bool:
        if b.instruction in self._entry.parameters:
            return False
        if a.instruction in self._entry.parameters:
            return True
        # A parameter's phi is there when its computation begins; that of a while or conditional, when it ends.
        if _is_parameter_phi(b) and self._is_in(a.instruction, b.instruction.parent):
            return False
        if (
            _is_parameter_phi(a)
            and not _is_parameter_phi(b)
            and self._is_in(b.instruction, a.instruction.parent)
        ):
            return True
        if b.is_phi and self._is_under(a.instruction, b.instruction):
            return True
        return self.executes_before(a.instruction, b.instruction)

    def use_before_definition(self, use: Use, value: Value) -> bool:
        user, definer = use.instruction, value.instruction
        if user is definer:
            return user.opcode == "conditional" or self.aliases.can_share(use, value.index)
        return (
            self.executes_before(user, definer)
            or self._is_in_earlier_branch(definer, user)
            or (definer.opcode == "while" and self._is_under(user, definer))
            or self._hands_over_before(user, definer)
        )

    def _hands_over_before(self, user: Instruction, definer: Instruction) -> bool:
        """A caller is done with its operands when its callee begins. A loop's are live in its condition."""
        match user.opcode:
            case "while":
                return self._is_in(definer, user.body) or definer in user.condition.parameters
            case "call" | "conditional":
                return self._is_under(definer, user)
            case "async-start" | "async-update" | "async-done":
                return self._is_under(definer, user.async_start)
        return False

    # Instructions

    def executes_before(self, a: Instruction, b: Instruction) -> bool:
        meeting = self._meet(a, b)
        if meeting is None:
            return False
        outer_a, outer_b = meeting
        if outer_a is not outer_b:
            return outer_a in self._earlier[outer_b]
        if outer_a.opcode == "while":
            return self._is_in(a, outer_a.condition) and self._is_in(b, outer_a.body)
        if outer_a.opcode == "conditional":
            return self._branch_of(a, outer_a) < self._branch_of(b, outer_a)
        return False

    def _is_in_earlier_branch(self, a: Instruction, b: Instruction) -> bool:
        outer_a, outer_b = self._meet(a, b) or (a, b)
        return (
            outer_a is outer_b
            and outer_a.opcode == "conditional"
            and self._branch_of(a, outer_a) < self._branch_of(b, outer_a) < len(outer_a.callees)
        )

    def _branch_of(self, instruction: Instruction, conditional: Instruction) -> int:
        """The conditional itself counts as following its last branch."""
        numbers = (n for n, branch in enumerate(conditional.callees) if self._is_in(instruction, branch))
        return next(numbers, len(conditional.callees))

    def _meet(self, a: Instruction, b: Instruction) -> tuple[Instruction, Instruction] | None:
        """The two instructions, or their callers, in the innermost computation that holds both."""
        around_b = self._with_callers[b]
        for computation, outer_a in self._with_callers[a].items():
            if computation in around_b:
                return outer_a, around_b[computation]
        return None

    def _find_callers(self, instruction: Instruction) -> dict[Computation, Instruction]:
        """What stands for an instruction in each computation around it, innermost first."""
        chain = [instruction]
        while len(callers := self._calls.callers(chain[-1].parent)) == 1:
            chain += callers
        return {outer.parent: outer for outer in chain}

    def _is_in(self, instruction: Instruction, computation: Computation) -> bool:
        return self._calls.is_nested_in(instruction, computation)

    def _is_under(self, instruction: Instruction, caller: Instruction) -> bool:
        return any(self._is_in(instruction, callee) for callee in caller.callees)


def _is_parameter_phi(value: Value) -> bool:
    return value.is_phi and value.instruction.opcode == "parameter"
