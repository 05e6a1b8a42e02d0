"""hlocheck check"""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hlocheck._cli.each_dump import (
    Display,
    for_each_dump,
    paths_argument,
    target_option,
    witness_json,
    witness_lines,
)
from hlocheck._cli.report_files import html_option, save_report
from hlocheck._cli.shared import json_option, read_module, say
from hlocheck._dumps import CheckedModule, Dump, Sources, check
from hlocheck._dumps.evidence import in_words
from hlocheck._dumps.reading import BEFORE_COPY_INSERTION
from hlocheck.oracles import Target

if TYPE_CHECKING:
    from hlocheck._reports.cards import Card


@click.command("check")
@paths_argument
@target_option
@html_option
@json_option
def command(paths: tuple[str, ...], target: Target | None, html: Path | None, as_json: bool) -> None:
    """Say whether each compiled module is safe as it stands: whether no write can spoil a read.

    Give HLO files, or folders that XLA_FLAGS=--xla_dump_to=FOLDER wrote. XLA's buffer assignment and
    per-pass dumps are used where they lie beside a module.

    Exits 0 if all are safe, 1 if one is unsafe, 2 if one cannot be read, and otherwise 3 if one is unknown.
    """
    counts = Counter[str]()
    cards: list[Card] = []

    def report(dump: Dump, _: Display) -> dict[str, Any] | list[str]:
        checked = check(dump, read_module, target)
        counts[checked.status] += 1
        if html:
            from hlocheck._reports.cards import dump_card

            cards.append(dump_card(checked, _basis(checked), _words(checked)))
        if as_json:
            return _json(checked)
        return [f"{checked.path}: {checked.status} ({_basis(checked)})", *_words(checked)]

    all_read = False
    try:
        all_read = for_each_dump(paths, report, as_json)
    except KeyboardInterrupt:
        if counts["unsafe"]:
            raise SystemExit(1) from None
        raise
    finally:
        is_saved = html is None or _save_page(html, cards, is_whole=all_read)
    if counts.total() > 1 and not as_json:
        say(", ".join(f"{counts[status]} {status}" for status in ("safe", "unsafe", "unknown")))
    if not all_read or not (is_saved or counts["unsafe"]):
        raise SystemExit(2)
    raise SystemExit(1 if counts["unsafe"] else 3 if counts["unknown"] else 0)


def _save_page(path: Path, cards: list[Card], *, is_whole: bool) -> bool:
    from hlocheck._reports.page import dumps_page

    return save_report(path, dumps_page(cards, is_whole=is_whole))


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


def _basis(checked: CheckedModule) -> str:
    storage = (
        "XLA's buffer assignment" if checked.storage == "assignment" else "separate storage for each buffer"
    )
    order = "its schedule" if checked.module.is_scheduled else "every legal order"
    return "from before copy insertion" if BEFORE_COPY_INSERTION in checked.notes else f"{storage}, {order}"


def _words(checked: CheckedModule) -> list[str]:
    lines = [*checked.notes]
    if checked.witness:
        lines += witness_lines(checked.witness, Sources(checked.module))
    return [*lines, *filter(None, (checked.verdict.reason, checked.blame))]
