"""What a change breaks and what it repairs: the failures on one input that only one of two subjects has."""

from collections.abc import Sequence
from dataclasses import replace

from hlocheck._campaign.tester import Input, Tester
from hlocheck._subjects.outcome import Failure, Outcome, passed_properties

UNAFFECTED = "unaffected by the change"
FAILED_BEFORE = "failed before the change"
PASSED_BEFORE = "passed a property before the change"


def compare(
    now: Tester[Input], before: Tester[Input], input: Input, number: int | None
) -> tuple[Outcome, list[Failure]]:
    """The outcome now, with its regressions as its only failures, and the failures that are gone."""
    if number is not None and now.is_unaffected(input):
        return Outcome(
            _checked=set(now.properties), _counts={UNAFFECTED: 1, PASSED_BEFORE: 1, **now.take_counts()}
        ), []
    new, old = now.check(input, number), before.check(input, number)
    regressions, repairs = failures_passed_by(old, new.failures), failures_passed_by(new, old.failures)
    if regressions and number is not None:  # A campaign's sample of queries may have missed an old failure.
        regressions = failures_passed_by(before.check(input), regressions)
    undecided = dict(new.undecided)
    for name in map(_check_of, new.failures):
        if why := old.undecided.get(name) or old.skipped.get(name):
            undecided[name] = f"it fails now, and has no verdict with {before.name}: {why}"
    counts = {**new._counts, FAILED_BEFORE: bool(old.failures), PASSED_BEFORE: bool(passed_properties(old))}
    own_error = new._own_error or old._own_error
    outcome = replace(new, failures=regressions, undecided=undecided, _own_error=own_error, _counts=counts)
    return outcome, repairs


def failures_passed_by(other: Outcome, failures: Sequence[Failure]) -> list[Failure]:
    """Those whose property holds in `other`, where the check that showed them ran to a verdict."""
    decided = other._checked - other.undecided.keys()
    failed = {failure.property for failure in other.failures}
    return [
        failure for failure in failures if _check_of(failure) in decided and failure.property not in failed
    ]


def _check_of(failure: Failure) -> str:
    return failure._check or failure.property
