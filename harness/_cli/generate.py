"""hlocheck generate"""

from itertools import islice
from pathlib import Path

import click

from hlocheck import hlo
from hlocheck._campaign.setup import Budget, fresh_seed
from hlocheck._cli.running import from_option
from hlocheck._cli.shared import note, read_module
from hlocheck._modules.sources import batches, cases
from hlocheck._properties.trial import has_tuple_select


@click.command("generate")
@click.option(
    "--examples", type=click.IntRange(0), required=True, metavar="N", help="How many modules to write."
)
@click.option(
    "--seed", type=int, default=fresh_seed, metavar="N", help="As for fuzz.  [default: a fresh one]"
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="The folder to write to.",
)
@from_option
def command(examples: int, seed: int, out: Path, starts: tuple[str, ...]) -> None:
    """Write the modules that fuzz would try as DIR/*.hlo, flattened, and without those that XLA would refuse."""
    modules = [read_module(path) for path in starts]
    out.mkdir(parents=True, exist_ok=True)
    every = (case for numbers in batches(Budget(seed)) for case in cases(seed, numbers, modules))
    for case in islice((case for case in every if not has_tuple_select(case.module)), examples):
        (out / f"{case.number:06}.hlo").write_text(hlo.to_text(hlo.flatten(case.module)), encoding="utf-8")
    note(f"Wrote {examples:,} modules of seed {seed} to {out}.")
