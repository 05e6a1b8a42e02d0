"""hlocheck insert-copies"""

from pathlib import Path

import click

from hlocheck import hlo, planning
from hlocheck._cli.shared import analysis_option, read_module, xla_source_option
from hlocheck._processes import Crashed, TimedOut
from hlocheck._registry import PATIENT_TIMEOUT, resolve


@click.command("insert-copies")
@click.argument("file", metavar="FILE")
@analysis_option
@xla_source_option
def command(file: str, analysis: str, xla_source: Path | None) -> None:
    """Print the module with the copies that make it safe: under its schedule, or else in every order."""
    module = read_module(file)
    answerer = resolve(analysis, xla_source=xla_source, timeout=PATIENT_TIMEOUT)
    try:
        if isinstance(answerer, hlo.InsertsCopies):
            copied = answerer.insert_copies(module)
        else:
            copied = planning.insert_copies(
                module, answerer, "sequential" if module.is_scheduled else "dependency"
            )
    except (Crashed, TimedOut, hlo.Unsupported, hlo.HloError) as error:
        raise hlo.HloError(f"{file}: error: cannot insert copies with {analysis}: {error}") from None
    click.echo(hlo.to_text(copied), nl=False)
