"""Fusions: plain, in place, multi-output, nested and of every kind."""

from hlocheck.generators._scope import Scope
from hlocheck.generators._shapes import INDEX, array_of, halved, relaid, reshaped
from hlocheck.generators._steps import arithmetic, data, in_place, moves
from hlocheck.hlo import Instruction

_MAX_NESTING = 2
_MANY_OUTPUTS = 6
_FUSIBLE = (data.unary, data.unary, data.binary, data.reverse, data.bitcast)
_SELDOM_FUSED = (
    arithmetic.any_arithmetic,
    data.convert,
    data.copy,
    data.map_elements,
    data.ternary,
    moves.any_move,
)


class _Fusion:
    """A fused computation under construction, which takes its parameters from the scope around it."""

    def __init__(self, outer: Scope, level: int) -> None:
        self.outer = outer
        self.inner = outer.inner("fused")
        self.level = level
        self._operands: dict[Instruction, Instruction] = {}

    def capture(self, operand: Instruction, *, offered: bool = True) -> Instruction:
        parameter = self.inner.parameter(operand.shape, offered=offered)
        self._operands[parameter] = operand
        return parameter

    def captured(self, operand: Instruction) -> Instruction:
        """The parameter that stands for `operand`, which is captured unless it has one."""
        known = next((parameter for parameter, taken in self._operands.items() if taken is operand), None)
        return known or self.capture(operand, offered=False)

    def capture_inputs(self, *counts: int) -> None:
        outer = self.outer
        for _ in range(outer.chooser.choice(counts)):
            taken = list(self._operands.values())
            if outer.styled("fused-tuples", 0.6):
                self.capture(outer.some_tuple())
            elif outer.styled("repeated-operands", 0.7) and taken:
                self.capture(outer.chooser.choice(taken))
            elif source := outer.choose(outer.arrays, avoid=taken):
                self.capture(outer.take(source))
        if outer.chance(0.2):
            self.capture(outer.index())

    def may_nest(self) -> bool:
        return self.inner.styled("nested-fusions", 0.4) and self.level < _MAX_NESTING

    def compute(self, *counts: int) -> Instruction:
        """Some steps, and the array that the last one gives, which is not the first update of a parameter."""
        inner = self.inner
        for _ in range(inner.chooser.choice(counts)):
            if self.may_nest():
                _plain(inner, self.level + 1)
            elif inner.styled("fused-updates", 0.5):
                inner.offer(self.slice_and_update(inner.array(), aligned=inner.chance(0.7)), 5)
            else:
                inner.chooser.choice(_FUSIBLE if inner.chance(0.8) else _SELDOM_FUSED)(inner)
        if inner.styled("fused-updates", 0.5):
            once = self.slice_and_update(inner.array(), aligned=inner.chance(0.8))
            if inner.chance(0.3):
                return in_place.update_slice(inner, once, inner.pick(halved(once.shape)))
            inner.offer(once, 1000)
        return inner.chooser.choice(
            (data.unary, data.binary, data.binary, data.reverse, data.reverse, moves.any_move)
        )(inner)

    def slice_and_update(self, target: Instruction, *, aligned: bool) -> Instruction:
        """Read a window of `target` and write it back: in the same place, or with one start changed."""
        inner, half = self.inner, halved(target.shape)
        read_at = [inner.index() for _ in half.dimensions]
        piece = inner.add("dynamic-slice", half, [target, *read_at], (), **data.slice_sizes(half))
        if inner.chance(0.7):
            piece = inner.add("negate", half, [piece])
        write_at = list(read_at)
        if not aligned:
            moved = -1 if inner.chance(0.7) else 0
            write_at[moved] = inner.constant(INDEX, 0 if read_at[moved].literal == "1" else 1)
        return inner.add("dynamic-update-slice", target.shape, [target, piece, *write_at])

    def target(self) -> Instruction:
        """An array that only its update reads, as XLA expects of a fusion that works in place."""
        outer, inner = self.outer, self.inner
        repeats = outer.styled("repeated-operands", 0.5)
        operand = outer.array(avoid=() if repeats else list(self._operands.values()))
        offered = outer.styled("self-reading-fusions", 0.5)
        if outer.styled("fused-tuples", 0.5):
            number = outer.chooser.below(2)
            members = [outer.array(avoid=[operand])]
            members.insert(number, operand)
            return inner.element(self.capture(outer.tuple(members), offered=offered), number)
        return self.capture(operand, offered=offered)

    def updated(self, target: Instruction) -> Instruction:
        inner = self.inner
        if inner.chance(0.1):
            target = inner.element(inner.tuple([target]), 0)
        for _ in range(inner.chooser.choice((0, 0, 0, 1, 1, 2))):
            target = inner.add(
                "bitcast", reshaped(target.shape) if inner.chance(0.6) else target.shape, [target]
            )
        if self.may_nest():
            nested = _Fusion(inner, self.level + 1)
            made = nested.close(nested.updated(nested.capture(target, offered=False)))
            return self.updated(made) if inner.chance(0.3) else made
        if inner.chance(0.15):
            return in_place.scatter_into(inner, [target])
        if inner.chance(0.4):
            return self.slice_and_update(target, aligned=not inner.styled("self-reading-fusions", 0.7))
        return in_place.update_slice(inner, target)

    def close(self, root: Instruction, kind: str = "kLoop", *, annotated: bool = False) -> Instruction:
        """Define the fusion. XLA allows nothing in it that the root does not need, parameters included."""
        computation = self.inner.seal(root)
        for instruction in reversed(list(computation.instructions)):
            if not instruction.users and instruction is not root:
                computation.remove(instruction)
        for number, parameter in enumerate(computation.parameters):
            parameter.number = number
        operands = [self._operands[parameter] for parameter in computation.parameters]
        aliasing = in_place.operand_aliasing(self.outer, root.shape, operands) if annotated else {}
        return self.outer.define("fusion", root.shape, operands, (computation,), kind=kind, **aliasing)


