"""Refusing a job that cannot fit in memory, before it allocates."""

import psutil

_ALWAYS_FITS = 2**26  # bytes; asking the system takes longer than a job this small


class TooLargeError(MemoryError, ValueError):
    """The input needs more memory than this machine has free."""


def check_fits(n_values: float, what: str, remedy: str) -> None:
    """Raise unless ``n_values`` float64 numbers fit in the memory that is free now."""
    needed = 8 * n_values
    if needed > _ALWAYS_FITS and needed > (free := psutil.virtual_memory().available):
        raise TooLargeError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )
