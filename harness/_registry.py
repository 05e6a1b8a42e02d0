"""From the name that a user gives to an analysis."""

from pathlib import Path

from hlocheck import hlo
from hlocheck._processes import command_words

DEFAULT_TIMEOUT = 10.0
PATIENT_TIMEOUT = 3600.0
"""For commands that only want the answer: XLA takes minutes over all pairs of a large module."""
_CHOICES = "reference, optimized, xla, fault:NAME, package.module:attribute or exec:COMMAND"


def is_ours(name: str) -> bool:
    """Ours also answer for what XLA does not take: tuple-shaped selects and shared computations."""
    return name in ("reference", "optimized") or name.startswith("fault:")


def resolve(name: str, *, xla_source: Path | None = None, timeout: float = DEFAULT_TIMEOUT) -> hlo.Analysis:
    """Imports only what that analysis needs, and starts no process yet."""
    kind, _, rest = name.partition(":")
    if name == "optimized":
        from hlocheck import optimized

        return optimized.Analysis()
    if name == "reference":
        from hlocheck import reference

        return reference.Analysis()
    if name == "xla":
        from hlocheck import _xla

        return _xla.analysis([xla_source] if xla_source else [], timeout)
    if kind == "fault":
        from hlocheck import _faults

        return _faults.seeded(rest)
    if kind == "exec":
        from hlocheck._subjects.external import ExecAnalysis

        return ExecAnalysis(command_words(rest), timeout)
    if kind and rest:
        from hlocheck._subjects.python import isolated

        return isolated(name, timeout)
    raise hlo.HloError(f"no analysis is named {name!r}: use {_CHOICES}")
