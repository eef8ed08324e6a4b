"""Computing batches of cells in this process, in local workers, or on a Dask cluster."""

import itertools
import math
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from joblib import effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from akt_pmil._runner._agreement import difference, strict
from akt_pmil._runner._cells import Cell, Experiment, Key, describe, key_of
from akt_pmil._runner._settings import Settings
from akt_pmil._runner._store import Outcome, as_stored
from akt_pmil._system import in_new_workers

Finished = Iterator[tuple[Key, Outcome]]

# Warning filters, CPU time and the protocols' caches belong to a whole process, and a Dask worker
# may have several threads.
_ONE_AT_A_TIME = threading.Lock()


def check_scheduler(address: str) -> None:
    """Raise an error unless Dask is installed and its scheduler answers."""
    from akt_pmil._runner._cluster import connect

    connect(address).close()


def compute_cells(
    experiment: Experiment, data: Any, cells: list[Cell], settings: Settings
) -> Finished:
    """Compute the cells of one data set, and yield each as it arrives."""
    batches = _batches(cells, experiment.batch_by)
    # Workers get neither the loader nor the spot check, which may be hard to pickle.
    experiment = replace(experiment, load=lambda dataset, download: None, spot_check=None)
    if settings.scheduler:
        from akt_pmil._runner._cluster import on_cluster

        jobs = [partial(_in_a_worker, experiment, batch, settings.stamp) for batch in batches]
        yield from itertools.chain.from_iterable(on_cluster(settings.scheduler, jobs, data))
    elif effective_n_jobs(settings.jobs) == 1 or len(batches) == 1:
        for batch in batches:
            yield from _compute_batch(experiment, data, batch, settings.stamp)
    else:
        yield from _in_local_workers(experiment, data, batches, settings)


def _batches(cells: list[Cell], batch_by: tuple[str, ...]) -> list[list[Cell]]:
    if batch_by:
        groups = itertools.groupby(cells, lambda cell: [cell.get(name) for name in batch_by])
        return [list(group) for _, group in groups]
    size = min(16, math.ceil(len(cells) / 8))
    return [cells[start : start + size] for start in range(0, len(cells), size)]


def _in_local_workers(
    experiment: Experiment, data: Any, batches: list[list[Cell]], settings: Settings
) -> Finished:
    """Compute in new processes, unless one cell of each method gives other rows in this one."""

    def differs(one: Outcome, other: Outcome) -> bool:
        return bool(difference(one.rows, other.rows, strict(experiment.tolerance)))

    cells = [cell for batch in batches for cell in batch]
    firsts = {cell["method"]: cell for cell in reversed(cells)}
    here = partial(_compute_batch, experiment, data, stamp=settings.stamp)
    probes = [] if settings.journal else [partial(here, [cell]) for cell in firsts.values()]
    with (
        TemporaryDirectory(prefix="akt-pmil-") as folder,
        warnings.catch_warnings(),
        parallel_config("loky", inner_max_num_threads=1),
    ):
        # joblib replaces a worker whose memory has grown, between two batches. Nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        (path := Path(folder, "data.pickle")).write_bytes(pickle.dumps(data))
        stamp, fetch = settings.stamp, partial(_read_once, path)
        jobs = (partial(_in_a_worker, experiment, batch, stamp, fetch) for batch in batches)
        options = {"batch_size": 1, "return_as": "generator_unordered"}
        if (yield from in_new_workers(jobs, probes, differs, settings.jobs, stamp, **options)):
            return
    yield from compute_cells(experiment, data, cells, replace(settings, jobs=1))


def _in_a_worker(
    experiment: Experiment, batch: list[Cell], stamp: str, fetch: Callable[[], Any]
) -> list[tuple[Key, Outcome]]:
    with _ONE_AT_A_TIME:
        return list(_compute_batch(experiment, fetch(), batch, stamp))


def _compute_batch(experiment: Experiment, data: Any, batch: list[Cell], stamp: str) -> Finished:
    with threadpool_limits(1), parallel_config("sequential"):
        data = experiment.prepare(data, batch) if experiment.prepare else data
        for cell in batch:
            try:
                outcome = _compute_cell(experiment, data, cell, stamp)
            except Exception as error:
                error.add_note(f"in the cell {describe(key_of(cell))}")
                raise
            yield key_of(cell), outcome


def _compute_cell(experiment: Experiment, data: Any, cell: Cell, stamp: str) -> Outcome:
    start = time.process_time()
    with warnings.catch_warnings(record=True, action="always") as caught:
        rows = experiment.compute(data, **cell)
    if not rows:
        raise ValueError("a cell must give at least one row")
    if repeated := {name for row in rows for name in row if name in cell}:
        raise ValueError(f"a row cannot have a column that its cell has: {sorted(repeated)}")
    messages = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught or [])
    return Outcome(list(map(as_stored, rows)), stamp, time.process_time() - start, list(messages))


@lru_cache(maxsize=1)
def _read_once(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
