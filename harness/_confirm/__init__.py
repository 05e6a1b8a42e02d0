"""Whether a module really gives wrong numbers on XLA's CPU back end."""

from hlocheck._confirm._results import Confirmation, Difference, Trial
from hlocheck._confirm._supervisor import confirm

__all__ = ["Confirmation", "Difference", "Trial", "confirm"]
