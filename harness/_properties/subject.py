"""An analysis as the properties call it: whatever goes wrong comes back as a failure."""

import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from hlocheck import hlo
from hlocheck._processes import Crashed, TimedOut
from hlocheck._properties.outcome import Failure, gist
from hlocheck._subjects.python import as_facts, crash_from

_T = TypeVar("_T")
_QUICK_POSITIONS = 100


class Broke(Exception):
    """The analysis gave no usable answer."""

    def __init__(self, subject: "Subject", failure: Failure) -> None:
        super().__init__(failure.message)
        self.subject, self.failure = subject, failure


class _OutOfTime(BaseException):
    """Not an `Exception`, which the analysis might swallow."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


@dataclass(frozen=True, eq=False)
class Subject:
    """`cpu_seconds` bounds a call in this process on a small module, and grows with the square of the size."""

    name: str
    analysis: hlo.Analysis
    cpu_seconds: float
    goes_beyond_xla: bool = False

    @property
    def takes_shared_computations(self) -> bool:
        return self.goes_beyond_xla or getattr(self.analysis, "takes_shared_computations", False)

    def facts(self, module: hlo.Module, request: hlo.Request) -> hlo.Facts:
        return self.call(
            module, lambda: with_every_value_compared(as_facts(self.analysis.facts(module, request)), module)
        )

    def call(self, module: hlo.Module, question: Callable[[], _T]) -> _T:
        try:
            return self._within_time(module, question)
        except hlo.Unsupported:
            raise
        except TimedOut as error:
            raise Broke(
                self, Failure("answers", "timeout", f"{self.name} hangs: {error}", gist(str(error)))
            ) from None
        except hlo.MalformedFacts as error:
            raise Broke(self, Failure("well-formed", "malformed", str(error), gist(str(error)))) from None
        except (Exception, SystemExit) as error:
            if type(error) is hlo.HloError:  # The set-up is at fault, such as a command that does not start.
                raise
            crash = str(error if isinstance(error, Crashed) else crash_from(error))
            raise Broke(
                self, Failure("answers", "crash", f"{self.name} crashes: {crash}", gist(crash))
            ) from None

    def _within_time(self, module: hlo.Module, question: Callable[[], _T]) -> _T:
        """Counts CPU time, so that a busy machine raises no false alarm. Other processes have their own limits."""
        if threading.current_thread() is not threading.main_thread():
            return question()
        positions = sum(
            [i.shape.index_count for computation in module.computations for i in computation.instructions]
        )
        seconds = self.cpu_seconds * (1 + (positions / _QUICK_POSITIONS) ** 2)
        previous = signal.signal(signal.SIGPROF, _interrupt)
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, seconds)
                return question()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except _OutOfTime:
            raise TimedOut(f"no answer within {seconds:.1f} s") from None
        finally:
            signal.signal(signal.SIGPROF, previous)


def with_every_value_compared(facts: hlo.Facts, module: hlo.Module) -> hlo.Facts:
    """A value that interference covers but does not list has no partners. That claim must not go unchecked."""
    if not facts.interference:
        return facts
    covered = {
        computation.name for computation in filter(hlo.CallGraph(module).is_control_flow, module.computations)
    }
    names = [name for name in facts.values if name.partition("/")[0] in covered]
    interference = {}
    for ordering, answer in facts.interference.items():
        if absent := [name for name in names if name not in answer.numbers]:
            zeros = [0] * len(absent)
            rows = None if answer.rows is None else [*answer.rows, *zeros]
            interference[ordering] = hlo.Interference(
                [*answer.names, *absent], [*answer.partners, *zeros], rows
            )
    return replace(facts, interference={**facts.interference, **interference}) if interference else facts
