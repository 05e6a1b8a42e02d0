"""A baseline: a folder of the findings that are known."""

from pathlib import Path

from hlocheck import hlo
from hlocheck._campaign.findings import Saved
from hlocheck.hlo._text.files import read_text

_SHIPPED = {"xla-2.21": Path(__file__).parent.parent / "_xla" / "baseline"}


def read_baseline(name: str) -> list[Saved]:
    """`name` is a folder, one finding, or the name of a baseline that ships with hlocheck."""
    path = Path(name) if Path(name).exists() else _SHIPPED.get(name)
    if path is None:
        raise hlo.HloError(
            f"the baseline {name} is no folder of findings, nor one of ours ({', '.join(_SHIPPED)})"
        )
    known = [
        Saved(file, read_text(file)) for file in (sorted(path.glob("*.hlo")) if path.is_dir() else [path])
    ]
    for saved in known:
        saved.module()
    return known
