"""A long-lived child process that answers one line of JSON to each line that it is sent."""

import contextlib
import ctypes
import json
import os
import selectors
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from hlocheck import hlo
from hlocheck._adapters.errors import Crashed, TimedOut

MAX_LINE_BYTES = 256 << 20
_STDERR_TAIL_BYTES = 2000
_EXIT_GRACE_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


class Child:
    """Starts on the first question, and again on the first after any failure."""

    def __init__(self, argv: Sequence[str]) -> None:
        if not argv:
            raise hlo.HloError("exec: needs a command, as in exec:./my_analysis")
        self.argv = list(argv)
        self._running: _Running | None = None

    def ask(self, text: str, timeout: float, prefix: str = "") -> dict[str, Any]:
        """Put `text` in a file, send `prefix` and the file's path, and return the object that comes back."""
        with tempfile.NamedTemporaryFile(prefix="hlocheck-", suffix=".hlo") as file:
            file.write(text.encode())
            file.flush()
            if self._running is None or not self._running.is_idle():
                self.stop()
                self._running = _Running(self.argv)
            try:
                return _as_object(self._running.exchange(os.fsencode(prefix + file.name), timeout))
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self._running is not None:
            self._running.stop()
            self._running = None


def _as_object(line: bytes) -> dict[str, Any]:
    try:
        answer = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        start = line[:200].decode(errors="replace")
        raise hlo.MalformedFacts(f"the answer is not a JSON object on one line\nit begins {start!r}")
    return answer


class _Running:
    def __init__(self, argv: list[str]) -> None:
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                argv, 0, None, pipe, pipe, pipe, preexec_fn=_die_with_parent(), start_new_session=True
            )
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise hlo.HloError(f"cannot start {shlex.join(argv)}: {reason}") from error
        self._owner = os.getpid()
        self._stdin, self._stdout, self._stderr = (stream.fileno() for stream in _streams(self._process))
        self._selector = selectors.PollSelector()
        self._selector.register(self._stdout, selectors.EVENT_READ)
        self._selector.register(self._stderr, selectors.EVENT_READ)
        os.set_blocking(self._stdin, False)
        self._output, self._errors = bytearray(), b""
        self._has_line = self._has_ended = False
        self.stop = weakref.finalize(self, _kill, self._process, self._owner)

    def is_idle(self) -> bool:
        """False if it is gone or has spoken unasked, or if we are a fork of the process that started it."""
        if os.getpid() != self._owner:
            return False
        self._read(0)
        return not self._has_ended and not self._output

    def exchange(self, request: bytes, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        self._errors = b""
        # A child that is dead or does not read is told apart below, by what it does next.
        with contextlib.suppress(BrokenPipeError, BlockingIOError):
            os.write(self._stdin, request + b"\n")
        while not self._has_line:
            if len(self._output) > MAX_LINE_BYTES:
                raise hlo.MalformedFacts(f"the answer is longer than {MAX_LINE_BYTES >> 20} MiB")
            if self._has_ended:
                raise Crashed(self._with_stderr(self._how_it_ended()))
            if (remaining := deadline - time.monotonic()) <= 0:
                raise TimedOut(self._with_stderr(f"no answer within {timeout:g} s"))
            # A dead child's own children can hold its pipes open, so silence is not enough to go by.
            if not self._read(min(remaining, _LONGEST_WAIT_SECONDS)) and self._process.poll() is not None:
                self._has_ended = not self._read(0)
        line, _, rest = self._output.partition(b"\n")
        self._output, self._has_line = rest.lstrip(), False
        return bytes(line)

    def _read(self, timeout: float) -> bool:
        """Take in what either stream has, and say whether one had anything."""
        ready = self._selector.select(timeout)
        for key, _ in ready:
            chunk = os.read(key.fd, 1 << 16)
            if not chunk:
                self._selector.unregister(key.fd)
                self._has_ended |= key.fd == self._stdout
            elif key.fd == self._stderr:
                self._errors = (self._errors + chunk)[-_STDERR_TAIL_BYTES:]
            else:
                chunk = chunk if self._output else chunk.lstrip()
                self._output += chunk
                self._has_line |= b"\n" in chunk
        return bool(ready)

    def _how_it_ended(self) -> str:
        try:
            status = self._process.wait(_EXIT_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "the process closed its output without answering"
        if status < 0:
            return f"the process died on signal {-status} ({signal.strsignal(-status)})"
        return f"the process exited with status {status} without answering"

    def _with_stderr(self, headline: str) -> str:
        self._read(0)
        tail = self._errors.decode(errors="replace").strip()
        return f"{headline}\nits stderr ends:\n{tail}" if tail else headline


def _streams(process: subprocess.Popen[bytes]) -> list[Any]:
    return [process.stdin, process.stdout, process.stderr]


def _kill(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for stream in _streams(process):
        stream.close()


def _die_with_parent() -> Callable[[], object] | None:
    """A hook that keeps a spinning child from outliving a worker that is killed."""
    # Linux sends the signal when the starting *thread* ends, which only suits the main one.
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
