"""Boolean formulas, handed to Z3 as text in one call: building terms through its Python API costs far more."""

from collections.abc import Sequence

import z3

from hlocheck.oracles._verdicts import Undecided

TIMEOUT_SECONDS = 20


def load(text: str, logic: str = "QF_FD") -> z3.Solver:
    solver = z3.SolverFor(logic)
    solver.set("timeout", round(TIMEOUT_SECONDS * 1000), "ctrl_c", False)
    solver.from_string(text)
    return solver


def is_satisfiable(solver: z3.Solver, assumptions: Sequence[z3.BoolRef] = ()) -> bool:
    answer = solver.check(*assumptions)
    if answer == z3.unknown:
        raise Undecided(f"Z3 gave no answer in {TIMEOUT_SECONDS} s ({solver.reason_unknown()})")
    return bool(answer == z3.sat)


class Clauses:
    """A formula in conjunctive normal form. As in DIMACS, variables count from 1 and `-v` negates `v`."""

    def __init__(self) -> None:
        self._count = 0
        self._lines: list[str] = []
        self._solver: z3.Solver | None = None
        self._model: z3.ModelRef = None

    def variables(self, count: int = 1) -> int:
        """The first of `count` fresh variables."""
        self._count += count
        return self._count - count + 1

    def implies(self, premise: int, conclusion: int) -> None:
        self._lines.append(f"{-premise} {conclusion} 0\n")

    def add(self, literals: Sequence[int]) -> None:
        self._lines.append(" ".join(map(str, literals)) + " 0\n")
        self._solver = None

    def solve(self, false: Sequence[int] = ()) -> bool:
        """Look for a model in which the variables `false` are. The last model stays if there is none."""
        if self._solver is None:
            self._solver = load(f"p cnf {self._count} {len(self._lines)}\n" + "".join(self._lines))
        if not is_satisfiable(self._solver, [z3.Not(z3.Bool(variable)) for variable in false]):
            return False
        self._model = self._solver.model()
        return True

    def holds(self, variable: int) -> bool:
        return bool(z3.is_true(self._model.eval(z3.Bool(variable))))
