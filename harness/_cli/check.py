"""hlocheck check"""

from collections import Counter
from typing import Any

import click

from hlocheck._cli.each_dump import (
    Display,
    for_each_dump,
    paths_argument,
    target_option,
    witness_json,
    witness_lines,
)
from hlocheck._cli.shared import json_option, read_module, say
from hlocheck._dumps import CheckedModule, Dump, Sources, check
from hlocheck._dumps.evidence import in_words
from hlocheck._dumps.reading import BEFORE_COPY_INSERTION
from hlocheck.oracles import Target


@click.command("check")
@paths_argument
@target_option
@json_option
def command(paths: tuple[str, ...], target: Target | None, as_json: bool) -> None:
    """Say whether each compiled module is safe as it stands: whether no write can spoil a read.

    Give HLO files, or folders that XLA_FLAGS=--xla_dump_to=FOLDER wrote. XLA's buffer assignment and
    per-pass dumps are used where they lie beside a module.

    Exits 0 if all are safe, 1 if one is unsafe, 2 if one cannot be read, and otherwise 3 if one is unknown.
    """
    counts = Counter[str]()

    def report(dump: Dump, _: Display) -> dict[str, Any] | list[str]:
        checked = check(dump, read_module, target)
        counts[checked.status] += 1
        return _json(checked) if as_json else _lines(checked)

    try:
        all_read = for_each_dump(paths, report, as_json)
    except KeyboardInterrupt:
        if counts["unsafe"]:
            raise SystemExit(1) from None
        raise
    if counts.total() > 1 and not as_json:
        say(", ".join(f"{counts[status]} {status}" for status in ("safe", "unsafe", "unknown")))
    raise SystemExit(2 if not all_read else 1 if counts["unsafe"] else 3 if counts["unknown"] else 0)


def _json(checked: CheckedModule) -> dict[str, Any]:
    culprit = checked.culprit
    optional = {
        "notes": checked.notes,
        "witness": checked.witness and witness_json(checked.witness, Sources(checked.module)),
        "reason": checked.verdict.reason,
        "blame": checked.blame,
        "pass": culprit and culprit.after,
        "pass_file": culprit and str(culprit.path),
    }
    return {
        "module": checked.module.name,
        "verdict": checked.status,
        "file": str(checked.path),
        "storage": checked.storage,
        "ordering": "sequential" if checked.module.is_scheduled else "dependency",
        "target": in_words(checked.targets),
        **{key: value for key, value in optional.items() if value},
    }


def _lines(checked: CheckedModule) -> list[str]:
    storage = (
        "XLA's buffer assignment" if checked.storage == "assignment" else "one piece of storage a buffer"
    )
    order = "its schedule" if checked.module.is_scheduled else "every legal order"
    basis = "from before copy insertion" if BEFORE_COPY_INSERTION in checked.notes else f"{storage}, {order}"
    lines = [f"{checked.path}: {checked.status} ({basis})", *checked.notes]
    if checked.witness:
        lines += witness_lines(checked.witness, Sources(checked.module))
    return [*lines, *filter(None, (checked.verdict.reason, checked.blame))]
