"""`hlocheck run`."""

from __future__ import annotations

import os
import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from hlocheck import hlo
from hlocheck._cli.shared import json_option, print_json, say
from hlocheck._jax import Compiler
from hlocheck._jax.watching import run_watched

if TYPE_CHECKING:
    from hlocheck._jax.advice import CheckedFunction


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--compiler",
    "compiler_name",
    default="gpu",
    show_default=True,
    metavar="C",
    help="cpu, gpu or gpu:DEVICE.",
)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as for `python -m`.")
@json_option
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    compiler_name: str, is_module: bool, as_json: bool, script: str, arguments: tuple[str, ...]
) -> None:
    """Run a JAX script unchanged, and judge what the compiler makes of each function that it compiles.

    The script runs on the device that it would use anyway, and no GPU is needed. Give hlocheck's options before
    SCRIPT; what follows it is the script's. With --json, the script's own output goes to stderr.

    Exits 1 if a function is unsafe. Otherwise it exits 2 if the script failed or compiled nothing, 3 if a function
    is unknown, and 0 if all are safe.
    """
    if not is_module and not os.path.exists(script):
        raise hlo.HloError(f"{script}: error: there is no such file")
    counts, ours = Counter[str](), sys.stdout

    def report(checked: CheckedFunction) -> None:
        counts[checked.status] += 1
        with redirect_stdout(ours):
            if as_json:
                print_json(_json(checked))
            elif checked.status != "safe":
                say(checked)

    with redirect_stdout(sys.stderr if as_json else ours):
        status = run_watched(script, arguments, Compiler.named(compiler_name), report, is_module=is_module)
    if not as_json:
        say(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("safe", "unsafe", "unknown")))
    if counts["unsafe"]:
        raise SystemExit(1)
    if status:
        raise hlo.HloError(
            f"{script}: error: it exited with status {status}, so it may not have compiled everything"
        )
    if not counts:
        raise hlo.HloError(f"{script}: error: it compiled nothing with JAX in this process")
    raise SystemExit(3 if counts["unknown"] else 0)


def _json(checked: CheckedFunction) -> dict[str, Any]:
    witness = checked.witness and {
        "kind": checked.witness.kind,
        "text": checked.witness.text,
        "parts": [part.to_json() for part in checked.parts],
    }
    optional = {
        "reason": checked.reason,
        "witness": witness,
        "risk": checked.risk,
        "lines": checked.lines,
        "pass": checked.guilty_pass,
        "workaround": checked.workaround,
    }
    always = {"function": checked.name, "verdict": checked.status, "compiler": checked.compiler}
    return always | {"jaxlib": checked.jaxlib} | {key: value for key, value in optional.items() if value}
