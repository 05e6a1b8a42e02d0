"""Element-level verdicts on examples that the generated fusions do not reach, at sizes no enumeration could."""

import re
from itertools import product
from operator import and_, or_, xor

import pytest

from hlocheck import hlo
from hlocheck.oracles._elements import Overlap, Surroundings, overlap_hazard, trip_count
from hlocheck.oracles._elements._integers import compute

SUM = "sum {\n l = f32[] parameter(0)\n r = f32[] parameter(1)\n ROOT s = f32[] add(l, r)\n}\n"


def verdict_on(fused, shape, kind="kLoop", starts="m, n"):
    """Of a fusion of the array `p` and the integers `i` and `j`, whose (first) output lies on `p`."""
    result = re.search(r"ROOT \w+ = (\(.*?\)|\S+)", fused)[1]
    module = hlo.parse(f"""{SUM}
    fused {{
      p = {shape} parameter(0)
      i = s32[] parameter(1)
      j = s32[] parameter(2)
      zero = s32[] constant(0)
      nothing = f32[] constant(0)
      {fused}
    }}
    ENTRY main {{
      x = {shape} parameter(0)
      m = s32[] parameter(1)
      n = s32[] parameter(2)
      ROOT f = {result} fusion(x, {starts}), kind={kind}, calls=fused
    }}""")
    return overlap_hazard(module.entry.root, [Overlap(module.entry.root.shape.array_indices[0], 0)])


@pytest.mark.parametrize("n", [8, 1000, 2**14])
class TestAtAnySize:
    @pytest.mark.parametrize(
        ("start", "starts", "status"),
        [("i", "m, n", "safe"), ("j", "m, m", "safe"), ("j", "m, n", "unsafe"), ("next", "m, n", "unsafe")],
    )
    def test_a_window_may_be_read_where_it_is_written(self, n, start, starts, status):
        fused = f"""one = s32[] constant(1)
          next = s32[] add(i, one)
          rows = f32[2,{n}] dynamic-slice(p, {start}, zero), dynamic_slice_sizes={{2,{n}}}
          flat = f32[{2 * n}] reshape(rows)
          changed = f32[{2 * n}] negate(flat)
          back = f32[2,{n}] reshape(changed)
          ROOT r = f32[{n},{n}] dynamic-update-slice(p, back, i, zero)"""
        assert verdict_on(fused, f"f32[{n},{n}]", starts=starts).status == status

    def test_a_row_may_be_made_from_any_row(self, n):
        fused = f"""row = f32[1,{n}] dynamic-slice(p, j, zero), dynamic_slice_sizes={{1,{n}}}
          changed = f32[1,{n}] negate(row)
          ROOT r = f32[{n},{n}] dynamic-update-slice(p, changed, i, zero)"""
        assert verdict_on(fused, f"f32[{n},{n}]").status == "safe"

    @pytest.mark.parametrize(("gap", "status"), [(0, "safe"), (-1, "unsafe")])
    def test_one_shared_row_is_found(self, n, gap, status):
        half = n // 2
        fused = f"""top = f32[{half},{n}] slice(p), slice={{[0:{half}], [0:{n}]}}
          turned = f32[{half},{n}] reverse(top), dimensions={{0,1}}
          at = s32[] constant({half + gap})
          ROOT r = f32[{n},{n}] dynamic-update-slice(p, turned, at, zero)"""
        assert verdict_on(fused, f"f32[{n},{n}]").status == status

    @pytest.mark.parametrize(("layout", "status"), [("{0,1}", "safe"), ("{1,0}", "unsafe")])
    def test_a_transpose_that_a_bitcast_undoes(self, n, layout, status):
        fused = f"""t = f32[{n},{n}]{layout} transpose(p), dimensions={{1,0}}
          b = f32[{n},{n}] bitcast(t)
          ROOT r = f32[{n},{n}] negate(b)"""
        assert verdict_on(fused, f"f32[{n},{n}]").status == status

    @pytest.mark.parametrize(("kind", "status"), [("kInput", "safe"), ("kLoop", "unsafe")])
    def test_an_input_fusion_writes_its_other_outputs_as_it_reduces(self, n, kind, status):
        fused = f"""e = f32[{n},{n}] exponential(p)
          s = f32[{n}] reduce(e, nothing), dimensions={{1}}, to_apply=sum
          ROOT t = (f32[{n},{n}], f32[{n}]) tuple(e, s)"""
        assert verdict_on(fused, f"f32[{n},{n}]", kind=kind).status == status


