"""Steps that update an operand in place."""

from collections.abc import Sequence

from hlocheck.generators._scope import Scope
from hlocheck.generators._shapes import array_of, braces, halved, tuple_of
from hlocheck.generators._steps.data import combiner, slice_sizes
from hlocheck.hlo import Instruction, Shape


def update(scope: Scope) -> Instruction:
    return update_slice(scope, scope.array())


def update_slice(scope: Scope, target: Instruction, piece: Instruction | None = None) -> Instruction:
    starts = [scope.index() for _ in target.shape.dimensions]
    if piece is None:
        half = halved(target.shape)
        if scope.chance(0.4):
            source = scope.pick(target.shape)
            piece = scope.add("dynamic-slice", half, [source, *starts], (), **slice_sizes(half))
        else:
            piece = _other(scope, half if scope.chance(0.4) else target.shape, [target])
    return scope.define("dynamic-update-slice", target.shape, [target, piece, *starts])


def _other(scope: Scope, shape: Shape, targets: Sequence[Instruction]) -> Instruction:
    return scope.pick(shape, () if scope.styled("repeated-operands", 0.6) else targets)


def scatter(scope: Scope) -> Instruction:
    return scatter_into(scope, [scope.array()])


def variadic_scatter(scope: Scope) -> Instruction:
    first = scope.array()
    others = [first if scope.chance(0.4) else scope.pick(first.shape) for _ in range(min(2, scope.count(1)))]
    return scatter_into(scope, [first, *others])


def scatter_into(scope: Scope, targets: Sequence[Instruction]) -> Instruction:
    shape = targets[0].shape
    indices = _other(scope, array_of("s32", shape.dimensions[0]), targets)
    updates = [_other(scope, shape, targets) for _ in targets]
    return scope.define(
        "scatter",
        shape if len(targets) == 1 else tuple_of(*(target.shape for target in targets)),
        [*targets, indices, *updates],
        (combiner(scope, len(targets)),),
        update_window_dims=braces(*range(1, len(shape.dimensions))),
        inserted_window_dims="{0}",
        scatter_dims_to_operand_dims="{0}",
        index_vector_dim="1",
    )


def custom_call(scope: Scope) -> None:
    operands = [scope.value() if scope.chance(0.4) else scope.array()]
    if scope.chance(0.4):
        operands.insert(scope.chooser.below(2), _other(scope, scope.plan.shape, operands))
    shape = scope.chooser.choice(operands).shape
    if scope.chance(0.3):
        shape = tuple_of(*(operand.shape for operand in reversed(operands)))
    aliasing = operand_aliasing(scope, shape, operands) if scope.chance(0.8) else {}
    scope.define("custom-call", shape, operands, (), custom_call_target='"kernel"', **aliasing)


def operand_aliasing(
    scope: Scope, shape: Shape, operands: Sequence[Instruction], prefix: Sequence[int] = ()
) -> dict[str, str]:
    """An annotation that gives some arrays of an output the storage of operands, if any can have it."""
    free = scope.chooser.shuffled(
        (n, at) for n, operand in enumerate(operands) for at in operand.shape.array_indices
    )
    aliases: list[str] = []
    for output in shape.array_indices:
        given = next(
            ((n, index) for n, index in free if operands[n].shape.at(index) == shape.at(output)), None
        )
        if given and (not aliases or scope.chance(0.6)):
            free.remove(given)
            aliases.append(f"{braces(*prefix, *output)}: ({given[0]}, {braces(*given[1])})")
    return {"output_to_operand_aliasing": "{" + ", ".join(aliases) + "}"} if aliases else {}


def set_dimension_size(scope: Scope) -> None:
    sized = scope.array()
    shape = sized.shape
    dynamic = Shape(shape.element_type, shape.dimensions, shape.layout, frozenset({0}))
    for _ in range(scope.chooser.between(1, 2)):
        sized = scope.add("set-dimension-size", dynamic, [sized, scope.index()], dimensions="{0}")
    scope.define("custom-call", shape, [sized], custom_call_target='"pad"')
