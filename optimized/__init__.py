"""The answers of docs/rules.md, for large modules and for many small ones. docs/design.md says how."""

from hlocheck.optimized._aliases import Aliases
from hlocheck.optimized._analysis import Analysis
from hlocheck.optimized._dataflow import Dataflow
from hlocheck.optimized._ordering import Ordering

__all__ = ["Aliases", "Analysis", "Dataflow", "Ordering"]
