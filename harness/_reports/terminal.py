"""A run as it is printed. Text goes in as `Text`, so that no name is read as markup."""

from textwrap import TextWrapper

from rich.console import Console
from rich.text import Text

from hlocheck._campaign.findings import Finding, evidence, headline
from hlocheck._campaign.ledger import Ledger
from hlocheck._properties.checker import PROPERTIES
from hlocheck._reports.summary import counted, percent, precision_sentence, sentence

_MOST_LINES = 80


def finding_lines(finding: Finding, replay: str) -> list[str]:
    """All of a report but its headline."""
    lines = [line for line in (finding.shown or finding.text).splitlines() if line]
    if len(lines) > _MOST_LINES:
        lines = [f"(The module has {finding.instructions:,} instructions; `hlocheck reduce` shrinks it.)"]
    elif finding.shown:
        lines.insert(0, "// The message speaks of this module, made from the one in the file.")
    report = [*lines, *evidence(finding), f"Replay:  {replay}"]
    return ["  " + "".join(c if c.isprintable() else " " for c in line) for line in report]


def print_run(ledger: Ledger, *, is_campaign: bool) -> None:
    console = Console(highlight=False)
    if is_campaign:
        wrap = TextWrapper(console.width, "  ", "  ", break_long_words=False, break_on_hyphens=False).fill
        for title, text in _reach(ledger):
            console.print(Text(title, "bold"))
            console.print(Text("\n".join(map(wrap, text.splitlines()))), soft_wrap=True)
        console.print()
    for entry in ledger.entries:
        console.print(Text(headline(entry.finding), "bold red"), soft_wrap=True)
        report = "\n".join(finding_lines(entry.finding, ledger.replay_command(entry.path)))
        console.print(Text(report + "\n"), soft_wrap=True)
    is_in_doubt = ledger.tally.undecided or not ledger.tally.checked
    style = "red" if ledger.entries else "yellow" if is_in_doubt else "green"
    console.print(Text(sentence(ledger), f"bold {style}"), soft_wrap=True)


def _reach(ledger: Ledger) -> list[tuple[str, str]]:
    tally = ledger.tally

    def shares(counts: list[tuple[str, int]]) -> str:
        return ", ".join(f"{name} {percent(tally.share(count))}" for name, count in counts)

    seen = [
        f"{entry.path.name} ({counted(entry.sightings, 'time')})" for entry in ledger.known if entry.sightings
    ]
    sections = [
        ("Modules with each feature", shares(tally.features.most_common())),
        ("Features never produced", ", ".join(tally.features_never_produced)),
        (
            "Modules on which each property's premise held",
            shares([(p, tally.premises[p]) for p in PROPERTIES if tally.checked[p]]),
        ),
        ("Properties not checked", ", ".join(name for name in PROPERTIES if not tally.checked[name])),
        ("Precision", precision_sentence(ledger)),
        ("Undecided", "\n".join(f"{count:,}: {why}" for why, count in tally.why_undecided.most_common(5))),
        ("Skipped", "\n".join(f"{count:,}: {why}" for why, count in tally.why_skipped.most_common(3))),
        ("Known findings seen again", ", ".join(seen)),
        ("Known findings that are fixed", "\n".join(map(str, ledger.fixed))),
        ("Saved findings that do not fail with this analysis", "\n".join(map(str, ledger.passing_again))),
    ]
    return [(title, text) for title, text in sections if text]
