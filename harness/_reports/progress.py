"""Live progress on stderr: a bar on a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from hlocheck._campaign.findings import headline
from hlocheck._campaign.ledger import Entry, Ledger
from hlocheck._reports.summary import counted

_SECONDS_BETWEEN_FRAMES = 0.2
_SECONDS_BETWEEN_LINES = 15.0


@contextmanager
def live_progress(ledger: Ledger) -> Iterator[Callable[[], None]]:
    """Gives a function to call often. There is no thread, because workers are forked meanwhile."""
    console = Console(stderr=True, highlight=False)
    columns = BarColumn(24), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    bar = Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task("starting", total=1)
    interval = _SECONDS_BETWEEN_FRAMES if console.is_terminal else _SECONDS_BETWEEN_LINES
    shown_at = 0.0

    def refresh() -> None:
        nonlocal shown_at
        if ledger.seconds - shown_at >= interval:
            shown_at = ledger.seconds
            bar.update(task, completed=_share_done(ledger), description=_status(ledger), refresh=True)
            if not console.is_terminal:
                console.print(Text(f"{shown_at:.0f} s: {_status(ledger)}"), soft_wrap=True)

    def announce(entry: Entry) -> None:
        console.print(
            Text(f"Found after {entry.seconds:.1f} s: {headline(entry.finding)}", "red"), soft_wrap=True
        )

    ledger.on_finding = announce
    if not console.is_terminal:
        yield refresh
        return
    with bar:
        yield refresh


def _share_done(ledger: Ledger) -> float:
    budget = ledger.budget
    of_time = ledger.seconds / budget.seconds if budget.seconds else 0
    return max(of_time, ledger.tally.modules * budget.shard[1] / budget.examples if budget.examples else 0)


def _status(ledger: Ledger) -> str:
    tally = ledger.tally
    shrinking = ", shrinking" * any(not entry.finding.is_shrunk for entry in ledger.entries)
    modules = f"{counted(tally.modules, 'module')} ({tally.modules / ledger.seconds:.0f}/s)"
    return f"{modules}, {counted(len(ledger.entries), 'finding')}, {tally.undecided:,} undecided{shrinking}"
