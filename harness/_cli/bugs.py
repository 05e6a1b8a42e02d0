"""hlocheck bugs"""

import click

from hlocheck._cli.shared import json_option, print_json
from hlocheck._compilers import known
from hlocheck._compilers.bug_report import bug_report
from hlocheck._text import printable


@click.command("bugs")
@click.argument("finding", required=False, metavar="[NAME or FILE.py]")
@json_option
def command(finding: str | None, as_json: bool) -> None:
    """List the known bugs of XLA's shipped compilers.

    With the name of one, or a finding of `fuzz --compiler`, print it as a bug report in Markdown.
    """
    if finding is not None:
        report = bug_report(known.finding_named(finding))
        return print_json({"report": report}) if as_json else click.echo(printable(report))
    for bug in known.all_bugs():
        fields = {name: bug.field(name) for name in known.FIELDS}
        if as_json:
            print_json(
                {"name": bug.path.stem, "file": str(bug.path)} | {k.lower(): v for k, v in fields.items()}
            )
        else:
            lines = [f"  {name + ':':<10}{text}" for name, text in fields.items()]
            click.echo("\n".join([f"{bug.path.stem}: {known.title_of(bug)}", *lines, ""]))
