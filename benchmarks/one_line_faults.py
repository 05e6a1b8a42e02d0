"""How soon `hlocheck fuzz` finds each fault of one_line_faults.toml. Exits 1 if it misses one.

Each fault is put into a copy of its package, which `fuzz --fail-fast` then tests as anyone's analysis.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import click

_CONTROL_MODULES = 45
_SUBJECTS = {
    "reference": "from faulty import Analysis\n",
    "planning": """
import faulty
from hlocheck import optimized

class Analysis(optimized.Analysis):
    def insert_copies(self, module):
        return faulty.insert_copies(module, optimized.Analysis())
""",
}


def write_subject(fault: Mapping[str, str], folder: Path) -> None:
    package, name = fault["file"].split("/")
    original = Path(import_module(f"hlocheck.{package}").__path__[0])
    shutil.copytree(original, folder / "faulty", ignore=shutil.ignore_patterns("__pycache__"))
    for path in (folder / "faulty").glob("*.py"):
        text = path.read_text(encoding="utf-8")
        if path.name == name:
            if text.count(fault["right"]) != 1:
                raise click.ClickException(f"{fault['file']} no longer has {fault['right']!r} exactly once")
            text = text.replace(fault["right"], fault["wrong"])
        path.write_text(text.replace(f"hlocheck.{package}", "faulty"), encoding="utf-8")
    (folder / "subject.py").write_text(_SUBJECTS[package], encoding="utf-8")


def first_finding(fault: Mapping[str, str], options: list[str]) -> tuple[int, dict[str, Any] | None]:
    """How many modules the run checked, and its finding."""
    with tempfile.TemporaryDirectory() as folder:
        write_subject(fault, Path(folder))
        command = [sys.executable, "-P", "-m", "hlocheck", "fuzz", "--analysis", "subject:Analysis", *options]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode > 1:
        raise click.ClickException(run.stderr)
    summary = json.loads(run.stdout)
    return summary["modules"], next(iter(summary["findings"]), None)


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


@click.command(help=__doc__)
@click.argument("names", nargs=-1, metavar="[FAULT]...")
@click.option("--seed", default=1, show_default=True)
@click.option("--time", "seconds", default=15.0, show_default=True, help="After this long a fault is missed.")
@click.option("--examples", default=10**9, help="Or after this many modules, which suits a busy machine.")
@click.option("--against", default="reference", show_default=True)
@click.option("-j", "--jobs", default=2, show_default=True)
def main(names: tuple[str, ...], seed: int, seconds: float, examples: int, against: str, jobs: int) -> None:
    faults = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    options = f"--seed {seed} --time {seconds} --examples {examples} --against {against} -j {jobs}"
    options += " --fail-fast --shrink-time 0.01 --json"
    # Were a package's copy to fail with no fault in it, every fault would seem to be found.
    for fault in {
        fault["file"].split("/")[0]: fault for fault in (faults[name] for name in names or faults)
    }.values():
        control = [*options.split(), "--examples", str(min(examples, _CONTROL_MODULES))]
        if first_finding({**fault, "wrong": fault["right"]}, control)[1]:
            raise click.ClickException(f"the copy of {fault['file']} fails without any fault")
    found = 0
    for name in names or faults:
        before = _cpu_seconds()
        modules, finding = first_finding(faults[name], options.split())
        found += finding is not None
        verdict = f"{finding['property']} after {finding['seconds']:.1f} s" if finding else "MISSED"
        click.echo(f"{name:50} {modules:6,} modules {_cpu_seconds() - before:5.1f} CPU s  {verdict}")
    click.echo(f"{found} of {len(names or faults)} found.")
    raise SystemExit(found < len(names or faults))


if __name__ == "__main__":
    main()
