"""From a failing module to the smallest that fails in the same way."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from hlocheck import generators, hlo
from hlocheck._campaign.findings import Finding
from hlocheck._campaign.oddities import oddities_of
from hlocheck._modules.sources import Case
from hlocheck._properties.checker import Checker
from hlocheck._properties.outcome import Failure, key_of

_HYPOTHESIS_SECONDS = 1.0
_PATIENCE_WITH_HANGS = 0.1


@dataclass
class Shrinker:
    """`make_checker` takes a factor for the timeout."""

    checker: Checker
    make_checker: Callable[[float], Checker]

    @cached_property
    def _impatient(self) -> Checker:
        return self.make_checker(_PATIENCE_WITH_HANGS)

    def finding(
        self, module: hlo.Module, failure: Failure, origin: str, seconds: float, case: Case | None
    ) -> Finding:
        deadline = time.monotonic() + seconds
        module, failure = self.shrink(module, failure, deadline, case)
        # A wrong plan often comes from wrong facts about the planned module, which are the plainer report.
        if failure.property == "planned" and failure._module is not None:
            plainer = [
                f for f in self.checker.check(failure._module).failures if f.property in ("buffer", "sharing")
            ]
            if plainer:
                module, failure = self.shrink(failure._module, plainer[0], deadline + seconds / 2)
        # Other checks would only wait out the same hang again.
        others = [] if failure.kind == "timeout" else self.checker.check(module, is_thorough=True).failures
        failures = [failure, *(other for other in others if key_of(other) != key_of(failure))]
        return Finding.of(module, failures, origin, is_shrunk=True)

    def shrink(
        self, module: hlo.Module, failure: Failure, deadline: float, case: Case | None = None
    ) -> tuple[hlo.Module, Failure]:
        checker = self._impatient if failure.kind == "timeout" else self.checker
        oddities = oddities_of(module)

        def still_fails(candidate: hlo.Module) -> bool:
            # With another oddity the module might fail for another reason, and a new bug pass for a known one.
            return oddities_of(candidate) <= oddities and checker.fails_like(candidate, failure) is not None

        smaller = module
        if case is not None:
            smaller = case.shrink(still_fails, min(deadline, time.monotonic() + _HYPOTHESIS_SECONDS))
            smaller = min(module, smaller, key=lambda candidate: candidate.instruction_count)
        # What is saved is text, so it is the text that must fail, and with full patience.
        smaller = hlo.parse(hlo.to_text(generators.reduce(smaller, still_fails, deadline)))
        confirmed = self.checker.fails_like(smaller, failure)
        return (smaller, confirmed) if confirmed else (module, failure)
