"""Whether a module really gives wrong numbers on XLA's CPU back end."""

from hlocheck._confirm.results import Confirmation, Difference, Trial
from hlocheck._confirm.runner import confirm

__all__ = ["Confirmation", "Difference", "Trial", "confirm"]
