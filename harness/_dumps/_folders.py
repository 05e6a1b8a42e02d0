"""The compiled modules among the files of `--xla_dump_to`.

XLA names a file `[TIME.]module_NUMBER[.NAME].SUFFIX`. The suffix of a compiled module is
`[cpu_|sm_8.0_gpu_|...]after_optimizations.txt`, and that of a per-pass dump `STEP.PIPELINE.after_A.before_B.txt`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hlocheck.hlo import HloError

_TEXT = r"\.(?:txt|hlo)(?:\.gz)?"
_NUMBER = re.compile(r"(?:^|\.)module_(\d+)\.")
_COMPILED = re.compile(rf"(?P<stem>.*after_optimizations(?:_after_buffer_assignment)?){_TEXT}")
_PASS = re.compile(rf"(?P<module>.*)\.(?P<step>\d{{4,9}})\.(?:.*?\.)??after_(?P<after>.+)\.before_.+{_TEXT}")
_LOOSE = (".hlo", ".hlo.gz")


class PassDump(NamedTuple):
    step: int
    after: str
    path: Path


class Dump(NamedTuple):
    """A module's file and those that go with it. If it is not `is_finished`, the file is the last of `passes`."""

    path: Path
    assignment: Path | None = None
    live_ranges: Path | None = None
    passes: tuple[PassDump, ...] = ()
    is_finished: bool = True


def find_dumps(path: str | os.PathLike[str]) -> list[Dump]:
    """A file as it is. In a folder and below, XLA's compiled modules, or else the files named `*.hlo`."""
    given = Path(path)
    try:
        if not given.is_dir():
            is_compiled = _COMPILED.fullmatch(given.name) and given.is_file()
            beside = _dumps_among(given.parent, os.listdir(given.parent)) if is_compiled else []
            return [next((dump for dump in beside if dump.path == given), Dump(given))]
        found = list(_search(given, takes_loose=True))
    except OSError as error:
        raise HloError(f"{error.filename}: error: cannot read the folder: {error.strerror}") from None
    if not found:
        raise HloError(
            f"{given}: error: no compiled module here: no file is named *after_optimizations.txt or *.hlo\n"
            "  Run with XLA_FLAGS=--xla_dump_to=FOLDER. A program from a compilation cache is not dumped."
        )
    return found


def _search(folder: Path, *, takes_loose: bool) -> Iterator[Dump]:
    entries = sorted(folder.iterdir())
    names = [entry.name for entry in entries if not entry.is_dir() and not entry.name.startswith(".")]
    yield from (dumps := _dumps_among(folder, names))
    takes_loose = takes_loose and not dumps and not any(map(_NUMBER.search, names))
    if takes_loose:
        yield from (Dump(folder / name) for name in names if name.endswith(_LOOSE))
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink() and not entry.name.startswith("."):
            yield from _search(entry, takes_loose=takes_loose)


def _dumps_among(folder: Path, files: Iterable[str]) -> list[Dump]:
    names = set(files)
    passes: dict[str, list[PassDump]] = {}
    compiled: dict[str, str] = {}
    for name in sorted(names):
        if match := _PASS.fullmatch(name):
            dump = PassDump(int(match["step"]), match["after"], folder / name)
            passes.setdefault(_without_time(match["module"]), []).append(dump)
        elif match := _COMPILED.fullmatch(name):
            compiled[name] = match["stem"]

    def beside(stem: str, kind: str) -> Path | None:
        spellings = (f"{stem}-{kind}.txt", f"{stem}-{kind}.txt.gz")
        return next((folder / name for name in spellings if name in names), None)

    dumps, unfinished = [], dict(passes)
    for name, stem in compiled.items():
        module = next((module for module in passes if _without_time(name).startswith(module + ".")), "")
        unfinished.pop(module, None)
        steps = tuple(sorted(passes.get(module, ())))
        dumps.append(
            Dump(folder / name, beside(stem, "buffer-assignment"), beside(stem, "live-range"), steps)
        )
    dumps += [Dump(max(s).path, passes=tuple(sorted(s)), is_finished=False) for s in unfinished.values()]
    return sorted(dumps, key=lambda dump: dump.path)


def _without_time(name: str) -> str:
    return re.sub(r"^\d+\.(?=module_)", "", name)
