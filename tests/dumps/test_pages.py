"""The commands of two pages, run as written. In their output, `...` stands for any text."""

import doctest
import os
import re
import subprocess
import sysconfig

import pytest
from support import REPOSITORY


def text_of(page):
    return (REPOSITORY / "docs" / page).read_text(encoding="utf-8")


def commands_in(page):
    blocks = re.findall(r"(?s)```console\n(.*?)```", text_of(page))
    return [found for block in blocks for found in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block)]


def assert_prints(command, expected, folder):
    environment = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    result = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    matches = doctest.OutputChecker().check_output(expected + "...", result.stdout, doctest.ELLIPSIS)
    assert matches and result.returncode in (0, 1), result.stdout + result.stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        pytest.param(
            command, expected, id=command.split()[1], marks=[pytest.mark.jax] * ("confirm" in command)
        )
        for command, expected in commands_in("dumps.md")
    ],
)
def test_the_examples_of_the_reference(command, expected):
    assert_prints(command, expected, REPOSITORY)


@pytest.mark.jax
def test_the_how_to(tmp_path):
    (tmp_path / "shift.py").write_text(re.search(r"(?s)```python\n(.*?)```", text_of("wrong-numbers.md"))[1])
    commands = commands_in("wrong-numbers.md")
    assert len(commands) == 4
    for command, expected in commands:
        assert_prints(command, expected, tmp_path)
