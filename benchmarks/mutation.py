"""Mutation testing of reference/ and optimized/, judged by the generated properties alone.

Each mutant of a random sample meets the modules of one campaign until a property fails. Survivors that
mutation_equivalent.tsv lists are left out of the score. Exits 1 if the score is below 95%.
"""

import csv
import hashlib
import importlib
import multiprocessing
import resource
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import click
from mutation_operators import Mutant, mutants_of

from hlocheck import hlo, optimized, reference
from hlocheck._modules.sources import RandomModules
from hlocheck._properties.checker import Checker
from hlocheck._subjects.subject import Subject

PACKAGES = {"reference": reference, "optimized": optimized}
# The oracle cannot fault a mutant whose facts are the original's, so these cheap properties decide.
PROPERTIES = ("answers", "well-formed", "agreement", "incremental")
# Code for large modules never runs on generated ones, unless these thresholds come down.
LOW_THRESHOLDS = {"PACKED_ROWS": 0, "MANY_SLOTS": 0, "MANY_OPERANDS": 2, "MANY_OUTPUTS": 1, "BLOCK_BITS": 600}
TARGET = 0.95
TIMEOUT = 10
MEMORY_BYTES = 4 << 30
MODULES_FOR_AN_EQUIVALENT = 60


def import_mutated(mutant: Mutant) -> Any:
    """A second import of the package. The first stays as it is, for whoever holds it."""
    package = f"hlocheck.{mutant.path.parent.name}"
    get_code = SourceFileLoader.get_code

    def mutated_code(loader: SourceFileLoader, name: str) -> Any:
        return mutant.compiled() if Path(loader.path) == mutant.path else get_code(loader, name)

    for name in [name for name in sys.modules if name.startswith(package)]:
        del sys.modules[name]
    with mock.patch.object(SourceFileLoader, "get_code", mutated_code):
        return importlib.import_module(package)


@contextmanager
def thresholds(lowered: bool) -> Iterator[None]:
    parts = [part for name, part in sys.modules.items() if name.startswith("hlocheck.optimized.")]
    usual = {
        (part, name): vars(part)[name] for part, name in product(parts, LOW_THRESHOLDS) if name in vars(part)
    }
    for part, name in usual if lowered else ():
        setattr(part, name, LOW_THRESHOLDS[name])
    yield
    for (part, name), value in usual.items():
        setattr(part, name, value)


def cause_of_death(mutant: Mutant, modules: Sequence[hlo.Module]) -> str | None:
    name = mutant.path.parent.name
    try:
        mutated = import_mutated(mutant).Analysis()
    except Exception:
        return "on import"

    def failures(analysis: hlo.Analysis, module: hlo.Module) -> list[Any]:
        # The optimized analysis is the quicker judge, also of its own mutants.
        judge = Subject("optimized", optimized.Analysis(), TIMEOUT)
        return Checker(Subject(name, analysis, TIMEOUT), judge, PROPERTIES).check(module).failures

    for number, module in enumerate(modules):
        lowered = name == "optimized" and number % 4 == 3
        with thresholds(lowered):
            found = failures(mutated, module)
        if found and not failures(PACKAGES[name].Analysis(), module):
            needs_them = lowered and not failures(mutated, module)
            return f"by {found[0].property} at module {number}{', with low thresholds' * needs_them}"
    return None


def in_own_process(mutant: Mutant, modules: Sequence[hlo.Module]) -> str | None:
    def work(pipe: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        pipe.send(cause_of_death(mutant, modules))

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
    process.start()
    theirs.close()
    try:
        cause: str | None = ours.recv()
    except EOFError:
        raise click.ClickException(f"the process of {mutant.name} died without a verdict") from None
    process.join()
    return cause


def read_equivalents() -> dict[str, str]:
    with Path(__file__).with_name("mutation_equivalent.tsv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["mutant"]: row["reason"] for row in rows}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, metavar="[MUTANT]...")
@click.option("--sample", "size", default=240, show_default=True, help="How many mutants to draw.")
@click.option("--seed", default=2, show_default=True, help="Draws the mutants and the modules.")
@click.option("--modules", "count", default=600, show_default=True, help="How many a survivor has met.")
def main(names: tuple[str, ...], size: int, seed: int, count: int) -> None:
    files = [
        path for package in PACKAGES.values() for path in sorted(Path(package.__path__[0]).glob("_*.py"))
    ]
    every = [mutant for path in files for mutant in mutants_of(path)]
    # Drawn by hash, so that an edit to one file leaves the rest of the sample as it was.
    every.sort(key=lambda mutant: hashlib.sha256(f"{seed} {mutant.name}".encode()).digest())
    sample = [mutant for mutant in every if mutant.name in names] if names else every[:size]
    modules = [RandomModules().draw(seed, number).input for number in range(count)]
    equivalents = read_equivalents()
    causes: list[str] = []
    survivors = 0
    for mutant in sample:
        is_listed = mutant.name in equivalents
        cause = in_own_process(mutant, modules[:MODULES_FOR_AN_EQUIVALENT] if is_listed else modules)
        if cause:
            causes.append(cause)
        survivors += not cause and not is_listed
        verdict = (
            f"killed {cause}{', BUT LISTED' * is_listed}"
            if cause
            else "equivalent"
            if is_listed
            else "SURVIVED"
        )
        click.echo(f"{mutant.name}\t{verdict}\t{mutant.place}\t{mutant.change}")
    killed, lowered = len(causes), sum("thresholds" in cause for cause in causes)
    score = killed / max(1, killed + survivors)
    click.echo(
        f"{len(sample)} of {len(every)} mutants, {len(sample) - killed - survivors} equivalent. Of the other "
        f"{killed + survivors}, {killed} are killed ({score:.1%}), {lowered} of them only with low thresholds."
    )
    raise SystemExit(score < TARGET)


if __name__ == "__main__":
    main()
