"""An analysis that offers a buffer assignment with offsets, which the property `planned` then judges."""

from dataclasses import replace

from hlocheck import hlo, optimized, planning


class Packing:
    def facts(self, module: hlo.Module, request: hlo.Request) -> hlo.Facts:
        facts = optimized.Analysis().facts(module, request)
        if not request.pairs:
            return facts
        assignments = {ordering: planning.pack(module, facts, ordering) for ordering in facts.interference}
        return replace(facts, assignments=assignments)
