"""Operations that have a start and a done, and collectives."""

from collections.abc import Sequence

from hlocheck.generators._finish import with_own_temporary
from hlocheck.generators._scope import Scope
from hlocheck.generators._shapes import CONTEXT, TOKEN, array_of, braces, halved, tuple_of
from hlocheck.generators._steps import control, data, in_place
from hlocheck.hlo import Instruction, Shape

_PAIRS = "{{0,1},{1,0}}"


def wrapped(scope: Scope) -> None:
    """An async chain around one instruction, which is all that XLA allows."""
    opcode = scope.chooser.choice(("negate", "add", "reverse", "custom-call", "custom-call", "call"))
    if opcode in ("call", "custom-call"):
        operands = [scope.value() for _ in range(scope.chooser.between(1, 2))]
        if scope.chance(0.3):
            operands[-1] = scope.pick(TOKEN)
    else:
        operands = [scope.array()]
        operands += [scope.pick(operands[0].shape)] if opcode == "add" else []
    callees = (control.callee(scope, operands),) if opcode == "call" else ()
    shape = callees[0].root.shape if callees else scope.chooser.choice(operands).shape
    attributes = {"reverse": {"dimensions": "{0}"}, "custom-call": {"custom_call_target": '"kernel"'}}
    inner = scope.inner("wrapped")
    parameters = [inner.parameter(operand.shape, offered=False) for operand in operands]
    computation = inner.seal(inner.add(opcode, shape, parameters, callees, **attributes.get(opcode, {})))
    in_flight = tuple_of(_shapes(operands), shape, CONTEXT)
    may_alias = opcode in ("negate", "custom-call") and scope.styled("async-aliases", 0.5)
    aliasing = in_place.operand_aliasing(scope, shape, operands, prefix=[1]) if may_alias else {}
    step = scope.add("async-start", in_flight, operands, (computation,), **aliasing)
    for _ in range(scope.chooser.choice((0, 1, 1, 2)) if scope.styled("async-updates") else 0):
        step = scope.add("async-update", in_flight, [step])
    scope.define("async-done", shape, [_after_other_work(scope, step)])


def overlapped(scope: Scope) -> None:
    """An async call or fusion with a temporary of its own, while other temporaries come and go."""
    operand, opcode = scope.array(), scope.chooser.choice(("call", "call", "fusion"))
    shape, work, inner = operand.shape, scope.inner("work"), scope.inner("wrapped")
    callee = work.seal(with_own_temporary(work, work.parameter(shape, offered=False), may_fuse=False))
    kind = {"kind": "kLoop"} if opcode == "fusion" else {}
    computation = inner.seal(
        inner.add(opcode, shape, [inner.parameter(shape, offered=False)], (callee,), **kind)
    )
    start = scope.add("async-start", tuple_of(tuple_of(shape), shape, CONTEXT), [operand], (computation,))
    meanwhile = with_own_temporary(scope, scope.pick(shape))
    done = scope.add("async-done", shape, [_after_other_work(scope, start)])
    scope.define("add", shape, [done, meanwhile])


def _after_other_work(scope: Scope, start: Instruction) -> Instruction:
    """Write the next steps before the done, as a scheduler that hides latency would."""
    scope.take_steps(scope.chooser.choice((0, 0, 1, 2)))
    return start


def _shapes(operands: Sequence[Instruction]) -> Shape:
    return tuple_of(*(operand.shape for operand in operands))


def _one_or_all(operands: Sequence[Instruction]) -> Shape:
    return operands[0].shape if len(operands) == 1 else _shapes(operands)


def _arrays(scope: Scope, count: int) -> list[Instruction]:
    arrays = [scope.array()]
    for _ in range(count - 1):
        source = scope.choose(scope.arrays, avoid=arrays)
        arrays.append(scope.take(source) if source else data.unary(scope))
    return arrays


