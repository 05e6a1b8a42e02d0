"""Control flow that hands one state down through every level, as nested scans do.

Most levels leave most of it alone, so a value is kept at some depths and changed at others.
"""

from hlocheck.generators._finish import finish
from hlocheck.generators._scope import Block, Scope
from hlocheck.generators._shapes import FLAG
from hlocheck.generators._steps import control, in_place
from hlocheck.hlo import Computation, Instruction, Shape


def nest(scope: Scope) -> None:
    first = scope.array()
    others = [scope.pick(first.shape, avoid=[first]) for _ in range(scope.count(0, 1, 1, 1, 2))]
    state = scope.tuple([first, *others]) if others else first
    _level(scope, state, scope.chooser.choice((1, 2, 2, 2) if scope.depth < 2 else (0, 1)))


def _level(scope: Scope, state: Instruction, below: int) -> Instruction:
    shape, kind = state.shape, scope.chooser.weighted(("while", "conditional", "call"), (16, 3, 1))
    if kind == "while":
        callees = [control.condition(scope, shape, Block()), _callee(scope, "body", shape, below)]
        return control.define_caller(scope, "while", shape, [state], tuple(callees))
    if kind == "conditional":
        callees = [_callee(scope, "branch", shape, levels) for levels in scope.chooser.sample((below, 0), 2)]
        operands = [scope.pick(FLAG), state, state]
        return control.define_caller(scope, "conditional", shape, operands, tuple(callees))
    return control.define_caller(scope, "call", shape, [state], (_callee(scope, "callee", shape, below),))


def _callee(scope: Scope, stem: str, shape: Shape, below: int) -> Computation:
    inner = scope.inner(stem)
    state = _perturbed(inner, inner.parameter(shape))
    if below:
        handed_back = _level(inner, state, below - 1)
        if inner.chance(0.15):
            handed_back = _level(inner, handed_back, 0)
        if inner.chance(0.75):
            state = handed_back
        elif inner.chance(0.5):
            inner.observe(handed_back)
        state = _perturbed(inner, state)
    return finish(inner, state)


def _perturbed(scope: Scope, state: Instruction) -> Instruction:
    """Mostly the state itself, or else with one element changed, swapped or doubled."""
    if scope.chance(0.55):
        return state
    if not state.shape.is_tuple:
        return _changed(scope, state)
    elements = [scope.element(state, number) for number in range(len(state.shape.elements))]
    a, b = scope.chooser.sample(range(len(elements)), 2)
    match scope.chooser.below(5):
        case 0:
            elements[a], elements[b] = elements[b], elements[a]
        case 1:
            elements[a] = elements[b]
        case _:
            elements[a] = _changed(scope, elements[a])
    return scope.tuple(elements)


def _changed(scope: Scope, array: Instruction) -> Instruction:
    match scope.chooser.below(5):
        case 0:
            return in_place.update_slice(scope, array)
        case 1:
            return scope.add("reverse", array.shape, [array], dimensions="{0}")
        case 2:
            return scope.constant(array.shape, 0)
        case _:
            return scope.add("negate", array.shape, [array])
