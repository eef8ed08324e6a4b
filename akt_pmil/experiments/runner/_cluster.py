"""A Dask cluster as joblib's backend."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker, Worker, WorkerPlugin, get_worker
from joblib import parallel_config
from joblib._dask import DaskDistributedBackend

CONNECT_SECONDS = 5
WORKER_SECONDS = 60


class _Data(WorkerPlugin):
    """A data set that the scheduler hands once to each worker, present or future.

    Scattered data would be lost with the last worker that held it.
    """

    def __init__(self, data: Any) -> None:
        self.name = f"akt-pmil-data-{uuid4().hex}"
        self.payload = pickle.dumps(data)

    def setup(self, worker: Worker) -> None:
        self.data = pickle.loads(self.payload)
        del self.payload


class _Backend(DaskDistributedBackend):
    """joblib's Dask backend, which on its own waits for ever for a task that Dask gave up."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        # Told of a single job, joblib would compute in this process.
        return max(2, super().effective_n_jobs(n_jobs))

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        def report_failure(done: Future[Any]) -> None:
            if error := done.exception():
                callback(error)

        future = super().submit(func, callback)
        future.add_done_callback(report_failure)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, KilledWorker):
            raise ChildProcessError("Dask's workers kept dying on one batch; is memory short?")
        if isinstance(out, CancelledError):
            raise ConnectionError("lost the scheduler; with --full, finished cells are saved")
        if isinstance(out, BaseException):
            raise out
        return super().retrieve_result_callback(out)


def _fetch(name: str) -> Any:
    plugin = get_worker().plugins[name]
    assert isinstance(plugin, _Data)
    return plugin.data


def connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"no Dask scheduler answers at {address}: start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://127.0.0.1:8786"
        ) from error


@contextmanager
def cluster(address: str, data: Any) -> Iterator[Callable[[], Any]]:
    """Make joblib use the cluster, and yield a function by which its workers get ``data``."""
    with connect(address) as client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise TimeoutError(
                f"the scheduler at {address} has no worker: start one with "
                f"`dask worker {address} --nworkers auto --nthreads 1`"
            ) from None
        plugin = _Data(data)
        client.register_plugin(plugin)
        try:
            with parallel_config(_Backend(client=client), n_jobs=-1):
                yield partial(_fetch, plugin.name)
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(plugin.name)
