"""Finds the values at a region of the flow graph. A fresh run and an update differ only in the region."""

from collections.abc import Container, Iterable

from hlocheck.optimized._flow import FlowGraph
from hlocheck.optimized._phis import PhiGraph

Held = list[tuple[int, ...]]
"""The values at each slot, in no order."""


def solve(
    flow: FlowGraph, region: Iterable[int], held: Held, phis: Container[int], phi_graph_type: type[PhiGraph]
) -> None:
    """Fill in `held` for a region that includes all that is downstream of it, given what the rest holds."""
    origins: dict[int, int] = {}
    unions: list[int] = []
    merges: list[int] = []
    sources = flow.sources
    for slot in region:
        if slot in phis:
            merges.append(slot)
            held[slot] = (slot,)
        elif len(sources[slot]) == 1:
            source = sources[slot][0]
            origins[slot] = origins.get(source, source)
        else:
            unions.append(slot)
    _skip_chains(origins)
    origin = origins.get
    if unions:
        _fill_unions({union: {origin(source, source) for source in sources[union]} for union in unions}, held)
    if merges:
        inputs: dict[int, list[int]] = {}
        for merge in merges:
            values: list[int] = []
            for source in sources[merge]:
                values += held[origin(source, source)]
            inputs[merge] = values
        graph = phi_graph_type(inputs, phis)
        graph.settle()
        for slot in merges + unions:
            held[slot] = graph.substitute(held[slot])
    for slot, source in origins.items():
        held[slot] = held[source]


def _skip_chains(origins: dict[int, int]) -> None:
    """Point each slot that has one source at the nearest slot upstream that does more than pass values on."""
    for slot, end in origins.items():
        if end in origins:
            while end in origins:
                end = origins[end]
            while slot != end:
                origins[slot], slot = end, origins[slot]


def _fill_unions(inputs: dict[int, set[int]], held: Held) -> None:
    """Unions can form cycles. Only news is passed on, so a value crosses each edge once."""
    readers: dict[int, list[int]] = {union: [] for union in inputs}
    pending: list[tuple[int, set[int]]] = []
    for union, sources in inputs.items():
        for source in sources:
            if source in inputs:
                readers[source].append(union)
            else:
                pending.append((union, set(held[source])))
    values: dict[int, set[int]] = {union: set() for union in inputs}
    while pending:
        union, arriving = pending.pop()
        if news := arriving - values[union]:
            values[union] |= news
            pending += [(reader, news) for reader in readers[union]]
    for union, found in values.items():
        held[union] = tuple(found)
