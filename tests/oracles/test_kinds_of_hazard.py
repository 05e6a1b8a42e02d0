"""Kinds of hazard beyond the stored ones, with each buffer one piece of storage."""

import pytest

from hlocheck import hlo
from hlocheck._dumps import Sources
from hlocheck.oracles import judge

MATMUL = 'custom_call_target="__cublas$lt$matmul", backend_config={"gemm_backend_config":{"beta":%s,"alpha_real":1}}'
DONATED = "input_output_alias={ {}: (0, {}, may-alias) }"


def kind_of(body, header="is_scheduled=true", computations="", target=None):
    verdict = judge(
        hlo.parse(f"HloModule m, {header}\n{computations}\nENTRY main {{\n{body}\n}}"), target=target
    )
    return verdict.witness.kind if verdict.witness else verdict.status


UPDATE = """
  u = s32[1] parameter(1)
  i = s32[] parameter(2)
  ROOT r = s32[4] dynamic-update-slice(x, u, i)"""


@pytest.mark.parametrize(
    ("header", "kind"),
    [("is_scheduled=true", "read-only"), (DONATED, "safe"), ("buffer_donor={ (0, {}) }", "safe")],
)
def test_only_a_donated_parameter_may_be_written(header, kind):
    assert kind_of("x = s32[4] parameter(0)" + UPDATE, header) == kind


def test_a_copy_onto_its_source_may_not_be_on_read_only_storage():
    body = """x = s32[4] parameter(0)
      p = s32[] parameter(1)
      ROOT c = s32[4] conditional(p, x, x), branch_computations={kept, copied}"""
    branches = (
        "kept { ROOT a = s32[4] parameter(0) }\ncopied { b = s32[4] parameter(0)\n ROOT d = s32[4] copy(b) }"
    )
    assert kind_of(body, computations=branches) == "read-only"


def test_a_constant_may_not_be_written():
    assert kind_of("p = s32[] parameter(0)\n x = s32[4] constant({1,2,3,4})" + UPDATE) == "read-only"


def test_an_empty_array_has_no_storage():
    body = "x = s32[0] parameter(0)\n i = s32[] parameter(1)\n ROOT r = s32[0] dynamic-update-slice(x, x, i)"
    assert kind_of(body) == "safe"


BRANCHES = """
updating {
  a = s32[4] parameter(0)
  u = s32[1] constant({7})
  zero = s32[] constant(0)
  ROOT updated = s32[4] dynamic-update-slice(a, u, zero)
}
reading {
  b = s32[4] parameter(0)
  ROOT negated = s32[4] negate(b)
}
"""


@pytest.mark.parametrize(("last", "kind"), [("negate(c)", "safe"), ("add(c, y)", "clobber")])
def test_branches_exclude_each_other_but_not_what_follows(last, kind):
    body = f"""x = s32[4] parameter(0)
      p = pred[] parameter(1)
      y = s32[4] negate(x)
      c = s32[4] conditional(p, y, y), true_computation=updating, false_computation=reading
      ROOT r = s32[4] {last}"""
    assert kind_of(body, computations=BRANCHES) == kind


@pytest.mark.parametrize(("operation", "kind"), [("copy(x)", "safe"), ("negate(x)", "clobber")])
def test_a_copy_onto_its_source_spoils_nothing(operation, kind):
    body = f"""x = s32[4] parameter(0)
      same = s32[4] {operation}
      later = s32[4] abs(x)
      ROOT r = (s32[4], s32[4]) tuple(same, later)"""
    assert kind_of(body, "is_scheduled=true, input_output_alias={ {0}: (0, {}, may-alias) }") == kind


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ('custom-call(x), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}', "safe"),
        ('custom-call(x, x), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}', "in-place"),
        ('custom-call(x), custom_call_target="f"', "in-place"),
        (f"custom-call(y, y, x), {MATMUL % 0.5}", "safe"),
        (f"custom-call(y, y, x), {MATMUL % 0}", "in-place"),
        (f"custom-call(x, y, y), {MATMUL % 1}", "in-place"),
        ("reverse(x), dimensions={0}", "in-place"),
        ("frobnicate(y)", "unknown"),
    ],
)
def test_a_result_on_a_donated_operand(call, kind):
    assert (
        kind_of(f"x = s32[4] parameter(0)\n y = s32[4] parameter(1)\n ROOT r = s32[4] {call}", DONATED)
        == kind
    )


def test_what_is_not_modelled_in_a_fusion_is_unknown():
    fused = "f {\n p = c64[4] parameter(0)\n ROOT t = c64[4] fft(p), fft_type=FFT, fft_length={4}\n}"
    body = "x = c64[4] parameter(0)\n ROOT r = c64[4] fusion(x), kind=kLoop, calls=f"
    assert kind_of(body, DONATED, fused) == "unknown"


def test_a_source_may_not_be_overwritten_while_it_is_in_flight():
    def body(*order):
        lines = {"done": "done = s32[4] copy-done(start)", "write": "write = s32[4] negate(x)"}
        return f"""x = s32[4] parameter(0)
          start = (s32[4], s32[4], u32[]) copy-start(x)
          {lines[order[0]]}
          {lines[order[1]]}
          ROOT r = (s32[4], s32[4]) tuple(write, done)"""

    header = "is_scheduled=true, input_output_alias={ {0}: (0, {}, may-alias) }"
    assert kind_of(body("done", "write"), header) == "safe"
    assert kind_of(body("write", "done"), header) == "clobber"


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("jaxlib-0.10.2-cpu", "in-place"),
        ("xla-2.22", "in-place"),
        ("jaxlib-0.10.1-gpu", "safe"),
        ("xla-2.21", "safe"),
        (None, "unknown"),
    ],
)
def test_only_newer_xla_updates_in_place_under_a_bitcast(target, kind):
    fused = """f {
      p = s32[8] parameter(0)
      part = s32[6] slice(p), slice={[0:6]}
      two = s32[] constant(2)
      updated = s32[8] dynamic-update-slice(p, part, two)
      ROOT view = s32[2,4] bitcast(updated)
    }"""
    body = """x = s32[8] parameter(0)
      y = s32[8] negate(x)
      ROOT r = s32[2,4] fusion(y), kind=kLoop, calls=f"""
    assert kind_of(body, computations=fused, target=target) == kind


def test_a_source_line_is_unescaped_but_stays_text():
    metadata = r'metadata={op_name="a\033[2J\"b" source_file="caf\303\251.py" source_line=3}'
    module = hlo.parse(f"ENTRY main {{\n ROOT x = s32[] parameter(0), {metadata}\n}}")
    assert str(Sources(module).of(module.entry.root)) == 'at café.py:3 (a [2J"b)'


@pytest.mark.parametrize(("order", "kind"), [((0, 1), "safe"), ((1, 0), "clobber")])
def test_an_all_reduce_that_is_not_in_place_reads_its_operand_until_it_is_done(order, kind):
    lines = ("done = s32[4] all-reduce-done(start)", "write = s32[4] negate(x)")
    body = f"""x = s32[4] parameter(0)
      start = s32[4] all-reduce-start(x), to_apply=sum, backend_config={{"backend":"NVSHMEM"}}
      {lines[order[0]]}
      {lines[order[1]]}
      ROOT r = (s32[4], s32[4]) tuple(write, done)"""
    header = "is_scheduled=true, input_output_alias={ {0}: (0, {}, may-alias) }"
    adder = "sum {\n a = s32[] parameter(0)\n b = s32[] parameter(1)\n ROOT s = s32[] add(a, b)\n}"
    assert kind_of(body, header, adder, "jaxlib-0.10.2-gpu") == kind
