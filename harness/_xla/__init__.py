"""The analysis `xla`: XLA's own code, from the tensorflow-cpu wheel, behind an adapter in C++."""

from pathlib import Path

from hlocheck._xla import build
from hlocheck._xla.client import XlaAnalysis

__all__ = ["analysis", "prepare"]


def analysis(source: Path | None = None, timeout: float = 60) -> XlaAnalysis:
    """Real XLA, with the functions that `source` defines in place of the wheel's."""
    return XlaAnalysis(source, timeout)


def prepare(source: Path | None = None) -> None:
    """Build the adapter now, with progress on stderr, unless it is in the cache."""
    build.adapter(source)
