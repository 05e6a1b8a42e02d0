"""Modules as Hypothesis strategies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from random import Random

from hypothesis import strategies as st

from hlocheck.generators._assemble import assemble
from hlocheck.generators._mutate import mutate
from hlocheck.generators._plans import plan_for
from hlocheck.generators._scope import Plan
from hlocheck.hlo import Module

# A draw is dear, so there is one for each step, and it seeds all of the step's choices.
_GENE = st.integers(0, 2**32 - 1)
_MUTATED_SHARE = 0.75


def modules(
    *, starts: Sequence[Module] = (), selects: bool = False, shared: bool = False
) -> st.SearchStrategy[Module]:
    """Valid modules. They shrink by losing steps, and a block that goes leaves its steps to its caller.

    - `starts`: modules to vary. Three in four examples are then one of these, changed in a few places.
    - `selects`: let one in ten have a `select` of tuples, which XLA no longer accepts.
    - `shared`: let one in ten call a computation from several places.
    """
    plans = st.builds(_trimmed, _GENE.map(partial(plan_for, 0, selects=selects, shared=shared)), _GENE, _GENE)
    return plans.flatmap(lambda plan: gene_lists(plan.length).map(partial(build, plan, starts)))


def _trimmed(plan: Plan, styles: int, nesting: int) -> Plan:
    """Two more genes, which switch these off when they shrink to 0."""
    return replace(
        plan, styles=plan.styles if styles else frozenset(), nesting=plan.nesting if nesting else ()
    )


@cache
def gene_lists(length: int) -> st.SearchStrategy[tuple[int, ...]]:
    return st.tuples(*[_GENE] * length)


def build(plan: Plan, starts: Sequence[Module], genes: Sequence[int]) -> Module:
    if starts and (rng := Random(plan.seed)).random() < _MUTATED_SHARE:
        return mutate(rng.choice(starts), plan, genes)
    return assemble(plan, genes)
