"""What a run checks, with what, and on how many modules."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from shlex import join

from hlocheck import _registry as names
from hlocheck import hlo
from hlocheck._properties.checker import PROPERTIES, Checker, subject_named
from hlocheck._properties.subject import Subject


@dataclass(frozen=True)
class Setup:
    """The analyses by name, as a command line gives them."""

    analysis: str = "optimized"
    against: str = "reference"
    properties: tuple[str, ...] = PROPERTIES
    timeout: float = names.DEFAULT_TIMEOUT
    xla_source: Path | None = None

    def checker(self, patience: float = 1.0) -> Checker:
        """`patience` scales the timeout."""
        timeout = self.timeout * patience

        def subject(name: str, xla_source: Path | None) -> Subject:
            return subject_named(name, names.resolve(name, xla_source=xla_source, timeout=timeout), timeout)

        # With `xla` on both sides, the edited source is tested against the wheel's.
        other_source = None if self.analysis == "xla" else self.xla_source
        against = None if self.against == "none" else subject(self.against, other_source)
        return Checker(subject(self.analysis, self.xla_source), against, self.properties)

    def command(self, verb: str, path: str | Path) -> str:
        """The shell command that runs `verb` on a file with this set-up."""
        path = str(path)
        words = ["hlocheck", verb, f"./{path}" if path.startswith("-") else path]
        for flag, value, default in (
            ("--analysis", self.analysis, Setup.analysis),
            ("--against", self.against, Setup.against),
            ("--xla-source", self.xla_source, None),
            ("--timeout", self.timeout, Setup.timeout),
        ):
            words += [flag, str(value)] if value != default else []
        return join(words)


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever bound comes first. `shard` is a number from 0 and the count of shards."""

    seed: int
    seconds: float | None = None
    examples: int | None = None
    shard: tuple[int, int] = (0, 1)
    shrink_seconds: float = 20.0
    fail_fast: bool = False


PROFILES: dict[str, tuple[int | None, float | None, int | None]] = {
    "quick": (0, None, 300),
    "nightly": (None, 30 * 60, None),
    "soak": (None, 8 * 60 * 60, None),
}
"""The seed, seconds and examples of each profile. One without a seed gets a fresh one."""


def read_shard(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise hlo.HloError(f"write the shard as I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(numbers[1]) - 1, int(numbers[2])


def fresh_seed() -> int:
    return secrets.randbelow(10**9)


def patience_for(module: hlo.Module) -> int:
    """The factor for the timeout on a real module: all pairs grow with the square of its size."""
    return 1 + (module.instruction_count // 500) ** 2
