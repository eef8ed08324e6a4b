"""Finding the files of a data set in the cache or a mirror, and verifying them."""

import hashlib
import os
from pathlib import Path

from akt_pmil._system import cache_folder
from akt_pmil.datasets._origins import checksums


class DataNotAvailable(FileNotFoundError):
    """A data set is in neither the cache nor a local mirror, and downloading was not asked for."""


def fetch(prefix: str, download: bool, dataset: str | None = None) -> Path:
    """Return a folder that holds, intact, every file whose name starts with ``prefix``.

    ``dataset`` names the script that fetches them, if the first folder of ``prefix`` does not.
    """
    files, dataset, folder = checksums(prefix), dataset or prefix.split("/")[0], cache_folder()
    wanted = _not_intact(folder, files)
    if not wanted:
        return folder
    mirror = os.environ.get("AKT_PMIL_MIRROR")
    if download:
        from akt_pmil.datasets import _download

        _download.download({name: files[name] for name in wanted}, folder, mirror)
        return folder
    problem = f"{dataset} is not in the cache"
    if len(wanted) < len(files):
        problem = f"{folder / wanted[0]} is missing or damaged"
    if mirror and "://" not in mirror:
        local = Path(mirror).expanduser()
        if not (wanted := _not_intact(local, files)):
            return local
        problem += f", and {local / wanted[0]} is missing or damaged"
    raise DataNotAvailable(
        f"{problem}: fetch it with `python data_scripts/{dataset}.py`, or pass download=True"
    )


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _not_intact(folder: Path, files: dict[str, str]) -> list[str]:
    return [
        name
        for name, checksum in files.items()
        if not ((path := folder / name).is_file() and sha256(path) == checksum)
    ]
