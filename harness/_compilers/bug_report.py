"""A compiler's finding as the text of an issue for XLA."""

import re

from hlocheck._campaign.findings import Saved, without_header
from hlocheck._compilers import known


def bug_report(finding: Saved) -> str:
    """Markdown. It says only what the file's header records, and what is known of a listed bug like it."""
    text = finding.text.replace("\r\n", "\n")
    title, script, guilty = known.title_of(finding), without_header(text), finding.field("Pass")
    header = re.sub(r"(?m)^# ?", "", text.removesuffix(script))
    evidence = re.sub(r"(?m)^(?:hlocheck finding|Passes: |Replay: ).*\n", "", header)
    device, _, cause = title.removeprefix("on ").partition(", ")
    parts = [
        f"# [XLA:{device.partition(':')[0].upper()}] {cause[:1].upper()}{cause[1:]}{f' ({guilty})' * bool(guilty)}",
        "## Reproducer",
        "This needs JAX alone. It runs the function eagerly and under `jit`, and prints both results. "
        "A race may show only with larger arrays, or in some runs.",
        _fenced(script, "python"),
        "## What hlocheck found",
        _fenced(evidence, "text"),
    ]
    for bug in known.bugs_like(title, guilty)[: not finding.field("Rule")]:
        facts = "".join(f"{name}: {bug.field(name)}\n" for name in known.FIELDS)
        parts += [f"## It looks like the known bug `{bug.path.stem}`", _fenced(facts, "text")]
    return "\n\n".join(parts)


def _fenced(text: str, language: str) -> str:
    """The fence is longer than any run of backticks in the text, which therefore cannot end it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
