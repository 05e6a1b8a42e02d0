"""The stored modules and dumps against their labels."""

import re

import pytest
from support import MODULES, run

from hlocheck import hlo
from hlocheck.oracles import judge

HAZARDS = MODULES / "hazards"
FILES = sorted(HAZARDS.glob("*.hlo"))
SHIFT_DOWN = HAZARDS / "dumps" / "shift_down-jaxlib-0.10.2_unsafe"


@pytest.mark.parametrize("path", [*FILES, *sorted((HAZARDS / "dumps").iterdir())], ids=lambda path: path.name)
def test_each_gets_its_verdict(cli, path):
    label = path.name.removesuffix(".hlo").rpartition("_")[2]
    result = cli("check", "--json", path)
    assert [line["verdict"] for line in result.lines] == [label]
    assert result.exit_code == (label == "unsafe")
    assert ("witness" in result.lines[0]) == (label == "unsafe")


@pytest.mark.parametrize("path", [p for p in FILES if " copy: " in p.read_text()], ids=lambda path: path.name)
def test_each_labelled_copy_gets_its_label(cli, path):
    labels = {name: label for label, name in re.findall(r"// (\w+) copy: (\S+)", path.read_text())}
    (line,) = cli("copies", "--json", path).lines
    assert labels.items() <= {copy["name"]: copy["verdict"] for copy in line["copies"]}.items()


def test_modules_that_xla_compiled_are_safe(cli):
    paths = sorted((MODULES / "jax").glob("*-opt.hlo"))
    assert len(paths) > 3
    assert [line["verdict"] for line in cli("check", "--json", *paths).lines] == ["safe"] * len(paths)


def test_the_witness_names_instructions_element_and_source_lines():
    result = run("check", SHIFT_DOWN)
    assert result.returncode == 1
    assert re.search(r"reads copy\.1\[\d+,0\] \(through slice\.11", result.stdout)
    assert "wrong even in ascending order" in result.stdout
    assert "read: fused_computation/slice.11, at windows.py:7 (jit(shift_down)/slice)" in result.stdout
    assert "value: main.2/copy.1, at windows.py:6" in result.stdout


def test_a_fusion_that_is_right_only_in_ascending_order_is_said_to_be(cli):
    (line,) = cli("check", "--json", HAZARDS / "fusion_read_ahead_unsafe.hlo").lines
    assert line["witness"]["kind"] == "element-order"
    assert "right only in ascending order" in line["witness"]["text"]


def test_a_dump_reduces_to_the_guilty_fusion(cli):
    result = cli("reduce", SHIFT_DOWN)
    module = hlo.parse(result.stdout)
    assert module.instruction_count <= 10 and "metadata" not in result.stdout
    assert judge(module).witness.kind == "in-place"
