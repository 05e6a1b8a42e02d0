"""Standard output and error that cannot change how a command ends."""

import io
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_FEWEST_COLUMNS = 20


class _Forgiving(io.FileIO):
    """Drops what no one reads any more, so that the command goes on to its files and its exit code."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # Or the flush at exit would fail again.
            if not isinstance(error, BrokenPipeError) and self.fileno() == 1:
                raise
            return memoryview(data).nbytes


def harden_streams() -> None:
    """Survive a closed pipe, an encoding that lacks a character, and a terminal that claims to have no width."""
    for name, number in (("stdout", 1), ("stderr", 2)):
        stream = getattr(sys, name)
        if stream is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
        if stream is getattr(sys, f"__{name}__"):
            raw = io.BufferedWriter(_Forgiving(number, "w", closefd=False))
            encoding, by_line = stream.encoding if stream else "utf-8", number == 2 or raw.isatty()
            setattr(sys, name, io.TextIOWrapper(raw, encoding, "backslashreplace", line_buffering=by_line))
    if (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns) < _FEWEST_COLUMNS:
        del os.environ["COLUMNS"]
