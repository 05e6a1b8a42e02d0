"""A module that is pasted with what surrounded it, or that comes in another way than a file."""

import io
import shutil

import pytest

from hlocheck import hlo

CLEAN = "HloModule m\n\nENTRY main {\n  p = f32[4] parameter(0)\n  ROOT n = f32[4] negate(p)\n}\n"
GLOG = "I0000 00:00:1766739154.123456  4021 gpu_compiler.cc:2710] "
TSL = "2026-12-01 10:00:00.123456: I external/xla/xla/service/dump.cc:12] "


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


WRAPPERS = {
    "fence": lambda text: (
        f"It fails on this:\n```hlo\n{text}```\nRun it with\n```\nrun_hlo_module m.hlo\n```\n"
    ),
    "tildes": lambda text: f"~~~\n{text}~~~",
    "quoted fence": lambda text: prefixed("> ", f"```\n{text}```\n"),
    "quoted twice": lambda text: prefixed("> > ", text),
    "raw string": lambda text: (
        f'TEST_F(A, B) {{\n  const char* const kHlo = R"(\n{text})";\n  Run(kHlo);\n}}\n'
    ),
    "named raw string": lambda text: f'auto text = R"hlo({text})hlo";',
    "fenced raw string": lambda text: f'```c++\nauto text = R"(\n{text})";\n```\n',
    "python": lambda text: f'module = parse("""\n{text}""")\n',
    "glog": lambda text: prefixed(GLOG, f"Compiling.\n{text}Done.\n"),
    "first line": lambda text: f"{TSL}After fusion: {text}{TSL}Done.\n",
    "fenced log": lambda text: f"```\n{prefixed(TSL, text)}```\n",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_module_inside_is_read(wrapper):
    assert hlo.to_text(hlo.parse(WRAPPERS[wrapper](CLEAN))) == CLEAN


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_an_error_inside_keeps_its_line_and_column(wrapper):
    text = WRAPPERS[wrapper](CLEAN.replace("(p)", "(typo)"))
    with pytest.raises(hlo.SourceError, match="unknown operand") as caught:
        hlo.parse(text)
    assert text.split("\n")[caught.value.line - 1][caught.value.column - 1 :] == "typo)"


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_second_module_is_not_passed_over(wrapper):
    with pytest.raises(hlo.SourceError, match="a second module"):
        hlo.parse(WRAPPERS[wrapper](CLEAN) + "\n" + WRAPPERS[wrapper](CLEAN))


@pytest.mark.parametrize("opener", ["> ", 'R"(', "```\n~~~\n"])
def test_wrappers_without_end_are_refused(opener):
    with pytest.raises(hlo.SourceError):
        hlo.parse(opener * 5000 + "ENTRY")


def test_a_string_as_python_shows_it_is_named():
    with pytest.raises(hlo.SourceError, match=r"print\(\) it"):
        hlo.parse(repr(CLEAN))


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-8-sig"))))
    assert hlo.to_text(hlo.load("-")) == hlo.to_text(hlo.load("-")) == CLEAN


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_named(tmp_path, kind):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/m.hlo").write_text(CLEAN)
    with pytest.raises(hlo.HloError, match="unpack it first"):
        hlo.load(shutil.make_archive(tmp_path / "out", kind, tmp_path / "in"))
