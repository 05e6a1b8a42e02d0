"""From a plan and its genes to a module."""

from collections.abc import Sequence
from random import Random

from hlocheck.generators._finish import any_result, finish
from hlocheck.generators._rewrite import called_from
from hlocheck.generators._scope import Block, Draft, Plan, Scope
from hlocheck.generators._shapes import FLAG, INDEX, tuple_of
from hlocheck.hlo import Alias, AliasConfig, Computation, Module


def assemble(plan: Plan, genes: Sequence[int]) -> Module:
    """Any genes give a valid module."""
    scope = Scope(Draft(plan), Computation("main"), Random(plan.seed))
    for _ in range(scope.rng.choice((1, 1, 2, 2, 3))):
        shape = plan.shape
        if scope.styled("tuples", 0.15):
            shape = tuple_of(shape, tuple_of(shape) if scope.styled("nested-tuples") else shape)
        if shape.is_array and scope.styled("writable", 0.8):
            # A parameter is read-only, so nothing ever competes for its storage.
            scope.offer(scope.add("negate", shape, [scope.parameter(shape, offered=False)]))
        else:
            scope.parameter(shape)
    for shape in (INDEX, FLAG):
        if scope.chance(0.15):
            scope.parameter(shape)
    scope.run(Block(genes, plan.nesting))
    entry = finish(scope, any_result(scope))
    aliases = AliasConfig(_aliases(scope) if scope.styled("aliases") else ())
    return Module(
        "m", called_from(entry), entry, is_scheduled=scope.styled("scheduled"), alias_config=aliases
    )


def _aliases(scope: Scope) -> list[Alias]:
    entry = scope.computation
    free = [(parameter, index) for parameter in entry.parameters for index in parameter.shape.array_indices]
    outputs = list(entry.root.shape.array_indices)
    scope.rng.shuffle(free)
    scope.rng.shuffle(outputs)
    aliases: list[Alias] = []
    for output in outputs:
        shape = entry.root.shape.at(output)
        given = next(((p, index) for p, index in free if p.shape.at(index) == shape), None)
        if given and (not aliases or scope.chance(0.7)):
            free.remove(given)
            aliases.append(
                Alias(output, given[0].number, given[1], "may-alias" if scope.chance(0.8) else "must-alias")
            )
    return aliases
