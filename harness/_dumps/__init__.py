"""Compiled modules as XLA dumps them: finding them, reading what lies beside them, and judging them."""

from hlocheck._dumps._checking import Checked, check, load_scheduled
from hlocheck._dumps._folders import Dump, find_dumps
from hlocheck._dumps._sources import Part, Sources
from hlocheck.oracles._compiled import judge

__all__ = ["Checked", "Dump", "Part", "Sources", "check", "find_dumps", "judge", "load_scheduled"]
