"""A worker's part of a campaign: check modules, report what fails, and shrink it if told to."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from hlocheck import hlo
from hlocheck._campaign.findings import Finding, Saved
from hlocheck._campaign.setup import Budget
from hlocheck._campaign.shrinking import Shrinker
from hlocheck._campaign.tally import Tally
from hlocheck._modules.sources import Case, cases
from hlocheck._properties.outcome import Failure

_PRECISION_EVERY = 16  # It takes a query for each pair of buffers, so it is sampled. Coprime with the stages.


class Listener(Protocol):
    def checked(self, number: int, tally: Tally) -> None: ...

    def looks_known(self, sighting: Finding) -> bool: ...

    def sighted(self, sighting: Finding) -> float:
        """The seconds to spend on shrinking it. Unless they are none, `shrunk` follows."""

    def shrunk(self, sighting: Finding, finding: Finding, seconds: float) -> None: ...

    def replayed(self, saved: Saved, finding: Finding | None, is_known: bool) -> None: ...

    def is_over(self) -> bool: ...


@dataclass
class Hunter:
    shrinker: Shrinker
    budget: Budget
    listener: Listener
    starts: Sequence[hlo.Module] = ()

    def replay(self, saved: Saved, is_known: bool) -> None:
        """A sighting that an earlier run had no time to shrink is shrunk now."""
        module = saved.module()
        outcome = self.shrinker.checker.check(module, is_thorough=True)
        finding = None
        if outcome.failures and (saved.is_shrunk or is_known):
            finding = Finding.of(module, outcome.failures, saved.origin, is_shrunk=True)
        elif outcome.failures:
            finding = self.shrinker.finding(
                module, outcome.failures[0], saved.origin, self.budget.shrink_seconds, None
            )
        was_checked = outcome._checked and saved.failed_property in (None, *outcome._checked)
        if finding or (was_checked and not outcome.undecided):  # Only a decided pass means fixed.
            self.listener.replayed(saved, finding, is_known)

    def hunt(self, numbers: range) -> None:
        for case in cases(self.budget.seed, numbers, self.starts):
            if self.listener.is_over():
                return
            measures_precision = case.number % _PRECISION_EVERY == _PRECISION_EVERY - 1
            outcome = self.shrinker.checker.check(case.module, measures_precision=measures_precision)
            self.listener.checked(case.number, Tally.of(case.module, outcome))
            if outcome.failures:
                self._report(case, outcome.failures)

    def _report(self, case: Case, failures: list[Failure]) -> None:
        origin = f"seed {self.budget.seed}, module {case.number} ({case.stage})"
        # A known failure must not hide a new one on the same module. If all are known, the first is reported.
        for first in (*range(len(failures)), 0):
            sighting = Finding.of(case.module, failures[first:], origin, is_shrunk=False)
            if len(failures) == 1 or not self.listener.looks_known(sighting):
                break
        if seconds := self.listener.sighted(sighting):
            began = time.monotonic()
            finding = self.shrinker.finding(case.module, failures[first], origin, seconds, case)
            self.listener.shrunk(sighting, finding, time.monotonic() - began)
