"""The container of bag files and models: a NumPy ``.npz`` with a kind and a format version."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from akt_pmil._system import atomic_path, check_fits
from akt_pmil.bags import Array
from akt_pmil.io.tables._table import PathLike, naming_damage

_SMALL = 4_000_000  # bytes that any file may unpack to


def write_archive(path: PathLike, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, format=f"akt-pmil {kind}", version=version, **arrays)


def read_archive(
    path: PathLike, kind: str, newest: int, max_expansion: float = math.inf
) -> dict[str, Array]:
    """Return the arrays of a file of this kind, after checking every checksum and the version.

    A file is refused unread if it unpacks to more than ``max_expansion`` times its size.
    """
    with Path(path).open("rb") as file, naming_damage(path, f"an akt-pmil {kind} file"):
        archive = ZipFile(file)
        size = sum(member.file_size for member in archive.infolist())
        if size > max(_SMALL, max_expansion * Path(path).stat().st_size):
            raise ValueError(f"it unpacks to more than the limit of {max_expansion} times its size")
        check_fits(size / 8, f"Reading {path}", "Use a machine with more memory.")
        arrays = {name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()}
    found, version = str(arrays.pop("format", "")), str(arrays.pop("version", ""))
    if found != f"akt-pmil {kind}" or not version.isdecimal():
        other = found.startswith("akt-pmil ") and version.isdecimal()
        hint = f"it is an {found} file" if other else "it has no format name and version"
        raise ValueError(f"{path} is not an akt-pmil {kind} file: {hint}")
    if int(version) > newest:
        raise ValueError(
            f"{path} has {kind} format version {version}, and this release reads up to "
            f"version {newest}: upgrade akt-pmil"
        )
    return arrays


def _member(archive: ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        try:
            array = np.lib.format.read_array(member, allow_pickle=False)
        except MemoryError:  # The whole archive is known to fit.
            raise ValueError(f"{name} is shorter than its header says") from None
        if member.read(1):  # zipfile verifies a member's checksum only on reaching its end.
            raise ValueError(f"{name} is longer than its header says")
    return array
