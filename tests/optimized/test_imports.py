"""The commands that do no checking must not pay for the libraries that do it."""

import os

import pytest
from support import MODULES, run

MODULE = min(MODULES.glob("cases/*.hlo"))


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["analyze", MODULE], ["analyze", "--json", "--pairs", MODULE]],
    ids=["help", "tables", "json"],
)
def test_no_heavy_library_is_imported(arguments):
    result = run(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "click" in imported
    assert not imported & {"z3", "hypothesis", "numpy", "pytest", "google.protobuf"}
