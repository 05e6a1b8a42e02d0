"""Text as it is dumped, pasted or typed."""

import gzip

import pytest
from support import MODULES

from hlocheck import hlo, optimized

CLEAN = """HloModule module

ENTRY main {
  p = f32[4] parameter(0)
  n = f32[4] negate(p)
  ROOT t = (f32[4], f32[4]) tuple(p, n)
}
"""
FILES = sorted([*MODULES.glob("*/*.hlo"), *MODULES.glob("hazards/dumps/*/*_optimizations.txt")])


def facts_of(module):
    return optimized.Analysis().facts(hlo.flatten(module), hlo.Request()).to_json()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        ("// a comment\n" + CLEAN).replace("\n", "\r"),
        CLEAN.removeprefix("HloModule module"),
        CLEAN.replace("ENTRY ", "").replace("ROOT ", ""),
        CLEAN.replace(" p =", " %p =").replace("(p, n)", "(%p, n)").replace("main", "%main"),
        CLEAN.replace("(p, n)", "(f32[4] p, /*index=1*/f32[4]{0} %n)"),
        CLEAN.replace("main {", "main (p: f32[4]) -> (f32[4], f32[4]) { // the entry\n\n"),
        CLEAN.replace("\n  ", "\t").replace(" = ", "="),
        CLEAN.replace("n = f32[4] ", "n = ").replace("t = (f32[4], f32[4]) ", "t = "),
        "p = f32[4] parameter(0)\nn = f32[4] negate(p)\nt = (f32[4], f32[4]) tuple(p, n)",
        "%n = f32[4] negate(f32[4] %p)\nROOT %t = (f32[4], f32[4]) tuple(f32[4] %p, f32[4] %n)",
    ],
)
def test_spellings_of_one_module(text):
    assert hlo.to_text(hlo.parse(text)) == CLEAN


def test_a_gzipped_file_with_a_bom(tmp_path):
    (tmp_path / "m.hlo.gz").write_bytes(gzip.compress(CLEAN.encode("utf-8-sig")))
    assert hlo.to_text(hlo.load(tmp_path / "m.hlo.gz")) == CLEAN


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_printing_and_parsing_changes_nothing(path):
    module = hlo.load(path)
    again = hlo.parse(hlo.to_text(module))
    assert hlo.to_text(again) == hlo.to_text(module)
    assert facts_of(again) == facts_of(module)


@pytest.mark.parametrize(
    "line",
    [
        'x = f32[4] frobnicate(p), backend_config={"a":["}",{"b":"\\""}]}, metadata={op_name="a, b=(c"}',
        "x = f32[8,128]{1,0:T(8,128)(2,1)S(1)} broadcast(p), dimensions={}",
        'x = f32[<=4] custom-call(p), custom_call_target="pad", sharding={devices=[2,2]<=[4]}',
        "x = f32[1000] constant({...})",
        "x = (s32[2], pred[]) constant(({1, 2}, true))",
        "x = f32[8] all-gather(p), replica_groups=mesh['a'=2,'b'=2] {'a'}, dimensions={0}",
        "x = f32[4] negate(p), control-predecessors={p}",
    ],
)
def test_what_no_analysis_needs_is_printed_back(line):
    assert f"ROOT {line}\n" in hlo.to_text(hlo.parse(f"p = f32[4] parameter(0)\n{line}"))


def test_nested_operands_and_hidden_elements_become_instructions():
    module = hlo.parse("t = (f32[4], f32[4]) parameter(0)\nr = f32[4] add(f32[4] negate(%t#1), %t#1)")
    add = module.entry.root
    negate, element = add.operands
    assert (negate.opcode, negate.operands) == ("negate", [element])
    assert (element.opcode, element.number) == ("get-tuple-element", 1)


def test_an_inline_computation():
    module = hlo.parse(
        "p = f32[] parameter(0)\nc = f32[] call(p), to_apply={ q = f32[] parameter(0) n = negate(q) }"
    )
    assert module.entry.root.callees[0].root.opcode == "negate"


def test_async_sugar_wraps_its_instruction():
    module = hlo.parse("""
        f { q = f32[4] parameter(0) }
        ENTRY main {
          p = f32[4] parameter(0)
          s = ((f32[4]), f32[4], u32[]) call-start(p), to_apply=f
          d = f32[4] call-done(s)
        }""")
    start = module.find("d").async_start
    assert (start.name, start.callees[0].root.opcode) == ("s", "call")


def test_names_may_repeat_across_computations():
    module = hlo.parse(
        "f { p = f32[] parameter(0) }\nmain { p = f32[] parameter(0) c = call(p), to_apply=f }"
    )
    assert facts_of(module)["values"]["main/p{}"]["positions"] == ["main/p{}", "f/p{}", "main/c{}"]
    with pytest.raises(hlo.HloError, match="could be any of f/p, main/p"):
        module.find("p")


def test_flattening_clones_what_is_called_twice():
    module = hlo.parse("""
        f { q = f32[] parameter(0) n = f32[] negate(q) }
        main { p = f32[] parameter(0) a = call(p), to_apply=f b = call(a), to_apply=f }""")
    flat = hlo.flatten(module)
    hlo.verify(flat)
    assert (hlo.CallGraph(module).is_flat, hlo.CallGraph(flat).is_flat) == (False, True)
    assert flat.find("a").callees != flat.find("b").callees


def test_a_chain_of_100_000_instructions():
    chain = "".join(f"x{n + 1} = f32[4] bitcast(x{n})\n" for n in range(100_000))
    facts = optimized.Analysis().facts(hlo.parse("x0 = f32[4] parameter(0)\n" + chain), hlo.Request())
    assert len(facts.values["main/x0{}"].positions) == 100_001


def test_the_builder_makes_what_the_parser_does():
    main = hlo.Builder()
    p = main.parameter(hlo.Shape.array("f32", 4))
    main.tuple([p, main.add("negate", p.shape, [p], name="n")])
    module = main.module(name="module")
    hlo.verify(module)
    assert hlo.to_text(module) == CLEAN


def test_the_builder_nests_computations():
    main, pair = hlo.Builder(), hlo.Shape.tuple_of([hlo.Shape.array("s32")] * 2)
    callee = main.nested("second")
    callee.get_tuple_element(callee.parameter(pair), 1)
    given = main.parameter(pair)
    main.add("call", pair.elements[1], [given], callees=[callee.finish()])
    module = main.module(aliases=[hlo.Alias((), 0, (1,))])
    hlo.verify(module)
    assert facts_of(module)["values"][f"main/{given.name}{{1}}"]["live_out"]
