"""Modules from Python: the natural spelling works, and a mistake is named."""

import inspect
from functools import cached_property

import pytest

from hlocheck import hlo
from hlocheck.hlo import Shape


@pytest.mark.parametrize(
    ("made", "text"),
    [
        (lambda: Shape("f32[4,4]"), "f32[4,4]"),
        (lambda: Shape("f32[4,4]{1,0}"), "f32[4,4]"),
        (lambda: Shape("f32", [4, 4]), "f32[4,4]"),
        (lambda: Shape("f32", 4), "f32[4]"),
        (lambda: Shape("f32", (4, 2), (0, 1)), "f32[4,2]{0,1}"),
        (lambda: Shape.array("f32", (4, 4)), "f32[4,4]"),
        (lambda: Shape("(f32[4], (s32[]))"), "(f32[4], (s32[]))"),
        (lambda: Shape.tuple_of(["f32[4]", Shape("token")]), "(f32[4], token[])"),
    ],
)
def test_spellings_of_a_shape(made, text):
    assert made() == Shape.parse(text) == hlo.parse(f"p = {text} parameter(0)").entry.root.shape
    assert str(made()) == text


@pytest.mark.parametrize(
    "arguments",
    [("float32", (4,)), ("f32[4",), ("f32[4] x",), ("f32[4]", (4,)), ("f32", 4, 4), ("f32", [-1])],
)
def test_what_is_no_shape_is_refused(arguments):
    with pytest.raises(hlo.HloError):
        Shape(*arguments)


@pytest.mark.parametrize(
    ("opcode", "shape", "attributes", "text"),
    [
        ("transpose", "f32[2,4]", {"dimensions": [1, 0]}, "dimensions={1,0}"),
        ("transpose", "f32[2,4]", {"dimensions": "{1,0}"}, "dimensions={1,0}"),
        ("slice", "f32[2,1]", {"slice": [slice(0, 4, 2), (1, 2)]}, "slice={[0:4:2], [1:2]}"),
        (
            "all-gather",
            "f32[8,2]",
            {"replica_groups": [[0, 1]], "channel_id": 1},
            "replica_groups={{0,1}}, channel_id=1",
        ),
        (
            "custom-call",
            "f32[4,2]",
            {"custom_call_target": "f", "custom_call_has_side_effect": True, "backend_config": {"n": 1}},
            'custom_call_target="f", custom_call_has_side_effect=true, backend_config={"n":1}',
        ),
        (
            "custom-call",
            "f32[4,2]",
            {"output_to_operand_aliasing": [hlo.Alias((), 0)]},
            "output_to_operand_aliasing={{}: (0, {})}",
        ),
    ],
)
def test_attributes_as_python_values(opcode, shape, attributes, text):
    main = hlo.Builder()
    main.add(opcode, shape, main.parameter("f32[4,2]"), name="r", **attributes)
    hlo.verify(module := main.module())
    assert f"ROOT r = {shape} {opcode}(p), {text}\n" in hlo.to_text(hlo.parse(hlo.to_text(module)))


