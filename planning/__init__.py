"""Copy insertion and buffer assignment from any analysis's facts, so that its mistakes become wrong plans."""

from hlocheck.planning._assignment import assign
from hlocheck.planning._insertion import insert_copies
from hlocheck.planning._packing import pack

__all__ = ["assign", "insert_copies", "pack"]
