"""Ground truth from what instructions read and write. docs/oracle.md defines the machine."""

from hlocheck.oracles._oracle import Oracle
from hlocheck.oracles._targets import Target
from hlocheck.oracles._verdicts import Verdict, Witness

__all__ = ["Oracle", "Target", "Verdict", "Witness"]
