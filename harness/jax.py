"""Checks what XLA makes of your JAX functions, for a GPU or a CPU. Needs the extra `gpu`, or `jax` for the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hlocheck._jax import Compiler

Compiler().require()  # Before the imports below, which need JAX.

import jax  # noqa: E402

from hlocheck._jax.advice import CheckedFunction, check_lowered  # noqa: E402
from hlocheck._jax.driver import lowering_for  # noqa: E402

__all__ = ["CheckedFunction", "assert_safe", "check"]


def check(jitted: Callable[..., Any], /, *args: Any, compiler: str = "gpu", **kwargs: Any) -> CheckedFunction:
    """Compile a `jax.jit` function for these arguments, and judge whether any write can spoil a read.

    The arguments are what the function takes, with arrays or `jax.ShapeDtypeStruct`s. Nothing runs, and nothing is
    donated. `compiler` is `cpu`, `gpu` or `gpu:DEVICE`; no GPU is needed. Raises `hlo.HloError` if that compiler is
    not installed, and JAX's own error if the function cannot be traced.
    """
    (chosen := Compiler.named(compiler)).require()
    traceable: Any = jitted if hasattr(jitted, "trace") else jax.jit(jitted)
    traced = traceable.trace(*args, **kwargs)
    with lowering_for(chosen) as platforms:
        lowered = traced.lower(lowering_platforms=platforms)
    return check_lowered(getattr(jitted, "__name__", "the function"), lowered, chosen)


def assert_safe(jitted: Callable[..., Any], /, *args: Any, compiler: str = "gpu", **kwargs: Any) -> None:
    """Raise `AssertionError`, with the whole answer, unless `check` says safe. Unknown does not pass."""
    __tracebackhide__ = True
    checked = check(jitted, *args, compiler=compiler, **kwargs)
    if checked.status != "safe":
        raise AssertionError(str(checked))
