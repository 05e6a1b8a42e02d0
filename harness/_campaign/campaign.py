"""A whole campaign: known findings, then saved ones, then generated modules, on many cores."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from hlocheck import hlo
from hlocheck._campaign.findings import Saved
from hlocheck._campaign.hunter import Hunter
from hlocheck._campaign.ledger import Ledger
from hlocheck._campaign.setup import Setup
from hlocheck._campaign.shrinking import Shrinker
from hlocheck._campaign.tally import Tally
from hlocheck._campaign.workers import Pool
from hlocheck._modules.sources import batches

_Task = range | tuple[Saved, bool]
WORKER_DIED = "a worker of hlocheck died"


def run_campaign(
    setup: Setup,
    ledger: Ledger,
    *,
    jobs: int,
    known: Sequence[Saved] = (),
    saved: Sequence[Saved] = (),
    starts: Sequence[hlo.Module] = (),
    on_tick: Callable[[], None] = lambda: None,
) -> None:
    """The results are in `ledger`, whose budget bounds the run. Ctrl-C ends it early, and is recorded there."""
    shrinker = Shrinker(setup.checker(), setup.checker)

    def make_handler(listener: Any) -> Callable[[_Task], None]:
        hunter = Hunter(shrinker, ledger.budget, listener, starts)
        return lambda task: hunter.hunt(task) if isinstance(task, range) else hunter.replay(*task)

    counter = _Counted(ledger)
    try:
        with Pool(jobs, make_handler, counter, counter.rest_after_death, on_tick) as pool:
            pool.run((finding, True) for finding in known)
            pool.run((finding, False) for finding in saved)
            pool.run(takewhile(lambda _: not ledger.is_over(), batches(ledger.budget)))
    except KeyboardInterrupt:
        ledger.is_interrupted = True
    ledger.end()


class _Counted:
    """The ledger, and which modules it has heard of, so that a worker's death costs only the one it was at."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._done: set[int] = set()

    def __getattr__(self, method: str) -> Any:
        return getattr(self._ledger, method)

    def checked(self, number: int, tally: Tally) -> None:
        self._done.add(number)
        self._ledger.checked(number, tally)

    def rest_after_death(self, task: _Task, last_call: tuple[str, tuple[Any, ...]] | None) -> _Task | None:
        if not isinstance(task, range):
            self._ledger.tally.add(
                Tally(undecided=1, why_undecided=Counter([f"{WORKER_DIED} on {task[0].path}"]))
            )
            return None
        rest = [number for number in task if number not in self._done]
        was_shrinking = (
            last_call is not None and last_call[0] == "sighted"
        )  # That sighting is on disk already.
        if rest and not was_shrinking:
            self.checked(rest.pop(0), Tally(modules=1, undecided=1, why_undecided=Counter([WORKER_DIED])))
        return range(rest[0], task.stop) if rest else None
