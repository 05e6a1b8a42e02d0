"""Compiled modules as XLA dumps them: finding them, reading what lies beside them, and judging them."""

from hlocheck._dumps.checking import CheckedModule, check, check_dump
from hlocheck._dumps.folders import Dump, find_dumps
from hlocheck._dumps.sources import Part, Sources

__all__ = ["CheckedModule", "Dump", "Part", "Sources", "check", "check_dump", "find_dumps"]
