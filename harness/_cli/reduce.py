"""hlocheck reduce"""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import click

from hlocheck import generators, hlo
from hlocheck._campaign.setup import Setup, patience_for
from hlocheck._cli import running
from hlocheck._cli.shared import note, read_module
from hlocheck._processes import command_words
from hlocheck._properties.checker import Checker
from hlocheck._properties.outcome import Failure

_Test = Callable[[hlo.Module], bool]


@click.command("reduce")
@click.argument("file", metavar="FILE")
@running.setup_options
@click.option(
    "--test",
    "test_command",
    metavar="COMMAND",
    help="Your own test. It gets a module's path, last or in place of {}, and exits 0 if that still fails.",
)
@click.option(
    "--unsafe",
    is_flag=True,
    help="Keep the module unsafe, as `check` judges it. This is the default if no property fails.",
)
@click.option(
    "--time",
    "seconds",
    type=running.SECONDS,
    default=120,
    show_default=True,
    metavar="S",
    help="Stop shrinking after this many seconds.",
)
def command(file: str, setup: Setup, test_command: str | None, unsafe: bool, seconds: float) -> None:
    """Shrink a module that fails a property, is unsafe, or fails your own test, and print it.

    If FILE is a dump folder, its first unsafe module is taken.
    """
    if os.path.isdir(file):
        file, unsafe = _unsafe_file_in(file), True
    module = read_module(file, keeps_shared=True)
    if test_command is not None:
        still_fails = _own_test(test_command, module, setup.timeout)
    else:
        still_fails = (None if unsafe else _failing_property(setup, module)) or _unsafety(module, file)

    smallest = module

    def remembering(candidate: hlo.Module) -> bool:
        nonlocal smallest
        fails = still_fails(candidate)
        if fails and candidate.instruction_count <= smallest.instruction_count:
            smallest = candidate.clone()
        return fails

    with suppress(KeyboardInterrupt):  # Ctrl-C gives what there is so far.
        smallest = generators.reduce(module, remembering, time.monotonic() + seconds)
    note(f"Reduced from {module.instruction_count:,} instructions to {smallest.instruction_count:,}.")
    click.echo(hlo.to_text(smallest), nl=False)


def _failing_property(setup: Setup, module: hlo.Module) -> _Test | None:
    """The first property that fails. On a large module the later ones are not worth their time."""
    checker: Checker = setup.checker(patience_for(module))
    for name in setup.properties:
        for failure in replace(checker, properties=(name,)).check(module, is_thorough=True).failures:
            note(f"Keeping this failure: {str(failure).splitlines()[0]}")
            return partial(_fails_like, checker, failure)
    return None


def _fails_like(checker: Checker, failure: Failure, candidate: hlo.Module) -> bool:
    return checker.fails_like(candidate, failure) is not None


def _unsafety(module: hlo.Module, file: str) -> _Test:
    from hlocheck._dumps import judge
    from hlocheck.oracles._compiled import Hazard, beyond_repair

    def kind_of_hazard(candidate: hlo.Module) -> str | None:
        """A fault that no copy repairs must not shrink to a mere missing copy, nor to another kind."""
        flat = hlo.flatten(candidate)
        if not isinstance(hazard := judge(flat).witness, Hazard):
            return None
        lasting = beyond_repair(flat).witness
        return f"{lasting.kind} that no copy repairs" if isinstance(lasting, Hazard) else hazard.kind

    kind = kind_of_hazard(module)
    if kind is None:
        raise hlo.HloError(
            f"{file}: error: nothing to reduce: the module fails no property, and is not unsafe\n"
            "Name the analysis that fails with --analysis, or give your own --test. "
            "A fault of the buffer assignment alone cannot be reduced."
        )
    note(f"Keeping the module unsafe, with a hazard of the kind {kind}.")
    return lambda candidate: kind_of_hazard(candidate) == kind


def _unsafe_file_in(folder: str) -> str:
    from hlocheck._dumps import check, find_dumps

    for dump in find_dumps(folder):
        if check(dump, read_module).verdict.status == "unsafe":
            note(f"Reducing {dump.path}")
            return str(dump.path)
    raise hlo.HloError(f"{folder}: error: nothing to reduce: no module here is unsafe")


def _own_test(command: str, module: hlo.Module, timeout: float) -> _Test:
    words = command_words(command)
    words += [] if any(word == "{}" for word in words) else ["{}"]

    def run(candidate: hlo.Module, seconds: float | None) -> bool:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="hlocheck-", suffix=".hlo") as file:
            file.write(hlo.to_text(candidate))
            file.flush()
            argv = [file.name if word == "{}" else word for word in words]
            silent = subprocess.DEVNULL
            with subprocess.Popen(
                argv, stdin=silent, stdout=silent, stderr=silent, start_new_session=True
            ) as test:
                try:
                    return test.wait(seconds) == 0
                except subprocess.TimeoutExpired:
                    return False
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(test.pid, signal.SIGKILL)

    began = time.monotonic()
    if not run(module, None):
        raise hlo.HloError(
            "the --test command must exit 0 while the module still fails, but does not on this one"
        )
    allowance = timeout + 3 * (time.monotonic() - began)
    return lambda candidate: run(candidate, allowance)
