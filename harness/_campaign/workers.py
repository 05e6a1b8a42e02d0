"""Forked workers that take tasks, and call methods of an object in the parent."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from hlocheck import hlo

Task = TypeVar("Task")
_TICK_SECONDS = 0.1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Remote:
    """In a worker, stands for the parent's listener."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            self._pipe.send((method, arguments))
            return self._pipe.recv()

        return call


@dataclass
class _Worker(Generic[Task]):
    process: BaseProcess
    pipe: Connection
    task: Task | None = None
    last_call: tuple[str, tuple[Any, ...]] | None = None


class Pool(Generic[Task]):
    """`make_handler(listener)` runs once in each worker. `on_death(task, last_call)` may return a task to do next."""

    def __init__(
        self,
        jobs: int,
        make_handler: Callable[[Any], Callable[[Task], None]],
        listener: object,
        on_death: Callable[[Task, tuple[str, tuple[Any, ...]] | None], Task | None],
        on_tick: Callable[[], None] = lambda: None,
    ) -> None:
        self._jobs, self._make_handler, self._listener = jobs, make_handler, listener
        self._on_death, self._on_tick = on_death, on_tick
        self._workers: list[_Worker[Task]] = []

    def __enter__(self) -> Pool[Task]:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.pipe.close()
            if worker.task is not None:
                worker.process.terminate()
        for worker in self._workers:
            worker.process.join(1)
            worker.process.kill()
            worker.process.join()

    def run(self, tasks: Iterator[Task]) -> None:
        """Returns when all of them are done."""
        while True:
            while sum(worker.task is not None for worker in self._workers) < self._jobs:
                if (task := next(tasks, None)) is None:
                    break
                self._assign(task)
            busy = {worker.pipe: worker for worker in self._workers if worker.task is not None}
            if not busy:
                return
            ready = wait(list(busy), _TICK_SECONDS)
            for pipe, worker in busy.items():
                if pipe in ready:
                    self._serve(worker)
                elif not worker.process.is_alive():  # Its own children may hold the pipe open.
                    self._replace(worker)
            self._on_tick()

    def _assign(self, task: Task) -> None:
        worker = next((worker for worker in self._workers if worker.task is None), None) or self._start()
        worker.task, worker.last_call = task, None
        with contextlib.suppress(ConnectionError):  # The next read finds it dead.
            worker.pipe.send(task)

    def _start(self) -> _Worker[Task]:
        ours, theirs = multiprocessing.Pipe()
        inherited = [ours, *(worker.pipe for worker in self._workers)]
        process = multiprocessing.get_context("fork").Process(
            target=_work, args=(self._make_handler, theirs, inherited)
        )
        process.start()
        theirs.close()
        self._workers.append(_Worker(process, ours))
        return self._workers[-1]

    def _serve(self, worker: _Worker[Task]) -> None:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            self._replace(worker)
            return
        if isinstance(message, Exception):
            raise message
        if message is None:
            worker.task = None
            return
        worker.last_call = method, arguments = message
        answer = getattr(self._listener, method)(*arguments)
        with contextlib.suppress(ConnectionError):
            worker.pipe.send(answer)

    def _replace(self, worker: _Worker[Task]) -> None:
        assert worker.task is not None
        self._workers.remove(worker)
        worker.process.kill()
        worker.process.join()
        worker.pipe.close()
        if (rest := self._on_death(worker.task, worker.last_call)) is not None:
            self._assign(rest)


def _work(
    make_handler: Callable[[Any], Callable[[Any], None]], pipe: Connection, inherited: list[Connection]
) -> None:
    for other in inherited:
        other.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # Only the parent writes on stdout.
    sys.stdout = sys.stderr = sys.__stderr__
    gc.freeze()  # What the parent imported stays for good, so no collection need look at it.
    handle = make_handler(Remote(pipe))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                handle(task)
                pipe.send(None)
            except hlo.HloError as error:
                pipe.send(hlo.HloError(str(error)))
            except (EOFError, ConnectionError):
                raise
            except Exception:
                traceback.print_exc()
                return  # The parent counts the module as undecided, and goes on with another worker.
