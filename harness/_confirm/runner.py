"""Runs the trials in a child process, since XLA may abort and a loop may never end."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from importlib import metadata, util

from hlocheck import hlo
from hlocheck._confirm.results import Confirmation, Difference, Setting, Trial
from hlocheck._confirm.rewrite import keeps_layouts, obstacle


def confirm(
    module: hlo.Module, *, as_written: bool = False, seed: int = 0, timeout: float = 300
) -> Confirmation:
    """Run a flat module under each setting until its numbers differ. Raises `HloError` if it never runs."""
    if not (util.find_spec("jax") and util.find_spec("jaxlib")):
        raise hlo.HloError("confirm needs the extra `jax`\n  install it with: pip install 'hlocheck[jax]'")
    if reason := obstacle(module):
        raise hlo.HloError(f"cannot run this module: {reason}")
    text, pending, trials = hlo.to_text(module), settings_for(module, as_written), list[Trial]()
    while pending and not (trials and trials[-1].outcome == "differ"):
        done = list(_run_child(text, pending, seed, timeout))
        trials += done
        del pending[: len(done)]
    if all(trial.outcome == "failed" for trial in trials):
        raise hlo.HloError(f"cannot run this module: {trials[0].reason}")
    return Confirmation(metadata.version("jaxlib"), trials)


def settings_for(module: hlo.Module, as_written: bool) -> list[Setting]:
    """Those nearest to what a user would run come first."""
    has_loop = any(instruction.opcode == "while" for instruction in module.instructions())
    return [
        Setting(as_written, as_written or not keeps_layouts(module), simplifies, vectorizes, forces_trips)
        for forces_trips in (False, True)[: 1 + has_loop]
        for simplifies in (True, False)[: 2 - as_written]
        for vectorizes in (True, False)
    ]


def _run_child(text: str, settings: list[Setting], seed: int, timeout: float) -> Iterator[Trial]:
    """The trials that one child finishes, then those that its death or the clock cut short."""
    command = [sys.executable, "-P", "-m", "hlocheck._confirm.child"]
    request = json.dumps({"text": text, "seed": seed, "settings": [*map(asdict, settings)]}).encode()
    # The user's own flags could turn on fast maths, or fill a dump folder with our modules.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XLA_", "JAX_"))}
    environment["JAX_PLATFORMS"] = "cpu"
    try:
        child = subprocess.run(command, input=request, capture_output=True, timeout=timeout, env=environment)
        output, reason, timed_out = child.stdout, _last_words(child), False
    except subprocess.TimeoutExpired as expired:
        output, reason, timed_out = (
            expired.stdout or b"",
            f"no result after {timeout:g} s (see --timeout)",
            True,
        )
    answers = [json.loads(line) for line in output.split(b"\n")[:-1] if line.startswith(b'{"outcome"')]
    for setting, fields in zip(settings, answers, strict=False):
        difference = fields.pop("difference")
        yield Trial(setting, difference=difference and Difference(**difference), **fields)
        if difference:
            return
    unfinished = settings[len(answers) :]
    for setting in unfinished if timed_out else unfinished[:1]:
        yield Trial(setting, "failed", reason=reason)


def _last_words(child: subprocess.CompletedProcess[bytes]) -> str:
    lines = child.stderr.decode(errors="replace").strip().splitlines()
    if child.returncode >= 0:
        return lines[-1] if lines else f"the child process exited with code {child.returncode}"
    checks = [line.partition("] ")[2].strip() for line in lines if line.startswith("F") and "] " in line]
    return ": ".join([f"XLA died ({signal.strsignal(-child.returncode)})", *checks[:1]])
