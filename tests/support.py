"""What several test files need."""

import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
MODULES = REPOSITORY / "tests" / "modules"


def run(*args, **options):
    """Run the command line as a user would."""
    command = [sys.executable, "-P", "-m", "hlocheck", *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)
