"""Judges the buffer assignments that a subject offers, and the result of each pass that it runs."""

from dataclasses import replace

from hlocheck import hlo, optimized, oracles, planning
from hlocheck._properties.soundness import judge
from hlocheck._properties.trial import Answers, Trial
from hlocheck._subjects.outcome import Failure, Listing
from hlocheck._subjects.passes import PassRun, RunsPasses
from hlocheck._subjects.subject import NoAnswer
from hlocheck.hlo._shapes import format_index


def offered(trial: Trial) -> Failure | None:
    """The analysis's own assignment, for the module with copies. Those are ours unless it inserts them itself."""
    for ordering in trial.answers.facts.assignments:
        if isinstance(trial.subject.analysis, hlo.InsertsCopies):
            copied = trial.answers.with_copies(ordering)
        else:
            copied = planning.insert_copies(trial.module, optimized.Analysis(), ordering)
        try:
            facts = Answers(trial.subject, copied).to(trial.answers.request)
        except NoAnswer as lack:
            raise NoAnswer(lack.subject, replace(lack.failure, module=copied)) from None
        if (assignment := facts.assignments.get(ordering)) is None:
            raise hlo.Unsupported("it offers no assignment for the module with copies")
        placement = oracles.Placement.from_assignment(assignment)
        verdict = oracles.judge(copied, placement, ordering, trial.subject.target)
        claim = f"offers a wrong buffer assignment ({ordering} ordering)"
        if failure := judge(trial, "planned", replace(verdict, premise=True), claim, derived=copied):
            listing = Listing("The assignment", assignment_text(assignment))
            return replace(failure, _detail="assignment", _listings=(listing,))
    return None


def passes(trial: Trial, analysis: RunsPasses) -> Failure | None:
    """The first pass that fails, or whose result is unsafe. What follows an undecided result is not judged."""
    runs = analysis.passes(trial.module, trial.is_thorough)
    while run := trial.subject.call(lambda: next(runs, None)):
        if failure := _crash(trial, run) if run.error else _unsafety(trial, run):
            listings = [Listing(f"Input of {run.name}", hlo.to_text(run.given))]
            if run.result is not run.given:
                listings.append(Listing(f"Output of {run.name}", hlo.to_text(run.result)))
            if run.assignment:
                title = "Its assignment" if run.result is not run.given else f"Output of {run.name}"
                listings.append(Listing(title, assignment_text(run.assignment)))
            message = f"{failure.message}\n{_circumstances(run)}".rstrip()
            return replace(
                failure, message=message, guilty_pass=run.name, _listings=tuple(listings), _pass_run=run
            )
        if "planned" in trial.outcome.undecided:
            break
    return None


def _crash(trial: Trial, run: PassRun) -> Failure:
    assert run.error is not None
    trial.outcome._checked.add("answers")
    return trial.subject.failure_for(run.error)


def _unsafety(trial: Trial, run: PassRun) -> Failure | None:
    placement = oracles.Placement.from_assignment(run.assignment) if run.assignment else None
    verdict = oracles.judge(run.result, placement, target=trial.subject.target)
    failure = judge(trial, "planned", replace(verdict, premise=True), f"goes wrong in the pass {run.name}")
    if failure is None or verdict.witness is None:
        return None
    return replace(failure, _detail=" ".join([verdict.witness.kind, *run.options]))


def _circumstances(run: PassRun) -> str:
    order = f"Schedule: {run.schedule}." if run.schedule else ""
    return f"{order} Options: {', '.join(run.options)}.".lstrip() if run.options else order


def assignment_text(assignment: hlo.BufferAssignment) -> str:
    """A line for each allocation that has a slice, and under it a line for each range of bytes."""
    tenants: dict[int, dict[hlo.Slice, list[str]]] = {}
    for (name, index), place in sorted(assignment.slices.items(), key=lambda item: item[1]):
        names = tenants.setdefault(place.allocation, {}).setdefault(place, [])
        names.append(name + format_index(index) if index else name)
    lines = []
    for number, places in tenants.items():
        size, is_temporary, parameter = assignment.allocations[number]
        role = f", parameter {parameter[0]}" if parameter else ", temporary" if is_temporary else ""
        lines.append(f"allocation {number}: {size:,} bytes{role}")
        lines += [f"  [{place.offset}, {place.end}): {' '.join(names)}" for place, names in places.items()]
    return "\n".join(lines)
