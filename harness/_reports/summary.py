"""The summary of a run, as JSON and in sentences."""

from typing import Any

from hlocheck._campaign.findings import headline
from hlocheck._campaign.run import Run
from hlocheck._campaign.store import Entry
from hlocheck._text import counted


def as_json(run: Run) -> dict[str, Any]:
    tally = run.tally
    summary = {
        "modules": tally.inputs,
        "seconds": round(run.seconds, 3),
        "undecided": tally.undecided,
        "findings": [_finding_json(entry) for entry in run.store.entries],
        "outside_contract": tally.outside_contract,
        "skipped": tally.skipped,
        "why_undecided": dict(tally.why_undecided.most_common(10)),
        "why_not_checked": why_not_checked(run),
        "interrupted": run.is_interrupted,
        **({"problem": run.problem} if run.problem else {}),
        **({"counts": tally.counts} if tally.counts else {}),
        **run.conclusions,
    }
    if run.before:
        summary["repaired"] = [
            {
                "property": e.finding.property,
                "kind": e.finding.kind,
                "modules": e.sightings,
                "first": e.finding.origin,
            }
            for e in run.repairs.values()
        ]
    if run.is_campaign:
        summary |= {
            "seed": run.budget.seed,
            "known": [{"file": str(entry.path), "sightings": entry.sightings} for entry in run.store.known],
            "fixed": [str(path) for path in run.fixed],
            "reach": _reach_json(run),
        }
    return summary


def _finding_json(entry: Entry) -> dict[str, Any]:
    finding = entry.finding
    optional = {
        "pass": finding.guilty_pass,
        "listed_as": finding.is_shrunk and "".join(finding.listed_as[:1]),
        "text": entry.why_unsaved and finding.text,
    }
    return {
        "property": finding.property,
        "kind": finding.kind,
        "file": str(entry.path),
        "instructions": finding.size,
        "seconds": round(entry.seconds, 3),
        "modules": entry.inputs,
        "sightings": entry.sightings,
        "title": headline(finding),
        "message": finding.message,
        **{key: value for key, value in optional.items() if value},
        **({} if finding.unrealistic is None else {"realistic": not finding.unrealistic}),
    }


def _reach_json(run: Run) -> dict[str, Any]:
    tally, properties = run.tally, (*run.tester.all_properties, *run.tester.properties)
    return {
        "features": {name: round(tally.share(tally.features[name]), 4) for name in run.tester.all_features},
        "features_never_produced": features_never_produced(run),
        "checked": {name: round(tally.share(tally.checked[name]), 4) for name in properties},
        "premises": {name: round(tally.share(tally.premises[name]), 4) for name in properties},
        "precision": {name: tally.counts.get(name, 0) for name in ("called_interfering", "proved_safe")},
    }


def features_never_produced(run: Run) -> list[str]:
    return [feature for feature in run.tester.all_features if not run.tally.features[feature]]


def why_not_checked(run: Run) -> dict[str, str]:
    """The reason for each property that was checked on no input."""
    tally = run.tally
    usual = f"no {run.tester.noun} got as far as this" if tally.inputs else f"there was no {run.tester.noun}"
    return {
        name: tally.why_not_checked.get(name, usual)
        for name in run.tester.properties
        if not tally.checked[name]
    }


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def sentence(run: Run) -> str:
    tally, entries = run.tally, run.store.entries
    noun = "regression" if run.before else "new finding" if run.store.known else "finding"
    parts = [counted(len(entries), noun) if entries else f"no {noun}s", f"{tally.undecided:,} undecided"]
    parts += [f"{tally.outside_contract:,} partly outside the contract"] * bool(tally.outside_contract)
    parts += [f"{tally.skipped:,} skipped"] * bool(tally.skipped)
    verb = "Interrupted after" if run.is_interrupted else "Checked"
    return f"{verb} {counted(tally.inputs, run.tester.noun)} in {run.seconds:.1f} s: {', '.join(parts)}."


def repair_sentences(run: Run) -> list[str]:
    """What failed with the analysis of `--regressions-from`, and passes now."""
    return [
        f"{headline(e.finding)} ({counted(e.sightings, run.tester.noun)}; first: {e.finding.origin})"
        for e in run.repairs.values()
    ]


def precision_sentence(run: Run) -> str:
    called, safe = (run.tally.counts.get(name, 0) for name in ("called_interfering", "proved_safe"))
    if not called:
        return "not measured"
    proved = f"{safe:,} ({safe / called:.1%})"
    return (
        f"the oracle proves safe {proved} of {called:,} sampled pairs of buffers that are called interfering"
    )