def fusion(scope: Scope) -> Instruction:
    return _plain(scope, 0)


def _plain(scope: Scope, level: int) -> Instruction:
    fused = _Fusion(scope, level)
    fused.capture_inputs(1, 1, 2, 2, 3)
    inner = fused.inner
    outputs = [
        inner.array()
        if inner.styled("fused-identities", 0.5) and inner.results == []
        else fused.compute(0, 0, 1, 1, 2)
        for _ in range(scope.count(2) if inner.styled("multi-output", 0.6) else 1)
    ]
    if len(outputs) > 2 and scope.chance(0.3):
        outputs += [inner.chooser.choice(outputs) for _ in range(_MANY_OUTPUTS)]
    root = inner.tuple(outputs) if len(outputs) > 1 or inner.chance(0.05) else outputs[0]
    return fused.close(root, scope.chooser.choice(("kLoop",) * 5 + ("kInput", "kCustom")))


def chain_fusion(scope: Scope, level: int = 0) -> Instruction:
    """Each step takes the one before, so every one of them bears on whether the operand can be overwritten."""
    fused = _Fusion(scope, level)
    inner = fused.inner
    last = fused.capture(scope.array())
    for _ in range(inner.chooser.between(1, 3)):
        last = inner.element(last, 0) if last.shape.is_tuple else last
        inner.forget_all_but(last)
        if level < _MAX_NESTING and inner.chance(0.25):
            last = chain_fusion(inner, level + 1)
        else:
            inner.chooser.choice((*_SELDOM_FUSED, *[arithmetic.any_arithmetic] * 3))(inner)
            last = inner.computation.instructions[-1]
    root = inner.tuple([last]) if inner.chance(0.4 if level else 0.15) else last
    return fused.close(root, scope.chooser.choice(("kLoop", "kLoop", "kInput", "kCustom")))


def in_place_fusion(scope: Scope) -> Instruction:
    fused = _Fusion(scope, 0)
    inner, target = fused.inner, fused.target()
    fused.capture_inputs(0, 1, 1)
    if inner.styled("multi-output", 0.2):
        second = fused.target()
        targets = [target, second if second.shape == target.shape else inner.constant(target.shape, 0)]
        return fused.close(in_place.scatter_into(inner, targets))
    if not inner.styled("multi-output", 0.7):
        return fused.close(fused.updated(target), "kLoop" if inner.chance(0.9) else "kInput")
    if inner.chance(0.4):
        outputs = [fused.updated(fused.target())]
    else:
        outputs = [inner.chooser.choice((data.unary, data.reverse))(inner)]
    outputs.insert(inner.chooser.below(2), fused.updated(target))
    if inner.chance(0.3):
        outputs[0] = inner.tuple([outputs[0]])
    return fused.close(inner.tuple(outputs))


