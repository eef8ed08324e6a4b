"""Our own files: NumPy ``.npz`` archives with a kind and a version, such as bag files."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from akt_pmil._system import atomic_path, check_fits
from akt_pmil.bags import Array, BagData, Bags, check_bags
from akt_pmil.io.tables._table import PathLike, naming_damage

_SMALL = 4_000_000  # bytes that any file may unpack to
_KIND, _VERSION = "bag", 2
_SINCE_VERSION_2 = frozenset({"groups", "folds", "label_names", "coords"})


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


def write_bags(path: PathLike, data: BagData) -> None:
    """Save bags in a ``.npz`` file that :func:`read_bags` opens quickly and exactly.

    The file holds plain arrays and a format version. It is written whole or not at all.

    Parameters
    ----------
    path : str or path
        Where to write. The name must end in ``.npz``.
    data : BagData
        The bags, with their ids and whatever else is known of them.

    Examples
    --------
    >>> import tempfile
    >>> from akt_pmil import read_bags
    >>> data = BagData([np.eye(2), np.ones((1, 2))], np.array([1, 0]), np.array(["a", "b"]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_bags(f"{folder}/bags.npz", data)
    ...     read_bags(f"{folder}/bags.npz")
    BagData(2 bags, 3 instances)
    """
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"cannot write {path}: the name of a bag file must end in .npz")
    if not isinstance(data, BagData):
        raise ValueError(f"data must be a BagData(bags, labels, ids), not {type(data).__name__}")
    bags = check_bags(data.bags, keep_float32=True, copy=False)
    described = {name: getattr(data, name) for name in BagData.__dataclass_fields__}
    described |= {"bags": None, "ids": np.asarray(data.ids, dtype=str)}
    if data.instance_labels is not None:
        if list(map(len, data.instance_labels)) != bags.sizes.tolist():
            raise ValueError("instance_labels must have one label for each instance of each bag")
        described["instance_labels"] = list(chain.from_iterable(data.instance_labels))
    if data.coords is not None:
        described["coords"] = _pack_coords(data.coords, bags.sizes)
    arrays = {name: _plain(values) for name, values in described.items() if values is not None}
    arrays |= {"X": bags.X, "sizes": bags.sizes}
    _unpack(arrays)
    # The version is the lowest that holds the data.
    write_archive(path, _KIND, 1 if _SINCE_VERSION_2.isdisjoint(arrays) else 2, arrays)


def read_npz(path: PathLike) -> BagData:
    arrays = read_archive(path, _KIND, _VERSION)
    with naming_damage(path, "an akt-pmil bag file"):
        return _unpack(arrays)


def _plain(values: Any) -> Array:
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype == object else array


def _pack_coords(coords: Sequence[Array | None], sizes: Array) -> Array:
    """Stack the coordinates, with NaN for the bags that have none."""
    pairs = zip(coords, sizes, strict=False)
    filled = [np.full((size, 2), np.nan) if own is None else own for own, size in pairs]
    if len(coords) != len(sizes) or list(map(np.shape, filled)) != [(size, 2) for size in sizes]:
        raise ValueError("coords must have one (x, y) for each instance of each bag")
    return np.concatenate(filled)


def _unpack(arrays: dict[str, Array]) -> BagData:
    X, sizes = arrays["X"], arrays["sizes"]
    if X.ndim != 2 or X.dtype.kind != "f" or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise ValueError("X must be a matrix of numbers, and sizes must count each bag's rows")
    bags = Bags.from_sizes(X, sizes)
    lengths = {
        "X": bags.offsets[-1],
        "feature_names": X.shape[1],
        "label_names": np.size(arrays["labels"][:1]) if "labels" in arrays else 0,
        **dict.fromkeys(("ids", "labels", "groups", "folds"), len(bags)),
        **dict.fromkeys(("instance_labels", "coords"), len(X)),
    }
    for name, length in lengths.items():
        if name in arrays and len(arrays[name]) != length:
            raise ValueError(f"{name} has {len(arrays[name])} entries, but needs {length}")
    fields: dict[str, Any] = {name: arrays.get(name) for name in ("labels", "groups", "folds")}
    for name in {"feature_names", "label_names"} & set(arrays):
        fields[name] = tuple(arrays[name].tolist())
    if "instance_labels" in arrays:
        fields["instance_labels"] = bags.split(arrays["instance_labels"])
    if "coords" in arrays:
        fields["coords"] = [None if np.isnan(x).all() else x for x in bags.split(arrays["coords"])]
    return BagData(bags=list(bags), ids=arrays["ids"], **fields)
