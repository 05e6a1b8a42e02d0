"""A user's Python analysis. The command line runs it in a child, so that its death costs one module."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from hlocheck import hlo
from hlocheck._processes import Crashed, TimedOut


def as_analysis(thing: object, name: str) -> hlo.Analysis:
    """An analysis, or a class of one that takes no arguments."""
    analysis = thing() if isinstance(thing, type) else thing
    if not isinstance(analysis, hlo.Analysis):
        raise hlo.HloError(f"{name} is not an analysis: it needs a method facts(module, request)")
    return analysis


def crash_from(error: BaseException) -> Crashed:
    frames = traceback.extract_tb(error.__traceback__)
    details = "".join(traceback.format_list(frames[-3:]) + traceback.format_exception_only(error))
    return Crashed(f"{type(error).__name__} in {frames[-1].name}\n{details.rstrip()}")


def as_facts(answer: object) -> hlo.Facts:
    return answer if isinstance(answer, hlo.Facts) else hlo.Facts.from_json(answer)


def isolated(name: str, timeout: float) -> hlo.Analysis:
    """`package.module:attribute`, looked for in the current folder too."""
    module_name, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        with contextlib.redirect_stdout(sys.stderr):
            analysis = as_analysis(getattr(importlib.import_module(module_name), attribute), name)
    except hlo.HloError:
        raise
    except Exception as error:
        raise hlo.HloError(f"cannot load the analysis {name}: {type(error).__name__}: {error}") from None
    return _Isolated(analysis, timeout)


class _Isolated:
    def __init__(self, analysis: hlo.Analysis, timeout: float) -> None:
        self._analysis, self._timeout = analysis, timeout
        self._child: tuple[int, BaseProcess, Connection] | None = None
        if isinstance(analysis, hlo.InsertsCopies):
            self.insert_copies = lambda module: hlo.parse(self._ask(module, None))
        if isinstance(analysis, hlo.FollowsEdits):
            self.follow = analysis.follow  # A follower must see the very objects that are edited.

    def facts(self, module: hlo.Module, request: hlo.Request) -> hlo.Facts:
        return as_facts(self._ask(module, request))

    def _ask(self, module: hlo.Module, request: hlo.Request | None) -> Any:
        child, pipe = self._running()
        try:
            pipe.send((hlo.to_text(module), request))
            if not pipe.poll(self._timeout):
                raise TimedOut(f"no answer within {self._timeout:g} s")
            answer = pipe.recv()
        except BaseException as error:
            self._child = None
            if isinstance(error, EOFError | ConnectionError):
                child.join(1)
            child.kill()
            child.join()
            if isinstance(error, EOFError | ConnectionError):
                raise Crashed(f"the process died without answering (status {child.exitcode})") from None
            raise
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _running(self) -> tuple[BaseProcess, Connection]:
        if self._child is None or self._child[0] != os.getpid():
            ours, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("fork")
            child = context.Process(
                target=_serve, args=(self._analysis, theirs, ours, self._timeout), daemon=True
            )
            child.start()
            theirs.close()
            self._child = os.getpid(), child, ours
        return self._child[1:]


def _serve(analysis: Any, pipe: Connection, parents_end: Connection, timeout: float) -> None:
    parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    os.dup2(2, 1)  # Its prints must not mix with our JSON.
    sys.stdout = sys.stderr
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            text, request = pipe.recv()
            signal.setitimer(signal.ITIMER_REAL, 2 * timeout)  # Ends a hang even if the parent is gone.
            try:
                module = hlo.parse(text)
                pipe.send(
                    analysis.facts(module, request)
                    if request
                    else hlo.to_text(analysis.insert_copies(module))
                )
            except (hlo.Unsupported, hlo.MalformedFacts) as error:
                pipe.send(error)
            except Exception as error:
                pipe.send(crash_from(error))
            signal.setitimer(signal.ITIMER_REAL, 0)