def test_computations_by_their_names_in_hlo():
    main = hlo.Builder()
    test, step, other = main.nested("test"), main.nested("step"), main.nested("other")
    test.parameter("s32[]"), test.constant("pred[]", False), other.parameter("s32[]")
    step.add("get-tuple-element", "s32[]", [step.tuple([step.parameter("s32[]")] * 2)], index=1)
    loop = main.add("while", "s32[]", [main.constant("s32[]", 3)], body=step, condition=test.finish())
    choice = main.add("conditional", "s32[]", [loop] * 3, branch_computations=[other, "step"])
    hlo.verify(main.module())
    assert (loop.condition.name, loop.body.name, loop.body.root.number) == ("test", "step", 1)
    assert [branch.name for branch in choice.callees] == ["other", "step"]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda main, p: main.add("negate", [p]), "is no shape"),
        (lambda main, p: main.add("call", p.shape, [p], to_apply="absent"), "is no computation"),
        (lambda main, p: main.add("call", p.shape, [p], to_apply=main.nested("empty")), "has no instruction"),
        (lambda main, p: main.add("reverse", p.shape, [p], dimensions=None), "cannot write dimensions=None"),
        (lambda main, p: main.add("count_leading_zeros", p.shape, [p]), "is no opcode"),
        (lambda main, p: main.add("negate", p.shape, [p], name="my name"), "is no name"),
        (lambda main, p: main.add("constant", p.shape), "needs a literal"),
        (lambda main, p: main.get_tuple_element(p, 0), "out of range"),
        (lambda main, p: setattr(p, "attributes", {"dimensions": [0]}), "must be HLO text"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    main = hlo.Builder()
    with pytest.raises(hlo.InvalidModule, match=cause):
        mistake(main, main.parameter("f32[4]"))
        hlo.verify(main.module())


OPERANDS = """sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT s = f32[] add(a, b) }
ENTRY main { x = f32[4,2] parameter(0) n = s32[4,2] parameter(1) v = f32[3] parameter(2) k = f32[] parameter(3)
i = s32[] parameter(4) h = bf16[4,2] parameter(5) c = pred[4,2] parameter(6) r = """


@pytest.mark.parametrize(
    ("right", "old", "new"),
    [
        ("f32[4,2] add(x, h)", "h)", "v)"),
        ("f32[4,2] add(x, x)", "x)", "n)"),
        ("f32[4,2] negate(x)", "f32", "s32"),
        ("s32[4,2] convert(x)", "4,2", "2,4"),
        ("pred[4,2] compare(x, x), direction=LT", "pred", "f32"),
        ("f32[4,2] select(c, x, x)", "(c", "(n"),
        ("f32[4,2] clamp(k, x, k)", "(k", "(v"),
        ("f32[2,3] broadcast(v), dimensions={1}", "{1}", "{0}"),
        ("f32[2,4] transpose(x), dimensions={1,0}", "1,0", "0,1"),
        ("f32[2,4] transpose(x), dimensions={1,0}", "1,0", "1,2"),
        ("f32[4,2] reverse(x), dimensions={1}", "{1}", "{2}"),
        ("f32[8] reshape(x)", "8", "9"),
        ("f32[2] slice(v), slice={[0:3:2]}", "0:3:2", "2:4"),
        ("f32[2] slice(v), slice={[0:3:2]}", ":2", ""),
        ("f32[2] dynamic-slice(v, i), dynamic_slice_sizes={2}", "i)", "k)"),
        ("f32[4,2] dynamic-update-slice(x, h, i, i)", "h, ", "v, "),
        ("f32[4,2] dynamic-update-slice(x, x, i, i)", "i, i", "i"),
        ("f32[6] concatenate(v, v), dimensions={0}", "6", "5"),
        ("f32[4] reduce(x, k), dimensions={1}, to_apply=sum", "{1}", "{0}"),
        ("f32[2,2] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}", "{0}, ", "{1}, "),
    ],
)
def test_verify_knows_the_arithmetic_of_shapes(right, old, new):
    hlo.verify(hlo.parse(f"{OPERANDS}{right} }}"))
    wrong = hlo.parse(f"{OPERANDS}{right.replace(old, new, 1)} }}")
    hlo.verify(wrong, shapes=False)
    with pytest.raises(hlo.InvalidModule, match="\nin r = "):
        hlo.verify(wrong)


def test_each_public_name_says_what_it_is_for():
    named = {name: getattr(hlo, name) for name in hlo.__all__}
    named = {
        name: it
        for name, it in named.items()
        if inspect.isfunction(it) or type(it).__name__.endswith(("type", "Meta"))
    }
    members = {
        f"{name}.{key}": member
        for name, it in named.items()
        for key, member in vars(it).items()
        if key[0] != "_"
        and (inspect.isfunction(member) or isinstance(member, property | cached_property | staticmethod))
    }
    undocumented = [
        name for name, it in (named | members).items() if (it.__doc__ or f"{name}(").startswith(f"{name}(")
    ]
    assert len(named) > 40 and not undocumented
