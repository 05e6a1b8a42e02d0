"""The optimized analysis and the copy insertion with some of their classes replaced by subclasses."""

from typing import Any

from hlocheck import optimized
from hlocheck.hlo import Analysis, Facts, Module, Request
from hlocheck.planning._insertion import CopyInsertion


def with_rules(*subclasses: type) -> Analysis:
    """The optimized analysis, using each of these classes where it would use the one that it derives from."""
    analysis: Analysis = _replacing(optimized.Analysis, subclasses)()
    return analysis


def _replacing(owner: type, subclasses: tuple[type, ...]) -> Any:
    """A class names its parts in attributes that end in `_type`, and so may those parts."""
    chosen = next((subclass for subclass in subclasses if issubclass(subclass, owner)), owner)
    parts = {name: getattr(chosen, name) for name in dir(chosen) if name.endswith("_type")}
    replaced = {name: _replacing(part, subclasses) for name, part in parts.items()}
    return chosen if replaced == parts else type(chosen.__name__, (chosen,), replaced)


class WithoutUpdates:
    """For a fault in a step that an update does not take, so that the two would differ for no reason of XLA's."""

    offers = optimized.Analysis.offers

    def __init__(self, *subclasses: type) -> None:
        self._analysis = with_rules(*subclasses)

    def facts(self, module: Module, request: Request) -> Facts:
        return self._analysis.facts(module, request)


class WithOwnCopyInsertion(optimized.Analysis):
    """Its facts are right. The fault is in its copy insertion, or in the rules by which that judges removal."""

    def __init__(self, *subclasses: type) -> None:
        self._judge = with_rules(*subclasses)
        self._insertion_class = _replacing(CopyInsertion, subclasses)

    def insert_copies(self, module: Module) -> Module:
        insertion: CopyInsertion = self._insertion_class(self._judge)
        return insertion.run(module)
