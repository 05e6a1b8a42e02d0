"""Writing files."""

import os
import tempfile
from pathlib import Path


def save(path: Path, text: str) -> None:
    """Whole or not at all, whenever the run is stopped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as scratch:
        draft = Path(scratch, "finding")
        draft.write_text(text, encoding="utf-8")
        os.replace(draft, path)
