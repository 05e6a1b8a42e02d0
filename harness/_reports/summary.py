"""The summary of a run, as JSON and as one sentence."""

from typing import Any

from hlocheck._campaign.ledger import Entry, Ledger


def as_json(ledger: Ledger, *, is_campaign: bool) -> dict[str, Any]:
    tally = ledger.tally
    summary = {
        "modules": tally.modules,
        "seconds": round(ledger.seconds, 3),
        "undecided": tally.undecided,
        "findings": [_finding_json(entry) for entry in ledger.entries],
        "outside_contract": tally.outside_contract,
        "skipped": tally.skipped,
        "why_undecided": dict(tally.why_undecided.most_common(10)),
        "interrupted": ledger.is_interrupted,
    }
    if is_campaign:
        summary |= {
            "seed": ledger.budget.seed,
            "known": [{"file": str(entry.path), "sightings": entry.sightings} for entry in ledger.known],
            "fixed": [str(path) for path in ledger.fixed],
            "reach": tally.reach_json(),
        }
    return summary


def _finding_json(entry: Entry) -> dict[str, Any]:
    return {
        "property": entry.finding.property,
        "kind": entry.finding.kind,
        "file": str(entry.path),
        "instructions": entry.finding.instructions,
        "seconds": round(entry.seconds, 3),
        "modules": entry.modules,
        "sightings": entry.sightings,
        "message": entry.finding.message,
    }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def sentence(ledger: Ledger) -> str:
    tally = ledger.tally
    noun = "new finding" if ledger.known else "finding"
    parts = [
        counted(len(ledger.entries), noun) if ledger.entries else f"no {noun}s",
        f"{tally.undecided:,} undecided",
    ]
    parts += [f"{tally.outside_contract:,} partly outside the contract"] * bool(tally.outside_contract)
    parts += [f"{tally.skipped:,} skipped"] * bool(tally.skipped)
    verb = "Interrupted after" if ledger.is_interrupted else "Checked"
    return f"{verb} {counted(tally.modules, 'module')} in {ledger.seconds:.1f} s: {', '.join(parts)}."


def precision_sentence(ledger: Ledger) -> str:
    called, safe = ledger.tally.pairs_called_interfering, ledger.tally.pairs_proved_safe
    if not called:
        return "not measured"
    proved = f"{safe:,} ({safe / called:.1%})"
    return (
        f"the oracle proves safe {proved} of {called:,} sampled pairs of buffers that are called interfering"
    )
