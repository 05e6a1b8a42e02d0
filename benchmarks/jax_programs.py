"""Random JAX programs with updates in place: compiled beside eager execution, and their dumps checked.

Exits 1 if a program is called safe although it gives wrong numbers. The one exception is counted apart, as
*rewritten*: the compiled module gives the very same wrong numbers when it is evaluated with nothing overwritten.
A pass has then changed what the program computes, which no judge of storage can see.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from hlocheck import hlo
from hlocheck._confirm.evaluation import Evaluation
from hlocheck._confirm.rewrite import for_the_client
from hlocheck._dumps import find_dumps

Shape = tuple[int, ...]
SHAPES: list[Shape] = [(12,), (12, 1), (6, 4), (6, 6), (4, 3, 2), (96,), (48, 8), (24, 24)]
STARTS = [(0, 0), (1, 3), (3, 1), (2, 2), (-2, 50)]
OUTCOMES = ("right", "wrong", "rewritten")
HEADER = "import jax.numpy as jnp\nfrom jax import lax\n\n\ndef program(x, z, i, j):\n"


class Writer:
    """Writes statements on the arrays `x` and `z`, which have one shape, and the run-time integers `i` and `j`."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.functions = 0

    def program(self, shape: Shape) -> str:
        rng = self.rng
        lines = ["x = x * 3"] * (rng.random() < 0.6) + self.block(shape, depth=0)
        results = [self.reshaped("x", shape)]
        if rng.random() < 0.3:
            results.append(self.reshaped("z", shape))
        return HEADER + "".join(f"    {line}\n" for line in [*lines, f"return {', '.join(results)}"])

    def block(self, shape: Shape, depth: int) -> list[str]:
        kinds: list[Callable[[Shape, int], list[str]]] = [
            *[self.update] * 5,
            self.other,
            self.in_another_shape,
        ]
        kinds += [self.loop, self.loop, self.branch] * (depth < 2)
        count = self.rng.choice([1, 1, 2] if depth else [1, 1, 2, 3])
        return [line for _ in range(count) for line in self.rng.choice(kinds)(shape, depth)]

    def update(self, shape: Shape, depth: int) -> list[str]:
        rng, rows = self.rng, shape[0]
        target = rng.choice("xxxz")
        base = target if rng.random() < 0.85 else "x"
        size = rng.randint(1, max(1, rows - 1))
        window, start = self.window(shape, size), rng.randint(0, rows - size)
        method = rng.choice(["set", "set", "set", "add"])
        forms = [
            f"{base}.at[{start}:{start + size}].{method}({window})",
            f"{base}.at[{start}:{start + size}].{method}({window})",
            f"lax.dynamic_update_slice_in_dim({base}, {window}, {rng.choice(['i', 'j', 'i + 1', start])}, 0)",
            f"{base}.at[(jnp.arange({size}) + i) % {rows}].{method}({window})",
            f"{base}.at[jnp.array({rng.sample(range(rows), size)})].{method}({window})",
        ]
        return [f"{target} = {rng.choices(forms, [3, 3, 4, 1, 1])[0]}"]

    def window(self, shape: Shape, size: int) -> str:
        """An expression for `size` rows."""
        rng, rows = self.rng, shape[0]
        source, start = rng.choice("xxxxz"), rng.randint(0, rows - size)
        views = [source] * 4 + [f"{source}[::-1]", f"jnp.roll({source}, {rng.choice(['1', 'i'])}, 0)"]
        if len(shape) > 1:
            views += [f"{source}.T.reshape{shape}", f"{source}[:, ::-1]"]
        view = rng.choice(views)
        forms = [
            f"{view}[{start}:{start + size}]",
            f"{view}[{start}:{start + size}][::-1]",
            f"lax.dynamic_slice_in_dim({view}, {rng.choice('ij')}, {size})",
            f"{view}[(jnp.arange({size}) * 2 + j) % {rows}]",
            f"jnp.broadcast_to({view}{rng.choice([f'[{start}]', '[i]', '.sum(0)'])}, {(size, *shape[1:])})",
            f"jnp.concatenate([{view}[-1:], {view}[:{size - 1}]])",
        ]
        window = rng.choices(forms, [6, 2, 4, 1, 1, 1])[0]
        return rng.choice([window, window, f"{window} + 1", f"{window} - z[:{size}]"])

    def other(self, shape: Shape, depth: int) -> list[str]:
        return [
            self.rng.choice(
                ["x = x * 3", "x = x + z", "x, z = z, x", "z = z - x[::-1]", "x = x[::-1]", "z = x"]
            )
        ]

    def in_another_shape(self, shape: Shape, depth: int) -> list[str]:
        other = self.rng.choice([s for s in self.shapes_like(shape) if s[0] > 1])
        there, back = (f"x, z = x.reshape({s}), z.reshape({s})" for s in (other, shape))
        return [there, *self.update(other, depth), back]

    def loop(self, shape: Shape, depth: int) -> list[str]:
        name, body = self.function("i, state", ["x, z = state", *self.block(shape, depth + 1)])
        return [
            *body,
            f"x, z = lax.fori_loop(0, {self.rng.choice(['1', '2', '3', 'j % 3 + 1'])}, {name}, (x, z))",
        ]

    def branch(self, shape: Shape, depth: int) -> list[str]:
        name, body = self.function("x, z", self.block(shape, depth + 1))
        return [
            *body,
            f"x, z = lax.cond(i < j, {name}, lambda x, z: {self.rng.choice(['(x, z)', '(z, x)'])}, x, z)",
        ]

    def function(self, parameters: str, lines: list[str]) -> tuple[str, list[str]]:
        self.functions += 1
        name = f"f{self.functions}"
        return name, [f"def {name}({parameters}):", *(f"    {line}" for line in [*lines, "return x, z"])]

    def reshaped(self, name: str, shape: Shape) -> str:
        return (
            name if self.rng.random() < 0.3 else f"{name}.reshape({self.rng.choice(self.shapes_like(shape))})"
        )

    @staticmethod
    def shapes_like(shape: Shape) -> list[Shape]:
        count = math.prod(shape)
        return [
            (1, *shape),
            (*shape, 1),
            (1, *shape, 1),
            (shape[0], 1, *shape[1:]),
            (count,),
            (count // 2, 2),
        ]


def numbers_of(seed: int, folder: Path) -> str:
    """Whether they are right, wrong or rewritten. Writes the program and its dump to the folder."""
    rng = random.Random(seed)
    shape = rng.choice(SHAPES)
    donated = rng.choice([(), (0,), (0, 1)])
    source = folder / "program.py"
    folder.mkdir(parents=True)
    source.write_text(f"# s32{list(shape)}, donate_argnums={donated}\n" + Writer(rng).program(shape))
    names: dict[str, Any] = {}
    exec(compile(source.read_text(), source, "exec"), names)

    def arguments(i: int, j: int) -> list[jax.Array]:
        x = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        return [jax.numpy.array(value, "int32") for value in (x + 1, x * 7 + 1000, i, j)]

    lowered = jax.jit(names["program"], donate_argnums=donated, keep_unused=True).lower(*arguments(0, 0))
    compiled = lowered.compile({"xla_dump_to": str(folder), "xla_dump_large_constants": True})
    outcome = "right"
    for starts in STARTS:
        with jax.disable_jit():
            expected = jax.tree_util.tree_leaves(names["program"](*arguments(*starts)))
        found = jax.tree_util.tree_leaves(compiled(*arguments(*starts)))
        if not all(map(np.array_equal, expected, found)):
            if not all(map(np.array_equal, evaluated(folder, arguments(*starts)), found)):
                return "wrong"
            outcome = "rewritten"
    return outcome


def evaluated(folder: Path, arguments: list[jax.Array]) -> list[Any]:
    (dump,) = find_dumps(folder)
    module = for_the_client(hlo.flatten(hlo.load(dump.path)))
    return Evaluation().run(module.entry, [np.array(argument) for argument in arguments])


def verdicts_in(root: Path) -> dict[int, str]:
    command = [sys.executable, "-m", "hlocheck", "check", "--json", str(root)]
    checked = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if checked.returncode not in (0, 1, 3):
        raise SystemExit(2)
    verdicts = {}
    for line in map(json.loads, checked.stdout.splitlines()):
        kind = f", {line['witness']['kind']}" if "witness" in line else ""
        verdicts[int(Path(line["file"]).parent.name)] = line["verdict"] + kind
    return verdicts


def measure(seeds: range, root: Path) -> int:
    numbers = {}
    for count, seed in enumerate(seeds, 1):
        numbers[seed] = numbers_of(seed, root / str(seed))
        if count % 50 == 0:
            jax.clear_caches()  # Each executable holds memory mappings, of which a process gets only so many.
    verdicts = verdicts_in(root)
    counts = Counter((verdicts[seed], numbers[seed]) for seed in seeds)
    print(f"{len(seeds)} programs from seed {seeds.start}, jaxlib {jaxlib.__version__}, CPU")
    print(f"{'verdict':<24}", *(f"{outcome:>10}" for outcome in OUTCOMES))
    for verdict in sorted({"safe", "unknown", *verdicts.values()}):
        print(f"{verdict:<24}", *(f"{counts[verdict, outcome]:>10}" for outcome in OUTCOMES))
    for outcome in OUTCOMES[1:]:
        print(f"Seeds with {outcome} numbers:", *(seed for seed in seeds if numbers[seed] == outcome))
    missed = [seed for seed in seeds if numbers[seed] == "wrong" and verdicts[seed] == "safe"]
    for seed in missed:
        print(f"\nSeed {seed} gives wrong numbers, but is called safe:")
        print((root / str(seed) / "program.py").read_text())
    return int(bool(missed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others count on")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for each program and its dump")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    warnings.filterwarnings("ignore", "Some donated buffers were not usable")
    with tempfile.TemporaryDirectory() as scratch:
        return measure(range(options.seed, options.seed + options.programs), options.keep or Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
