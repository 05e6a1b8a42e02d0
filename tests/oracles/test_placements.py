"""Buffer assignments written for the purpose, with each thing that can be wrong with one."""

import pytest

from hlocheck import hlo
from hlocheck.oracles import Placement, judge
from hlocheck.oracles._elements import stored_bytes

SUM = "sum {\n l = s32[] parameter(0)\n r = s32[] parameter(1)\n ROOT s = s32[] add(l, r)\n}\n"
PARAMETER, RESULT, TEMPORARY = range(3)


def verdict_on(text, slices, target="jaxlib-0.12.1-gpu", header=""):
    """Each slice is an allocation and an offset, and 16 bytes unless it says otherwise. `p` is the parameter."""
    module = hlo.parse(f"HloModule m, is_scheduled=true{header}\n{text}")
    allocations = [
        hlo.Allocation(16, parameter=(0, ())),
        hlo.Allocation(64),
        hlo.Allocation(64, is_temporary=True),
    ]
    listed = {
        (name if isinstance(name, tuple) else (name, ())): hlo.Slice(*(*place, 16)[:3])
        for name, place in {"p": (PARAMETER, 0), **slices}.items()
        if place
    }
    verdict = judge(
        module,
        Placement.from_assignment(hlo.BufferAssignment(dict(enumerate(allocations)), listed)),
        None,
        target,
    )
    return (
        f"{verdict.witness.kind}: {verdict.witness.text}"
        if verdict.witness
        else verdict.reason or verdict.status
    )


STRAIGHT = """ENTRY main {
  p = s32[4] parameter(0)
  a = s32[4] negate(p)
  v = s32[4] bitcast(a)
  b = s32[4] abs(p)
  ROOT c = s32[4] add(v, b)
}"""
APART = {"a": (TEMPORARY, 0), "b": (TEMPORARY, 16), "c": (RESULT, 0)}


@pytest.mark.parametrize(
    ("moved", "words"),
    [
        ({}, "safe"),
        ({"a": (TEMPORARY, 32)}, "safe"),
        ({"a": (RESULT, 0)}, "safe"),
        ({"a": (TEMPORARY, 48), "v": (TEMPORARY, 48)}, "safe"),
        ({"a": None, "main/a": (TEMPORARY, 0)}, "safe"),
        (
            {"b": (TEMPORARY, 15)},
            "clobber: In the order a b c, b overwrites a, which c still reads through v (bytes 15 to 15 of "
            "allocation 2). One element that is spoiled is v[3].",
        ),
        (
            {"a": (TEMPORARY, 28)},
            "clobber: In the order a b c, b overwrites a, which c still reads through v (bytes 28 to 31 of "
            "allocation 2). One element that is spoiled is v[0].",
        ),
        (
            {"a": (RESULT, 4)},
            "element-order: c is written over its operand v, which begins 4 bytes later. The step that writes c[0] "
            "reads v[0], but the step that writes c[1] overwrites that element. The result is right only in "
            "ascending order, and HLO promises no order of elements.",
        ),
        (
            {"b": (PARAMETER, 0)},
            "read-only: b is written to the storage of p, a parameter that is not donated (bytes 0 to 15 of "
            "allocation 0).",
        ),
        ({"a": (TEMPORARY, 0, 15)}, "assignment: a takes 16 bytes, but is given 15."),
        (
            {"a": (TEMPORARY, 49)},
            "assignment: a lies in bytes 49 to 64 of allocation 2, which has only 64 bytes.",
        ),
        (
            {"a": (TEMPORARY, -16)},
            "assignment: a lies in bytes -16 to -1 of allocation 2, which has only 64 bytes.",
        ),
        (
            {"c": (TEMPORARY, 32)},
            "assignment: The module returns c in bytes 32 to 47 of allocation 2, which is temporary.",
        ),
        (
            {"p": (TEMPORARY, 32)},
            "assignment: The parameter p is looked for in bytes 32 to 47 of allocation 2, where the caller does not "
            "put it.",
        ),
        ({"b": None}, "the buffer assignment has no place for b"),
        ({"v": (TEMPORARY, 32)}, "v has a place of its own, but is modelled as moving nothing"),
    ],
)
def test_straight_code(moved, words):
    assert verdict_on(STRAIGHT, APART | moved) == words


