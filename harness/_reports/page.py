"""A run as one HTML page that needs no other file and runs no script."""

from collections.abc import Iterator
from importlib import resources

import jinja2

from hlocheck import hlo
from hlocheck._campaign import findings
from hlocheck._campaign.run import Run
from hlocheck._reports import summary
from hlocheck._text import counted, printable

_MOST_LINES = 400
_MOST_RANGES = 60


def html_report(run: Run) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        run=run,
        counted=counted,
        findings=findings,
        summary=summary,
        marked_lines=_marked_lines,
        most_ranges=_MOST_RANGES,
    )
    return printable(page)


def _marked_lines(run: Run, finding: findings.Finding) -> list[tuple[str, list[str]]]:
    """Each line of the module, with the parts that its instruction plays in the failure."""
    if not finding.shown and run.tester.suffix != ".hlo":
        return [(line, []) for line in finding.text.splitlines()]
    lines = list(_with_roles(finding))
    if len(lines) <= _MOST_LINES:
        return lines
    return [
        ("// Only the instructions that play a part are shown.", []),
        *(line for line in lines if line[1]),
    ]


def _with_roles(finding: findings.Finding) -> Iterator[tuple[str, list[str]]]:
    text = finding.shown or finding.text
    instructions = hlo.parse(text).instructions()
    roles = finding.timeline.roles if finding.timeline else ()
    for line in filter(None, text.splitlines()):
        if not line.startswith("  "):  # The printer indents instructions, and nothing else.
            yield line, []
            continue
        path = next(instructions).path
        is_named = not roles and any(path + mark in finding.message for mark in "{:")
        yield line, ["named"] if is_named else [role for player, role in roles if player == path]
