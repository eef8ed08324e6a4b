"""Files, memory and optional packages: what the library needs of the machine."""

from akt_pmil._system._atomic import atomic_path, check_outputs
from akt_pmil._system._cache import cache_folder
from akt_pmil._system._jit import compiled
from akt_pmil._system._memory import TooLargeError, check_fits
from akt_pmil._system._optional import require

__all__ = [
    "TooLargeError",
    "atomic_path",
    "cache_folder",
    "check_fits",
    "check_outputs",
    "compiled",
    "require",
]
