"""Running jobs on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, cast
from uuid import uuid4

from akt_pmil._system import require

require("distributed", "dask")

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker  # noqa: E402

CONNECT_SECONDS = 5
WORKER_SECONDS = 60


class _Data(WorkerPlugin):
    """A data set that the scheduler hands once to each worker, present or future.

    Scattered data would be lost with the last worker that held it.
    """

    def __init__(self, data: Any) -> None:
        self.name = f"akt-pmil-data-{uuid4().hex}"
        self.payload = pickle.dumps(data)

    def setup(self, worker: Any) -> None:
        self.data = pickle.loads(self.payload)
        del self.payload


def _fetch(name: str) -> Any:
    return cast(_Data, get_worker().plugins[name]).data


def connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"no Dask scheduler answers at {address}: start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://127.0.0.1:8786"
        ) from error


def on_cluster(address: str, jobs: Sequence[Callable[..., Any]], data: Any) -> Iterator[Any]:
    """Yield each job's result as it ends. A job takes a function that gives it ``data``."""
    with connect(address) as client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            advice = f"start one with `dask worker {address} --nworkers auto --nthreads 1`"
            raise TimeoutError(f"the scheduler at {address} has no worker: {advice}") from None
        plugin = _Data(data)
        client.register_plugin(plugin)
        fetch = partial(_fetch, plugin.name)
        futures = (client.submit(job, fetch, pure=False) for job in jobs)
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        except KilledWorker:
            raise ChildProcessError("workers kept dying on one batch; is memory short?") from None
        except CancelledError:
            raise ConnectionError("lost the scheduler; --papers and --full can resume") from None
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(plugin.name)
