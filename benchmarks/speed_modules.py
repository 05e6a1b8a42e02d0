"""Synthetic HLO text of any size, in the forms that strain an analysis."""

from collections.abc import Sequence

ARRAY = "f32[8,128]{1,0}"


class _Computation:
    """Writes one computation. Names carry its name, so they are unique in the module."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lines: list[str] = []

    def add(self, opcode: str, *operands: str, shape: str = ARRAY, attributes: str = "") -> str:
        name = f"%{self.name}.{len(self._lines)}"
        self._lines.append(f"{name} = {shape} {opcode}({', '.join(operands)}){attributes}")
        return name

    def unpack(self, state: str, count: int) -> list[str]:
        return [self.add("get-tuple-element", state, attributes=f", index={n}") for n in range(count)]

    def pack(self, elements: Sequence[str]) -> str:
        return self.add("tuple", *elements, shape=_state(len(elements)))

    def loop(self, elements: Sequence[str], body: "_Computation", others: list["_Computation"]) -> list[str]:
        """Adds a while, and puts its body and condition among `others`."""
        shape, condition = _state(len(elements)), _Computation(f"{body.name}_condition")
        condition.add("parameter", "0", shape=shape)
        condition.add("constant", "false", shape="pred[]")
        others += [condition, body]
        callees = f", condition=%{condition.name}, body=%{body.name}"
        return self.unpack(
            self.add("while", self.pack(elements), shape=shape, attributes=callees), len(elements)
        )

    def __str__(self) -> str:
        *others, root = self._lines
        return "\n  ".join([f"%{self.name} {{", *others, f"ROOT {root}"]) + "\n}\n"


def _state(count: int) -> str:
    return "(" + ", ".join([ARRAY] * count) + ")"


def _body(name: str, count: int) -> tuple[_Computation, list[str]]:
    body = _Computation(name)
    return body, body.unpack(body.add("parameter", "0", shape=_state(count)), count)


def _module(name: str, others: Sequence[_Computation], entry: _Computation) -> str:
    return "\n".join([f"HloModule {name}\n", *map(str, others), f"ENTRY {entry}"])


def layers(count: int) -> str:
    """Like a language model: 25 instructions a layer, with a fusion, a call and an update of a cache."""
    entry, others = _Computation("main"), list[_Computation]()
    x, zero = entry.add("parameter", "0"), entry.add("constant", "0", shape="s32[]")
    caches = []
    for layer in range(count):
        fused, called = _Computation(f"fused{layer}"), _Computation(f"called{layer}")
        fused.add("tanh", fused.add("multiply", fused.add("parameter", "0"), fused.add("parameter", "1")))
        argument = called.add("parameter", "0")
        called.add("maximum", argument, called.add("negate", argument))
        others += [fused, called]
        weights, cache = (entry.add("parameter", str(2 * layer + n)) for n in (1, 2))
        y = entry.add("fusion", x, weights, attributes=f", kind=kLoop, calls=%{fused.name}")
        for step in range(4):
            source = f', metadata={{op_name="jit(f)/layer_{layer}/step_{step}" source_line=22}}'
            flat = entry.add("reshape", y, shape="f32[1024]{0}", attributes=source)
            y = entry.add("multiply", y, entry.add("bitcast", flat), attributes=source)
        caches.append(entry.add("dynamic-update-slice", cache, y, zero, zero))
        x = entry.add("add", x, entry.add("call", caches[-1], attributes=f", to_apply=%{called.name}"))
    entry.pack([x, *caches])
    return _module("layers", others, entry)


def nested_loops(depth: int) -> str:
    """Each body runs the next loop. Of a state of four, one element never changes, and one only innermost."""
    others: list[_Computation] = []
    body, state = _body("level0", 4)
    body.pack([state[0], *(body.add("negate", element) for element in state[1:])])
    for level in range(1, depth):
        outer, state = _body(f"level{level}", 4)
        a, b, c, d = outer.loop([*state[:3], outer.add("add", state[2], state[3])], body, others)
        outer.pack([a, b, outer.add("multiply", a, c), outer.add("add", b, d)])
        body = outer
    entry = _Computation("main")
    entry.pack(entry.loop([entry.add("parameter", str(number)) for number in range(4)], body, others))
    return _module("nested_loops", others, entry)


def wide_loops(elements: int) -> str:
    """Five loops in a row. Each passes on two thirds of its state, and changes the rest."""
    entry, others = _Computation("main"), list[_Computation]()
    state = [entry.add("parameter", str(number)) for number in range(elements)]
    for loop in range(5):
        body, inner = _body(f"loop{loop}", elements)
        body.pack([x if (n + loop) % 3 else body.add("add", x, inner[n - 1]) for n, x in enumerate(inner)])
        state = entry.loop(state, body, others)
    entry.pack(state)
    return _module("wide_loops", others, entry)


def loops_in_a_row(count: int) -> str:
    """Only the first loop changes its state, so the phis of all others give way to its phi, one by one."""
    entry, others = _Computation("main"), list[_Computation]()
    state = [entry.add("parameter", str(number)) for number in range(2)]
    for loop in range(count):
        body, (x, y) = _body(f"loop{loop}", 2)
        body.pack([x, y if loop else body.add("negate", y)])
        state = entry.loop(state, body, others)
    entry.pack(state)
    return _module("loops_in_a_row", others, entry)
