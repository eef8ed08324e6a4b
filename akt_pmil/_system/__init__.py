"""Files, memory and optional packages: what the library needs of the machine."""

from akt_pmil._system._atomic import atomic_path, check_outputs, is_stream, write_file
from akt_pmil._system._machine import (
    TooLargeError,
    cache_folder,
    check_fits,
    check_matrix_fits,
    compiled,
    few_threads,
    in_new_workers,
    is_watched,
    require,
)
