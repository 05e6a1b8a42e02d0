"""What a run has reached."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

from hlocheck import hlo
from hlocheck._properties.checker import PROPERTIES
from hlocheck._properties.outcome import Outcome
from hlocheck.generators._features import FEATURES, features_of


@dataclass
class Tally:
    """Counts of modules, but for `instructions` and the two of pairs. A skipped module is among `modules`."""

    modules: int = 0
    instructions: int = 0
    failing: int = 0
    undecided: int = 0
    outside_contract: int = 0
    skipped: int = 0
    unanswered: int = 0
    """By the second analysis."""
    pairs_called_interfering: int = 0
    pairs_proved_safe: int = 0
    features: Counter[str] = field(default_factory=Counter)
    checked: Counter[str] = field(default_factory=Counter)
    premises: Counter[str] = field(default_factory=Counter)
    why_undecided: Counter[str] = field(default_factory=Counter)
    why_skipped: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(module: hlo.Module, outcome: Outcome) -> Tally:
        is_skipped = not (outcome._checked or outcome.undecided)
        return Tally(
            1,
            module.instruction_count,
            bool(outcome.failures),
            bool(outcome.undecided),
            bool(outcome.outside_contract),
            is_skipped,
            "agreement" in outcome.undecided,
            *outcome._precision,
            Counter(features_of(module)),
            Counter(outcome._checked),
            Counter(outcome._premises),
            Counter({f"{name}: {why}"[:200] for name, why in list(outcome.undecided.items())[:1]}),
            Counter([why.partition("\n")[0][:200] for why in outcome.skipped.values()][:is_skipped]),
        )

    def add(self, other: Tally) -> None:
        for name in (counted.name for counted in fields(self)):
            total = getattr(self, name)
            total += getattr(other, name)
            setattr(self, name, total)

    @property
    def features_never_produced(self) -> list[str]:
        return [feature for feature in FEATURES if not self.features[feature]]

    def share(self, count: int) -> float:
        return count / max(1, self.modules)

    def reach_json(self) -> dict[str, Any]:
        return {
            "features": {name: round(self.share(self.features[name]), 4) for name in FEATURES},
            "features_never_produced": self.features_never_produced,
            "checked": {name: round(self.share(self.checked[name]), 4) for name in PROPERTIES},
            "premises": {name: round(self.share(self.premises[name]), 4) for name in PROPERTIES},
            "precision": {
                "called_interfering": self.pairs_called_interfering,
                "proved_safe": self.pairs_proved_safe,
            },
        }
