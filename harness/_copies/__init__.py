"""Why each copy is there, what it costs, and what would remove it."""

from hlocheck._copies.costs import Copy
from hlocheck._copies.donations import UnusedDonation
from hlocheck._copies.remedies import Remedy
from hlocheck._copies.report import CopyReport, Explained, report_copies

__all__ = ["Copy", "CopyReport", "Explained", "Remedy", "UnusedDonation", "report_copies"]
