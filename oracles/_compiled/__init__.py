"""Whether a compiled module is safe as it stands, and what its copies are for. No analysis is consulted."""

from hlocheck.oracles._compiled._assignment import Allocation, Assignment, Slice
from hlocheck.oracles._compiled._copies import Copy, CopyReport, judge_copies
from hlocheck.oracles._compiled._hazards import Hazard
from hlocheck.oracles._compiled._questions import beyond_repair, judge, judge_sharing

__all__ = [
    "Allocation",
    "Assignment",
    "Copy",
    "CopyReport",
    "Hazard",
    "Slice",
    "beyond_repair",
    "judge",
    "judge_copies",
    "judge_sharing",
]
