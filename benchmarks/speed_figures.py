"""Measurements, and how they are printed beside their targets."""

import gc
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import click

_T = TypeVar("_T")


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    detail: str = ""
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = "".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))
        verdict = target and f"{'ok' if self.holds else 'MISSED'}: {target}"
        number = f"{self.value:,.{2 if 0 < self.value < 10 else 0}f}"
        return f"  {self.what:<46}{number:>8} {self.unit:<3} {verdict:<21}{self.detail}".rstrip()


def timed(work: Callable[[], _T]) -> tuple[float, _T]:
    """Includes the collector's first walk over what the work made, which the work only puts off."""
    start = time.process_time()
    result = work()
    gc.collect(0)
    return time.process_time() - start, result


def report(title: str, figures: Iterator[Figure]) -> bool:
    click.echo(title)
    holds = True
    for figure in figures:
        click.echo(str(figure))
        holds &= figure.holds
    return holds
