"""The parser's shortcut for whole lines must read a text as the full grammar does, errors included."""

import re
from random import Random

import pytest
from support import MODULES, sample

from hlocheck import hlo
from hlocheck.hlo._text import computations, parser

NEVER = re.compile(r"(?!)")
DUMP = """\
HloModule m

%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1), metadata={op_name="jit(f)/[\\'b\\'], }" source_line=2}
  ROOT %s = f32[] add(f32[] %a, f32[] %b)
}

ENTRY %main (p: ((f32[2,3], ()), s32[])) -> f32[3]{0} {
  %p = ((f32[2,3]{0,1:T(8,128)}, ()), /*index=1*/s32[]) parameter(0), sharding={{replicated}, {maximal device=0}}
  %t = (f32[2,3]{0,1:T(8,128)}, ()) get-tuple-element(((f32[2,3], ()), s32[]) %p), index=0
  %x = f32[2,3]{0,1:T(8,128)} get-tuple-element(%t), index=0, sharding={devices=[2,2]<=[2,2]T(1,0)}
  %k = f32[3]{0} constant({1, -2.5e+3, inf})
  %z = f32[] constant(0)
  %e = () tuple()
  %u = (f32[3]{0}, f32[], ()) tuple(%k, /*index=1*/f32[] %z, () %e), control-predecessors={%x}
  %y = f32[2,3]{1,0} all-reduce(f32[2,3]{1,0} %x), replica_groups=[2,2]<=[4], to_apply=%sum
  %c = f32[<=3]{0} custom-call(%k), custom_call_target="f", backend_config={"a":{"b":[{"c":[]}]}}
  ROOT %r = f32[3]{0} reduce(%y, %z), dimensions={0}, to_apply=%sum
}
"""
INSERTIONS = [
    *'(){}[]"%,=/ \n\t#:\\',
    ", ",
    "()",
    "/*",
    "*/",
    "//",
    "/*index=1*/",
    "ROOT ",
    "\n{",
    "\n,",
    "b(",
]


def outcome(text):
    try:
        module = hlo.parse(text)
    except hlo.SourceError as error:
        return str(error)
    return hlo.to_text(module), [(i.shape, dict(i.attributes), i.literal) for i in module.instructions()]


def outcomes_without_shortcut(texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(computations, "LINE", NEVER)
        patch.setattr(parser, "_RESULT", NEVER)
        return list(map(outcome, texts))


def mutated(text, rng):
    start = rng.randrange(len(text))
    return text[:start] + rng.choice(["", *INSERTIONS]) + text[start + rng.choice([0, 0, 1, 1, 2, 7]) :]


def test_valid_text():
    texts = [DUMP, *(hlo.to_text(drawn.module) for drawn in sample(0, 0))]
    texts += [path.read_text() for path in sorted(MODULES.glob("cases/*.hlo"))]
    expected = outcomes_without_shortcut(texts)
    assert not any(isinstance(result, str) for result in expected)
    assert list(map(outcome, texts)) == expected


def test_mutated_text():
    rng = Random(0)
    texts = [mutated(DUMP, rng) for _ in range(1000)]
    for text, expected in zip(texts, outcomes_without_shortcut(texts), strict=True):
        assert outcome(text) == expected, text


def test_the_shortcut_resumes_after_a_line_that_it_declines(monkeypatch):
    declined = []
    read_statement = computations.ComputationReader._read_statement

    def watched(reader):
        read_statement(reader)
        declined.append(reader._computation.instructions[-1].name)

    monkeypatch.setattr(computations.ComputationReader, "_read_statement", watched)
    hlo.parse(DUMP)
    assert declined == ["u"]
