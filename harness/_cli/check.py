"""hlocheck check"""

from collections import Counter
from typing import Any

import click

from hlocheck._cli.each_dump import for_each_dump, paths_argument, witness_json, witness_lines
from hlocheck._cli.shared import json_option, print_json, read_module, say
from hlocheck._dumps import Checked, Dump, Sources, check


@click.command("check")
@paths_argument
@json_option
def command(paths: tuple[str, ...], as_json: bool) -> None:
    """Say whether each compiled module is safe as it stands: whether no write can spoil a read.

    Give HLO files, or folders that XLA_FLAGS=--xla_dump_to=FOLDER wrote. XLA's buffer assignment and
    per-pass dumps are used where they lie beside a module.

    Exits 0 if all are safe, 1 if one is unsafe, 2 if one cannot be read, and otherwise 3 if one is unknown.
    """
    counts = Counter[str]()

    def report(dump: Dump) -> None:
        checked = check(dump, read_module)
        counts[checked.verdict.status] += 1
        if as_json:
            print_json(_json(dump, checked))
        else:
            say("\n  ".join(_lines(dump, checked)))

    all_read = for_each_dump(paths, report, as_json)
    if counts.total() > 1 and not as_json:
        say(", ".join(f"{counts[status]} {status}" for status in ("safe", "unsafe", "unknown")))
    raise SystemExit(2 if not all_read else 1 if counts["unsafe"] else 3 if counts["unknown"] else 0)


def _json(dump: Dump, checked: Checked) -> dict[str, Any]:
    module, verdict, blame, culprit = checked
    optional = {
        "witness": verdict.witness and witness_json(verdict.witness, Sources(module)),
        "reason": verdict.reason,
        "blame": blame,
        "pass": culprit and culprit.after,
        "pass_file": culprit and str(culprit.path),
    }
    return {
        "module": module.name,
        "verdict": verdict.status,
        "file": str(dump.path),
        "storage": "assignment" if dump.assignment else "buffers",
        "ordering": "sequential" if module.is_scheduled else "dependency",
        **{key: value for key, value in optional.items() if value},
    }


def _lines(dump: Dump, checked: Checked) -> list[str]:
    module, verdict, blame, _ = checked
    storage = "XLA's buffer assignment" if dump.assignment else "one piece of storage a buffer"
    order = "its schedule" if module.is_scheduled else "every legal order"
    lines = [f"{dump.path}: {verdict.status} ({storage}, {order})"]
    if verdict.witness:
        lines += witness_lines(verdict.witness, Sources(module))
    return [*lines, *filter(None, (verdict.reason, blame))]
