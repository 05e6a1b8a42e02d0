"""Which failures have one cause.

A shrunk module keeps only the structures that its bug needs. So a finding *explains* a failure that looks like
one of its own and whose module has all those structures.
"""

from hlocheck._campaign.findings import Finding
from hlocheck._properties.checker import PROPERTIES


def explains(known: Finding, new: Finding) -> bool:
    """For a `new` that is not shrunk this is only a guess, since a large module has most structures."""
    return new.keys[0] in known.keys and set(known.features) <= set(new.features)


def have_one_cause(a: Finding, b: Finding) -> bool:
    return explains(a, b) or explains(b, a)


def merit(finding: Finding) -> tuple[int, int, int]:
    """Of findings with one cause, the one that sorts first is kept: the most telling, then the simplest."""
    return PROPERTIES.index(finding.property), len(finding.features), finding.instructions
