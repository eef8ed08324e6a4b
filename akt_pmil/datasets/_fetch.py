"""Finding a data set's files intact in the cache or a mirror."""

import gzip
import hashlib
import os
from functools import cache
from pathlib import Path

from akt_pmil._system import cache_folder

REGISTRY = Path(__file__).with_name("registry.txt.gz")


class DataNotAvailable(FileNotFoundError):
    """A data set is in neither the cache nor a local mirror, and it was not downloaded."""


@cache
def checksums(prefix: str | tuple[str, ...]) -> dict[str, str]:
    """Map each file whose name starts with ``prefix`` to its SHA-256, in order of name."""
    with gzip.open(REGISTRY, "rt", encoding="utf-8") as lines:
        return {line[65:-1]: line[:64] for line in lines if line.startswith(prefix, 65)}


def fetch(prefix: str | tuple[str, ...], download: bool, dataset: str | None = None) -> Path:
    """Return a folder that holds, intact, every file whose name starts with ``prefix``.

    ``dataset`` names the script that fetches them, if their first folder does not.
    """
    files, folder = checksums(prefix), cache_folder()
    dataset = dataset or next(iter(files)).split("/")[0]
    if not (wanted := _not_intact(folder, files)):
        return folder
    mirror = os.environ.get("AKT_PMIL_MIRROR")
    if download:
        from akt_pmil.datasets import _download

        try:
            _download.download({name: files[name] for name in wanted}, folder, mirror)
        except ConnectionError as error:
            raise DataNotAvailable(error) from None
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
        f"{problem}: fetch it with `python data_scripts/{dataset}.py`, "
        "or call its loader in akt_pmil.datasets once with download=True"
    )


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _not_intact(folder: Path, files: dict[str, str]) -> list[str]:
    return [x for x in files if not (folder / x).is_file() or sha256(folder / x) != files[x]]
