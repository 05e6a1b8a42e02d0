# Compiler: gpu:h100
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray


def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
    u, v = state
    v = v + 0.1 * (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) - 2 * u)
    return u.at[1:-1].add(0.1 * v[1:-1]), v


def program(u: Array, v: Array) -> tuple[Array, Array]:
    u, v = lax.fori_loop(0, 10, step, (u, v))
    return u, v


def arguments() -> list[NDArray[np.float32]]:
    return list(np.random.default_rng(0).standard_normal((2, 64, 64), np.float32))
