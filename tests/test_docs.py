"""The docs against the product."""

import doctest
import os
import re
import subprocess
import sysconfig
from importlib import import_module
from itertools import takewhile

import pytest
from support import REPOSITORY

DOCS = REPOSITORY / "docs"
PACKAGES = ["", ".hlo", ".reference", ".optimized", ".oracles", ".generators", ".planning"]


def test_the_examples_of_the_api():
    results = doctest.testfile(str(DOCS / "api.md"), module_relative=False, encoding="utf-8")
    assert results.attempted > 20 and not results.failed


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_is_documented(package):
    words = set(re.findall(r"\w+", (DOCS / "api.md").read_text(encoding="utf-8")))
    assert set(import_module(f"hlocheck{package}").__all__) <= words


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_tutorial_as_written(tmp_path):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = {**os.environ, "PATH": path, "HLOCHECK": str(REPOSITORY)}
    blocks = re.findall(
        r"(?s)```(console|diff)\n(.*?)```", (DOCS / "tutorial.md").read_text(encoding="utf-8")
    )
    assert len(blocks) == 6
    for kind, block in blocks:
        lines = block.splitlines()
        if kind == "diff":
            old, new = (line[1:] for line in lines)
            [source] = [file for file in tmp_path.glob("*.py") if old in file.read_text()]
            source.write_text(source.read_text().replace(old, new))
        for number, line in enumerate(lines):
            if line.startswith("$ "):
                command = line[2:] + " --seed 1" * line.startswith("$ hlocheck fuzz")
                result = subprocess.run(
                    command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
                )
                expected = "".join(takewhile(lambda line: not line.startswith("$ "), lines[number + 1 :]))
                assert expected in result.stdout, result.stdout + result.stderr
                assert result.returncode == expected.startswith("UNSOUND")
