import shutil
import signal
from pathlib import Path

import pytest

# A shell's background job ignores Ctrl-C, and so would the runs that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's folder, with the analyses that go wrong in it."""
    shutil.copy(Path(__file__).with_name("analyses.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path
