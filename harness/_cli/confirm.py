"""`hlocheck confirm`."""

from dataclasses import asdict
from pathlib import Path

import click

from hlocheck import hlo
from hlocheck._cli.shared import json_option, print_json, read_module, report_bad_file, say
from hlocheck._confirm import Confirmation, Trial, confirm

_SHOWN_INPUTS = 6


@click.command()
@click.argument("finding", type=click.Path(path_type=Path))
@click.option(
    "--as-written",
    is_flag=True,
    help="Run no pass and add no copy. For a module that is already compiled, such as one from a dump.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Chooses the inputs.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1_000_000, min_open=True),
    default=300,
    show_default=True,
    metavar="S",
    help="Seconds after which XLA is stopped.",
)
@json_option
@click.pass_context
def command(
    context: click.Context, finding: Path, as_written: bool, seed: int, timeout: float, as_json: bool
) -> None:
    """Run FINDING, or any HLO file, on jaxlib's CPU client and say whether the numbers are wrong.

    The compiled module is compared with an evaluation in which nothing is overwritten. If they agree, it is
    compiled again with settings that hide less. Needs the extra `jax`.

    Exits 1 if the numbers differ, 0 if they do not, and 2 if the module cannot run.
    """
    try:
        result = confirm(read_module(finding), as_written=as_written, seed=seed, timeout=timeout)
    except hlo.HloError as error:
        located = error if ": error: " in str(error) else hlo.HloError(f"{finding}: error: {error}")
        report_bad_file(located, as_json)
        context.exit(2)
    if as_json:
        trials = [asdict(t) | {"setting": str(t.setting), "flags": t.setting.flags} for t in result.trials]
        print_json(
            {"file": str(finding), "differs": result.differs, "jaxlib": result.jaxlib, "trials": trials}
        )
    else:
        say("\n  ".join(_report(finding, result)))
    context.exit(int(result.differs))


def _report(finding: Path, result: Confirmation) -> list[str]:
    headline = "the numbers differ" if result.differs else "no wrong numbers seen"
    lines = [f"{finding}: {headline} on jaxlib {result.jaxlib}, CPU"]
    lines += [f"With {trial.setting}: {_outcome(trial)}" for trial in result.trials]
    last = result.trials[-1]
    if last.difference is None:
        return [
            *lines,
            "This does not clear the module: XLA's passes and its scheduler hide most bad verdicts.",
        ]
    difference = last.difference
    element = f"Element [{','.join(map(str, difference.element))}]" if difference.element else "It"
    lines.append(f"{element} is {difference.found} and should be {difference.expected}.")
    lines += [f"Input {number}: {text}" for number, text in enumerate(difference.inputs[:_SHOWN_INPUTS])]
    if last.setting.flags:
        lines.append(
            "XLA_FLAGS: " + " ".join(f"--{flag}={value}" for flag, value in last.setting.flags.items())
        )
    return lines


def _outcome(trial: Trial) -> str:
    if difference := trial.difference:
        output = f"output {{{','.join(map(str, difference.output))}}}" if difference.output else "the output"
        return f"{difference.wrong} of {difference.total} elements of {output} are wrong."
    if trial.outcome == "failed":
        return f"did not run: {trial.reason}"
    return "the same, but for rounding or results that HLO leaves open." if trial.excused else "the same."