@pytest.mark.parametrize(
    ("updates", "status"),
    [("broadcast(nothing), dimensions={}", "safe"), ("slice(p), slice={[0:2]}", "unsafe")],
)
def test_a_scatter_may_not_take_its_updates_from_its_target(updates, status):
    fused = f"""a = s32[1] reshape(i)
      b = s32[1] reshape(j)
      at = s32[2] concatenate(a, b), dimensions={{0}}
      new = f32[2] {updates}
      ROOT r = f32[8] scatter(p, at, new), update_window_dims={{}}, inserted_window_dims={{0}},
        scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply=sum"""
    assert verdict_on(fused, "f32[8]").status == status


def test_an_index_from_an_elided_constant_gives_no_witness():
    fused = """at = s32[8] constant({...})
      ROOT r = f32[8] gather(p, at), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},
        index_vector_dim=1, slice_sizes={1}"""
    assert verdict_on(fused, "f32[8]").status == "unknown"
    assert verdict_on(fused.replace("...", "0,1,2,3,4,5,6,7"), "f32[8]").status == "safe"
    assert verdict_on(fused.replace("...", "0,1,2,3,4,5,7,6"), "f32[8]").status == "unsafe"


@pytest.mark.parametrize(("limit", "status"), [(3, "safe"), (4, "unsafe")])
def test_a_loop_counter_stays_within_its_bounds(limit, status):
    module = hlo.parse(f"""
    fused {{
      p = f32[8] parameter(0)
      at = s32[] parameter(1)
      tail = f32[2] slice(p), slice={{[4:6]}}
      ROOT r = f32[8] dynamic-update-slice(p, tail, at)
    }}
    goes_on {{
      tested = (s32[], f32[8]) parameter(0)
      count = s32[] get-tuple-element(tested), index=0
      limit = s32[] constant({limit})
      ROOT below = pred[] compare(count, limit), direction=LT
    }}
    step {{
      state = (s32[], f32[8]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      x = f32[8] get-tuple-element(state), index=1
      f = f32[8] fusion(x, i), kind=kLoop, calls=fused
      one = s32[] constant(1)
      next = s32[] add(i, one)
      ROOT out = (s32[], f32[8]) tuple(next, f)
    }}
    ENTRY main {{
      given = f32[8] parameter(0)
      zero = s32[] constant(0)
      first = (s32[], f32[8]) tuple(zero, given)
      ROOT loop = (s32[], f32[8]) while(first), condition=goes_on, body=step
    }}""")
    assert trip_count(module.entry.root, Surroundings(module)) == limit
    assert overlap_hazard(module.find("f"), [Overlap((), 0)], Surroundings(module)).status == status


@pytest.mark.parametrize(
    ("opcode", "mask", "status"),
    [("and", 6, "safe"), ("and", -6, "safe"), ("and", 5, "unsafe"), ("or", 1, "unsafe"), ("or", 5, "unsafe")],
)
def test_starts_may_be_masked(opcode, mask, status):
    """Windows of two elements that start at even places are the same or apart."""
    fused = f"""mask = s32[] constant({mask})
      from = s32[] {opcode}(i, mask)
      to = s32[] {opcode}(j, mask)
      window = f32[2] dynamic-slice(p, from), dynamic_slice_sizes={{2}}
      ROOT w = f32[8] dynamic-update-slice(p, window, to)"""
    assert verdict_on(fused, "f32[8]").status == status


@pytest.mark.parametrize(("opcode", "function"), [("and", and_), ("or", or_), ("xor", xor)])
def test_bitwise_operations_are_exact(opcode, function):
    instruction = hlo.parse(f"a = s4[] parameter(0)\n r = s4[] {opcode}(a, a)").entry.root
    for left, right in product(range(-8, 8), repeat=2):
        assert compute(instruction, [left, right], -8, 7) == function(left, right)


@pytest.mark.parametrize(("start", "status"), [(4, "safe"), (3, "unknown")])
def test_what_is_not_modelled_matters_only_if_it_is_given_what_is_overwritten(start, status):
    fused = f"""part = c64[4] slice(p), slice={{[{start}:{start + 4}]}}
      mixed = c64[4] fft(part), fft_type=FFT, fft_length={{4}}
      ROOT w = c64[8] dynamic-update-slice(p, mixed, zero)"""
    assert verdict_on(fused, "c64[8]").status == status


def test_products_commute():
    fused = """from = s32[] multiply(i, j)
      to = s32[] multiply(j, i)
      window = f32[2] dynamic-slice(p, from), dynamic_slice_sizes={2}
      other = f32[2] negate(window)
      ROOT w = f32[8] dynamic-update-slice(p, other, to)"""
    assert verdict_on(fused, "f32[8]").status == "safe"
