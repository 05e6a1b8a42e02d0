"""Which failures have one cause.

A shrunk module keeps only the structures that its bug needs. So a finding *explains* a failure whose module has
all those structures, and that either looks like one of its own or can follow from it.
"""

from hlocheck._campaign.findings import Finding
from hlocheck._properties.checker import PROPERTIES

_ABOUT_PAIRS = ("buffer", "sharing")
_ABOUT_PLANS = ("planned", "copies")
_WRONG_ANSWERS = ("malformed", "unsound")
_NO_ANSWERS = ("crash", "timeout")
# Any member of a family will usually do for a bug, and the reducer cannot turn one into another.
_FAMILIES = {
    "update": (
        "dynamic-update-slice", "scatter", "variadic-scatter", "set-dimension-size", "ragged-all-to-all",
        "aliasing-custom-call", "in-place-permute",
    ),
    "transfer": ("copy-start", "all-gather-start", "collective-permute-start", "send", "recv"),
}  # fmt: skip
_FAMILY_OF = {feature: family for family, features in _FAMILIES.items() for feature in features}


def explains(known: Finding, new: Finding) -> bool:
    """For a `new` that is not shrunk this is only a guess, since a large module has most structures."""
    if known.oddities:
        return set(known.oddities) <= set(new.oddities) and _can_lead_to(known, new)
    if known.is_self_inflicted and new.is_self_inflicted is False and new.property in _ABOUT_PAIRS:
        return False  # A wrong rule for an operand and its user says nothing of other pairs.
    is_alike = new.keys[0] in known.keys or _usually_leads_to(known, new)
    return is_certain(known, new) or (is_alike and _structures(known) <= _structures(new))


def is_certain(known: Finding, new: Finding) -> bool:
    """Whether `known` explains `new` whatever that shrinks to.

    The key of a crash says where it happens, and that of malformed facts how. Which phis and copies are left over
    depends on the order of work, and on no one structure.
    """
    is_told_by_key = (
        new.kind in ("crash", "malformed") or new.property == "copies" or new.keys[0].endswith("/phis")
    )
    return is_told_by_key and not known.oddities and new.keys[0] in known.keys


def stands_for(old: Finding, new: Finding) -> bool:
    """Of findings that explain each other, the most telling is kept, and then the simplest."""
    return explains(old, new) and (not explains(new, old) or _merit(old) <= _merit(new))


def _merit(finding: Finding) -> tuple[int, int, int]:
    return PROPERTIES.index(finding.property), len(finding.features), finding.instructions


def _can_lead_to(known: Finding, new: Finding) -> bool:
    """Wrong facts lead to wrong plans but not the reverse, and only a wrong answer leads to another."""
    if new.keys[0] in known.keys:
        return True
    if known.check in _ABOUT_PLANS and new.check not in _ABOUT_PLANS:
        return False
    return known.kind in _WRONG_ANSWERS or (known.kind in _NO_ANSWERS and new.kind in _NO_ANSWERS)


def _usually_leads_to(known: Finding, new: Finding) -> bool:
    """Without an oddity in common, only the direct effects of malformed facts and of wrong pairs count."""
    if known.kind == "malformed":
        return bool(known.features) and new.kind in _WRONG_ANSWERS
    if known.property in _ABOUT_PAIRS:
        return new.property in (*_ABOUT_PAIRS, *_ABOUT_PLANS) or new.keys[0].endswith("/missing pair")
    return known.keys[0].endswith("/extra pair") and new.property == "copies"


def _structures(finding: Finding) -> set[str]:
    return {_FAMILY_OF.get(feature, feature) for feature in finding.features}
