"""Limits on a call into code that may hang, or take its process with it.

The call runs in the caller's process, under an alarm. A worker also leaves word of the call in memory that it shares
with its pool, which can then stop a call that ignores the alarm, and knows whom to blame for a death. A careful
worker first rehearses each call in a fork, and so survives it.
"""

import mmap
import pickle
import signal
import struct
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from hlocheck._processes.child import Child, Crashed, TimedOut

_T = TypeVar("_T")
_CALL = struct.Struct("d250p")  # When the call is overdue, and who was called.
_SECONDS_TO_HEED_THE_ALARM = 1.0


class Watch:
    """The guarded call that a worker is in, as its pool sees it. Make it before the fork."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _CALL.size)
        self.is_careful = False

    def adopt(self) -> None:
        """Record this process's calls from now on."""
        global _watch
        _watch = self

    def record(self, callee: str = "", overdue_at: float = 0.0) -> None:
        _CALL.pack_into(self._memory, 0, overdue_at, callee.encode(errors="replace"))

    @property
    def callee(self) -> str:
        name: bytes = _CALL.unpack_from(self._memory)[1]
        return name.decode(errors="replace")

    @property
    def is_overdue(self) -> bool:
        return bool(0 < _CALL.unpack_from(self._memory)[0] < time.monotonic())


_watch = Watch()


class _Alarm(BaseException):
    """Not an `Exception`, which the callee might swallow."""


def _ring(*_: object) -> None:
    raise _Alarm


def guarded(question: Callable[[], _T], seconds: float, callee: str) -> _T:
    """The answer to `question`. Raises `TimedOut` after `seconds`, and in a careful worker `Crashed` too."""
    if _watch.is_careful:
        in_fork(lambda: _rehearse(question), seconds)
    if threading.current_thread() is not threading.main_thread():
        return question()  # Only the main thread hears an alarm.
    _watch.record(callee, time.monotonic() + seconds + _SECONDS_TO_HEED_THE_ALARM)
    handler = signal.signal(signal.SIGALRM, _ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        try:
            return question()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Alarm:
        raise TimedOut(f"no answer within {seconds:g} s") from None
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
        _watch.record()


def _rehearse(question: Callable[[], object]) -> None:
    with suppress(BaseException):  # The real call will raise it again.
        question()


def in_fork(question: Callable[[], _T], seconds: float) -> _T:
    """The answer to `question`, or its exception, from a copy of this process. Raises `Crashed` or `TimedOut`."""

    def work() -> None:
        Watch().adopt()
        file = Path(tempfile.gettempdir(), "answer")
        try:
            file.write_bytes(pickle.dumps((question(), None)))
        except Exception as error:
            file.write_bytes(pickle.dumps((None, error)))

    with Child.fork(work) as child:
        if (status := child.wait(seconds)) is None:
            raise TimedOut(f"no answer within {seconds:g} s")
        if status or not (child.folder / "answer").exists():
            raise Crashed(child.how_it_ended())
        result: tuple[_T, Exception | None] = pickle.loads((child.folder / "answer").read_bytes())
    if result[1] is not None:
        raise result[1]
    return result[0]
