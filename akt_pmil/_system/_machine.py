"""What this machine offers: memory, cores, a cache folder, a compiler and optional packages."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4
from warnings import catch_warnings

import psutil
from platformdirs import user_cache_dir

Job = Callable[[], Iterable[tuple[Any, Any]]]  # gives pairs of a key and its result
_ALWAYS_FITS = 2**26  # bytes; asking the system takes longer than a job this small
_SMALL_FIT = 10**9  # multiplications in the kernel matrix of the instances


class TooLargeError(MemoryError, ValueError):
    """The input needs more memory than this process can have."""


def check_fits(n_values: float, what: str, remedy: str) -> None:
    """Raise unless ``n_values`` float64 numbers fit in the memory that is free now."""
    needed = 8 * n_values
    if needed > _ALWAYS_FITS and needed > (free := _free_memory()):
        raise TooLargeError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )


def check_matrix_fits(name: str, shape: tuple[int, int], remedy: str, n_copies: float) -> None:
    """Raise unless there is memory for a fit that holds ``n_copies`` of a matrix."""
    what = f"A fit on the {shape[0]:,} by {shape[1]:,} {name}"
    check_fits(n_copies * shape[0] * shape[1], what, remedy)


def _free_memory() -> int:
    """Return the machine's free bytes, or what ``ulimit -v`` leaves if that is less."""
    free, process = psutil.virtual_memory().available, psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):  # Linux and FreeBSD
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            return min(free, limit - process.memory_info().vms)
    return free


_threads_lock = threading.Lock()
_thread_limits: list[Any] = []  # one for each small fit that is running


@contextmanager
def few_threads(n_rows: int, n_features: int) -> Iterator[None]:
    """Use one BLAS thread if a table of this shape is small: its many short calls are faster so."""
    if n_rows**2 * n_features >= _SMALL_FIT:
        yield
        return
    # The limit holds for the whole process, and fits may overlap. Whichever fit ends undoes the
    # newest limit, so the last to end restores the number of threads that the first one found.
    with _threads_lock:
        _thread_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _threads_lock:
            _thread_limits.pop().restore_original_limits()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be found too
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def in_new_workers(
    jobs: Iterable[Job],
    probes: Iterable[Job],
    differ: Callable[[Any, Any], bool],
    n_jobs: int | None,
    stamp: str | None = None,
    **options: Any,
) -> Generator[tuple[Any, Any], None, bool]:
    """Yield the jobs' results from new processes, and return whether they can be trusted.

    Old processes may hold a user's old module, so only calls with one ``stamp`` share theirs. New
    ones import their code from disk, and miss what was patched in memory. So this process computes
    the ``probes`` while it waits, and stops the workers if a result of theirs differs.
    """
    from sklearn.utils.parallel import Parallel, delayed

    arguments = os.getpid(), stamp or uuid4().hex
    workers = Parallel(n_jobs, initializer=_die_with, initargs=arguments, **options)
    batches = workers(delayed(job)() for job in jobs)
    try:
        ours = {key: (result, probe) for probe in probes for key, result in probe()}
        for key, theirs in chain.from_iterable(batches):
            result, probe = ours.get(key, (None, None))
            # A method that is not seeded also differs from itself.
            if probe and differ(result, theirs) and not differ(result, dict(probe())[key]):
                message = "The code in memory differs from that on disk, so no worker is used"
                print(message, file=sys.stderr)
                return False
            yield key, theirs
    finally:
        with catch_warnings(action="ignore"):  # joblib warns of the jobs that this cancels.
            batches.close()
    return True


def _die_with(parent: int, _stamp: str = "") -> None:
    """End this worker when its parent is killed, rather than let it compete with the next run."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # It may have died while this worker was importing.
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def is_watched() -> bool:
    """Say whether a person sees standard error: in a terminal, or in a notebook run by hand."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return sys.stderr.isatty() or (in_notebook and "AKT_PMIL_RUN" not in os.environ)


def cache_folder() -> Path:
    """Return the folder that keeps downloads and computed features."""
    return Path(os.environ.get("AKT_PMIL_CACHE") or user_cache_dir("akt-pmil")).expanduser()


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return ``numba.njit``, with the machine code kept on disk wherever that can be written.

    The first run waits for the compiler. Loops over numbers compile in tenths of a second, but each
    allocation or NumPy function adds as much or more, so pass work space in.
    """
    from numba import njit

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # the installation and the home folder are both read-only
            return njit(**options)(function)

    return decorate


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or name in one line the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed: run `pip install '.[{extra}]'` in a clone of akt-pmil",
            name=error.name,
        ) from None
