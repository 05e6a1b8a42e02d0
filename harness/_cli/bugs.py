"""hlocheck bugs"""

import click

from hlocheck._cli.shared import json_option, print_json
from hlocheck._compilers import known


@click.command("bugs")
@json_option
def command(as_json: bool) -> None:
    """List the known bugs of XLA's shipped compilers, each with the JAX script that shows it.

    `hlocheck export FILE --compiler C` prints one as a bug report.
    """
    for bug in known.all_bugs():
        fields = {**{name: bug.field(name) for name in known.FIELDS}, "File": str(bug.path)}
        if as_json:
            print_json({"name": bug.path.stem} | {name.lower(): text for name, text in fields.items()})
        else:
            lines = [f"  {name + ':':<10}{text}" for name, text in fields.items()]
            click.echo("\n".join([f"{bug.path.stem}: {known.title_of(bug)}", *lines, ""]))
