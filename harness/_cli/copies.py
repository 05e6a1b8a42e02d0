"""hlocheck copies"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import click

from hlocheck import hlo
from hlocheck._cli.each_dump import for_each_dump, paths_argument, witness_json, witness_lines
from hlocheck._cli.shared import json_option, read_module
from hlocheck._dumps import Dump, Sources
from hlocheck._dumps.reading import read_dump
from hlocheck.oracles._copies import Copy, CopyReport, judge_copies


@click.command("copies")
@paths_argument
@json_option
def command(paths: tuple[str, ...], as_json: bool) -> None:
    """List the copies of each compiled module, dearest first, and say why each is there.

    A copy is needed if, without it alone, a write would spoil a read or hit read-only storage, or if it changes
    layout or memory space. Give HLO files, or folders that XLA_FLAGS=--xla_dump_to=FOLDER wrote.
    """

    def report(dump: Dump) -> dict[str, Any] | Iterable[str]:
        module = read_dump(dump, partial(read_module, keeps_shared=True)).module
        found, sources = judge_copies(module), Sources(module)
        if as_json:
            copies = [_json(copy, sources) for copy in found.copies]
            together = [copy.name for copy in found.together]
            return {"module": module.name, "file": str(dump.path), "copies": copies, "together": together}
        return _lines(dump, found, sources)

    raise SystemExit(0 if for_each_dump(paths, report, "reading", as_json) else 2)


def _json(copy: Copy, sources: Sources) -> dict[str, Any]:
    move = copy.reordering
    optional = {
        "line": sources.of(copy.instruction).line,
        "reason": copy.reason,
        "witness": copy.witness and witness_json(copy.witness, sources),
        "reordering": move and {"run": [reader.name for reader in move.readers], "before": move.writer.name},
    }
    return {
        "name": copy.instruction.name,
        "verdict": copy.verdict,
        "computation": copy.instruction.parent.name,
        "bytes": copy.size,
        "trips": copy.trips if copy.knows_trips else None,
        **{key: value for key, value in optional.items() if value},
    }


def _lines(dump: Dump, found: CopyReport, sources: Sources) -> Iterator[str]:
    counts = Counter(copy.verdict for copy in found.copies)
    yield f"{dump.path}: " + (", ".join(f"{counts[v]} {v}" for v in sorted(counts)) or "no copies")
    for copy in found.copies:
        instruction, source = copy.instruction, sources.of(copy.instruction)
        trips = f" x {copy.trips:,} trips" * (copy.trips != 1) + " x an unknown trip count" * (
            not copy.knows_trips
        )
        origin = f", of a value {source}" if any(source) else ""
        yield f"{instruction.path}: {copy.verdict}, {copy.size:,} bytes{trips}, {instruction.shape}{origin}"
        if copy.witness:
            yield "  Without it:"
            yield from (f"    {line}" for line in witness_lines(copy.witness, sources))
        elif copy.reason:
            yield f"  {copy.reason}"
        if copy.reordering:
            readers, writer = copy.reordering
            yield f"  It could go if {_names(readers)} ran before {writer.name}."
    if counts["needless"] > 1:
        rest = [
            c.instruction
            for c in found.copies
            if c.verdict == "needless" and c.instruction not in found.together
        ]
        if len(found.together) == 1:
            yield f"If {_names(found.together)} goes, no other needless copy can."
        else:
            yield (
                f"These can go together: {_names(found.together)}."
                + f" Then {_names(rest)} must stay." * bool(rest)
            )


def _names(instructions: Iterable[hlo.Instruction]) -> str:
    return ", ".join(instruction.name for instruction in instructions)
