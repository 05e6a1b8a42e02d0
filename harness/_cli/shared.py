"""What several commands need."""

import json
import os
from pathlib import Path

import click

from hlocheck import hlo

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
analysis_option = click.option(
    "--analysis",
    default="optimized",
    show_default=True,
    metavar="A",
    help="reference, optimized, xla, fault:NAME, package.module:attribute or exec:COMMAND.",
)
xla_source_option = click.option(
    "--xla-source",
    type=click.Path(exists=True, dir_okay=False, path_type=Path, resolve_path=True),
    metavar="FILE.cc",
    help="An edited source file of XLA's, to compile into `xla` in place of the wheel's code.",
)


def say(text: object = "") -> None:
    click.echo(str(text))


def note(text: object) -> None:
    click.echo(str(text), err=True)


def print_json(data: object) -> None:
    print(json.dumps(data, separators=(",", ":"), check_circular=False), flush=True)


def report_bad_file(error: hlo.HloError, as_json: bool) -> None:
    """One bad file among several gets its message, and the others go on."""
    note(error)
    if as_json:
        print_json({"error": str(error)})


def read_module(path: str | os.PathLike[str], *, keeps_shared: bool = False) -> hlo.Module:
    """Load and flatten, telling the user. With `keeps_shared` the caller flattens, having seen the module as it is."""
    module = hlo.load(path)
    try:
        module.alias_config.verify(module)
    except hlo.InvalidModule as error:
        note(f"{path}: warning: {error}")
    try:
        flat = hlo.flatten(module)
    except hlo.InvalidModule as error:
        raise hlo.HloError(f"{path}: error: {error}") from None
    if flat is not module:
        added = len(flat.computations) - len(module.computations)
        note(f"{path}: note: flattened the call graph, by cloning shared computations ({added} added)")
    return module if keeps_shared else flat