def test_an_alias_must_be_honoured():
    header = ", input_output_alias={ {}: (0, {}, may-alias) }"
    assert verdict_on(STRAIGHT, APART | {"c": (PARAMETER, 0)}, header=header) == "safe"
    assert verdict_on(STRAIGHT, APART, header=header) == (
        "assignment: The module must return c in the buffer of p, but c wrote it to another (bytes 0 to 15 of "
        "allocation 1, not bytes 0 to 15 of allocation 0)."
    )


LOOP = """cond {
  tested = (s32[4]) parameter(0)
  seen = s32[4] get-tuple-element(tested), index=0
  ROOT go = pred[] custom-call(seen), custom_call_target="f"
}
body {
  state = (s32[4]) parameter(0)
  old = s32[4] get-tuple-element(state), index=0
  new = s32[4] negate(old)
  ROOT next = (s32[4]) tuple(new)
}
ENTRY main {
  p = s32[4] parameter(0)
  a = s32[4] copy(p)
  first = (s32[4]) tuple(a)
  ROOT w = (s32[4]) while(first), condition=cond, body=body
}"""
TOGETHER = {"a": (RESULT, 0), "new": (RESULT, 0), "go": (TEMPORARY, 0)}
PHIS = dict.fromkeys([("tested", (0,)), ("state", (0,)), ("w", (0,))], (RESULT, 0))


@pytest.mark.parametrize(
    ("moved", "words"),
    [
        ({}, "safe"),
        (PHIS, "safe"),
        (
            {"new": (RESULT, 16)},
            "When w makes 1 trip, go (trip 2) reads seen, but new (trip 1) wrote it to another",
        ),
        ({("tested", (0,)): (RESULT, 16)}, "go (trip 1) reads seen, but a wrote it to another buffer"),
        (
            PHIS | {("state", (0,)): (RESULT, 16)},
            "When w makes 1 trip, new (trip 1) reads old, but a wrote it",
        ),
        (
            PHIS | {("w", (0,)): (RESULT, 16)},
            "When w makes no trips, the module's caller reads w{0}, but a wrote it",
        ),
    ],
)
def test_a_loop_moves_nothing(moved, words):
    assert verdict_on(LOOP, TOGETHER | moved).removeprefix("assignment: ").startswith(words)


@pytest.mark.parametrize(
    ("update", "words"),
    [
        ("dynamic-update-slice(a, p, zero)", "safe"),
        (
            'custom-call(a), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}',
            "assignment: u updates a in place, but is in another buffer.",
        ),
        (
            "fusion(a, zero), kind=kInput, calls=scatters",
            "assignment: u scatters into storage that lacks its base: the kernel writes only the updates, and a lies "
            "elsewhere.",
        ),
    ],
)
def test_an_update_apart_from_its_operand(update, words):
    text = f"""{SUM} scatters {{
      base = s32[4] parameter(0)
      at = s32[] parameter(1)
      ROOT put = s32[4] scatter(base, at, at), update_window_dims={{}}, inserted_window_dims={{0}},
        scatter_dims_to_operand_dims={{0}}, index_vector_dim=0, to_apply=sum
    }}
    ENTRY main {{
      p = s32[4] parameter(0)
      zero = s32[] constant(0)
      a = s32[4] negate(p)
      ROOT u = s32[4] {update}
    }}"""
    slices = {"zero": (TEMPORARY, 32), "a": (TEMPORARY, 0)}
    assert verdict_on(text, slices | {"u": (RESULT, 0)}) == words
    assert verdict_on(text, slices | {"a": (RESULT, 0)}) == "safe"  # XLA lists no value for some updates.


