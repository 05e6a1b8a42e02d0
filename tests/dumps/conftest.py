import json
import shutil
import sys

import pytest
from click.testing import CliRunner

from hlocheck._cli import main


@pytest.fixture
def cli():
    """Runs the command line in this process. With --json, the result has the `lines` that were printed."""

    def invoke(*arguments, input=None):
        result = CliRunner().invoke(main, [*map(str, arguments)], input=input, catch_exceptions=False)
        if "--json" in arguments:
            result.lines = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    limit = sys.getrecursionlimit()
    yield invoke
    sys.setrecursionlimit(limit)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "module.hlo").write_text(text, encoding="utf-8")
        return tmp_path / "module.hlo"

    return save


@pytest.fixture
def editable(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / "dump")