def copy_start(scope: Scope) -> None:
    operand = scope.array()
    start = scope.add("copy-start", tuple_of(operand.shape, operand.shape, CONTEXT), [operand])
    scope.define("copy-done", operand.shape, [_after_other_work(scope, start)])


def send(scope: Scope) -> None:
    operand, channel = scope.value(), scope.draft.name("")
    operands = [operand, scope.pick(TOKEN)]
    start = scope.add("send", tuple_of(operand.shape, CONTEXT, TOKEN), operands, channel_id=channel)
    scope.offer(scope.add("send-done", TOKEN, [_after_other_work(scope, start)], channel_id=channel))


def receive(scope: Scope) -> None:
    shape, channel = scope.plan.shape, scope.draft.name("")
    shape = tuple_of(shape, shape) if scope.chance(0.3) else shape
    start = scope.add("recv", tuple_of(shape, CONTEXT, TOKEN), [scope.pick(TOKEN)], channel_id=channel)
    done = scope.add(
        "recv-done", tuple_of(shape, TOKEN), [_after_other_work(scope, start)], channel_id=channel
    )
    scope.results.append(scope.offer(scope.element(done, 0), is_computed=True))


def all_reduce(scope: Scope) -> None:
    operands = _arrays(scope, scope.chooser.between(1, 2))
    shape, callees = _one_or_all(operands), (data.combiner(scope),)
    if scope.chance(0.2):
        scope.define("all-reduce", shape, operands, callees, replica_groups="{}")
        return
    backend = {"backend_config": '{"backend":"NVSHMEM"}'} if scope.chance(0.3) else {}
    start = scope.add("all-reduce-start", shape, operands, callees, replica_groups="{}", **backend)
    scope.define("all-reduce-done", shape, [_after_other_work(scope, start)])


def all_gather(scope: Scope) -> None:
    operands = _arrays(scope, scope.chooser.between(1, 2))
    shape = _one_or_all(operands)
    start = scope.add(
        "all-gather-start", tuple_of(shape, shape), operands, replica_groups="{}", dimensions="{0}"
    )
    scope.define("all-gather-done", shape, [_after_other_work(scope, start)])


def permute(scope: Scope) -> None:
    operands = _arrays(scope, scope.chooser.between(1, 4))
    shape = _one_or_all(operands)
    in_flight = tuple_of(shape, shape, CONTEXT, CONTEXT)
    start = scope.add("collective-permute-start", in_flight, operands, source_target_pairs=_PAIRS)
    scope.define("collective-permute-done", shape, [_after_other_work(scope, start)])


def permute_in_place(scope: Scope) -> None:
    given = scope.array()
    target = scope.pick(given.shape, avoid=[given])
    starts = scope.tuple([scope.index() for _ in given.shape.dimensions])
    sizes = [braces(*halved(given.shape).dimensions)]
    if scope.chance(0.4):
        given, starts = scope.tuple([given, given]), scope.tuple([scope.tuple([starts])] * 2)
        target = scope.tuple([target, scope.add("negate", target.shape, [target])])
        sizes *= 2
    operands = [given, target, starts, starts]
    attributes = {"source_target_pairs": _PAIRS, "slice_sizes": braces(*sizes)}
    if scope.chance(0.4):
        scope.define("collective-permute", target.shape, operands, (), **attributes)
        return
    in_flight = tuple_of(given.shape, target.shape, CONTEXT, CONTEXT)
    start = scope.add("collective-permute-start", in_flight, operands, (), **attributes)
    scope.define("collective-permute-done", target.shape, [_after_other_work(scope, start)])


def ragged_all_to_all(scope: Scope) -> None:
    given = scope.array()
    target, sizes = scope.pick(given.shape, avoid=[given]), scope.constant(array_of("s32", 1), 1)
    scope.define("ragged-all-to-all", target.shape, [given, target, *[sizes] * 4], replica_groups="{{0}}")
