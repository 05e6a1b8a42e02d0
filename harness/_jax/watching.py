"""Runs a user's script in this process, and checks each function that JAX lowers for it."""

from __future__ import annotations

import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import abc, machinery, util
from types import ModuleType
from typing import TYPE_CHECKING, Any
from unittest import mock

from hlocheck._jax.compilers import Compiler, has_gpu
from hlocheck.hlo import HloError

if TYPE_CHECKING:
    from hlocheck._jax.advice import CheckedFunction

Report = Callable[["CheckedFunction"], None]
_JIT = "jax._src.pjit"


def run_watched(
    target: str, arguments: Sequence[str], compiler: Compiler, report: Report, *, is_module: bool
) -> int:
    """Do what `python SCRIPT` or `python -m MODULE` does, and give its exit status."""
    if not has_gpu() and not util.find_spec("libtpu"):
        os.environ.setdefault("JAX_PLATFORMS", "cpu")  # Or JAX reports at length that CUDA does not start.
    sys.argv = [target, *arguments]
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(target)))
    try:
        with _watching(compiler, report):
            if is_module:
                runpy.run_module(target, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(target, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:  # The script is the user's, and may raise anything.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


@contextmanager
def _watching(compiler: Compiler, report: Report) -> Iterator[None]:
    """JAX is not imported early, since a script may set variables that JAX reads as it loads."""
    with ExitStack() as undo:

        def patch(jit: ModuleType) -> None:
            watcher = _Watcher(jit._pjit_lower, compiler, report)
            undo.enter_context(mock.patch.object(jit, "_pjit_lower", watcher))

        if _JIT in sys.modules:
            patch(sys.modules[_JIT])
        else:
            sys.meta_path.insert(0, finder := _AfterImport(patch))
            undo.callback(sys.meta_path.remove, finder)
        yield


class _AfterImport(abc.MetaPathFinder):
    def __init__(self, action: Callable[[ModuleType], None]) -> None:
        self._action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> machinery.ModuleSpec | None:
        spec = machinery.PathFinder.find_spec(name, path) if name == _JIT else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                self._action(module)

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


class _Watcher:
    """Stands in for the one function through which JAX lowers everything, single operations included."""

    def __init__(self, lower: Callable[..., Any], compiler: Compiler, report: Report) -> None:
        self._lower, self._compiler, self._report = lower, compiler, report
        self._seen: dict[int, Any] = {}
        self._lock = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        lowering = self._lower(*args, **kwargs)
        # A function with effects comes here at each call, and gets the same module from JAX's cache.
        module = lowering.stablehlo()
        with self._lock:
            if id(module) not in self._seen:
                self._seen[id(module)] = module
                name = lowering._name.removeprefix("jit(").removesuffix(")")
                self._report(self._check(name, args, kwargs))
        return lowering

    def _check(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> CheckedFunction:
        from hlocheck._jax.advice import CheckedFunction, check_lowered
        from hlocheck._jax.driver import lowering_for

        try:
            with lowering_for(self._compiler) as platforms:
                lowering = self._lower(*args, **kwargs | {"lowering_platforms": platforms})
            return check_lowered(name, lowering, self._compiler)
        except Exception as error:  # The script goes on whatever happens, and the function is not passed.
            cause = str(error) if isinstance(error, HloError) else f"{type(error).__name__}: {error}"
            reason = "It could not be checked: " + cause.partition("\n")[0]
            return CheckedFunction(name, str(self._compiler), self._compiler.version, "unknown", reason)
