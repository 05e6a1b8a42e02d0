"""The one door to Z3. Formulas go in as text, in one call: building terms through its Python API costs far more."""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import Any

from hlocheck.oracles._verdicts import Undecided

MAX_WORK = 20_000_000
"""For one question, in Z3's own units (`rlimit`). Unlike a clock, they give one verdict on every machine."""


def solve(text: str, subject: str, *, is_boolean: bool = False) -> Callable[[str], int] | None:
    """The value of each integer in a model of the formula, or `None` if it has none.

    `text` is SMT-LIB, or DIMACS if `is_boolean`. Raises `Undecided`, naming the `subject`, if Z3 gives up.
    """
    import z3  # Most modules never get here.

    # What a context has seen steers Z3's search, and so the work that arithmetic takes. Horn clauses need no search.
    context = z3.main_ctx() if is_boolean else z3.Context()
    while True:
        solver = z3.SolverFor("QF_FD", ctx=context) if is_boolean else z3.SimpleSolver(ctx=context)
        solver.set(rlimit=MAX_WORK)
        solver.from_string(text)
        allowed = _work_done(solver) + MAX_WORK
        answer = solver.check()
        if answer == z3.unsat:
            return None
        if answer == z3.sat:
            return lambda name: int(solver.model().eval(z3.Int(name, context), True).as_long())
        if _work_done(solver) >= allowed:
            raise Undecided(f"Z3 gave up on {subject} after {MAX_WORK:,} units of work")
        if (reason := solver.reason_unknown()) not in ("canceled", "interrupted from keyboard"):
            raise Undecided(f"Z3 gave up on {subject} ({reason})")
        signal.raise_signal(signal.SIGINT)  # Z3 took the Ctrl-C that was meant for this process.


def _work_done(solver: Any) -> int:
    """By the solver's context, in all."""
    return int(dict(iter(solver.statistics())).get("rlimit count", 0))
