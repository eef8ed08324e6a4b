"""Where downloads and computed features are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_dir


def cache_folder() -> Path:
    return Path(os.environ.get("AKT_PMIL_CACHE") or user_cache_dir("akt-pmil")).expanduser()
