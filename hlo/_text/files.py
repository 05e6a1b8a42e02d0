"""Modules from files."""

import gzip
import os
import zlib

from hlocheck.hlo import _limits
from hlocheck.hlo._errors import HloError, SourceError
from hlocheck.hlo._ir import Module
from hlocheck.hlo._text.parser import HOW_TO_GET_TEXT, parse


def load(path: str | os.PathLike[str]) -> Module:
    """Parse a file of HLO text, gzipped if its name ends in `.gz`. Raises `HloError` if that fails."""
    return parse(read_text(path), os.fspath(path))


def read_text(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path)
    try:
        with gzip.open(name) if name.endswith(".gz") else open(name, "rb") as file:
            content = file.read(_limits.TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HloError(
            f"{name}: error: cannot read the file: {getattr(error, 'strerror', None) or error}"
        ) from None
    if len(content) > _limits.TEXT_BYTES:
        raise HloError(
            f"{name}: error: the text is over {_limits.TEXT_BYTES // 2**20} MiB, which is the limit"
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        cause = f"this is not UTF-8 text: save it as UTF-8 or, if it is a binary proto, get HLO text\n{HOW_TO_GET_TEXT}"
        readable = error.object[: error.start].decode()
        raise SourceError.at(cause, name, readable, len(readable)) from None
