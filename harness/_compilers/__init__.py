"""XLA's shipped compilers as a subject of campaigns, on generated JAX programs. docs/compilers.md describes it."""

from pathlib import Path

BASELINES = {f"jaxlib-{back_end}": Path(__file__).with_name("bugs") / back_end for back_end in ("gpu", "cpu")}
