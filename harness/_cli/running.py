"""The options and the ending that `fuzz`, `test` and `reduce` share."""

import functools
import math
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hlocheck import hlo
from hlocheck._campaign.ledger import Ledger
from hlocheck._campaign.setup import Setup
from hlocheck._campaign.workers import cores
from hlocheck._cli.shared import analysis_option, print_json, xla_source_option
from hlocheck._files import save
from hlocheck._properties.checker import PROPERTIES, chosen
from hlocheck._reports import summary, terminal

_Command = Callable[..., None]
_FILE = click.Path(dir_okay=False, path_type=Path)


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        return self.fail("nan is no number of seconds", param, ctx) if math.isnan(seconds) else seconds


SECONDS = _Seconds(0, 10**7, min_open=True)

jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1024),
    default=cores,
    metavar="N",
    help="Worker processes.  [default: one a core]",
)
junit_option = click.option("--junit-xml", type=_FILE, metavar="FILE", help="Write a JUnit XML report.")
html_option = click.option("--html", type=_FILE, metavar="FILE", help="Write a self-contained HTML report.")
from_option = click.option(
    "--from", "starts", multiple=True, metavar="FILE", help="Also mutate this real module; repeatable."
)


def setup_options(command: _Command) -> _Command:
    """Gives the command one argument, `setup`, for all of these."""

    @analysis_option
    @click.option(
        "--against",
        default=Setup.against,
        show_default=True,
        metavar="A",
        help="The analysis to compare with; `none` leaves the oracle as the only judge.",
    )
    @click.option(
        "--property",
        "properties",
        multiple=True,
        type=click.Choice(PROPERTIES),
        metavar="NAME",
        help=f"Check only this; repeatable: {', '.join(PROPERTIES)}.",
    )
    @click.option(
        "--timeout",
        type=SECONDS,
        default=Setup.timeout,
        show_default=True,
        metavar="S",
        help="Seconds that an analysis may take on a small module.",
    )
    @xla_source_option
    @functools.wraps(command)
    def with_setup(
        analysis: str,
        against: str,
        properties: tuple[str, ...],
        timeout: float,
        xla_source: Path | None,
        **others: Any,
    ) -> None:
        if xla_source and "xla" not in (analysis, against):
            raise click.UsageError("--xla-source needs --analysis xla or --against xla")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled CI job ends like Ctrl-C.
        command(setup=Setup(analysis, against, chosen(properties), timeout, xla_source), **others)

    return with_setup


def conclude(
    setup: Setup,
    ledger: Ledger,
    *,
    is_campaign: bool,
    as_json: bool,
    junit_xml: Path | None,
    html: Path | None,
) -> int:
    """Report a run in every form that was asked for, and give its exit code."""
    if as_json:
        print_json(summary.as_json(ledger, is_campaign=is_campaign))
    else:
        terminal.print_run(ledger, is_campaign=is_campaign)
    if junit_xml:
        from hlocheck._reports.junit import junit_report

        save(junit_xml, junit_report(setup, ledger))
    if html:
        from hlocheck._reports.page import html_report

        save(html, html_report(setup, ledger, is_campaign=is_campaign))
    if ledger.entries:
        return 1
    if ledger.tally.modules and not ledger.tally.checked:
        reasons = ledger.tally.why_skipped + ledger.tally.why_undecided
        raise hlo.HloError(f"no module could be checked: {reasons.most_common(1)[0][0]}")
    if setup.against != "none" and ledger.tally.unanswered and not ledger.tally.checked["agreement"]:
        raise hlo.HloError(
            f"{setup.against} answered for no module: {ledger.tally.why_undecided.most_common(1)[0][0]}"
        )
    return 130 if ledger.is_interrupted else 0
