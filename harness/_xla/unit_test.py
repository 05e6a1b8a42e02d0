"""A failure as a test for XLA's own suite: C++ that fails while the bug is there, and needs no hlocheck."""

import json
import re
from pathlib import Path

import jinja2

from hlocheck import hlo
from hlocheck._subjects.outcome import Failure
from hlocheck._text import printable

_TEMPLATE = Path(__file__).with_name("unit_test.cc.jinja")
_ABOUT_STORAGE = ("buffer", "sharing", "planned", "assigned")


def unit_test(title: str, failure: Failure) -> str:
    """The failure's modules must have names that XLA keeps."""
    run, witness = failure._pass_run, failure.witness
    has_pair = witness is not None and witness.source is not None and witness.intruder is not None
    if failure.kind not in ("crash", "timeout") and not (has_pair and failure.property in _ABOUT_STORAGE):
        raise hlo.HloError(
            "only a crash, a hang, or two values that must not share storage can become a test for XLA\n"
            f"this is {str(failure).splitlines()[0]}"
        )
    module = run.given if run else failure.module
    assert module is not None
    is_sequential = "sequential ordering" in failure.message.partition("\n")[0]
    if is_sequential:
        module = module.clone()
        module.is_scheduled = True
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    environment.filters.update(quoted=json.dumps, index=_index)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        name="".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", title)) or "Finding",
        # A backslash at the end of a comment would take the next line into it.
        comment=[line.rstrip("\\ ") for line in printable(str(failure)).splitlines()],
        hlo=_raw_string(hlo.to_text(module)),
        step=run.name if run else "analysis",
        options=run.options if run else (),
        is_assigned=bool(run and run.name.endswith("assignment")),
        is_flat=hlo.CallGraph(module).is_flat,
        is_sequential=is_sequential,
        witness=witness if has_pair else None,
        may_be_ordered=has_pair and _a_control_edge_would_do(failure),
    )


def _index(position: hlo.Position) -> str:
    return f"{{{', '.join(map(str, position.index))}}}"


def _raw_string(text: str) -> str:
    delimiter = "hlo"
    while f'){delimiter}"' in text:
        delimiter += "_"
    return f'R"{delimiter}(\n{text}){delimiter}"'


def _a_control_edge_would_do(failure: Failure) -> bool:
    """Whether nothing orders the reader and the intruder, so that a fix may order them and keep the sharing."""
    run, witness = failure._pass_run, failure.witness
    if not (run and witness and witness.reader and witness.intruder) or run.assignment or run.result.is_scheduled:
        return False
    reader, intruder = witness.reader, witness.intruder.instruction
    return reader.parent is intruder.parent and not (_waits_for(reader, intruder) or _waits_for(intruder, reader))


def _waits_for(later: hlo.Instruction, earlier: hlo.Instruction) -> bool:
    after = {earlier}
    for instruction in earlier.parent.instructions:
        if not after.isdisjoint((*instruction.operands, *instruction.control_predecessors)):
            after.add(instruction)
    return later in after
