"""hlocheck fuzz"""

import tempfile
from pathlib import Path

import click

from hlocheck import hlo
from hlocheck._campaign.baseline import read_baseline
from hlocheck._campaign.campaign import run_campaign
from hlocheck._campaign.findings import Saved
from hlocheck._campaign.ledger import Ledger
from hlocheck._campaign.setup import PROFILES, Budget, Setup, fresh_seed, read_shard
from hlocheck._cli import running
from hlocheck._cli.shared import json_option, note, read_module
from hlocheck._reports.progress import live_progress
from hlocheck.hlo._text.files import read_text

_DEFAULT_SECONDS = 60.0


@click.command("fuzz")
@running.setup_options
@click.option(
    "--time",
    "seconds",
    type=running.SECONDS,
    metavar="S",
    help="Stop after this many seconds.  [default: 60, unless --examples or --profile is given]",
)
@click.option("--examples", type=click.IntRange(0), metavar="N", help="Stop after this many modules.")
@click.option(
    "--seed", type=int, metavar="N", help="The same seed gives the same modules.  [default: a fresh one]"
)
@click.option(
    "--profile",
    type=click.Choice(list(PROFILES)),
    help="quick: 300 modules of seed 0. nightly: 30 minutes, and soak: 8 hours, of a fresh seed.",
)
@click.option(
    "--shard",
    default="1/1",
    metavar="I/N",
    help="Check only the I-th of N shares of the modules.",
)
@running.jobs_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="findings",
    show_default=True,
    metavar="DIR",
    help="Where findings are saved, and replayed from first.",
)
@click.option(
    "--baseline",
    "baselines",
    multiple=True,
    metavar="DIR",
    help="Known findings, which do not fail the run: a folder of them, or xla-2.21; repeatable.",
)
@running.from_option
@click.option("--fail-fast", is_flag=True, help="Stop at the first finding.")
@click.option(
    "--shrink-time",
    type=running.SECONDS,
    default=Budget.shrink_seconds,
    show_default=True,
    metavar="S",
    help="The most seconds to spend shrinking a finding.",
)
@running.junit_option
@running.html_option
@json_option
def command(
    setup: Setup,
    seconds: float | None,
    examples: int | None,
    seed: int | None,
    profile: str | None,
    shard: str,
    jobs: int,
    out: Path,
    baselines: tuple[str, ...],
    starts: tuple[str, ...],
    fail_fast: bool,
    shrink_time: float,
    junit_xml: Path | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Check an analysis on generated modules, against another analysis and the oracle."""
    profile_seed, profile_seconds, profile_examples = PROFILES.get(
        profile or "", (None, _DEFAULT_SECONDS, None)
    )
    if seconds is None and examples is None:
        seconds, examples = profile_seconds, profile_examples
    seed = next(choice for choice in (seed, profile_seed, fresh_seed()) if choice is not None)
    budget = Budget(seed, seconds, examples, read_shard(shard), shrink_time, fail_fast)
    known = [saved for name in baselines for saved in read_baseline(name)]
    modules = [read_module(path) for path in starts]
    _require_writable(out)
    setup.checker()  # Builds what needs building, before the clock starts.

    against = "the oracle" if setup.against == "none" else f"{setup.against} and the oracle"
    note(f"Checking {setup.analysis} against {against}, with seed {seed}, on {jobs} core{'s' * (jobs > 1)}.")
    ledger = Ledger(budget, out, lambda path: setup.command("test", path), jobs)
    with live_progress(ledger) as refresh:
        run_campaign(
            setup, ledger, jobs=jobs, known=known, saved=_readable(out), starts=modules, on_tick=refresh
        )
    raise SystemExit(
        running.conclude(setup, ledger, is_campaign=True, as_json=as_json, junit_xml=junit_xml, html=html)
    )


def _require_writable(out: Path) -> None:
    """Better now than when the first finding is lost."""
    folder = next(path for path in (out, *out.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise hlo.HloError(f"cannot save findings in {out}: {error.strerror}") from None


def _readable(folder: Path) -> list[Saved]:
    """A damaged file is left as it is, and does not stop the run."""
    found = []
    for path in sorted(folder.glob("*.hlo")):
        try:
            saved = Saved(path, read_text(path))
            saved.module()
            found.append(saved)
        except hlo.HloError as error:
            note(f"{error}\n  This saved finding is not replayed.")
    return found
