"""Recognises the bugs that a subject is known to have."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from hlocheck import hlo
from hlocheck._campaign.findings import Finding, Saved
from hlocheck._modules import causes


@dataclass(frozen=True, eq=False)
class ListedBug:
    """A stored module that shows a bug. `has_trigger` says whether another module could set the same bug off.

    Without it, the trigger is read off the stored module, as for any finding.
    """

    saved: Saved
    has_trigger: Callable[[hlo.Module], bool] | None = None

    @property
    def name(self) -> str:
        return self.saved.path.stem

    @cached_property
    def spoils_any_pass(self) -> bool:
        """A wrong fact misleads whichever pass asks for it."""
        return bool(self.has_trigger) and self.saved.failed_property in ("well-formed", "buffer", "sharing")

    @cached_property
    def module(self) -> hlo.Module:
        return hlo.parse(self.saved.text, str(self.saved.path))


class BugList:
    """`replay` gives the finding on a bug's module, so that a bug which the subject no longer has is never named."""

    def __init__(self, bugs: Sequence[ListedBug], replay: Callable[[ListedBug], Finding | None]) -> None:
        self.bugs, self._replay = bugs, replay
        self._findings: dict[ListedBug, Finding | None] = {}

    def triggered_by(self, module: hlo.Module) -> Collection[ListedBug]:
        """Those of the bugs with a stated trigger that the module could set off."""
        return [bug for bug in self.bugs if bug.has_trigger and bug.has_trigger(module)]

    def names_for(self, module: hlo.Module, new: Finding) -> tuple[str, ...]:
        """The bugs that `new` may be, the likeliest first."""
        triggered, matches = self.triggered_by(module), []
        for bug in self.bugs:
            if (bug.has_trigger and bug not in triggered) or not (known := self._finding(bug)):
                continue
            if known.guilty_pass != new.guilty_pass and not bug.spoils_any_pass:
                continue
            if (causes.can_lead_to if bug.has_trigger else causes.explains)(known, new):
                overlap = len(known.trigger & new.trigger) / (len(known.trigger | new.trigger) or 1)
                is_alike = known.keys[0] == new.keys[0], new.keys[0] in known.keys, known.kind == new.kind
                matches.append(((known.text == new.text, *is_alike, overlap), bug.name))
        return tuple(name for _, name in sorted(matches, reverse=True))

    def _finding(self, bug: ListedBug) -> Finding | None:
        if bug not in self._findings:
            self._findings[bug] = self._replay(bug)
        return self._findings[bug]
