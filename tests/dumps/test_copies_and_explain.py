import pytest
from support import MODULES

HAZARDS = MODULES / "hazards"


def copies_of(cli, path):
    (line,) = cli("copies", "--json", path).lines
    return {copy["name"]: copy for copy in line["copies"]}, line["together"]


def test_copies_are_ranked_by_bytes_times_trips(cli, saved):
    text = (HAZARDS / "loop_read_then_update_safe.hlo").read_text()
    text = text.replace(
        "  zero =", "  wide = s32[20] iota(), iota_dimension=0\n  once = s32[20] copy(wide)\n  zero ="
    )
    copies, _ = copies_of(cli, saved(text))
    ranked = [(name, copy["bytes"], copy["trips"]) for name, copy in copies.items()]
    assert ranked == [("snapshot", 32, 3), ("scratch", 32, 3), ("once", 80, 1), ("start", 4, 1)]
    copies, _ = copies_of(
        cli, saved(text.replace("compare(count, limit)", "compare(count, count)").replace("LT", "EQ"))
    )
    assert next(iter(copies)) == "once" and copies["scratch"]["trips"] is None


def test_a_needed_copy_names_the_collision_and_the_reordering(cli):
    copies, _ = copies_of(cli, HAZARDS / "donated_update_then_read_safe.hlo")
    parts = {part["role"]: part["instruction"] for part in copies["scratch"]["witness"]["parts"]}
    assert (parts["read"], parts["write"]) == ("main/old", "main/updated")
    assert copies["scratch"]["reordering"] == {"run": ["old"], "before": "updated"}


def test_no_reordering_is_offered_if_the_read_needs_the_write(cli):
    copies, _ = copies_of(cli, HAZARDS / "bitcast_in_place_safe.hlo")
    assert copies["work"]["verdict"] == "needed" and "reordering" not in copies["work"]


def test_a_dump_has_source_lines(cli):
    output = cli("copies", HAZARDS / "dumps" / "running_rows-jaxlib-0.7.1_safe").stdout
    assert "copy.6: needed, 4 bytes x 12 trips" in output
    assert "/add.38, at windows.py:15" in output


def test_two_needless_copies_may_not_both_go(cli, saved):
    text = (HAZARDS / "bitcast_in_place_safe.hlo").read_text()
    path = saved(
        text.replace(
            "work = s32[2,4] copy(negated)", "extra = s32[2,4] copy(negated) work = s32[2,4] copy(extra)"
        )
    )
    copies, together = copies_of(cli, path)
    assert [copy["verdict"] for copy in copies.values()] == ["needless", "needless"]
    assert together == ["extra"]
    assert "If extra goes, no other needless copy can." in cli("copies", path).stdout


@pytest.mark.parametrize(
    ("layout", "verdict"), [("{1,0}", "needless"), ("{0,1}", "needed"), ("{1,0:S(1)}", "needed")]
)
def test_a_fusion_that_only_copies_is_a_copy(cli, saved, layout, verdict):
    text = f"""f {{
      p = s32[2,2] parameter(0)
      ROOT c = s32[2,2]{layout} copy(p)
    }}
    ENTRY main {{
      x = s32[2,2] parameter(0)
      ROOT wrapped = s32[2,2]{layout} fusion(x), kind=kLoop, calls=f
    }}"""
    copies, _ = copies_of(cli, saved(text))
    assert copies["wrapped"]["verdict"] == verdict
    assert ("each result of a module storage of its own" in copies["wrapped"]["reason"]) == (
        verdict == "needless"
    )


def test_copies_in_a_module_that_is_not_modelled_are_unknown(cli, saved):
    text = "ENTRY main {\n x = s32[2] parameter(0)\n c = s32[2] copy(x)\n ROOT r = s32[2] frobnicate(c)\n}"
    copies, together = copies_of(cli, saved(text))
    assert copies["c"]["verdict"] == "unknown" and "frobnicate" in copies["c"]["reason"] and not together


