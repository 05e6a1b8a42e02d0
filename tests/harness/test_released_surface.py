"""What version 0.1.0 offered still works. The files in `released/` were recorded from that version.

`surface.json` has each name of its docs/api.md with its parameters, each command with its options, and the keys of
each command's JSON. `findings/` has files that its `fuzz` wrote.
"""

import inspect
import json
import shutil
from functools import reduce
from importlib import import_module
from pathlib import Path

import click
import pytest
from support import MODULES, run

from hlocheck._cli import main

RELEASED = Path(__file__).with_name("released")
SURFACE = json.loads((RELEASED / "surface.json").read_text())
FINDINGS = sorted((RELEASED / "findings").glob("*/*.hlo"))


def parameters_of(thing):
    """Each as its name, its kind, and its default if it has one."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(thing).parameters.values()
        if not p.name.startswith("_")
    ]


def key_paths(data, prefix=""):
    if isinstance(data, list):
        return {path for item in data for path in key_paths(item, prefix)}
    items = data.items() if isinstance(data, dict) else ()
    return {path for key, value in items for path in (prefix + key, *key_paths(value, f"{prefix}{key}."))}


@pytest.mark.parametrize("package", SURFACE["names"])
def test_each_name_takes_the_arguments_that_it_took(package):
    broken = []
    for name, released in SURFACE["names"][package].items():
        *owners, last = name.split(".")
        owner = reduce(getattr, owners, import_module(package))
        if not (hasattr(owner, last) or last in getattr(owner, "__annotations__", ())):
            broken.append(f"{name} is gone")
        elif released is not None and not accepts(parameters_of(getattr(owner, last)), released):
            broken.append(f"{name} took {released}")
    assert broken == []


def accepts(now, released):
    """Whether each call that `released` allowed is still allowed."""
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(released):
        if name not in by_name or (default is not None and by_name[name][2] is None):
            return False
        if kind != "KEYWORD_ONLY" and by_name[name][:2] != (place, kind):
            return False
    old = {name for name, _, _ in released}
    return all(name in old or default is not None or kind.startswith("VAR_") for name, kind, default in now)


@pytest.mark.parametrize("name", SURFACE["commands"])
def test_each_command_has_the_options_that_it_had(name):
    now = {flag: p for p in main.get_command(None, name).params for flag in (*p.opts, *p.secondary_opts)}
    for flag, (is_flag, repeats, choices) in SURFACE["commands"][name].items():
        option = now[flag]
        assert (option.is_flag, option.multiple or not repeats) == (is_flag, True), flag
        assert not isinstance(option.type, click.Choice) or set(choices) <= set(option.type.choices), flag


def test_pytest_has_the_options_that_it_had(pytestconfig):
    assert set(SURFACE["pytest"]) <= vars(pytestconfig.option).keys()


@pytest.mark.parametrize("line", SURFACE["json"])
def test_each_summary_has_the_keys_that_it_had(line, folder):
    shutil.copytree(RELEASED / "findings", folder / "old")
    (folder / "modules").symlink_to(MODULES)
    output = run(*line.split(), "--json").stdout.splitlines()
    assert set(SURFACE["json"][line]) <= key_paths(list(map(json.loads, output)))


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: path.parent.name)
def test_a_released_finding_replays_by_its_own_command_and_is_a_baseline(path, folder):
    text = path.read_text()
    options = text.partition("// Replay: hlocheck test ")[2].splitlines()[0].split()[1:]
    [finding] = json.loads(run("test", path, *options, "--json").stdout)["findings"]
    assert f"// {finding['kind'].upper()} {finding['property']}: " in text

    result = run("fuzz", "--baseline", path.parent, *options, "--examples", 0, "--json")
    summary = json.loads(result.stdout)
    assert (result.returncode, [known["file"] for known in summary["known"]]) == (0, [str(path)])