def annotated_fusion(scope: Scope) -> None:
    """An elementwise fusion that is in place because it says so."""
    fused = _Fusion(scope, 0)
    fused.capture_inputs(1, 2)
    fused.close(data.binary(fused.inner), scope.chooser.choice(("kLoop", "kCustom")), annotated=True)


def output_fusion(scope: Scope) -> None:
    """A product and, mostly, an addend that it can be accumulated into."""
    fused = _Fusion(scope, 0)
    inner, factor = fused.inner, fused.capture(data.matrix(scope))
    terms = [data.product(inner, factor, scope.chooser.choice(("dot", "dot", "convolution")))]
    if inner.chance(0.1):
        terms = [data.unary(inner)] if factor.shape == scope.plan.shape else [factor]
    operand = scope.add("negate", factor.shape, [scope.pick(factor.shape)])
    addend = fused.capture(operand) if inner.chance(0.85) else factor
    if inner.chance(0.2):
        addend = (
            data.product(inner, addend, "dot")
            if inner.chance(0.5)
            else inner.add("negate", addend.shape, [addend])
        )
    terms.insert(inner.chooser.below(2), addend)
    root = inner.add("add" if inner.chance(0.85) else "subtract", factor.shape, terms)
    fused.close(root, "kOutput" if inner.chance(0.9) else "kCustom")


def sibling_fusion(scope: Scope) -> None:
    """Several outputs of a temporary that dies here, so that each output is a candidate for its storage."""
    given = data.matrix(scope) if scope.chance(0.6) else scope.array()
    fused = _Fusion(scope, 0)
    inner, shape = fused.inner, given.shape
    temporary = scope.add("negate", shape, [given])
    dying = fused.capture(temporary, offered=False)
    outputs = [inner.add("abs", shape, [dying])]
    for _ in range(scope.chooser.choice((1, 1, 2))):
        outputs.append(_sibling(fused, scope.chooser.choice((dying, outputs[0])), given))
    outputs = scope.chooser.shuffled(outputs)
    if scope.chance(0.25):  # The temporary also comes in under another name.
        view = scope.add("bitcast", reshaped(shape) if scope.chance(0.5) else shape, [temporary])
        outputs.append(
            inner.add("reverse", view.shape, [fused.capture(view, offered=False)], dimensions="{0}")
        )
    if scope.styled("fused-tuples", 0.5):
        outputs[1:] = [inner.tuple(outputs[1:])]
    fused.close(inner.tuple(outputs), scope.chooser.choice(("kLoop", "kLoop", "kInput")))


def _sibling(fused: _Fusion, source: Instruction, other: Instruction) -> Instruction:
    """An output that is written in the order of `source`, or in another."""
    inner, shape = fused.inner, source.shape
    forms = ["negate", "reverse", "convert", "apart"]
    if len(shape.dimensions) == 2:
        forms += ["relayout", "relayout", "transpose", "beside a transpose"]
    match inner.chooser.choice(forms):
        case "negate":
            return inner.add("negate", shape, [source])
        case "reverse":
            return inner.add("reverse", shape, [source], dimensions="{0}")
        case "convert":
            return inner.add("convert", array_of("s16", *shape.dimensions, layout=shape.layout), [source])
        case "relayout":
            return inner.add("copy", relaid(shape), [source])
        case "transpose":
            return inner.add(
                "transpose", inner.chooser.choice((shape, relaid(shape))), [source], dimensions="{1,0}"
            )
        case "beside a transpose":
            turned = inner.add("transpose", shape, [fused.captured(other)], dimensions="{1,0}")
            return inner.add("add", shape, [turned, source])
    return inner.add("reverse", shape, [fused.captured(other)], dimensions="{0}")


def converting_fusion(scope: Scope) -> None:
    """A temporary changes its width in a fusion, and dies there. Two elements of a packed s4 share a byte."""
    given = scope.array()
    dimensions, order = given.shape.dimensions, ",".join(map(str, given.shape.minor_to_major))
    widths = [array_of(name, *dimensions, layout=given.shape.layout) for name in ("s8", "u8", "s16", "s64")]
    before, after = scope.chooser.sample([array_of("s4", *dimensions, layout=f"{order}:E(4)"), *widths], 2)
    fused = _Fusion(scope, 0)
    dying = fused.capture(scope.add("convert", before, [given]), offered=False)
    converted = fused.close(fused.inner.add("convert", after, [dying]))
    scope.define("convert", given.shape, [converted])
