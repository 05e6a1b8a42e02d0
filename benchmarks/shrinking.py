"""Shrinks the first failing example of `modules()` for some seeded faults, by Hypothesis and by the reducer."""

import time
from collections.abc import Callable
from contextlib import suppress

import click
from hypothesis import HealthCheck, Phase, find, settings

from hlocheck import generators, hlo
from hlocheck._setup import Setup

_FAULTS = ("reverse-shares-operand", "while-init-dead-in-condition", "conditional-results-not-merged")


class _OutOfTime(BaseException):
    """Ends a run of Hypothesis at once, which an `Exception` would not."""


def by_hypothesis(
    fails: Callable[[hlo.Module], bool], seconds: float
) -> tuple[hlo.Module, hlo.Module, float]:
    """The first failing example, the smallest, and the CPU time spent after the first."""
    failing: list[tuple[hlo.Module, float]] = []

    def remembering(module: hlo.Module) -> bool:
        if failing and time.process_time() > failing[0][1] + seconds:
            raise _OutOfTime
        if is_failing := fails(module):
            failing.append((module, time.process_time()))
        return is_failing

    phases, checks = [Phase.generate, Phase.shrink], list(HealthCheck)
    fixed = settings(
        derandomize=True, database=None, max_examples=2_000, phases=phases, suppress_health_check=checks
    )
    with suppress(_OutOfTime):
        find(generators.modules(), remembering, settings=fixed)
    smallest = min((module for module, _ in failing), key=lambda module: module.instruction_count)
    return failing[0][0], smallest, time.process_time() - failing[0][1]


def compare(fault: str, seconds: float) -> str:
    tester = Setup(f"fault:{fault}", "none", ("must-alias", "buffer", "sharing")).module_tester()

    def fails(module: hlo.Module) -> bool:
        return bool(tester.check(module).failures)

    first, shrunk, theirs = by_hypothesis(fails, seconds)
    began = time.process_time()
    reduced = generators.reduce(first, fails, time.monotonic() + 600)
    return (
        f"{fault}: from {first.instruction_count} instructions, Hypothesis reaches {shrunk.instruction_count} in "
        f"{theirs:.1f} s, and the reducer {reduced.instruction_count} in {time.process_time() - began:.1f} s"
    )


@click.command(help=__doc__)
@click.argument("faults", nargs=-1, metavar="[FAULT]...")
@click.option(
    "--time", "seconds", default=5.0, show_default=True, help="The most CPU seconds for Hypothesis."
)
def main(faults: tuple[str, ...], seconds: float) -> None:
    for fault in faults or _FAULTS:
        click.echo(compare(fault, seconds))


if __name__ == "__main__":
    main()
