"""Copy insertion beside XLA's, with the oracle as the judge of ours.

CORPUS is a folder with a `manifest.tsv`, whose columns `path` and `copies_after` give a module and the number of
copies that XLA's pass leaves in it. Exits 1 if a plan is wrong or ours leave more copies in all.
"""

import csv
from collections import Counter
from pathlib import Path

import click

from hlocheck import hlo, optimized, oracles, planning


def judge(original: hlo.Module, planned: hlo.Module, analysis: hlo.Analysis) -> str:
    hlo.verify(planned)
    if oracles.Oracle(original).planning_excuse():
        return "outside"
    facts = analysis.facts(planned, hlo.Request(orderings=("dependency",)))
    return oracles.Oracle(planned).planned(facts, planning.assign(planned, facts), "dependency").status


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(corpus: Path) -> None:
    with (corpus / "manifest.tsv").open(newline="") as manifest:
        cases = [row for row in csv.DictReader(manifest, delimiter="\t") if row["copies_after"]]
    analysis = optimized.Analysis()
    verdicts: Counter[str] = Counter()
    our_total = xla_total = 0
    for case in cases:
        original = hlo.flatten(hlo.load(corpus / case["path"]))
        planned = planning.insert_copies(original, analysis)
        ours, xla = sum(i.opcode == "copy" for i in planned.instructions()), int(case["copies_after"])
        verdict = judge(original, planned, analysis)
        if ours != xla or verdict != "safe":
            click.echo(f"{case['path']}: {ours} copies, XLA {xla}; {verdict}")
        verdicts[verdict] += 1
        our_total, xla_total = our_total + ours, xla_total + xla
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    click.echo(f"{len(cases)} modules ({counts}): {our_total} copies, XLA {xla_total}")
    raise SystemExit(verdicts["unsafe"] > 0 or our_total > xla_total)


if __name__ == "__main__":
    main()
