# Compiler: gpu:h100
import jax.numpy as jnp
import numpy as np
from jax import lax


def program(u, v):
    def step(_, state):
        u, v = state
        v = v + 0.1 * (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) - 2 * u)
        return u.at[1:-1].add(0.1 * v[1:-1]), v

    return lax.fori_loop(0, 10, step, (u, v))


def arguments():
    return list(np.random.default_rng(0).standard_normal((2, 64, 64), np.float32))
