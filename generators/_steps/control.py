"""Loops, conditionals and calls."""

from collections.abc import Sequence

from hlocheck.generators._finish import any_result, finish, result
from hlocheck.generators._scope import Block, Scope
from hlocheck.generators._shapes import FLAG, INDEX, array_of, tuple_of
from hlocheck.generators._steps.data import all_dimensions
from hlocheck.hlo import Computation, Instruction, Shape


def loop(scope: Scope) -> None:
    body = scope.block()
    _loop(scope, scope.block() if scope.styled("busy-conditions", 0.5) else Block(), body)


def loop_with_busy_condition(scope: Scope) -> None:
    _loop(scope, scope.block(), scope.block() if scope.chance(0.4) else Block())


def _loop(scope: Scope, test: Block, body: Block) -> None:
    """The state may end in a counter or a flag, with which the loop runs and then stops."""
    if scope.styled("counters", 0.7):
        counter = scope.constant(INDEX, 2) if scope.chance(0.7) else scope.constant(FLAG, 1)
        state = scope.tuple([*scope.members(), counter])
    else:
        state = scope.state()
    callees = (condition(scope, state.shape, test), _body(scope, state.shape, body))
    define_caller(scope, "while", state.shape, [state], callees)


def _counter(state: Shape) -> Shape | None:
    return state.elements[-1] if state.elements and state.elements[-1] in (INDEX, FLAG) else None


def condition(scope: Scope, state: Shape, block: Block) -> Computation:
    inner = scope.inner("cond")
    parameter = inner.parameter(state)
    inner.run(block)
    if _counter(state):
        test = inner.element(parameter, len(state.elements) - 1)
    elif inner.results or inner.chance(0.15):
        array, scalar = inner.array(), array_of(scope.plan.shape.element_type)
        dimensions = all_dimensions(array.shape)
        test = inner.add(
            "dot", scalar, [array, array], lhs_contracting_dims=dimensions, rhs_contracting_dims=dimensions
        )
    else:
        test = inner.constant(FLAG, 0)
    return finish(inner, test if test.shape == FLAG else inner.add("convert", FLAG, [test]))


def _body(scope: Scope, state: Shape, block: Block) -> Computation:
    inner = scope.inner("body")
    parameter = inner.parameter(state)
    inner.run(block)
    if not _counter(state):
        return finish(inner, result(inner, state))
    elements = [result(inner, shape, (number,)) for number, shape in enumerate(state.elements[:-1])]
    counter = inner.element(parameter, len(elements))
    if counter.shape == FLAG:
        counter = inner.add("not", FLAG, [counter])
    else:
        counter = inner.add("subtract", INDEX, [counter, inner.constant(INDEX, 1)])
    return finish(inner, inner.tuple([*elements, counter]))


def conditional(scope: Scope) -> None:
    _conditional(
        scope, 1 if scope.styled("lone-branches", 0.3) else scope.chooser.choice((2, 2, 2, 2, 2, 2, 2, 3))
    )


def switch(scope: Scope) -> None:
    _conditional(scope, scope.count(3, 3, 3, 4))


def _conditional(scope: Scope, count: int) -> None:
    block = scope.block()
    selector = scope.pick(FLAG if count == 2 and scope.chance(0.6) else INDEX)
    operands = [scope.state()]
    operands += [operands[0] if scope.chance(0.6) else scope.value() for _ in range(count - 1)]
    if scope.chance(0.5):
        shape = operands[0].shape
    else:
        shape = tuple_of(scope.plan.shape, scope.plan.shape) if scope.chance(0.5) else scope.plan.shape
    first = block.length if block.nesting else scope.chooser.between(0, block.length)
    blocks = [Block(first, block.nesting), Block(block.length - first), *[Block()] * count]
    branches = tuple(
        _branch(scope, operand.shape, shape, own)
        for operand, own in zip(operands, scope.chooser.shuffled(blocks[:count]), strict=True)
    )
    define_caller(scope, "conditional", shape, [selector, *operands], branches)


def _branch(scope: Scope, given: Shape, shape: Shape, block: Block) -> Computation:
    inner = scope.inner("branch")
    inner.parameter(given)
    inner.run(block)
    return finish(inner, result(inner, shape))


def call(scope: Scope) -> None:
    operands = [scope.value() if n else scope.state() for n in range(scope.count(1, 1, 1, 1, 2, 2, 0))]
    called = callee(scope, operands)
    define_caller(scope, "call", called.root.shape, operands, (called,))


def callee(scope: Scope, operands: Sequence[Instruction]) -> Computation:
    inner = scope.inner("callee")
    for operand in operands:
        inner.parameter(operand.shape)
    inner.run(scope.block())
    return finish(inner, any_result(inner))


def define_caller(
    scope: Scope, opcode: str, shape: Shape, operands: list[Instruction], callees: tuple[Computation, ...]
) -> Instruction:
    caller = scope.define(opcode, shape, operands, callees)
    scope.draft.callers.append(caller)
    return caller


def call_again(scope: Scope) -> None:
    """A second caller for computations that are already called."""
    if not scope.draft.callers:
        call(scope)
    first = scope.chooser.choice(scope.draft.callers)
    if scope.chance(0.6) and first.opcode != "call":
        scope.define(first.opcode, first.shape, [scope.pick(o.shape) for o in first.operands], first.callees)
    else:
        called = scope.chooser.choice(first.callees)
        scope.define("call", called.root.shape, [scope.pick(p.shape) for p in called.parameters], (called,))
