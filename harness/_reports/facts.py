"""Facts as tables. They are plain aligned text, since a real module has tens of thousands of rows."""

from collections.abc import Sequence

import click

from hlocheck import hlo

_WIDEST_COLUMN = 60


def print_facts(facts: hlo.Facts) -> None:
    click.secho(f"Module {facts.module}", bold=True)
    rows = [
        (
            name,
            ", ".join(mark for mark, holds in (("phi", value.phi), ("live out", value.live_out)) if holds),
            _listed(name, [position for position in value.positions if position != name]),
            _listed(name, value.uses or ()),
        )
        for name, value in facts.values.items()
    ]
    _print_table(f"Values ({len(rows):,})", ("value", "", "also at", "used by"), rows)
    if facts.buffers is not None:
        shared = [(str(number), ", ".join(buffer)) for number, buffer in enumerate(facts.buffers)]
        _print_table(f"Buffers of several values ({len(shared):,})", ("buffer", "values"), shared)
    for ordering, answer in facts.interference.items():
        title = f"Interference under the {ordering} ordering ({answer.count:,} pairs)"
        partners: dict[str, list[str]] = {name: [] for name in answer.names}
        for a, b in answer.pairs():
            partners[a].append(b)
            partners[b].append(a)
        counts = zip(answer.names, answer.partners, strict=True)
        header = ("value", "partners", "" if answer.rows is None else "interferes with")
        _print_table(
            title, header, [(name, str(count), _listed(name, partners[name])) for name, count in counts]
        )
    click.echo()


def _listed(value: str, names: Sequence[str]) -> str:
    """Names in the value's own computation go without it."""
    computation = value.partition("/")[0] + "/"
    return ", ".join(name.removeprefix(computation) for name in names)


def _print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    click.secho(f"\n{title}", bold=True)
    if rows:
        widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(header, *rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
        click.secho(lines[0], dim=True)
        click.echo("\n".join(lines[1:]))
