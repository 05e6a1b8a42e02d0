"""Finds the installed tensorflow-cpu without importing it, which would take seconds."""

import sys
from importlib import metadata
from pathlib import Path

from hlocheck import hlo

VERSION = "2.21.0"
LIBRARIES = ("libtensorflow_cc.so.2", "libtensorflow_framework.so.2")
_FIX = (
    f"run `pip install --no-deps tensorflow-cpu=={VERSION}`, or `pip install '.[xla]'` in hlocheck's folder"
)


def find_wheel() -> Path:
    """The folder that holds XLA's libraries and `include`."""
    if sys.platform != "linux":
        raise hlo.HloError("the analysis xla runs only on Linux")
    try:
        distribution = metadata.distribution("tensorflow-cpu")
    except metadata.PackageNotFoundError:
        raise hlo.HloError(f"the analysis xla needs tensorflow-cpu {VERSION}\n{_FIX}") from None
    if distribution.version != VERSION:
        raise hlo.HloError(
            f"the analysis xla needs tensorflow-cpu {VERSION}, not {distribution.version}\n{_FIX}"
        )
    folder = Path(str(distribution.locate_file("tensorflow"))).resolve()
    for needed in (*LIBRARIES, "include/xla"):
        if not (folder / needed).exists():
            raise hlo.HloError(
                f"tensorflow-cpu is incomplete: {folder / needed} is missing\n"
                f"repair it with `pip install --force-reinstall --no-deps tensorflow-cpu=={VERSION}`"
            )
    return folder
