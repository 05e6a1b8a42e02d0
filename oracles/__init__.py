"""The judge of storage: ground truth from what instructions read and write. docs/oracle.md defines its machine."""

from hlocheck.oracles._judge import judge
from hlocheck.oracles._oracle import Oracle
from hlocheck.oracles._placement import Placement
from hlocheck.oracles._targets import Target
from hlocheck.oracles._verdicts import Verdict, Witness

__all__ = ["Oracle", "Placement", "Target", "Verdict", "Witness", "judge"]
