from hlocheck import hlo, optimized, oracles, planning

TEXT = """
ENTRY main {
  p = s32[4] parameter(0)
  k = s32[4] constant({1,2,3,4})
  a = s32[4] add(p, k)
  b = s32[4] negate(a)
  c = s32[4] reverse(b), dimensions={0}
  small = s32[2] slice(c), slice={[0:2]}
  d = s32[4] concatenate(small, small), dimensions={0}
  ROOT e = s32[4] add(c, d)
}
"""


def sharing(text, ordering="dependency"):
    module = hlo.parse(text)
    groups = {}
    for value, storage in planning.assign(
        module, optimized.Analysis().facts(module, hlo.Request()), ordering
    ).items():
        groups.setdefault(storage, []).append(value.removeprefix("main/").removesuffix("{}"))
    return sorted(groups.values())


def test_free_storage_of_the_same_size_is_reused_unless_it_is_read_only():
    assert sharing(TEXT) == [["a", "b", "d", "e"], ["c"], ["k"], ["p"], ["small"]]


def test_a_donated_parameter_shares_with_its_output():
    groups = sharing("HloModule m, input_output_alias={ {}: (0, {}, may-alias) }" + TEXT)
    assert any({"p", "e"} <= set(group) for group in groups)
    assert ["k"] in groups


def test_a_schedule_lets_independent_values_share():
    text = """
    ENTRY main {
      p = s32[4] parameter(0)
      a = s32[4] negate(p)
      x = s32[1] slice(a), slice={[0:1]}
      b = s32[4] abs(p)
      y = s32[2] slice(b), slice={[0:2]}
      ROOT r = s32[3] concatenate(x, y), dimensions={0}
    }
    """
    assert ["a", "b"] in sharing(text, "sequential")
    assert ["a"] in sharing(text, "dependency")


def packed(text, ordering="dependency"):
    module = hlo.parse(text)
    assignment = planning.pack(module, optimized.Analysis().facts(module, hlo.Request()), ordering)
    assert oracles.judge(module, oracles.Placement.from_assignment(assignment), ordering).status == "safe"
    return assignment, {name.removeprefix("main/"): place for (name, _), place in assignment.slices.items()}


def test_packing_reuses_the_output_and_leaves_what_is_read_only_alone():
    assignment, places = packed(TEXT)
    assert places["a"] == places["b"] == places["e"]
    assert [sum(p.overlaps(places[name]) for p in places.values()) for name in "pk"] == [1, 1]
    assert assignment.allocations[places["p"].allocation].parameter == (0, ())
    assert not assignment.allocations[places["e"].allocation].is_temporary


def test_two_small_values_take_the_bytes_of_a_large_dead_one():
    assignment, places = packed("""
    ENTRY main {
      p = s32[] parameter(0)
      large = s32[8] broadcast(p), dimensions={}
      one = s32[1] slice(large), slice={[0:1]}
      x = s32[2] concatenate(one, one), dimensions={0}
      y = s32[4] concatenate(x, x), dimensions={0}
      ROOT r = s32[1] slice(y), slice={[0:1]}
    }
    """)
    assert places["large"].overlaps(places["x"]) and places["large"].overlaps(places["y"])
    assert [a.size for a in assignment.allocations.values() if a.is_temporary] == [32]
