# The listed bug root-copy-removed, with default flags: a debug callback in a branch changes the result.
# Compiler: cpu
import jax
import numpy as np
from jax import lax

DONATE, OPTIONS, DEVICES = (), {}, 1


def program(x, i):
    y = x + 1
    lax.cond(i > 0, lambda a: jax.debug.callback(lambda _: None, a.at[i].set(99)), lambda _: None, y)
    return y


def arguments():
    return [np.arange(4, dtype=np.int32), np.int32(1)]
