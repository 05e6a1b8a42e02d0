import json
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from support import MODULES, REPOSITORY, run

from hlocheck import hlo

pytestmark = pytest.mark.usefixtures("folder")
EXAMPLES = sorted((REPOSITORY / "examples" / "modules").glob("*.hlo"))
SCHEMA = json.loads((REPOSITORY / "docs" / "facts.schema.json").read_text())
SMALL = "p = f32[4] parameter(0)\nb = f32[4] bitcast(p)\nr = f32[4] reverse(b), dimensions={0}"


def test_real_modules_pass():
    result = run("test", "--json", *EXAMPLES)
    summary = json.loads(result.stdout)
    assert (result.returncode, summary["modules"], summary["undecided"]) == (0, 3, 0)


def test_a_finding_of_format_1_replays():
    result = run(
        "test", "--json", MODULES / "findings" / "format-1.hlo", "--analysis", "analyses:ReverseShares"
    )
    assert [finding["property"] for finding in json.loads(result.stdout)["findings"]] == ["buffer"]


def test_a_bad_file_does_not_hide_a_finding():
    Path("m.hlo").write_text(SMALL)
    result = run("test", "--json", "absent.hlo", "m.hlo", "--analysis", "analyses:ReverseShares")
    error, summary = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, list(error), len(summary["findings"])) == (2, ["error"], 1)


def test_analyze_prints_the_facts():
    Path("m.hlo").write_text(SMALL)
    facts = json.loads(run("analyze", "m.hlo", "--json", "--ordering", "sequential", "--pairs").stdout)
    assert facts == {
        "module": "module",
        "values": {
            "main/p{}": {
                "phi": False,
                "live_out": False,
                "positions": ["main/p{}", "main/b{}"],
                "uses": ["main/b:0{}", "main/r:0{}"],
            },
            "main/r{}": {"phi": False, "live_out": True, "positions": ["main/r{}"], "uses": []},
        },
        "buffers": [],
        "interference": {
            "sequential": {
                "count": 1,
                "partners": {"main/p{}": 1, "main/r{}": 1},
                "pairs": [["main/p{}", "main/r{}"]],
            }
        },
    }
    assert (
        "main/b{}"
        in json.loads(run("analyze", "m.hlo", "--json", "--bitcast-defines-value").stdout)["values"]
    )
    assert "b:0{}, r:0{}" in run("analyze", "m.hlo").stdout


def test_analyze_says_that_it_flattened():
    result = run("analyze", MODULES / "cases" / "bug_phi_in_multi_value_set.hlo", "--json")
    assert (result.returncode, "flattened the call graph" in result.stderr) == (0, True)


@pytest.mark.parametrize("arguments", [["--help"], ["analyze", EXAMPLES[0], "--ordering", "dependency"]])
def test_quick_commands_load_neither_z3_nor_hypothesis(arguments):
    command = [sys.executable, "-P", "-X", "importtime", "-m", "hlocheck", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded and not loaded & {"z3", "hypothesis"}


def test_serve_answers_each_line_in_the_schemas_form():
    answers = run("serve", input=f"{EXAMPLES[0]}\r\n\nabsent.hlo\n{EXAMPLES[1]}\n").stdout.splitlines()
    first, error, second = map(json.loads, answers)
    for answer in (first, error, second):
        jsonschema.validate(answer, SCHEMA)
    assert list(error) == ["error"] and second["interference"]["sequential"]["pairs"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**first, "values": {"main/p{}": {"phi": False}}}, SCHEMA)


@pytest.mark.parametrize(("analysis", "code"), [("optimized", 0), ("analyses:NothingInterferes", 1)])
def test_serve_is_an_exec_command(analysis, code):
    command = shlex.join([sys.executable, "-P", "-m", "hlocheck", "serve", "--analysis", analysis])
    result = run(
        "fuzz", "--analysis", f"exec:{command}", "--examples", 8, "--seed", 1, "--fail-fast", "-j", 1
    )
    assert result.returncode == code, result.stdout + result.stderr


def test_generate_repeats_with_its_seed():
    for out, seed in (("a", 5), ("b", 5), ("c", 6)):
        assert run("generate", "--examples", 25, "--seed", seed, "--out", out).returncode == 0
    a, b, c = ([path.read_text() for path in sorted(Path(out).iterdir())] for out in "abc")
    assert a == b != c and len(set(a)) == 25
    assert all(hlo.CallGraph(hlo.parse(text)).is_flat for text in a)


def test_reduce_takes_the_users_own_test():
    result = run("reduce", EXAMPLES[0], "--test", "grep -q dynamic-update-slice")
    assert hlo.parse(result.stdout).instruction_count <= 5 and "dynamic-update-slice" in result.stdout
    assert run("reduce", EXAMPLES[0], "--test", "false").returncode == 2


def test_reduce_keeps_a_property_failing():
    options = ["--analysis", "analyses:MergesNothing", "--against", "none"]
    Path("small.hlo").write_text(run("reduce", EXAMPLES[0], *options).stdout)
    assert hlo.load("small.hlo").instruction_count <= 7
    assert run("test", "small.hlo", *options).returncode == 1


def test_insert_copies_makes_a_module_safe():
    unsafe = MODULES / "hazards" / "loop_unordered_read_unsafe.hlo"
    Path("copied.hlo").write_text(run("insert-copies", unsafe).stdout)
    assert [run("check", path).returncode for path in (unsafe, "copied.hlo")] == [1, 0]
