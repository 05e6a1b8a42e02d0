"""hlocheck test"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hlocheck import hlo
from hlocheck._campaign.campaign import WORKER_DIED
from hlocheck._campaign.findings import Finding
from hlocheck._campaign.ledger import Entry, Ledger
from hlocheck._campaign.setup import Budget, Setup, patience_for
from hlocheck._campaign.tally import Tally
from hlocheck._campaign.workers import Pool
from hlocheck._cli import running
from hlocheck._cli.shared import json_option, note, read_module, report_bad_file
from hlocheck._reports.progress import live_progress


@click.command("test")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@running.setup_options
@running.jobs_option
@running.junit_option
@running.html_option
@json_option
def command(
    files: tuple[str, ...], setup: Setup, jobs: int, junit_xml: Path | None, html: Path | None, as_json: bool
) -> None:
    """Check an analysis on each FILE: HLO text, that gzipped, or a saved finding."""
    usual = setup.checker()

    def make_handler(results: Any) -> Callable[[str], None]:
        def check(path: str) -> None:
            try:
                module = read_module(path, keeps_shared=True)
            except hlo.HloError as error:
                results.unreadable(str(error))
                return
            patience = patience_for(module)
            outcome = (usual if patience == 1 else setup.checker(patience)).check(module, is_thorough=True)
            found = (
                Finding.of(module, outcome.failures, f"in {path}", is_shrunk=True)
                if outcome.failures
                else None
            )
            results.tested(path, Tally.of(module, outcome), found)

        return check

    ledger = Ledger(Budget(0, examples=len(files)), None, lambda path: setup.command("test", path))
    results = _Results(ledger, as_json)
    try:
        with (
            live_progress(ledger) as refresh,
            Pool(jobs, make_handler, results, results.died, refresh) as pool,
        ):
            pool.run(iter(files))
    except KeyboardInterrupt:
        ledger.is_interrupted = True
    ledger.end()
    places = {Path(path): place for place, path in enumerate(files)}
    ledger.entries.sort(key=lambda entry: places[entry.path])
    code = running.conclude(setup, ledger, is_campaign=False, as_json=as_json, junit_xml=junit_xml, html=html)
    raise SystemExit(2 if results.has_bad_file else code)


class _Results:
    def __init__(self, ledger: Ledger, as_json: bool) -> None:
        self._ledger, self._as_json = ledger, as_json
        self.has_bad_file = False

    def unreadable(self, message: str) -> None:
        self.has_bad_file = True
        report_bad_file(hlo.HloError(message), self._as_json)

    def tested(self, path: str, tally: Tally, finding: Finding | None) -> None:
        self._ledger.tally.add(tally)
        for verdict, reasons in (("undecided", tally.why_undecided), ("skipped", tally.why_skipped)):
            for reason in reasons:
                note(f"{path}: {verdict}: {reason}")
        if finding:
            self._ledger.entries.append(
                Entry(finding, Path(path), self._ledger.seconds, self._ledger.tally.modules)
            )

    def died(self, path: str, _last_call: object) -> None:
        self.tested(path, Tally(modules=1, undecided=1, why_undecided=Counter([WORKER_DIED])), None)
