"""Local workers end with the process that started them."""

import subprocess
import sys

import pytest

WORKER = """
import sys, threading
from akt_pmil.experiments.runner._workers import _die_with
_die_with(int(sys.argv[1]))
threading.Event().wait()
"""


@pytest.mark.parametrize("reaped", [True, False])
def test_a_worker_whose_parent_ended_while_it_started_ends_too(reaped):
    with subprocess.Popen([sys.executable, "-c", ""]) as parent:
        if reaped:
            parent.wait()
        command = [sys.executable, "-c", WORKER, str(parent.pid)]
        worker = subprocess.run(command, capture_output=True, timeout=120)
    assert (worker.returncode, worker.stderr) == (1, b"")
