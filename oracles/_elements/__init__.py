"""Whether one instruction spoils its own input, judged element by element.

An instruction runs as *steps*, one for each element that it writes, in any order. A step reads first and then
writes. It is a hazard if one step changes bytes that a different step reads.
"""

from hlocheck.oracles._elements._between import spoiled_element
from hlocheck.oracles._elements._hazard import ElementVerdict, overlap_hazard
from hlocheck.oracles._elements._steps import Overlap
from hlocheck.oracles._elements._values import trip_count

__all__ = ["ElementVerdict", "Overlap", "overlap_hazard", "spoiled_element", "trip_count"]
