"""Programs of the kinds that people compile, for `reading.py`.

Each takes a mesh with the axis "d", of one device or several, and returns a function and its arguments.
The first argument is donated.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Program = tuple[Callable[..., Any], list[Any]]
PROGRAMS: dict[str, Callable[[Mesh], Program]] = {}


def program(build: Callable[[Mesh], Program]) -> Callable[[Mesh], Program]:
    PROGRAMS[build.__name__] = build
    return build


def array(mesh: Mesh, *shape: int, dtype: Any = jnp.float32, split: int | None = 0) -> Any:
    """An argument whose axis `split` is spread over the devices, if they divide it."""
    divides = split is not None and bool(shape) and shape[split] % mesh.size == 0
    spec = P(*[None] * split, "d") if divides and split is not None else P()
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))


def on_each_device(mesh: Mesh, function: Callable[..., Any]) -> Any:
    return jax.shard_map(function, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False)


def training(mesh: Mesh, model: Any, batch: Any, optimizer: Any) -> Program:
    def start(x: Any) -> Any:
        variables = model.init(jax.random.key(0), x)
        return variables, optimizer.init(variables["params"])

    def step(state: Any, x: Any, seed: Any) -> Any:
        variables, moments = state

        def loss(params: Any) -> Any:
            rngs = {"dropout": jax.random.key(seed)}
            y, changed = model.apply({**variables, "params": params}, x, rngs=rngs, mutable=["batch_stats"])
            return -jax.nn.log_softmax(y.astype(jnp.float32))[..., 0].mean(), changed

        (value, changed), gradients = jax.value_and_grad(loss, has_aux=True)(variables["params"])
        updates, moments = optimizer.update(gradients, moments, variables["params"])
        return ({**changed, "params": optax.apply_updates(variables["params"], updates)}, moments), value

    state = jax.tree.map(lambda s: array(mesh, *s.shape, dtype=s.dtype), jax.eval_shape(start, batch))
    return step, [state, batch, array(mesh, dtype=jnp.int32)]


class Block(nn.Module):  # type: ignore[misc]
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any, _: None) -> Any:
        x = x + nn.SelfAttention(num_heads=2, dropout_rate=0.1, deterministic=False)(nn.LayerNorm()(x))
        return x + nn.Dense(32)(nn.gelu(nn.Dense(64, dtype=jnp.bfloat16)(x))), None


class Transformer(nn.Module):  # type: ignore[misc]
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, tokens: Any) -> Any:
        layers = nn.scan(
            nn.remat(Block),
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            length=3,
        )
        return nn.Dense(64)(layers()(nn.Embed(64, 32)(tokens), None)[0])


class Convolutional(nn.Module):  # type: ignore[misc]
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any) -> Any:
        x = nn.relu(nn.BatchNorm(use_running_average=False)(nn.Conv(8, (3, 3))(x)))
        return nn.Dense(8)(nn.max_pool(x, (2, 2), (2, 2)).reshape(len(x), -1))


@program
def flax_transformer(mesh: Mesh) -> Program:
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))
    return training(mesh, Transformer(), array(mesh, 8, 16, dtype=jnp.int32), optimizer)


@program
def flax_convolution(mesh: Mesh) -> Program:
    return training(mesh, Convolutional(), array(mesh, 8, 8, 8, 4), optax.sgd(0.1, momentum=0.9))


@program
def flax_lstm(mesh: Mesh) -> Program:
    optimizer = optax.MultiSteps(optax.adam(1e-3), every_k_schedule=2)
    return training(mesh, nn.RNN(nn.OptimizedLSTMCell(16)), array(mesh, 8, 6, 16), optimizer)


@program
def decoding(mesh: Mesh) -> Program:
    def decode(cache: Any, weights: Any, query: Any) -> Any:
        def step(state: Any) -> Any:
            at, cache, query = state
            cache = lax.dynamic_update_slice_in_dim(cache, (query @ weights)[:, None], at, 1)
            attention = jax.nn.softmax(jnp.einsum("bd,btd->bt", query, cache))
            return at + 1, cache, jnp.einsum("bt,btd->bd", attention, cache)

        return lax.while_loop(lambda s: (s[0] < 64) & (s[2].max() < 9), step, (0, cache, query))[1:]

    return decode, [array(mesh, 8, 64, 32), array(mesh, 32, 32), array(mesh, 8, 32)]


@program
def experts(mesh: Mesh) -> Program:
    def route(x: Any, gate: Any, weights: Any) -> Any:
        scores, chosen = lax.top_k(x @ gate, 2)
        order = jnp.argsort(chosen[:, 0])
        y = jnp.einsum("td,tde->te", x[order], weights[chosen[order, 0]])
        return x.at[order].add(y * scores[order, :1]), jnp.bincount(chosen.ravel(), length=4)

    return route, [array(mesh, 64, 32), array(mesh, 32, 4), array(mesh, 4, 32, 32)]


@program
def ring_matmul(mesh: Mesh) -> Program:
    ring = [(n, (n + 1) % mesh.size) for n in range(mesh.size)]

    def multiply(x: Any, w: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            return state[0] + x[:, : len(w)] @ state[1], lax.ppermute(state[1], "d", ring)

        return lax.fori_loop(0, 6, step, (jnp.zeros_like(x), w))[0]

    return on_each_device(mesh, multiply), [array(mesh, 64, 64), array(mesh, 64, 64)]


@program
def collectives(mesh: Mesh) -> Program:
    def exchange(x: Any, y: Any) -> Any:
        whole, other = lax.all_gather((x, y), "d", tiled=True)
        part = lax.psum_scatter(whole * other, "d", tiled=True)
        return lax.all_to_all(part, "d", 1, 1, tiled=True) + lax.pmax(y, "d"), sum(lax.psum((x, y), "d"))

    return on_each_device(mesh, exchange), [array(mesh, 64, 64), array(mesh, 64, 64)]


@program
def layers_in_a_scan(mesh: Mesh) -> Program:
    def loss(weights: Any, x: Any) -> Any:
        return lax.scan(jax.checkpoint(lambda x, w: (jnp.tanh(x @ w), None)), x, weights)[0].sum()

    return jax.grad(loss), [array(mesh, 6, 128, 128, split=1), array(mesh, 32, 128)]


@program
def offloading(mesh: Mesh) -> Program:
    policy = jax.checkpoint_policies.offload_dot_with_no_batch_dims("device", "pinned_host")

    def loss(weights: Any, x: Any) -> Any:
        layer = jax.checkpoint(lambda x, w: (jnp.sin(x @ w), None), policy=policy)
        return lax.scan(layer, x, weights)[0].sum()

    return jax.grad(loss), [array(mesh, 4, 64, 64, split=1), array(mesh, 32, 64)]


@program
def heat(mesh: Mesh) -> Program:
    def step(_: Any, u: Any) -> Any:
        return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)

    return partial(lax.fori_loop, 0, 50, step), [array(mesh, 128, 128)]


@program
def spectral(mesh: Mesh) -> Program:
    return lambda u: jnp.fft.irfft2(jnp.fft.rfft2(u) * jnp.arange(33)), [array(mesh, 64, 64)]


@program
def linear_algebra(mesh: Mesh) -> Program:
    def solve(a: Any, b: Any) -> Any:
        lower = jnp.linalg.cholesky(a @ a.T)
        return jax.scipy.linalg.cho_solve((lower, True), b), jax.scipy.sparse.linalg.cg(a, b[0])[0]

    return solve, [array(mesh, 32, 32), array(mesh, 32, 32)]


@program
def sampling(mesh: Mesh) -> Program:
    def walk(x: Any, seed: Any) -> Any:
        def step(x: Any, key: Any) -> Any:
            proposal = x + jax.random.normal(key, x.shape)
            x = lax.cond(jax.random.uniform(key) < jnp.exp(-proposal.var()), lambda: proposal, lambda: x)
            return x, x.mean(0)

        return lax.scan(step, x, jax.random.split(jax.random.key(seed, impl="rbg"), 10))

    return walk, [array(mesh, 64, 8), array(mesh, dtype=jnp.int32)]


@program
def graph_network(mesh: Mesh) -> Program:
    def loss(nodes: Any, senders: Any, receivers: Any) -> Any:
        messages = jax.ops.segment_sum(jnp.tanh(nodes[senders]), receivers, len(nodes))
        return jax.ops.segment_max(messages[senders], receivers, len(nodes)).sum()

    edges = array(mesh, 512, dtype=jnp.int32)
    return jax.grad(loss), [array(mesh, 128, 16), edges, edges]


@program
def statistics(mesh: Mesh) -> Program:
    def summary(x: Any) -> Any:
        running = lax.associative_scan(jnp.maximum, x)
        return jnp.sort(x, 1) + jnp.cumsum(x, 0), running.argmin(1), jnp.searchsorted(x[0], x[1])

    return summary, [array(mesh, 16, 256)]


@program
def quantized(mesh: Mesh) -> Program:
    def multiply(x: Any, packed: Any, small: Any) -> Any:
        y = x @ packed.astype(jnp.bfloat16) + x @ small.astype(jnp.bfloat16)
        return y, packed.T, y.astype(jnp.float8_e4m3fn)

    weights = [array(mesh, 64, 64, dtype=dtype) for dtype in (jnp.int4, jnp.int8)]
    return multiply, [array(mesh, 64, 64, dtype=jnp.bfloat16), *weights]


@program
def branches(mesh: Mesh) -> Program:
    def choose(x: Any, which: Any) -> Any:
        steps = [lambda x: x, lambda x: x.at[which].set(x[0]), lambda x: x @ x.T, lambda x: x - x.sum(0)]
        return lax.fori_loop(0, which, lambda n, x: lax.switch(n % 4, steps, lax.optimization_barrier(x)), x)

    return choose, [array(mesh, 32, 32), array(mesh, dtype=jnp.int32)]
