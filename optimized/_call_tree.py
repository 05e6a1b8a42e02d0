"""The call graph as two trees: sole callers, which order instructions, and dominators, which nest them."""

from collections.abc import Sequence

from hlocheck.hlo import CallGraph, Computation, Instruction


class CallTree:
    """In a flat module the two trees are the same, reducers and their like apart."""

    def __init__(self, call_graph: CallGraph, computations: Sequence[Computation]) -> None:
        """`computations` has each before its callers, and all of those."""
        self.sole_caller: dict[Computation, Instruction] = {}
        self.dominator: dict[Computation, Computation | None] = {}
        self._depth: dict[Computation | None, int] = {None: 0}
        for computation in reversed(computations):
            callers = call_graph.callers(computation)
            dominator = callers[0].parent if callers else None
            if len(callers) == 1:
                self.sole_caller[computation] = callers[0]
            else:
                for parent in {caller.parent for caller in callers}:
                    dominator = self._common_dominator(dominator, parent)
            self.dominator[computation] = dominator
            self._depth[computation] = self._depth[dominator] + 1

    def _common_dominator(self, a: Computation | None, b: Computation | None) -> Computation | None:
        while a is not None and b is not None:
            if a is b:
                return a
            if self._depth[a] > self._depth[b]:
                a = self.dominator[a]
            else:
                b = self.dominator[b]
        return None

    def is_nested(self, instruction: Instruction, *computations: Computation) -> bool:
        """Whether it is nested in any of them."""
        enclosing: Computation | None = instruction.parent
        while enclosing is not None and enclosing not in computations:
            enclosing = self.dominator[enclosing]
        return enclosing is not None

    def meet(self, a: Instruction, b: Instruction) -> tuple[Instruction, int, Instruction, int] | None:
        """Replace both by their callers until they are in one computation.

        Each comes with the number of the callee that it came from, or -1 if it did not move.
        """
        a_from = b_from = None
        while a.parent is not b.parent:
            lifts_a = self._depth[a.parent] > self._depth[b.parent]
            caller = self.sole_caller.get(a.parent if lifts_a else b.parent)
            if caller is None:
                return None
            if lifts_a:
                a, a_from = caller, a.parent
            else:
                b, b_from = caller, b.parent
        return a, a.callees.index(a_from) if a_from else -1, b, b.callees.index(b_from) if b_from else -1
