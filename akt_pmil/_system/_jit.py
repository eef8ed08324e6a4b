"""Compiling numerical loops with Numba."""

from collections.abc import Callable
from typing import Any


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return ``numba.njit``, with the machine code kept on disk wherever that can be written."""
    from numba import njit

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # the installation and the home folder are both read-only
            return njit(**options)(function)

    return decorate
