"""The verdict on one dump, and the step of the compiler that is to blame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from hlocheck import hlo
from hlocheck._dumps._assignments import adopt_sequence, mismatch, parse_assignment
from hlocheck._dumps._folders import Dump, PassDump
from hlocheck.hlo._text.files import read_text
from hlocheck.oracles import Verdict
from hlocheck.oracles._compiled import Hazard, beyond_repair, judge

Loader = Callable[[Path], hlo.Module]
_WITHIN = ("in-place", "element-order", "outputs-overlap")


class Checked(NamedTuple):
    """`culprit` is the first per-pass dump that is unsafe, and `blame` says in words where the fault came in."""

    module: hlo.Module
    verdict: Verdict
    blame: str = ""
    culprit: PassDump | None = None


def load_scheduled(dump: Dump, load: Loader) -> hlo.Module:
    module = load(dump.path)
    for side_file in (dump.live_ranges, dump.assignment):
        if side_file and not module.is_scheduled:
            adopt_sequence(module, read_text(side_file))
    return module


def check(dump: Dump, load: Loader) -> Checked:
    """`load` gives a flat module. Raises `HloError` if the module or its assignment cannot be read."""
    module = load_scheduled(dump, load)
    verdict = _verdict(dump, module)
    if verdict.status != "unsafe":
        return Checked(module, verdict)
    if _kind(verdict) in _WITHIN and beyond_repair(module).status == "unsafe":
        if culprit := _first_unsafe(dump.passes, beyond_repair):
            return Checked(module, verdict, f"No copy can repair this. {_since(culprit, dump)}", culprit)
        return Checked(module, verdict, "No copy can repair this.")
    if dump.assignment and judge(module).status == "safe":
        return Checked(
            module, verdict, "The buffer assignment is at fault: with storage for each buffer it is safe."
        )
    if culprit := _first_unsafe(_with_copies(dump.passes), judge):
        return Checked(module, verdict, f"A copy is missing. {_since(culprit, dump)}", culprit)
    if not module.is_scheduled:
        return Checked(
            module, verdict, "If this module is from before copy insertion, that may yet repair it."
        )
    return Checked(module, verdict)


def _verdict(dump: Dump, module: hlo.Module) -> Verdict:
    if irregularity := module.async_irregularity:
        return Verdict("unknown", reason=f"{irregularity}, which is not modelled")
    if not dump.is_finished and not module.is_scheduled and not _with_copies(dump.passes):
        verdict = beyond_repair(module)
        reason = "there is no optimized module, and the last per-pass dump is from before copy insertion"
        return verdict if verdict.status == "unsafe" else Verdict("unknown", reason=reason)
    if dump.assignment is None:
        return judge(module)
    listing = parse_assignment(read_text(dump.assignment), str(dump.assignment))
    if sign := mismatch(listing, module):
        return Verdict("unknown", reason=f"{dump.assignment.name} is not this module's: {sign}")
    verdict = judge(module, listing.assignment)
    if module.is_scheduled or _kind(verdict) != "clobber":
        return verdict
    reason = "the dump does not give the order that its buffer assignment was made for"
    in_buffers = judge(module)
    return in_buffers if in_buffers.status == "unsafe" else Verdict("unknown", reason=reason)


def _kind(verdict: Verdict) -> str | None:
    return verdict.witness.kind if isinstance(verdict.witness, Hazard) else None


def _with_copies(passes: Sequence[PassDump]) -> Sequence[PassDump]:
    """Those from copy insertion on. The CPU's pass is `copy-insertion`; the GPU's pipeline has that in its name."""
    inserted = (n for n, step in enumerate(passes) if step.after.replace("_", "-").endswith("copy-insertion"))
    return passes[next(inserted, len(passes)) :]


def _first_unsafe(passes: Sequence[PassDump], question: Callable[[hlo.Module], Verdict]) -> PassDump | None:
    for step in passes:
        try:
            if question(hlo.flatten(hlo.load(step.path))).status == "unsafe":
                return step
        except hlo.HloError:
            continue  # Between passes a module need not be valid.
    return None


def _since(culprit: PassDump, dump: Dump) -> str:
    if culprit.after == "pipeline-start":
        which = (
            "already in the first per-pass dump"
            if culprit == dump.passes[0]
            else "first as a pipeline starts"
        )
        return f"It shows {which}: {culprit.path.name}"
    return f"It shows first after the pass {culprit.after}: {culprit.path.name}"
