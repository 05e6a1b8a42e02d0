"""Ground truth from what instructions read and write. docs/oracle.md defines the machine."""

from hlocheck.oracles._oracle import Oracle
from hlocheck.oracles._verdicts import Verdict, Witness

__all__ = ["Oracle", "Verdict", "Witness"]
