"""HLO text as it is pasted: in a Markdown fence, in a string of C++ or Python, or from a log."""

import re

_MOST_LAYERS = 4
_LOG_PREFIX = re.compile(
    r"(?m)^(?:[IWEF]\d{4} [\d:.]++ ++\d++|\d{4}-\d\d-\d\d [\d:.]++ [IWEF]) [\w./+\-]++:\d++\] ?"
)
_QUOTE_MARK = re.compile(r"(?m)^[ >]*>")
_OPENER = re.compile(r'(?m)^[ \t]*+(```++|~~~++)[^\n`]*+\n|\bR"(\w{0,16})\(|("""|\'\'\')\\?')
_LOOKS_LIKE_HLO = re.compile(r"\bHloModule\b|\bENTRY\b|\bparameter\(\d")
_HEADER = re.compile(r"\bHloModule\b")
_MODULE = re.compile(r"(?m)\bHloModule\b|^ENTRY\b")
_LAST_BRACE = re.compile(r'(?m)^\}(?:, execution_thread="[^"\n]*+")?')


class SeveralModules(Exception):
    """The text holds more than one module. The argument is the offset of the second."""


def unwrapped(text: str) -> str | None:
    """The text with blanks for all that surrounds its module, so that lines and columns stay as they are.

    `None` if no known wrapper is there.
    """
    for layer in range(_MOST_LAYERS):
        if (inside := _without_one_layer(text)) is None:
            return text if layer else None
        text = inside
    return text


def _without_one_layer(text: str) -> str | None:
    if text.lstrip().startswith("HloModule"):
        return None
    bare, count = _LOG_PREFIX.subn("", text)
    if count and (first := _MODULE.search(bare)):
        if second := _HEADER.search(bare, first.end()):
            line = bare.count("\n", 0, second.start())
            raise SeveralModules(sum(len(before) + 1 for before in text.split("\n")[:line]))
        ends = [brace.end() for brace in _LAST_BRACE.finditer(bare, first.start())]
        return _with_prefixes_blank(text, _only(bare, first.start(), ends[-1] if ends else len(bare)))
    blocks = [span for span in _quoted_spans(text) if _LOOKS_LIKE_HLO.search(text, *span)]
    if len(blocks) > 1:
        raise SeveralModules(blocks[1][0])
    if blocks:
        return _only(text, *blocks[0])
    return _QUOTE_MARK.sub(lambda mark: " " * len(mark[0]), text) if text.lstrip().startswith(">") else None


def _quoted_spans(text: str) -> list[tuple[int, int]]:
    """One that is never closed runs to the end."""
    spans, offset = [], 0
    while opener := _OPENER.search(text, offset):
        closer = opener[1] or opener[3] or f'){opener[2]}"'
        end = text.find(closer, opener.end())
        end = len(text) if end < 0 else end
        spans.append((opener.end(), end))
        offset = end + len(closer)
    return spans


def _only(text: str, start: int, end: int) -> str:
    column = start - text.rfind("\n", 0, start) - 1
    return "\n" * text.count("\n", 0, start) + " " * column + text[start:end]


def _with_prefixes_blank(log: str, kept: str) -> str:
    lines = zip(log.split("\n"), kept.split("\n"), strict=False)
    return "\n".join(
        " " * prefix.end() + line if line and (prefix := _LOG_PREFIX.match(logged)) else line
        for logged, line in lines
    )
