# The listed bug second-view-unchecked, with default flags. The barrier keeps the bitcast out of the fusion.
# Compiler: gpu:h100
import jax.numpy as jnp
import numpy as np
from jax import lax

DONATE, OPTIONS, DEVICES = (), {}, 1


def program(x):
    a = jnp.sort(x)
    view = lax.optimization_barrier(a.reshape(32, 32))
    return view + a[::-1].reshape(32, 32)


def arguments():
    return [np.arange(1024, dtype=np.float32)]
