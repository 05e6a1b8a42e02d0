"""Which failures on modules have one cause.

A shrunk module keeps only the structures that its bug needs: its *trigger*. So a finding explains a failure whose
module has that trigger, and that either looks like one of its own or can follow from it.
"""

from collections.abc import Callable

from hlocheck import hlo
from hlocheck._campaign.findings import Finding
from hlocheck.generators._features import features_of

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
_ARITHMETIC = (
    "reverse",
    "transpose",
    "reshape",
    "slice",
    "concatenate",
    "pad",
    "dot",
    "broadcast",
    "convert",
)


def structures_of(module: hlo.Module) -> frozenset[str]:
    """All that a module has which could be part of a trigger."""
    opcodes = {instruction.opcode for instruction in module.instructions()}.intersection(_ARITHMETIC)
    return frozenset({_FAMILY_OF.get(feature, feature) for feature in features_of(module)} | opcodes)


def trigger_of(module: hlo.Module, still_fails: Callable[[hlo.Module], bool]) -> frozenset[str]:
    """The structures of a shrunk module, without the opcodes for which any opaque operation will do."""
    structures = structures_of(module)
    return structures - {
        op for op in structures.intersection(_ARITHMETIC) if still_fails(_without(module, op))
    }


def _without(module: hlo.Module, opcode: str) -> hlo.Module:
    changed = module.clone()
    for instruction in changed.instructions():
        if instruction.opcode == opcode and not instruction.callees:
            instruction.opcode, instruction.attributes = "custom-call", {"custom_call_target": '"opaque"'}
    return changed


def explains(known: Finding, new: Finding) -> bool:
    """For a sighting this is only a guess, since a large module has most structures."""
    is_alike = new.keys[0] in known.keys or _usually_leads_to(known, new)
    return is_certain(known, new) or (is_alike and known.trigger <= new.trigger)


def is_certain(known: Finding, new: Finding) -> bool:
    """Whether `known` explains `new` whatever that shrinks to.

    The key of a crash says where it happens, and that of malformed facts how. Which phis and copies are left over
    depends on the order of work, and on no one structure.
    """
    is_told_by_key = (
        new.kind in ("crash", "malformed") or new.property == "copies" or new.keys[0].endswith("/phis")
    )
    return is_told_by_key and new.keys[0] in known.keys


def can_lead_to(known: Finding, new: Finding) -> bool:
    """Wrong facts lead to wrong plans but not the reverse, and only a wrong answer leads to another."""
    if new.keys[0] in known.keys:
        return True
    if known.check in _ABOUT_PLANS and new.check not in _ABOUT_PLANS:
        return False
    return known.kind in _WRONG_ANSWERS or (known.kind in _NO_ANSWERS and new.kind in _NO_ANSWERS)


def _usually_leads_to(known: Finding, new: Finding) -> bool:
    """The direct effects of malformed facts and of wrong pairs."""
    if known.kind == "malformed":
        return bool(known.trigger) and new.kind in _WRONG_ANSWERS
    if known.property in _ABOUT_PAIRS:
        return new.property in (*_ABOUT_PAIRS, *_ABOUT_PLANS) or new.keys[0].endswith("/missing pair")
    return known.keys[0].endswith("/extra pair") and new.property == "copies"
