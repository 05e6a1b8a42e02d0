"""A run as JUnit XML: a test case for each property, and a failing one for each finding."""

import re
from xml.etree import ElementTree

from hlocheck._campaign.findings import headline
from hlocheck._campaign.ledger import Ledger
from hlocheck._campaign.setup import Setup
from hlocheck._reports.summary import sentence
from hlocheck._reports.terminal import finding_lines

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_report(setup: Setup, ledger: Ledger) -> str:
    suite = ElementTree.Element("testsuite", name=f"hlocheck {setup.analysis}", time=f"{ledger.seconds:.3f}")

    def add(name: str, result: str = "", message: str = "", details: str = "") -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="hlocheck", name=name)
        if result:
            ElementTree.SubElement(case, result, message=message).text = details

    failed = {entry.finding.property for entry in ledger.entries}
    for name in setup.properties:
        if name not in failed:
            add(name, "" if ledger.tally.checked[name] else "skipped", "not checked on any module")
    for entry in ledger.entries:
        details = "\n".join(finding_lines(entry.finding, ledger.replay_command(entry.path)))
        add(f"{entry.finding.property}: {entry.path}", "failure", headline(entry.finding), details)
    for entry in ledger.known:
        add(f"known: {entry.path.name}", "skipped", headline(entry.finding))
    for path in ledger.fixed:
        add(f"fixed: {path.name}")
    if ledger.tally.undecided:
        add(
            "undecided", "skipped", f"{ledger.tally.undecided} modules", "\n".join(ledger.tally.why_undecided)
        )

    counts = {
        "tests": len(suite),
        "failures": len(suite.findall("*/failure")),
        "skipped": len(suite.findall("*/skipped")),
    }
    suite.attrib |= {"errors": "0", **{name: str(count) for name, count in counts.items()}}
    ElementTree.SubElement(suite, "system-out").text = sentence(ledger)
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return _NOT_IN_XML.sub(" ", ElementTree.tostring(root, "unicode")) + "\n"