@pytest.mark.parametrize(
    ("second", "words"),
    [(16, "safe"), (32, "assignment: whole moves no bytes, but b does not lie at byte 16.")],
)
def test_the_parts_of_a_concat_bitcast_lie_side_by_side(second, words):
    text = """ENTRY main {
      p = s32[4] parameter(0)
      a = s32[4] negate(p)
      b = s32[4] abs(p)
      whole = s32[8] custom-call(a, b), custom_call_target="ConcatBitcast"
      half = s32[4] slice(whole), slice={[2:6]}
      ROOT c = s32[4] add(half, a)
    }"""
    slices = {
        "a": (TEMPORARY, 0),
        "b": (TEMPORARY, second),
        "whole": (TEMPORARY, 0, 32),
        "half": (RESULT, 0),
        "c": (RESULT, 0),
    }
    assert verdict_on(text, slices) == words


def test_a_target_that_the_assignment_does_not_fit_is_left_out():
    chain = "((s32[4]), s32[4], s32[4])"
    text = f"""wrapped {{\n x = s32[4] parameter(0)\n ROOT n = s32[4] negate(x)\n}}
    ENTRY main {{
      p = s32[4] parameter(0)
      start = {chain} async-start(p), calls=wrapped
      update = {chain} async-update(start)
      ROOT done = s32[4] async-done(update)
    }}"""
    slices = {"n": (RESULT, 0), ("start", (2,)): (TEMPORARY, 0), ("update", (2,)): (TEMPORARY, 16)}
    assert (
        verdict_on(text, slices, "xla-2.21")
        == "update{2} has a place of its own, but is modelled as moving nothing"
    )
    assert verdict_on(text, slices, "xla-2.22") == verdict_on(text, slices, None) == "safe"
    assert verdict_on(text, slices | {("update", (2,)): (RESULT, 0)}, None).startswith("clobber: ")


@pytest.mark.parametrize(
    ("target", "later", "words"),
    [
        ("jaxlib-0.10.2-gpu", 32, "safe"),
        (
            "jaxlib-0.10.2-gpu",
            0,
            "clobber: In the order a start b done, b overwrites a, which done still needs",
        ),
        ("jaxlib-0.11.0-gpu", 32, "start has a place of its own, but is modelled as working in place"),
    ],
)
def test_an_all_reduce_with_two_buffers(target, later, words):
    text = f"""{SUM} ENTRY main {{
      p = s32[4] parameter(0)
      a = s32[4] negate(p)
      start = s32[4] all-reduce-start(a), to_apply=sum, backend_config={{"backend":"NVSHMEM"}}
      b = s32[4] abs(p)
      done = s32[4] all-reduce-done(start)
      ROOT c = s32[4] add(done, b)
    }}"""
    slices = {"a": (TEMPORARY, 0), "start": (TEMPORARY, 16), "b": (TEMPORARY, later), "c": (RESULT, 0)}
    assert verdict_on(text, slices, target).startswith(words)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ("f32[3,5]", 60),
        ("f32[3,5]{0,1:S(1)}", 60),
        ("f32[3,200]{1,0:T(8,128)}", 8 * 256 * 4),
        ("f32[3,200]{0,1:T(8,128)}", 200 * 128 * 4),
        ("bf16[3,5]{1,0:T(3,128)(2,1)}", 4 * 128 * 2),
        ("s32[]{:T(128)}", 512),
        ("f32[5]{0:T(1,128)}", 512),
        ("f32[130]{0:T(128)L(100)}", 1200),
        ("s4[5]{0:E(4)}", 3),
        ("s4[5]{0:T(16)E(4)}", 8),
    ],
)
def test_the_bytes_that_an_array_takes(shape, size):
    assert stored_bytes(hlo.parse(f"p = {shape} parameter(0)").entry.root.shape) == size
