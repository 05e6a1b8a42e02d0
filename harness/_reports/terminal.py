"""A run as it is printed."""

import shutil
from textwrap import TextWrapper

import click

from hlocheck._campaign.findings import evidence, headline
from hlocheck._campaign.run import Run
from hlocheck._campaign.store import Entry
from hlocheck._reports import summary
from hlocheck._text import counted, printable

_MOST_LINES = 80


def finding_lines(run: Run, entry: Entry) -> list[str]:
    """All of a report but its headline."""
    finding, tester = entry.finding, run.tester
    lines = [line for line in (finding.shown or tester.excerpt(finding.text)).splitlines() if line]
    ending = f"Replay:  {run.store.replay_command(entry.path)}"
    if entry.why_unsaved:
        lines = finding.text.splitlines()
        ending = f"Not saved ({entry.why_unsaved}). Save the {tester.noun} above as {entry.path}, and then:\n{ending}"
    elif len(lines) > _MOST_LINES:
        lines = [
            f"(The {tester.noun} has {counted(finding.size, tester.size_unit)}; `hlocheck reduce` shrinks it.)"
        ]
    elif finding.shown:
        lines.insert(0, "// The message speaks of this module, made from the one in the file.")
    for title, text in finding.listings:
        listed = [f"  {line}" for line in text.splitlines() if line]
        lines += [f"{title}:", *(listed if len(listed) <= _MOST_LINES else [f"  ({len(listed):,} lines)"])]
    return [f"  {line}" for line in printable("\n".join([*lines, *evidence(finding), ending])).split("\n")]


def print_run(run: Run) -> None:
    width = shutil.get_terminal_size().columns
    wrap = TextWrapper(width, "  ", "  ", break_long_words=False, break_on_hyphens=False).fill
    sections = [
        *(_reach(run) if run.is_campaign else ()),
        ("Repaired", "\n".join(summary.repair_sentences(run))),
    ]
    for title, text in sections:
        if text:
            click.secho(title, bold=True)
            click.echo("\n".join(map(wrap, printable(text).splitlines())))
    if any(text for _, text in sections):
        click.echo()
    for entry in run.store.entries:
        click.secho(printable(headline(entry.finding)), fg="red", bold=True)
        click.echo("\n".join(finding_lines(run, entry)) + "\n")
    for conclusion in run.conclusions.values():
        click.echo(printable(conclusion))
    is_in_doubt = run.tally.undecided or run.problem or not run.tally.checked
    click.secho(
        summary.sentence(run),
        fg="red" if run.store.entries else "yellow" if is_in_doubt else "green",
        bold=True,
    )


def _reach(run: Run) -> list[tuple[str, str]]:
    tally, inputs = run.tally, f"{run.tester.noun.capitalize()}s"

    def shares(counts: list[tuple[str, int]]) -> str:
        return ", ".join(f"{name} {summary.percent(tally.share(count))}" for name, count in counts)

    seen = [
        f"{entry.path.name} ({counted(entry.sightings, 'time')})"
        for entry in run.store.known
        if entry.sightings
    ]
    return [
        (f"{inputs} with each feature", shares(tally.features.most_common())),
        ("Features never produced", ", ".join(summary.features_never_produced(run))),
        (
            f"{inputs} on which each property had something to check",
            shares([(name, tally.premises[name]) for name in run.tester.properties if tally.checked[name]]),
        ),
        (
            "Properties not checked",
            "\n".join(f"{name}: {why}" for name, why in summary.why_not_checked(run).items()),
        ),
        ("Precision", summary.precision_sentence(run) if tally.counts.get("called_interfering") else ""),
        ("Undecided", "\n".join(f"{count:,}: {why}" for why, count in tally.why_undecided.most_common(5))),
        ("Skipped", "\n".join(f"{count:,}: {why}" for why, count in tally.why_skipped.most_common(3))),
        ("Known findings seen again", ", ".join(seen)),
        ("Known findings that are fixed", "\n".join(map(str, run.fixed))),
        ("Saved findings that do not fail with this analysis", "\n".join(map(str, run.passing_again))),
    ]