@pytest.mark.parametrize("analysis", ["optimized", "reference"])
@pytest.mark.parametrize(
    ("file", "a", "b", "verdicts", "rule"),
    [
        ("bitcast_dead_operand_safe", "negated", "work", (True, True), "is strictly before"),
        (
            "bitcast_in_place_safe",
            "negated",
            "main/work{}",
            (False, False),
            "operand 1 of result is not before",
        ),
        ("fusion_disjoint_safe", "doubled", "result", (False, True), "s32[8,1] and s32[1,8,1] differ"),
        ("fusion_shift_safe", "%x", "doubled", (True, False), "does not cover read-only storage"),
        ("donated_moved_outputs_safe", "saved_a", "saved_b", (False, False), "rule 1: neither"),
        ("donated_read_then_update_safe", "old", "updated", (False, False), "is live out"),
        ("loop_unordered_read_unsafe", "state{1}", "shifted", (False, False), "operand 0 of head"),
        ("loop_unordered_read_safe", "state{1}", "shifted", (True, True), "is updated in place"),
        ("cond_passthrough_safe", "chosen", "new_carry", (False, True), "rule 4"),
    ],
)
def test_explain_gives_both_verdicts_and_the_rule(cli, analysis, file, a, b, verdicts, rule):
    (line,) = cli("explain", "--json", "--analysis", analysis, HAZARDS / f"{file}.hlo", a, b).lines
    assert (line["analysis"]["verdict"] == "may share", line["oracle"]["verdict"] == "may share") == verdicts
    assert rule in line["analysis"]["rule"]
    assert (line["oracle"]["witness"] is None) == verdicts[1]


def test_explain_takes_an_ordering(cli):
    question = ("explain", HAZARDS / "donated_read_then_update_safe.hlo", "snapshot", "scratch")
    assert "oracle: may share" in cli(*question).stdout
    assert "oracle: may not share" in cli(*question, "--ordering", "dependency").stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nothing", "no instruction is named nothing"),
        ("pair", "pair is no array: name one such as main/pair{0}, main/pair{1}"),
        ("pair{2}", "is no array"),
        ("left", "two_updates/left has no storage of its own"),
        ("pair{", "cannot read"),
    ],
)
def test_explain_refuses_what_is_no_array(cli, name, message):
    result = cli("explain", HAZARDS / "two_outputs_one_base_safe.hlo", name, "x")
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("last", "verdict"), [("abs(second)", "needless"), ("dynamic-update-slice(second, u, i)", "needed")]
)
def test_a_copy_in_a_shared_computation_is_judged_for_all_callers(cli, saved, last, verdict):
    text = f"""f {{
      p = s32[4] parameter(0)
      ROOT c = s32[4] copy(p)
    }}
    ENTRY main {{
      x = s32[4] parameter(0)
      u = s32[1] parameter(1)
      i = s32[] parameter(2)
      first = s32[4] call(x), to_apply=f
      second = s32[4] call(x), to_apply=f
      last = s32[4] {last}
      ROOT r = s32[4] add(first, last)
    }}"""
    copies, _ = copies_of(cli, saved(text))
    assert [(name, copy["verdict"], copy["trips"]) for name, copy in copies.items()] == [("c", verdict, 2)]


@pytest.mark.parametrize(("other", "verdict"), [("x", "needless"), ("source", "needed")])
def test_an_asynchronous_copy_is_judged_like_another(cli, saved, other, verdict):
    text = f"""ENTRY main {{
      x = s32[4] parameter(0)
      u = s32[1] parameter(1)
      i = s32[] parameter(2)
      source = s32[4] negate(x)
      start = (s32[4], s32[4], u32[]) copy-start(source)
      done = s32[4] copy-done(start)
      updated = s32[4] dynamic-update-slice(done, u, i)
      ROOT r = s32[4] add(updated, {other})
    }}"""
    assert copies_of(cli, saved(text))[0]["start"]["verdict"] == verdict
