"""Local workers end with the process that started them, and are replaced quietly."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from akt_pmil.experiments import Experiment, grid, run

WORKER = """
import sys, threading
from akt_pmil._system._machine import _die_with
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


def test_workers_never_run_older_code_than_their_parent(toy, monkeypatch):
    def scores():
        return run(toy.TOY, toy.cells(4, ["mean"]), n_jobs=2)["score"]

    before = scores()
    assert toy.notes("received")
    monkeypatch.setattr(np, "mean", np.max)
    assert (scores() > before).all()


@pytest.mark.slow
def test_a_worker_that_grows_is_replaced_without_a_warning(recwarn):
    def grow(data, dataset, method, n):
        sys.kept = [*getattr(sys, "kept", []), np.ones(50_000_000)]  # joblib's limit is 300 MB
        time.sleep(1.1)  # joblib looks once a second
        return [{"process": os.getpid()}]

    experiment = Experiment("growth", grow, lambda dataset, download: None, tolerance={})
    rows = run(experiment, grid(dataset="none", method="grow", n=range(8)), n_jobs=2)
    assert rows["process"].nunique() > 2 and not recwarn
