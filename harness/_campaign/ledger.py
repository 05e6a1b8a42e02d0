"""The one record of a run: it decides what is new, and keeps each finding on disk."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hlocheck._campaign import causes
from hlocheck._campaign.findings import Finding, Saved, file_name, file_text
from hlocheck._campaign.setup import Budget
from hlocheck._campaign.tally import Tally
from hlocheck._files import save

# A failure that looks known may hide a new cause, which only shrinking shows. That gets this share of the time.
_SHARE_FOR_DOUBTS = 0.25
_SECONDS_FOR_A_DOUBT = 5.0
_MOST_FINDINGS_A_KEY = 12


@dataclass(eq=False)
class Entry:
    """One cause. `seconds` and `modules` run from the start to its first sighting."""

    finding: Finding
    path: Path
    seconds: float = 0.0
    modules: int = 0
    sightings: int = 1
    is_from_this_run: bool = True

    def absorb(self, other: "Entry") -> None:
        self.seconds, self.modules = min((self.seconds, self.modules), (other.seconds, other.modules))
        self.sightings += other.sightings


class Ledger:
    """With `out=None` nothing is written. `replay_command` gives the command that replays a file."""

    def __init__(
        self, budget: Budget, out: Path | None, replay_command: Callable[[Path], str], jobs: int = 1
    ) -> None:
        self.budget, self.replay_command = budget, replay_command
        self._out, self._jobs = out, jobs
        self._began = time.monotonic()
        self._ended: float | None = None
        self._doubts: dict[Finding, tuple[float, int]] = {}
        self._seconds_on_doubts: dict[str, float] = {}
        self.tally = Tally()
        self.entries: list[Entry] = []
        self.known: list[Entry] = []
        self.fixed: list[Path] = []
        self.passing_again: list[Path] = []
        self.is_interrupted = False
        self.store: Callable[[Path, str | None], None] = _store
        self.on_finding: Callable[[Entry], None] = lambda _: None

    @property
    def seconds(self) -> float:
        return (self._ended or time.monotonic()) - self._began

    def end(self) -> None:
        self._ended = time.monotonic()

    def is_over(self) -> bool:
        is_late = self.budget.seconds is not None and self.seconds >= self.budget.seconds
        # A sighting may yet shrink to a known finding.
        return is_late or (self.budget.fail_fast and any(entry.finding.is_shrunk for entry in self.entries))

    def checked(self, number: int, tally: Tally) -> None:
        self.tally.add(tally)

    def replayed(self, saved: Saved, finding: Finding | None, is_known: bool) -> None:
        if finding is None:
            (self.fixed if is_known else self.passing_again).append(saved.path)
        elif is_known:
            self.known.append(Entry(finding, saved.path, sightings=0, is_from_this_run=False))
        else:
            entry = Entry(finding, saved.path, self.seconds, is_from_this_run=False)
            if not saved.is_shrunk:
                self._write(entry)
                self._discard(saved.path, unless=entry.path)
            self._admit(entry)

    def looks_known(self, sighting: Finding) -> bool:
        return _explanation(self.known, sighting) is not None

    def sighted(self, sighting: Finding) -> float:
        if self.budget.fail_fast and self.entries:
            return 0
        alike = [entry for entry in self.entries if sighting.keys[0] in entry.finding.keys]
        explanation = _explanation(self.known + self.entries, sighting)
        may_be_new = len(alike) < _MOST_FINDINGS_A_KEY and all(entry.finding.is_shrunk for entry in alike)
        if may_be_new and explanation is None:
            entry = Entry(sighting, Path(), self.seconds, self.tally.modules)
            self._write(entry)
            self.entries.append(entry)
            return self.budget.shrink_seconds
        if may_be_new and explanation and self._is_worth_doubting(explanation.finding, sighting):
            self._doubts[sighting] = self.seconds, self.tally.modules
            return min(_SECONDS_FOR_A_DOUBT, self.budget.shrink_seconds)
        (explanation or alike[0]).sightings += 1
        return 0

    def _is_worth_doubting(self, known: Finding, sighting: Finding) -> bool:
        """Each key has an equal part of the time, so that a frequent failure leaves some for a rare one."""
        if self.is_over() or sighting in self._doubts or causes.is_certain(known, sighting):
            return False
        spent = self._seconds_on_doubts.setdefault(sighting.keys[0], 0.0)
        return spent * len(self._seconds_on_doubts) < _SHARE_FOR_DOUBTS * self.seconds * self._jobs

    def shrunk(self, sighting: Finding, finding: Finding, seconds: float) -> None:
        if sighting in self._doubts:
            self._seconds_on_doubts[sighting.keys[0]] += seconds
            self._admit(Entry(finding, Path(), *self._doubts.pop(sighting)))
        else:
            first = next(entry for entry in self.entries if entry.finding == sighting)
            self._admit(Entry(finding, Path(), first.seconds, first.modules, first.sightings))
            self.entries.remove(first)
            self._discard(first.path)

    def _admit(self, new: Entry) -> None:
        """Count a shrunk finding under its cause. Those that stay explain all the others, so they make a baseline."""
        if known := _explanation(self.known, new.finding):
            known.sightings += new.sightings
            return
        shrunk = [entry for entry in self.entries if entry.finding.is_shrunk]
        if better := next((e for e in shrunk if causes.stands_for(e.finding, new.finding)), None):
            better.absorb(new)
            return
        if new.is_from_this_run:
            self._write(new)
        self.entries.append(new)
        replaced = [entry for entry in shrunk if causes.explains(new.finding, entry.finding)]
        for entry in replaced:
            new.absorb(entry)
            self.entries.remove(entry)
            if entry.is_from_this_run:
                self._discard(entry.path)
        if not replaced:
            self.on_finding(new)

    def _write(self, entry: Entry) -> None:
        entry.path = (self._out or Path()) / file_name(entry.finding)
        if self._out is not None:
            self.store(entry.path, file_text(entry.finding, self.replay_command(entry.path)))

    def _discard(self, path: Path, unless: Path | None = None) -> None:
        if self._out is not None and path != unless and all(entry.path != path for entry in self.entries):
            self.store(path, None)


def _explanation(entries: list[Entry], finding: Finding) -> Entry | None:
    """The likeliest: one that has the same failure, if there is one."""
    found = [e for e in entries if e.finding.is_shrunk and causes.explains(e.finding, finding)]
    return max(found, key=lambda entry: finding.keys[0] in entry.finding.keys, default=None)


def _store(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink(missing_ok=True)
    else:
        save(path, text)
