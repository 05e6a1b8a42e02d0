"""Whether a write that falls within a span can spoil a read, after any number of trips.

Bit sets find the *hits*: spans within which a write to their storage can fall. With none, nothing is ever spoiled.
Otherwise Z3 looks for an inductive invariant: a set of merges that may hold spoiled contents, which every hit
enters, no move leaves, and nothing reads. If there is one, every run is right.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from hlocheck.oracles._solver import solve
from hlocheck.oracles._spans import Origin, Span

Idle = Mapping[Span, Origin]
"""The reads of copies that change nothing, each with the copy's result. They only pass contents on."""


def onward(span: Span, idle: Idle) -> Origin | None:
    """Where contents go at the end of a span; nowhere if they are read there."""
    return span.target or idle.get(span)


def spans_after(first: Iterable[Span], idle: Idle) -> list[Span]:
    """These spans, and all that contents can travel along after one of them."""
    found, seen = list(first), set()
    for span in found:
        if (target := onward(span, idle)) and target not in seen:
            seen.add(target)
            found += target.spans
    return found


def can_spoil_a_read(hits: Iterable[Span], idle: Idle) -> bool:
    """Variable 1 says that a read is spoiled, and each other that an origin may hold spoiled contents."""
    variables: dict[Origin | None, int] = {None: 1}

    def spoiled(origin: Origin | None) -> int:
        return variables.setdefault(origin, len(variables) + 1)

    hits = list(hits)
    clauses = ["-1 0", *(f"{spoiled(onward(span, idle))} 0" for span in hits)]
    clauses += [
        f"-{spoiled(s.origin)} {spoiled(onward(s, idle))} 0" for s in spans_after(hits, idle)[len(hits) :]
    ]
    formula = "\n".join([f"p cnf {len(variables)} {len(clauses)}", *clauses, ""])
    return solve(formula, "the invariant of the loops", is_boolean=True) is None


def can_be_read(reads: Iterable[Span]) -> Callable[[Span], bool]:
    """Whether a read can follow a span. For questions about all pairs at once, this stands in for Z3."""
    needed = {read.origin for read in reads}
    pending = list(needed)
    for origin in pending:
        pending += (new := {span.origin for span in origin.inputs} - needed)
        needed |= new
    return lambda span: span.target is None or span.target in needed
