"""The rules of docs/rules.md, written to be read: sets, fixed points and one pair at a time.

Read `_forwarding`, `_dataflow`, `_in_place`, `_aliases`, `_sharing` and `_ordering`, in that order.
"""

from hlocheck.reference._aliases import Aliases
from hlocheck.reference._analysis import Analysis
from hlocheck.reference._dataflow import Dataflow
from hlocheck.reference._ordering import Ordering

__all__ = ["Aliases", "Analysis", "Dataflow", "Ordering"]
