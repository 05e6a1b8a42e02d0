import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("folder")
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--hlocheck-examples=42"]


def write_suite(analysis, properties=("sharing",)):
    call = f"hlocheck.suite(analyses.{analysis}, against=None, properties={properties})"
    Path("test_mine.py").write_text(f"import analyses, hlocheck\ntest_mine = {call}\n")


def run_pytest(*options):
    return subprocess.run([*PYTEST, *options], capture_output=True, text=True, timeout=300)


def test_each_property_is_spread_over_the_workers():
    write_suite("Clean", ("flow", "sharing", "incremental"))
    result = run_pytest("-n", "2", "-v")
    assert (result.returncode, "4 passed, 2 skipped" in result.stdout) == (0, True), result.stdout
    assert all(f"shard{number}" in result.stdout for number in (1, 2))


def test_a_finding_fails_is_saved_and_can_become_the_baseline():
    write_suite("ReverseShares")
    result = run_pytest()
    assert (result.returncode, "Witness: " in result.stdout) == (1, True)
    assert "--analysis analyses:ReverseShares --against none" in result.stdout
    assert run_pytest("--hlocheck-examples=0").returncode == 1
    Path("findings").rename("known")
    assert run_pytest("--hlocheck-baseline=known").returncode == 0
    write_suite("Clean")
    assert (
        "Fixed, for the properties that ran: known/sharing-" in run_pytest("--hlocheck-baseline=known").stdout
    )


def test_a_nightly_run_prints_a_fresh_seed():
    write_suite("Clean", ("answers",))
    outputs = [run_pytest("--hlocheck-profile=nightly").stdout for _ in range(2)]
    assert len({output.partition("--hlocheck-seed=")[2].split()[0] for output in outputs}) == 2


def test_findings_come_back_from_socket_workers(folder):
    write_suite("ReverseShares")
    with ExitStack() as stack:
        workers = []
        for name in ("one", "two"):
            with closing(socket.create_server(("127.0.0.1", 0))) as probe:
                address = f"127.0.0.1:{probe.getsockname()[1]}"
            (folder / name).mkdir()
            for file in folder.glob("*.py"):
                shutil.copy(file, folder / name)
            serve = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
            server = subprocess.Popen(serve, cwd=folder / name, stdout=subprocess.PIPE)
            stack.enter_context(server)
            stack.callback(server.kill)
            server.stdout.readline()
            workers += ["--tx", f"socket={address}//chdir={folder / name}"]
        result = run_pytest("--dist", "load", *workers)
    assert (result.returncode, "2 failed" in result.stdout) == (1, True), result.stdout + result.stderr
    assert list(folder.glob("findings/sharing-*.hlo")) and not list(folder.glob("*/findings"))


def test_a_killed_worker_loses_no_finding():
    write_suite("StallsOnceSaved")
    command = [*PYTEST, "-n", "1", "--max-worker-restart=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as controller:
        while not (Path("stalled").exists() and Path("stalled").read_text()):
            assert controller.poll() is None
            time.sleep(0.05)
        os.kill(int(Path("stalled").read_text()), signal.SIGKILL)
    assert controller.returncode != 0
    assert any("// UNSOUND sharing" in path.read_text() for path in Path("findings").iterdir())


def test_an_unrelated_run_loads_nothing_heavy():
    Path("test_other.py").write_text(
        "import sys\n"
        "def test_other():\n"
        "    ours = {name for name in sys.modules if name.startswith(('hlocheck', 'z3'))}\n"
        "    assert ours == {'hlocheck', 'hlocheck._pytest', 'hlocheck._pytest.plugin'}\n"
    )
    assert run_pytest().returncode == 0
