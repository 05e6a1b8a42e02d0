"""What `check` and `copies` share."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import click

from hlocheck import hlo
from hlocheck._cli.shared import report_bad_file
from hlocheck._dumps import Dump, Sources, find_dumps
from hlocheck.oracles import Witness
from hlocheck.oracles._compiled import Hazard

paths_argument = click.argument("paths", nargs=-1, required=True, metavar="FILE_OR_DIR...")


def for_each_dump(paths: Iterable[str], handle: Callable[[Dump], None], as_json: bool) -> bool:
    """Whether all could be read. A bad one gets its message, and the rest go on."""
    errors = []

    def report(error: hlo.HloError) -> None:
        errors.append(error)
        report_bad_file(error, as_json)

    for path in paths:
        try:
            dumps = find_dumps(path)
        except hlo.HloError as error:
            report(error)
            continue
        for dump in dumps:
            try:
                handle(dump)
            except hlo.HloError as error:
                report(error)
    return not errors


def witness_json(witness: Witness, sources: Sources) -> dict[str, Any]:
    kind = witness.kind if isinstance(witness, Hazard) else "clobber"
    return {"kind": kind, "text": witness.text, "parts": [part.to_json() for part in sources.parts(witness)]}


def witness_lines(witness: Witness, sources: Sources) -> list[str]:
    """A sentence a line, then the instructions with their source lines."""
    sentences = re.split(r"(?<=[^.]\.) ", witness.text)
    return [*sentences, *(f"  {part}" for part in sources.parts(witness))]
