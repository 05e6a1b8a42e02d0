"""An analysis as a pytest test for each property and shard."""

import warnings
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import pytest

from hlocheck import hlo
from hlocheck._campaign.findings import Saved, headline
from hlocheck._campaign.hunter import Hunter
from hlocheck._campaign.ledger import Ledger
from hlocheck._campaign.setup import PROFILES, Budget, Setup, read_shard
from hlocheck._campaign.shrinking import Shrinker
from hlocheck._modules.sources import batches
from hlocheck._properties.checker import Checker, chosen, subject_for
from hlocheck._properties.subject import Subject
from hlocheck._pytest.plugin import settings_of
from hlocheck._registry import DEFAULT_TIMEOUT
from hlocheck._reports.summary import sentence
from hlocheck._reports.terminal import finding_lines

_MOST_UNDECIDED = 0.01


def suite(
    analysis: object, *, against: object = "reference", properties: Collection[str] | None = None
) -> Callable[..., None]:
    """A test function: bind it to a name that starts with `test`. The arguments are those of `check`."""
    names = chosen(properties)
    setup = Setup(_name_of(analysis), _name_of(against))

    @cache
    def subjects(patience: float) -> tuple[Subject, Subject | None]:
        timeout = DEFAULT_TIMEOUT * patience
        return subject_for(analysis, timeout), None if setup.against == "none" else subject_for(
            against, timeout
        )

    @pytest.mark.parametrize("hlocheck_property", names)
    def test(request: pytest.FixtureRequest, hlocheck_property: str, hlocheck_shard: tuple[int, int]) -> None:
        def make_checker(patience: float) -> Checker:
            return Checker(*subjects(patience), (hlocheck_property,))

        budget = _budget(request.config, hlocheck_shard, len(names))
        out = Path(request.config.getoption("hlocheck_out"))
        ledger = Ledger(budget, out, lambda path: setup.command("test", path))
        ledger.store = lambda path, text: _tell_controller(request.node, name=path.name, text=text)
        hunter = Hunter(Shrinker(make_checker(1), make_checker), budget, ledger)

        settings = settings_of(request.config)
        for path, text in settings["known"].items():
            hunter.replay(Saved(Path(path), text), is_known=True)
        known = [str(entry.path) for entry in ledger.known]
        _tell_controller(request.node, known=known, fixed=list(map(str, ledger.fixed)))
        for saved in _readable(settings["saved"], out) if hlocheck_shard[0] == 0 else ():
            hunter.replay(saved, is_known=False)
        for numbers in takewhile(lambda _: not ledger.is_over(), batches(budget)):
            hunter.hunt(numbers)
        _conclude(ledger, hlocheck_property)

    return test


def _name_of(analysis: object) -> str:
    if analysis is None or isinstance(analysis, str):
        return analysis or "none"
    kind = analysis if isinstance(analysis, type) else type(analysis)
    return f"{kind.__module__}:{kind.__qualname__}"


def _budget(config: pytest.Config, shard: tuple[int, int], properties: int) -> Budget:
    """A profile's time is for the whole suite, and its count of modules for each property."""
    _, seconds, examples = PROFILES[config.getoption("hlocheck_profile")]
    if config.getoption("hlocheck_examples") is not None:
        seconds, examples = None, config.getoption("hlocheck_examples")
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    job, jobs = read_shard(config.getoption("hlocheck_shard"))
    share = job + jobs * shard[0], jobs * shard[1]
    seconds = seconds and seconds / properties * workers / shard[1]
    return Budget(settings_of(config)["seed"], seconds, examples, share, fail_fast=True)


def _readable(files: dict[str, bytes], out: Path) -> Iterator[Saved]:
    for name, content in files.items():
        try:
            saved = Saved(out / name, content.decode("utf-8-sig"))
            saved.module()
        except (hlo.HloError, UnicodeDecodeError) as error:
            warnings.warn(f"{out / name} is not replayed: {error}", stacklevel=1)
        else:
            yield saved


def _tell_controller(item: pytest.Item, **news: Any) -> None:
    """xdist sends a report on at once, and a passed set-up adds to no count."""
    report = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "setup", hlocheck_news=news)
    item.ihook.pytest_runtest_logreport(report=report)


def _conclude(ledger: Ledger, name: str) -> None:
    tally = ledger.tally
    reports = [
        "\n".join([headline(entry.finding), *finding_lines(entry.finding, ledger.replay_command(entry.path))])
        for entry in ledger.entries
    ]
    if reports:
        pytest.fail("\n\n".join(reports), pytrace=False)
    if tally.undecided:
        doubt = f"{sentence(ledger)} {tally.why_undecided.most_common(1)[0][0]}"
        if tally.share(tally.undecided) > _MOST_UNDECIDED:
            pytest.fail(f"Undecided is not a pass. {doubt}", pytrace=False)
        warnings.warn(doubt, stacklevel=1)
    if not tally.checked[name]:
        pytest.skip(f"{name} was not checked: {next(iter(tally.why_skipped), 'this shard has no module')}")
