"""What `check`, `copies` and `explain` share."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from hlocheck import hlo
from hlocheck._cli.shared import note, print_json, report_bad_file, say
from hlocheck._dumps import Dump, Sources, find_dumps
from hlocheck._progress import Progress
from hlocheck.oracles import Witness

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="FILE_OR_DIR...")
_SECONDS_BETWEEN_TICKS = 0.25


class Display:
    """Shows progress while the judge is busy, and keeps it clear of what is printed."""

    def __init__(self) -> None:
        self.status = ""
        self.share: float | None = None
        self._progress = Progress()
        self._lock = threading.Lock()
        self._is_over = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> "Display":
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._ticker.join()
        self._progress.clear()

    @contextmanager
    def printing(self) -> Iterator[None]:
        with self._lock:
            self._progress.clear()
            yield

    def _tick(self) -> None:
        while not self._is_over.wait(_SECONDS_BETWEEN_TICKS):
            with self._lock:
                self._progress.update(self.status, self.share)


def for_each_dump(
    paths: Sequence[str], report: Callable[[Dump], dict[str, Any] | Iterable[str]], verb: str, as_json: bool
) -> bool:
    """Print each dump's report, which is JSON data or lines. Returns whether all could be read.

    A bad one gets its message, and the rest go on.
    """
    found = [dump for path in paths for dump in _dumps_or_error(path)]
    all_read = True
    with Display() as display:
        for number, dump in enumerate(found):
            try:
                if isinstance(dump, hlo.HloError):
                    raise dump
                display.status = f"{verb} {dump.path.name}" + f", {number + 1} of {len(found)}" * (
                    len(found) > 1
                )
                display.share = number / len(found) if len(found) > 1 else None
                result = report(dump)
                text = "" if isinstance(result, dict) else "\n  ".join(map(_printable, result))
                with display.printing():
                    print_json(result) if as_json else say(text)
            except hlo.HloError as error:
                all_read = False
                with display.printing():
                    report_bad_file(error, as_json)
    return all_read


def _dumps_or_error(path: str) -> Sequence[Dump | hlo.HloError]:
    try:
        dumps = find_dumps(path, with_pieces=True)
    except hlo.HloError as error:
        return [error]
    if pieces := [dump for dump in dumps if dump.stage == "piece"]:
        which = f"{len(pieces)}, such as {pieces[0].path.name}" if len(pieces) > 1 else pieces[0].path.name
        note(
            _printable(
                f"{path}: note: passed over what the compiler dumped on the side of a program: {which}"
            )
        )
    return [dump for dump in dumps if dump.stage != "piece"]


def _printable(line: str) -> str:
    return line if line.isprintable() else "".join(c if c.isprintable() else " " for c in line)


def witness_json(witness: Witness, sources: Sources) -> dict[str, Any]:
    kind = witness.kind
    return {"kind": kind, "text": witness.text, "parts": [part.to_json() for part in sources.parts(witness)]}


def witness_lines(witness: Witness, sources: Sources) -> list[str]:
    """A sentence a line, then the instructions with their source lines."""
    sentences = re.split(r"(?<=[^.]\.) ", witness.text)
    return [*sentences, *(f"  {part}" for part in sources.parts(witness))]
