"""Measures how failures are grouped, on the seeded faults.

First, a campaign for each fault counts its findings, which should be at most two. Then for each ordered pair of
faults that can be on together, both are switched on, and the findings of the first are the baseline: the second must
still be reported. To save time, that campaign is given only the modules on which the second fault showed.

Exits 1 if a fault has more than two findings or is hidden.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from pathlib import Path

import click

from hlocheck import hlo
from hlocheck._campaign.budget import Budget
from hlocheck._campaign.campaign import Campaign
from hlocheck._campaign.files import read_saved
from hlocheck._campaign.findings import Finding, headline
from hlocheck._campaign.tally import Tally
from hlocheck._campaign.tester import Case
from hlocheck._fault_benchmark.pairs import together
from hlocheck._fault_benchmark.search import setup_for
from hlocheck._faults import FAULTS, Fault
from hlocheck._modules.sources import RandomModules
from hlocheck._properties.checker import chosen
from hlocheck._setup import Setup
from hlocheck._subjects.outcome import key_of

MOST_FINDINGS = 2
STORED = Path(__file__).parent.parent / "tests" / "faults" / "modules"


@dataclass(frozen=True)
class Listed:
    """These modules, as a campaign's source."""

    modules: Sequence[hlo.Module]

    @property
    def count(self) -> int:
        return len(self.modules)

    def draw(self, seed: int, number: int) -> Case[hlo.Module]:
        return Case(self.modules[number])

    def conclude(self, tally: Tally, *, is_clean_sweep: bool) -> Mapping[str, str]:
        return {}


@cache
def generated(seed: int, number: int) -> hlo.Module:
    return RandomModules().draw(seed, number).input


def failing_modules(fault: Fault, seed: int, examples: int, wanted: int, folder: Path) -> list[hlo.Module]:
    """The first generated modules on which the fault shows, and its stored one. They are kept for the next run."""
    record, stored = folder / f"{fault.name}.json", hlo.load(STORED / f"{fault.name}.hlo")
    if not record.exists():
        failing = {failure._check for failure in setup_for(fault).tester().check(stored).failures}
        tester, texts = replace(setup_for(fault), properties=chosen(failing)).tester(), list[str]()
        for number in range(examples):
            module = generated(seed, number)
            texts += [hlo.to_text(module)] if tester.check(module, number).failures else []
            if len(texts) == wanted:
                break
        record.write_text(json.dumps(texts))
    return [*map(hlo.parse, json.loads(record.read_text())), stored]


def findings_of(
    setup: Setup, modules: Sequence[hlo.Module], out: Path | None, baseline: Path | None
) -> list[Finding]:
    run = replace(setup, source=Listed(modules)).new_run(Budget(0, shrink_seconds=120), out)
    Campaign(run).fuzz(list(read_saved(baseline, ".hlo", print)) if baseline else ())
    if run.is_interrupted:
        raise KeyboardInterrupt
    return [entry.finding for entry in run.store.entries]


def is_reported(
    new: Fault, known: Fault, both: hlo.Analysis, modules: Sequence[hlo.Module], folder: Path
) -> bool:
    """Whether some new finding is the second fault's: its module fails so with that alone, and not with the first."""
    against = "reference" if "reference" in (setup_for(new).against, setup_for(known).against) else "none"

    def fails_alone(fault: Fault, finding: Finding) -> bool:
        outcome = replace(setup_for(fault), against=against).tester().check(hlo.parse(finding.text))
        return finding.keys[0] in map(key_of, outcome.failures)

    return any(
        fails_alone(new, finding) and not fails_alone(known, finding)
        for module in modules
        for finding in findings_of(Setup(both, against), [module], None, folder / known.name)
    )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", default=1, show_default=True)
@click.option("--examples", default=2000, show_default=True, help="The most modules to try for a fault.")
@click.option(
    "--failures", default=20, show_default=True, help="The most failing modules to take for a fault."
)
@click.option("--fault", "names", multiple=True, help="Only this fault; repeatable.")
@click.option(
    "--pairs",
    type=click.Choice(["all", "close", "none"]),
    default="all",
    show_default=True,
    help="`close` runs only pairs in which the baseline seems to explain a finding of the second fault alone.",
)
def main(folder: Path, seed: int, examples: int, failures: int, names: tuple[str, ...], pairs: str) -> None:
    sys.setrecursionlimit(30_000)
    folder.mkdir(parents=True, exist_ok=True)
    faults = [fault for fault in FAULTS if fault.make and (fault.name in names or not names)]
    modules, findings = {}, {}
    for fault in faults:
        modules[fault] = failing_modules(fault, seed, examples, failures, folder)
        for old in (folder / fault.name).glob("*.hlo"):
            old.unlink()
        findings[fault] = findings_of(setup_for(fault), modules[fault], folder / fault.name, None)
        click.echo(f"{fault.name}: {len(findings[fault])} from {len(modules[fault])} failing modules")
        click.echo("\n".join(f"  {headline(finding)}" for finding in findings[fault]))

    explains, possible, tried, hidden = Setup().tester().explains, 0, 0, 0
    for known, new in permutations(faults, 2):
        if (both := together(known, new)) is None:
            continue
        possible += 1
        is_close = any(explains(old, finding) for old in findings[known] for finding in findings[new])
        if pairs == "all" or (pairs == "close" and is_close):
            tried += 1
            if not is_reported(
                new, known, both, sorted(modules[new], key=lambda m: m.instruction_count), folder
            ):
                hidden += 1
                click.echo(f"{known.name} hides {new.name}")
    too_many = sum(len(found) > MOST_FINDINGS for found in findings.values())
    click.echo(f"{too_many} of {len(faults)} faults give more than {MOST_FINDINGS} findings.")
    click.echo(f"Of {possible} ordered pairs, {tried} were run, and in {hidden} the second fault was hidden.")
    raise SystemExit(int(bool(too_many or hidden)))


if __name__ == "__main__":
    main()
