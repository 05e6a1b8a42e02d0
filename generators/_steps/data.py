"""Steps that compute or pass on arrays and tuples."""

from hlocheck.generators._scope import Scope
from hlocheck.generators._shapes import FLAG, TOKEN, array_of, braces, relaid, reshaped, tuple_of
from hlocheck.hlo import Computation, Instruction, Shape


def unary(scope: Scope) -> Instruction:
    operand = scope.array()
    return scope.define("negate" if scope.chance(0.8) else "abs", operand.shape, [operand])


def binary(scope: Scope) -> Instruction:
    left = scope.array()
    opcode = scope.chooser.choice(("add", "add", "subtract", "multiply", "maximum"))
    return scope.define(opcode, left.shape, [left, scope.pick(left.shape)])


def reverse(scope: Scope) -> Instruction:
    operand = scope.array()
    return scope.define("reverse", operand.shape, [operand], dimensions="{0}")


def copy(scope: Scope) -> None:
    operand = scope.array()
    scope.define("copy", operand.shape, [operand])


def bitcast(scope: Scope) -> None:
    operand = scope.array()
    scope.define("bitcast", reshaped(operand.shape) if scope.chance(0.4) else operand.shape, [operand])


def constant(scope: Scope) -> None:
    scope.offer(scope.constant(scope.plan.shape, scope.chooser.below(4)))


def pack(scope: Scope) -> None:
    members = scope.members()
    scope.define("tuple", tuple_of(*(member.shape for member in members)), members)


def copy_tuple(scope: Scope) -> None:
    operand = scope.some_tuple()
    scope.define("copy", operand.shape, [operand])


def select_tuple(scope: Scope) -> None:
    left = scope.some_tuple()
    scope.define("select", left.shape, [scope.pick(FLAG), left, scope.pick(left.shape, avoid=[left])])


def ternary(scope: Scope) -> None:
    left = scope.array()
    right = scope.pick(left.shape)
    if scope.chance(0.5):
        scope.define("clamp", left.shape, [left, right, scope.pick(left.shape)])
    else:
        mask = scope.add("compare", array_of("pred", *left.shape.dimensions), [left, right], direction="LT")
        scope.define("select", left.shape, [mask, scope.pick(left.shape), right])


def convert(scope: Scope) -> None:
    """A conversion there and back, or one that changes nothing and so may run in place."""
    operand = scope.array()
    shape, opcode = operand.shape, scope.chooser.choice(("convert", "bitcast-convert", "bitcast-convert"))
    if scope.chance(0.5):
        narrow = opcode == "bitcast-convert" and scope.chance(0.5)
        other = array_of("s16", *shape.dimensions, 2) if narrow else array_of("u32", *shape.dimensions)
        operand = scope.add(opcode, other, [operand])
    scope.define(opcode, shape, [operand])


def matrix(scope: Scope) -> Instruction:
    operand = scope.array()
    if len(operand.shape.dimensions) == 2:
        return operand
    return scope.define(scope.chooser.choice(("bitcast", "reshape")), reshaped(operand.shape), [operand])


def relayout(scope: Scope) -> None:
    operand = matrix(scope)
    scope.define("negate" if scope.styled("loose-layouts", 0.5) else "copy", relaid(operand.shape), [operand])


def product(scope: Scope, left: Instruction, opcode: str) -> Instruction:
    operands = [left, scope.pick(left.shape)]
    if opcode == "dot":
        return scope.define(
            opcode, left.shape, operands, lhs_contracting_dims="{1}", rhs_contracting_dims="{0}"
        )
    return scope.define(opcode, left.shape, operands, dim_labels="bf_io->bf")


def slice_sizes(shape: Shape) -> dict[str, str]:
    return {"dynamic_slice_sizes": braces(*shape.dimensions)}


def all_dimensions(shape: Shape) -> str:
    return braces(*range(len(shape.dimensions)))


def combiner(scope: Scope, count: int = 1) -> Computation:
    """Maps `count` old scalars and `count` new ones to `count` results."""
    inner, scalar = scope.inner("combine"), array_of(scope.plan.shape.element_type)
    parameters = [inner.parameter(scalar, offered=False) for _ in range(2 * count)]
    return inner.seal(inner.add("add", scalar, parameters) if count == 1 else inner.tuple(parameters[count:]))


def reduce(scope: Scope) -> Instruction:
    operand, scalar = scope.array(), array_of(scope.plan.shape.element_type)
    operands = [operand, scope.pick(scalar)]
    total = scope.add(
        "reduce", scalar, operands, (combiner(scope),), dimensions=all_dimensions(operand.shape)
    )
    scope.offer(total)
    return scope.define("broadcast", operand.shape, [total], dimensions="{}")


def map_elements(scope: Scope) -> None:
    left = scope.array()
    operands = [left, scope.pick(left.shape)]
    scope.define("map", left.shape, operands, (combiner(scope),), dimensions=all_dimensions(left.shape))


def sort(scope: Scope) -> None:
    keys = scope.array()
    operands = [keys, *(scope.pick(keys.shape) for _ in range(scope.chooser.below(2)))]
    operands = [
        scope.add("negate", keys.shape, [taken]) if scope.chance(0.5) else taken for taken in operands
    ]
    if scope.chance(0.25):
        operands = [operands[0]] * 2
    inner, scalar = scope.inner("less"), array_of(keys.shape.element_type)
    parameters = [inner.parameter(scalar, offered=False) for _ in range(2 * len(operands))]
    less = inner.seal(inner.add("compare", FLAG, parameters[:2], direction="LT"))
    shape = keys.shape if len(operands) == 1 else tuple_of(keys.shape, keys.shape)
    scope.define("sort", shape, operands, (less,), dimensions="{0}")


def triangular_solve(scope: Scope) -> None:
    given = matrix(scope)
    real = array_of("f32", *given.shape.dimensions)
    left = scope.add("convert", real, [given])
    right = left if scope.chance(0.3) else scope.add("convert", real, [scope.pick(given.shape)])
    solved = scope.add(
        "triangular-solve", real, [left, right], left_side="true", lower="true", transpose_a="NO_TRANSPOSE"
    )
    scope.define("convert", given.shape, [solved])


def random_numbers(scope: Scope) -> None:
    scalar = array_of(scope.plan.shape.element_type)
    low = scope.add("negate", scalar, [scope.pick(scalar)])
    drawn = scope.add("rng", scalar, [low, scope.pick(scalar)], distribution="rng_uniform")
    scope.define("broadcast", scope.plan.shape, [drawn], dimensions="{}")


def barrier(scope: Scope) -> None:
    operand = scope.value()
    scope.define("opt-barrier", operand.shape, [operand])


def domain(scope: Scope) -> None:
    operand = scope.value()
    sides = '{kind="sharding", entry={maximal device=0}, exit={maximal device=1}}'
    scope.define("domain", operand.shape, [operand], domain=sides)


def add_dependency(scope: Scope) -> None:
    operand = scope.value()
    token = scope.add("after-all", TOKEN, [scope.pick(TOKEN)]) if scope.chance(0.3) else scope.pick(TOKEN)
    scope.define("add-dependency", operand.shape, [operand, token])


def side_effect(scope: Scope) -> None:
    if scope.styled("tokens", 0.5):
        operand = scope.array()
        scope.offer(
            scope.add("outfeed", TOKEN, [operand, scope.pick(TOKEN)], outfeed_shape=str(operand.shape))
        )
    else:
        scope.observe(scope.array())
