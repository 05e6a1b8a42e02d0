"""The reference as an analysis that the harness can ask."""

from hlocheck import hlo
from hlocheck.reference._aliases import Aliases
from hlocheck.reference._dataflow import Dataflow
from hlocheck.reference._ordering import Ordering


class Analysis:
    """The analysis that is written to be read, and that others are compared with.

    To change one rule, subclass the class that has it, and name the subclass here.
    """

    offers = frozenset({"tuple-select", "shared-computations", "modes", "counts"})
    dataflow_type: type[Dataflow] = Dataflow
    aliases_type: type[Aliases] = Aliases
    ordering_type: type[Ordering] = Ordering

    def facts(self, module: hlo.Module, request: hlo.Request) -> hlo.Facts:
        """The answers that `request` asks for, worked out afresh."""
        dataflow = self.dataflow_type(
            module, ssa_form=request.ssa_form, bitcast_defines_value=request.bitcast_defines_value
        )
        if not request.has_buffers:
            return hlo.describe(dataflow)
        aliases = self.aliases_type(dataflow)
        orderings = [self.ordering_type(aliases, name) for name in request.orderings]
        return hlo.describe(dataflow, aliases, orderings, pairs=request.pairs)
