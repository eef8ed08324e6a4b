"""One BLAS thread for small fits, whose many short calls lose more to threads than they gain."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which the controller must find
from threadpoolctl import ThreadpoolController

_SMALL = 10**9  # multiplications in the kernel matrix of the instances


class _SharedLimit:
    """The limit holds for the whole process, so the first fit sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_fits = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._n_fits == 0:
                self._limit = _blas().limit(limits=1)
            self._n_fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_fits -= 1
            if self._n_fits == 0:
                self._limit.restore_original_limits()


_ONE_THREAD = _SharedLimit()


@contextmanager
def few_threads(n_rows: int, n_features: int) -> Iterator[None]:
    """Use one BLAS thread if a table of this shape is small, and otherwise change nothing."""
    if n_rows**2 * n_features < _SMALL:
        with _ONE_THREAD:
            yield
    else:
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
