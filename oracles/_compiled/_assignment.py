"""A compiler's choice of storage, as plain data."""

import re

from hlocheck.hlo import Allocation, Shape, Slice
from hlocheck.hlo import BufferAssignment as Assignment

__all__ = ["Allocation", "Assignment", "Slice", "stored_bytes"]


def stored_bytes(shape: Shape) -> int:
    """The least that an array takes. A layout may pack several elements into a byte."""
    packed = re.search(r"E\((\d{1,3})\)", shape.layout)
    return -(-shape.element_count * int(packed[1]) // 8) if packed else shape.byte_size
