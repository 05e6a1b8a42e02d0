"""Element-level verdicts against enumeration, on small generated fusions.

The enumeration knows no index map. It pushes arrays of labelled cells through NumPy's own slicing, padding and
transposing, once for every value of the run-time starts.
"""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from hlocheck import hlo
from hlocheck.oracles._elements import Overlap, Surroundings, is_aligned, overlap_hazard

WIDTHS = {"s16": 2, "s32": 4}
FAR = 16
RUN_TIME_VALUES = [*range(-FAR, FAR + 1), 2**31 - 1, 2**31 - 2, 2**31 - 3, *range(-(2**31), -(2**31) + 4)]


class Cell(NamedTuple):
    reads: frozenset  # The (slot, place) pairs that it depends on.
    origin: tuple | None = None  # The one of them that it is a copy of.


def mixed(*cells):
    return Cell(frozenset().union(*(cell.reads for cell in cells)))


def cells(dimensions, make):
    array = np.empty(dimensions, object)
    for point in np.ndindex(*dimensions):
        array[point] = make(point)
    return array


def in_storage_order(array, order):
    return array.transpose(order[::-1]).reshape(-1)


def from_storage_order(flat, dimensions, order):
    return flat.reshape([dimensions[d] for d in order[::-1]]).transpose(np.argsort(order[::-1]))


