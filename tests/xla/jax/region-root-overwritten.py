# The listed bug region-root-overwritten. It needs the flag below.
# Compiler: cpu
import jax
import jax.numpy as jnp
import numpy as np

DONATE, OPTIONS, DEVICES = (), {"xla_cpu_copy_insertion_use_region_analysis": True}, 1


def program(x, i):
    y = jnp.sort(x)
    jax.debug.callback(lambda _: None, y.at[i].set(99))
    return y


def arguments():
    return [np.arange(4, dtype=np.int32), np.int32(1)]
