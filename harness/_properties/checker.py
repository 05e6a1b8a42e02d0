"""All the properties on one module."""

import traceback
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from hlocheck import _registry as names
from hlocheck import hlo
from hlocheck._properties import plans, soundness, stability
from hlocheck._properties.agreement import agreement
from hlocheck._properties.outcome import Failure, Outcome, key_of
from hlocheck._properties.subject import Broke, Subject
from hlocheck._properties.trial import Trial, has_tuple_select
from hlocheck._subjects.python import as_analysis

OUR_OWN_ERROR = "hlocheck itself failed; please report this"


def _answers(trial: Trial) -> None:
    """Getting the facts checks that they come, and that they are well-formed."""
    trial.answers.to(trial.answers.fullest_request)
    trial.outcome._premises.update(("answers", "well-formed"))


# The most telling first: a campaign reports a module for the first that it fails.
_CHECKS: dict[str, Callable[[Trial], Failure | None]] = {
    "answers": _answers,
    "well-formed": _answers,
    "flow": soundness.flow,
    "must-alias": soundness.must_alias,
    "buffer": soundness.buffer,
    "sharing": soundness.sharing,
    "planned": plans.planned,
    "agreement": agreement,
    "incremental": stability.incremental,
    "invariance": stability.invariance,
    "copies": plans.copies,
}
PROPERTIES = tuple(_CHECKS)
_WITHOUT_ORACLE = frozenset({"answers", "well-formed", "agreement", "incremental", "invariance"})


def subject_for(analysis: object, timeout: float = names.DEFAULT_TIMEOUT) -> Subject:
    """From a name as `--analysis` takes it, an analysis, or its class."""
    if isinstance(analysis, str):
        return subject_named(analysis, names.resolve(analysis, timeout=timeout), timeout)
    name = (analysis if isinstance(analysis, type) else type(analysis)).__name__
    return Subject(name, as_analysis(analysis, name), timeout)


def subject_named(name: str, analysis: hlo.Analysis, timeout: float) -> Subject:
    """Ours are known to be quick, so a hang of theirs can be called sooner."""
    is_ours = names.is_ours(name)
    return Subject(name, analysis, timeout / 10 if is_ours else timeout, goes_beyond_xla=is_ours)


def check(
    module: hlo.Module,
    analysis: object,
    *,
    against: object = "reference",
    properties: Collection[str] | None = None,
) -> Outcome:
    """Check `properties`, or all of them, on one module.

    `analysis` and `against` are each an analysis, its class, or a name as the command line takes it.
    With `against=None` the oracle is the only judge.
    """
    other = None if against in (None, "none") else subject_for(against)
    return Checker(subject_for(analysis), other, chosen(properties)).check(module, is_thorough=True)


def chosen(properties: Collection[str] | None) -> tuple[str, ...]:
    if unknown := sorted(set(properties or ()) - set(PROPERTIES)):
        raise hlo.HloError(f"no property is named {unknown[0]!r}: use {', '.join(PROPERTIES)}")
    return tuple(name for name in PROPERTIES if not properties or name in properties)


@dataclass(frozen=True)
class Checker:
    subject: Subject
    against: Subject | None
    properties: tuple[str, ...] = PROPERTIES

    def check(
        self, module: hlo.Module, *, is_thorough: bool = False, measures_precision: bool = False
    ) -> Outcome:
        outcome = Outcome()
        for trial in self._trials(module, outcome, is_thorough):
            for name in self.properties:
                self._run(name, trial)
            if (
                measures_precision
                and not outcome.failures
                and "sharing" in outcome._checked - outcome.undecided.keys()
            ):
                outcome._precision = soundness.precision(trial)
        outcome.failures.sort(key=lambda failure: PROPERTIES.index(failure._check))
        outcome.skipped = {name: why for name, why in outcome.skipped.items() if name not in outcome._checked}
        return outcome

    def fails_like(self, module: hlo.Module, known: Failure) -> Failure | None:
        """The module's failure with the key of `known`, from checking no more than is needed to see it."""
        failures = replace(self, properties=(known._check,)).check(module, is_thorough=True).failures
        return next((failure for failure in failures if key_of(failure) == key_of(known)), None)

    def _trials(self, module: hlo.Module, outcome: Outcome, is_thorough: bool) -> Iterator[Trial]:
        """A module with shared computations is tried as it is, by those who take that, and then flattened."""
        against = self.against
        if has_tuple_select(module):
            if not self.subject.goes_beyond_xla:
                outcome.skipped = dict.fromkeys(self.properties, "XLA does not accept a select of tuples")
                return
            against = against if against and against.goes_beyond_xla else None
        calls = hlo.CallGraph(module)
        has_one_context = not any(
            calls.is_embedded(c) and calls.runs_on_buffers(c) for c in module.computations
        )
        if not calls.is_flat and has_one_context and self.subject.takes_shared_computations:
            other = against if against and against.goes_beyond_xla and self.subject.goes_beyond_xla else None
            yield Trial(module, self.subject, other, outcome, is_thorough=is_thorough)
        yield Trial(hlo.flatten(module), self.subject, against, outcome, is_thorough=is_thorough)

    def _run(self, name: str, trial: Trial) -> None:
        outcome, failure = trial.outcome, None
        try:
            if name not in _WITHOUT_ORACLE and not trial.is_flat:
                return
            if name not in _WITHOUT_ORACLE and name != "flow" and trial.has_tuple_select:
                raise hlo.Unsupported("with a select of tuples, a position has no single buffer")
            failure = _CHECKS[name](trial)
            outcome._checked.add(name)
        except hlo.Unsupported as error:
            outcome.skipped[name] = str(error) or "the analysis does not offer this"
        except Broke as broke:
            if broke.subject is self.subject:
                failure = broke.failure
                outcome._checked.add(failure.property)
            else:
                outcome.undecided[name] = broke.failure.message.partition("\n")[0]
        except Exception as error:
            if type(error) is hlo.HloError:
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            outcome.undecided[name] = f"{OUR_OWN_ERROR}: {type(error).__name__} in {place.name}: {error}"
        if failure and key_of(failure) not in map(key_of, outcome.failures):
            outcome.failures.append(replace(failure, _check=name, _module=failure._module or trial.module))