def braces(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


class Array(NamedTuple):
    name: str
    dimensions: tuple
    order: tuple
    evaluate: object  # From the arrays and starts so far, by name, to an array of cells.
    element_type: str = "s32"

    @property
    def shape(self):
        return f"{self.element_type}[{','.join(map(str, self.dimensions))}]{braces(self.order)}"


class Fusion:
    """Builds the text and the NumPy evaluation side by side. `pick` chooses from a sequence."""

    def __init__(self, pick):
        self.pick, self.lines, self.arrays, self.starts = pick, [], [], {}
        self.scatters = set()
        sizes = pick([(6,), (2, 3), (4,), (3, 3), (4, 1), (2, 2, 2), (4, 3)])
        order = self.any_order(sizes)
        self.parameters = [self.parameter(slot, sizes, order) for slot in range(2)]
        for _ in range(pick(range(1, 5))):
            getattr(self, pick(self.OPERATIONS))(self.any_array())
        roots = [self.ending(self.arrays[-1])]
        if pick([False, False, False, True]):
            roots.append(self.fit(self.any_array(), roots[0].dimensions, roots[0].order))
        if pick([False] * 5 + [True]):
            roots[0] = self.narrow(roots[0])
        self.roots = roots
        self.offset = pick([0, 0, 0, 0, 0, 4, -4, 8, 2, -6, 12])
        self.slots = pick([(0,), (0, 1)])  # With both, the two parameters are bound to one operand.

    OPERATIONS = (
        "negate slice dynamic_slice reverse transpose broadcast reshape bitcast copy pad concatenate gather reduce "
        "reduce_window dot add select update scatter"
    ).split()

    def any_array(self):
        return self.pick([array for array in self.arrays[::-1] if array.name not in self.scatters])

    def any_order(self, sizes):
        return self.pick(list(itertools.permutations(range(len(sizes))))[::-1])

    def any_sizes(self, count):
        pairs = [(d, count // d) for d in range(1, count + 1) if count % d == 0]
        return self.pick([(count,), *pairs, *((a, 1, b) for a, b in pairs)])

    def emit(self, text, sizes, evaluate, order=None, element_type="s32"):
        order = tuple(range(len(sizes)))[::-1] if order is None else order
        array = Array(f"v{len(self.lines)}", tuple(sizes), order, evaluate, element_type)
        self.lines.append(f"{array.name} = {array.shape} {text}")
        self.arrays.append(array)
        return array

    def line(self, text):
        self.lines.append(f"v{len(self.lines)} = {text}")
        return f"v{len(self.lines) - 1}"

    def start(self):
        k = self.pick([0, 1, 2, 3, -1])
        constant = self.line(f"s32[] constant({k})")
        text, function = self.pick(
            [
                (f"copy({constant})", lambda i, j: k),
                ("copy(i)", lambda i, j: i),
                ("copy(i)", lambda i, j: i),
                ("copy(j)", lambda i, j: j),
                (f"add(i, {constant})", lambda i, j: i + k),
                (f"subtract({constant}, i)", lambda i, j: k - i),
                (f"maximum(j, {constant})", lambda i, j: max(j, k)),
            ]
        )
        name = self.line(f"s32[] {text}")
        self.starts[name] = function
        return name

    def start_vector(self):
        starts = [self.start() for _ in range(self.pick([1, 2]))]
        parts = [self.line(f"s32[1] reshape({start})") for start in starts]
        return starts, self.line(f"s32[{len(parts)}] concatenate({', '.join(parts)}), dimensions={{0}}")

    def parameter(self, slot, sizes, order):
        labels = cells((math.prod(sizes),), lambda p: Cell(frozenset({(slot, p[0])}), (slot, p[0])))
        return self.emit(
            f"parameter({slot})", sizes, lambda v: from_storage_order(labels, sizes, order), order
        )

    def negate(self, a):
        return self.emit(f"negate({a.name})", a.dimensions, lambda v: each(mixed, v[a.name]), a.order)

    def narrow(self, a):
        return self.emit(f"convert({a.name})", a.dimensions, lambda v: each(mixed, v[a.name]), a.order, "s16")

    def copy(self, a, order=None):
        order = self.any_order(a.dimensions) if order is None else order
        return self.emit(f"copy({a.name})", a.dimensions, lambda v: v[a.name], order)

    def add(self, a):
        b = self.fit(self.any_array(), a.dimensions)
        return self.emit(
            f"add({a.name}, {b.name})", a.dimensions, lambda v: each(mixed, v[a.name], v[b.name])
        )

    def select(self, a):
        b, limit, sizes = self.fit(self.any_array(), a.dimensions), self.start(), list(a.dimensions)
        rows = self.line(f"s32{sizes} iota(), iota_dimension=0")
        limits = self.line(f"s32{sizes} broadcast({limit}), dimensions={{}}")
        below = self.line(f"pred{sizes} compare({rows}, {limits}), direction=LT")

        def evaluate(v):
            return np.where(np.indices(sizes)[0] < v[limit], v[a.name], v[b.name])

        return self.emit(f"select({below}, {a.name}, {b.name})", sizes, evaluate)

    def slice(self, a, ranges=None):
        if ranges is None:
            firsts = [self.pick(range(size)) for size in a.dimensions]
            ranges = [
                range(first, self.pick(range(size, first, -1)), self.pick([1, 1, 2]))
                for first, size in zip(firsts, a.dimensions, strict=True)
            ]
        text = braces(f"[{r.start}:{r.stop}:{r.step}]" for r in ranges)
        return self.emit(
            f"slice({a.name}), slice={text}", [*map(len, ranges)], lambda v: v[a.name][np.ix_(*ranges)]
        )

    def dynamic_slice(self, a):
        sizes, starts = (
            [self.pick(range(1, n + 1)) for n in a.dimensions],
            [self.start() for _ in a.dimensions],
        )
        text = f"dynamic-slice({a.name}, {', '.join(starts)}), dynamic_slice_sizes={braces(sizes)}"
        return self.emit(
            text, sizes, lambda v: v[a.name][window([v[s] for s in starts], sizes, a.dimensions)]
        )

    def update(self, new, base=None):
        base = base or self.any_array()
        sizes = [self.pick(range(1, n + 1)) for n in base.dimensions]
        new, starts = self.fit(new, sizes), [self.start() for _ in sizes]

        def evaluate(v):
            result = v[base.name].copy()
            result[window([v[s] for s in starts], sizes, base.dimensions)] = v[new.name]
            return result

        text = f"dynamic-update-slice({base.name}, {new.name}, {', '.join(starts)})"
        return self.emit(text, base.dimensions, evaluate, base.order)

    def reverse(self, a):
        axis = self.pick(range(len(a.dimensions)))
        return self.emit(
            f"reverse({a.name}), dimensions={{{axis}}}", a.dimensions, lambda v: np.flip(v[a.name], axis)
        )

    def transpose(self, a):
        axes = self.any_order(a.dimensions)
        sizes, text = [a.dimensions[d] for d in axes], f"transpose({a.name}), dimensions={braces(axes)}"
        return self.emit(text, sizes, lambda v: v[a.name].transpose(axes), self.any_order(sizes))

    def broadcast(self, a):
        if len(a.dimensions) > 2:
            a = self.reshape(a, (math.prod(a.dimensions),))
        axis = self.pick(range(len(a.dimensions) + 1))
        sizes = (*a.dimensions[:axis], 2, *a.dimensions[axis:])
        text = f"broadcast({a.name}), dimensions={braces(d for d in range(len(sizes)) if d != axis)}"
        return self.emit(text, sizes, lambda v: np.stack([v[a.name]] * 2, axis))

    def reshape(self, a, sizes=None):
        sizes = sizes or self.any_sizes(math.prod(a.dimensions))
        return self.emit(f"reshape({a.name})", sizes, lambda v: v[a.name].reshape(sizes))

    def bitcast(self, a):
        sizes = self.any_sizes(math.prod(a.dimensions))
        order = self.any_order(sizes)

        def evaluate(v):
            return from_storage_order(in_storage_order(v[a.name], a.order), sizes, order)

        return self.emit(f"bitcast({a.name})", sizes, evaluate, order)

    def pad(self, a, padding=None):
        size = a.dimensions[0]
        low, high, gap = padding or (
            self.pick([0, 1, 2, -1][: size + 2]),
            self.pick([0, 1]),
            self.pick([0, 1]),
        )
        spread = (size - 1) * (gap + 1) + 1

        def evaluate(v):
            result = cells((max(low, 0) + spread + high, *a.dimensions[1:]), lambda p: mixed())
            result[max(low, 0) : max(low, 0) + spread : gap + 1] = v[a.name]
            return result[max(-low, 0) :]

        text = f"pad({a.name}, zero), padding={low}_{high}_{gap}" + "x0_0_0" * (len(a.dimensions) - 1)
        return self.emit(text, (low + spread + high, *a.dimensions[1:]), evaluate)

    def concatenate(self, a):
        axis = self.pick(range(len(a.dimensions)))
        sizes = list(a.dimensions)
        sizes[axis] = self.pick([1, 2])
        parts = [a, self.fit(self.any_array(), sizes)][:: self.pick([1, -1])]
        sizes[axis] += a.dimensions[axis]
        text = f"concatenate({parts[0].name}, {parts[1].name}), dimensions={{{axis}}}"
        return self.emit(text, sizes, lambda v: np.concatenate([v[part.name] for part in parts], axis))

    def gather(self, a):
        (starts, indices), rank = self.start_vector(), len(a.dimensions)
        axis = self.pick(range(rank))
        sizes = [1 if d == axis else n for d, n in enumerate(a.dimensions)]
        text = (
            f"gather({a.name}, {indices}), offset_dims={braces(d for d in range(rank) if d != axis)}, "
            f"collapsed_slice_dims={{{axis}}}, start_index_map={{{axis}}}, index_vector_dim=1, "
            f"slice_sizes={braces(sizes)}"
        )
        sizes[axis] = len(starts)
        return self.emit(text, sizes, lambda v: np.take(v[a.name], [v[s] for s in starts], axis, mode="clip"))

    def scatter(self, new):
        base, (starts, indices) = self.any_array(), self.start_vector()
        new = self.fit(new, (len(starts), *base.dimensions[1:]))

        def evaluate(v):
            result = each(mixed, v[base.name])
            for n, row in enumerate(v[start] for start in starts):
                if 0 <= row < len(result):
                    result[row : row + 1] = each(mixed, result[row : row + 1], v[new.name][n : n + 1])
            return result

        text = (
            f"scatter({base.name}, {indices}, {new.name}), inserted_window_dims={{0}}, index_vector_dim=1, "
            f"update_window_dims={braces(range(1, len(base.dimensions)))}, scatter_dims_to_operand_dims={{0}}, "
            "to_apply=sum"
        )
        # At the root a scatter has steps of its own, which the examples in test_elements.py cover.
        self.scatters.add((scattered := self.emit(text, base.dimensions, evaluate)).name)
        return self.negate(scattered)

    def reduce(self, a):
        if len(a.dimensions) == 1:
            a = self.reshape(a, (*a.dimensions, 1))
        axis = self.pick(range(len(a.dimensions)))
        text = f"reduce({a.name}, zero), dimensions={{{axis}}}, to_apply=sum"
        sizes = a.dimensions[:axis] + a.dimensions[axis + 1 :]
        return self.emit(text, sizes, lambda v: each(mixed, *np.moveaxis(v[a.name], axis, 0)))

    def reduce_window(self, a):
        a = self.reshape(a, (math.prod(a.dimensions),))
        size, stride, low = self.pick([1, 2]), self.pick([1, 2]), self.pick([0, 1])
        count = (a.dimensions[0] + low + 1 - size) // stride + 1

        def evaluate(v):
            padded = [mixed()] * low + [*v[a.name], mixed()]
            return cells((count,), lambda p: mixed(*padded[p[0] * stride :][:size]))

        text = (
            f"reduce-window({a.name}, zero), window={{size={size} stride={stride} pad={low}_1}}, to_apply=sum"
        )
        return self.emit(text, (count,), evaluate)

    def dot(self, a):
        rows, inner, columns = (self.pick([1, 2, 3]) for _ in range(3))
        a, b = self.fit(a, (rows, inner)), self.fit(self.any_array(), (columns, inner))

        def evaluate(v):
            return cells((rows, columns), lambda p: mixed(*v[a.name][p[0]], *v[b.name][p[1]]))

        text = f"dot({a.name}, {b.name}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}"
        return self.emit(text, (rows, columns), evaluate)

    def fit(self, a, sizes, order=None):
        if a.dimensions != tuple(sizes):
            count, wanted = math.prod(a.dimensions), math.prod(sizes)
            a = self.reshape(a, (count,))
            if count < wanted:
                a = self.pad(a, (0, wanted - count, 0))
            first = self.pick(range(a.dimensions[0] - wanted + 1))
            a = self.reshape(self.slice(a, [range(first, first + wanted)]), tuple(sizes))
        return a if order in (None, a.order) else self.copy(a, order)

    def ending(self, last):
        base = self.parameters[0]
        match self.pick(["update", "update", "viewed update", "chained update", "same shape", "as it is"]):
            case "update":
                return self.update(last, base)
            case "viewed update":
                return self.bitcast(self.update(last, self.bitcast(base)))
            case "chained update":
                return self.update(self.any_array(), self.update(last, base))
            case "same shape":
                return self.fit(last, base.dimensions, base.order)
        return last

    def __repr__(self):
        shape, result = self.parameters[0].shape, f"({', '.join(root.shape for root in self.roots)})"
        body = "\n  ".join(self.lines)
        return f"""HloModule m
sum {{
  l = s32[] parameter(0)
  r = s32[] parameter(1)
  ROOT s = s32[] add(l, r)
}}
fused {{
  i = s32[] parameter(2)
  j = s32[] parameter(3)
  zero = s32[] constant(0)
  {body}
  ROOT outputs = {result} tuple({", ".join(root.name for root in self.roots)})
}}
ENTRY main {{
  x = {shape} parameter(0)
  y = {shape} parameter(1)
  m = s32[] parameter(2)
  n = s32[] parameter(3)
  ROOT f = {result} fusion(x, {"x" if 1 in self.slots else "y"}, m, n), kind=kLoop, calls=fused
}}"""

    def runs(self):
        """The starts' values in each run, but only once for runs that differ only far out of bounds."""
        distinct = {}
        for i, j in itertools.product(RUN_TIME_VALUES, range(-1, FAR + 1)):
            values = [(function(i, j) + 2**31) % 2**32 - 2**31 for function in self.starts.values()]
            distinct[tuple(max(-1, min(value, FAR)) for value in values)] = None
        return [dict(zip(self.starts, values, strict=True)) for values in distinct]

    def collisions(self):
        """Each pair of a step that changes some bytes and another step that reads them."""
        width = WIDTHS[self.roots[0].element_type]
        for values in self.runs():
            for array in self.arrays:
                values[array.name] = array.evaluate(values)
            outputs = [in_storage_order(values[root.name], root.order) for root in self.roots]
            changed = {
                step
                for step, cell in enumerate(outputs[0])
                if not (cell.origin and cell.origin[0] in self.slots)
                or cell.origin[1] * 4 + self.offset != step * width
            }
            for output in outputs:
                for reader, cell in enumerate(output):
                    for slot, place in cell.reads:
                        hit = {(place * 4 + self.offset + byte) // width for byte in range(4)}
                        if slot in self.slots:
                            yield from ((writer, reader) for writer in hit & changed - {reader})


def each(function, *arrays):
    return cells(arrays[0].shape, lambda point: function(*(array[point] for array in arrays)))


def window(starts, sizes, bounds):
    firsts = [
        max(0, min(start, bound - size)) for start, size, bound in zip(starts, sizes, bounds, strict=True)
    ]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


@st.composite
def fusions(draw):
    return Fusion(lambda choices: draw(st.sampled_from(choices)))


def judge(fusion):
    """Assert that the verdict and what it says about order are those of the enumeration, and return them."""
    module = hlo.parse(repr(fusion))
    verdict = overlap_hazard(
        module.entry.root, [Overlap((0,), slot, (), fusion.offset) for slot in fusion.slots]
    )
    expected = "safe"
    for writer, reader in fusion.collisions():
        expected = "wrong even in ascending order" if writer < reader else "right only in ascending order"
        if writer < reader:
            break
    assert verdict.status == ("safe" if expected == "safe" else "unsafe"), verdict
    assert expected == "safe" or expected in verdict.text
    if not fusion.offset and all(
        is_aligned(module.entry.root, Overlap((0,), slot), Surroundings()) for slot in fusion.slots
    ):
        assert expected == "safe", "the table of aligned reads is wrong"
    return expected


def test_verdicts_are_those_of_enumeration():
    seen = Counter()

    @seed(1)
    @settings(max_examples=250, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(fusions().filter(lambda fusion: all(max(a.dimensions) <= FAR - 3 for a in fusion.arrays)))
    def agrees(fusion):
        seen[judge(fusion)] += 1

    agrees()
    assert len(seen) == 3 and min(seen.values()) >= 20, seen
