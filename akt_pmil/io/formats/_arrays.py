"""A file of arrays that holds one bag: HDF5, NumPy or PyTorch."""

import math
import pickle
import re
import warnings
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from akt_pmil._system import check_fits, require
from akt_pmil.bags import Array, Bags
from akt_pmil.io.tables._names import BAG_NAMES
from akt_pmil.io.tables._table import ContentError, EmptyFileError, listing, name_key, naming_damage

ARRAY_SUFFIXES = (".h5", ".hdf5", ".npz", ".npy", ".pt", ".pth")  # in order of preference
INDEX_SUFFIX = ".index.npz"  # Slideflow keeps the coordinates of s1.pt in s1.index.npz.
HOW_TO_SEPARATE = (
    "give a folder that holds feature files alone, and a table of the bags' labels as labels "
    "(--labels)"
)
_FEATURES = ("features", "feats", "feature", "embeddings", "embedding", "x", "data")
_BAG_IDS = BAG_NAMES[0] | {"id", "ids", "slideid", "slideids"}
_COORDS = ("coords", "coordinates", "coord")
_STORAGE_TYPES = {"Half": "<f2", "Float": "<f4", "Double": "<f8", "Int": "<i4", "Long": "<i8"}


def read_arrays(paths: Sequence[Path]) -> tuple[Bags, list[Array | None], list[Path]]:
    """Return the files' bags as one matrix, their coordinates, and the files with no instances.

    The matrix is float32 unless a file is more precise.
    """
    # Opening a file costs as much as reading a small one, so each is opened once. The size of the
    # matrix is estimated from the sizes of the files, and corrected in place.
    n_bytes = np.cumsum([max(path.stat().st_size, 1) for path in paths])
    X, offsets, coords, widths = np.empty((0, 0), np.float32), [0], [], {}
    for path, share_read in zip(paths, n_bytes / n_bytes[-1], strict=True):
        with suppress(EmptyFileError), ExitStack() as stack:
            with naming_damage(path, "a file of features"):
                features, points = _open_bag(path, stack)
                start, stop = offsets[-1], offsets[-1] + math.prod(features.shape[:-1])
                widths[path] = features.shape[-1]
                if start and widths[path] != X.shape[1]:
                    continue  # It is refused below, once the usual width is known.
                if X.dtype == np.float32 and not np.can_cast(features.dtype, np.float32):
                    X = X[:start].astype(np.float64)
                if stop > len(X):
                    X = _grown(X, (int(1.05 * stop / share_read), widths[path]), path.parent)
                if hasattr(features, "read_direct"):  # HDF5 then needs no copy of its own.
                    features.read_direct(X[start:stop].reshape(features.shape))
                else:
                    X[start:stop] = features.reshape(stop - start, -1)
            if not (finite := np.isfinite(X[start:stop])).all():
                row = finite.all(axis=1).argmin() + 1
                raise ValueError(f"{path}: instance {row} has a feature that is NaN or infinite")
            offsets.append(stop)
            coords.append(points)
    check_widths(widths, "features")
    X.resize((offsets[-1], X.shape[1]), refcheck=False)
    return Bags(X, np.array(offsets)), coords, [path for path in paths if path not in widths]


def _grown(X: Array, shape: tuple[int, int], folder: Path) -> Array:
    n_values = (shape[0] * shape[1] - X.size) * X.itemsize / 8
    check_fits(n_values, f"Reading {folder}", "Keep fewer instances of each bag.")
    if not X.size:
        return np.empty(shape, X.dtype)
    X.resize(shape, refcheck=False)
    return X


def check_widths(widths: Mapping[Path, int], what: str) -> None:
    """Name the files whose width differs from that of most."""
    if len(counts := Counter(widths.values())) > 1:
        usual, n_usual = counts.most_common(1)[0]
        example = next(path for path in widths if widths[path] == usual)
        odd = [path for path in widths if widths[path] != usual]
        raise ValueError(
            f"{odd[0]} has {widths[odd[0]]} {what}, but {example.name} has {usual}. Unlike "
            f"{n_usual:,} of the files, {listing([path.name for path in odd])} may hold something "
            f"else: {HOW_TO_SEPARATE}"
        )


def is_own_archive(path: Path) -> bool:
    """Tell a bag file or a model of this package from other ``.npz`` files."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"format.npy", "version.npy"} <= set(archive.namelist())
    return False


def _open_bag(path: Path, stack: ExitStack) -> tuple[Any, Array | None]:
    """Return the features, which may still be on disk, and any coordinates."""
    try:
        features, coords = _load(path, stack), None
    except (EOFError, OSError, ValueError, zipfile.BadZipFile):
        if path.stat().st_size:
            raise
        raise EmptyFileError from None
    if isinstance(stored := features, Mapping):
        names = {name_key(name): name for name in stored}
        coords = next((stored[names[key]] for key in _COORDS if key in names), None)
        others = [key for key in names if key not in _COORDS]
        if not (known := [key for key in _FEATURES if key in names]) and len(others) != 1:
            only = listing([*stored]) or "nothing"
            raise ContentError(f"{path} has no array called features, only {only}")
        features = stored[names[(known or others)[0]]]
        ids = (np.asarray(stored[names[key]]) for key in _BAG_IDS.intersection(names))
        if any(1 < np.unique(own).size < np.prod(np.shape(features)[:-1]) for own in ids):
            raise ContentError(
                f"{path} holds several bags, which is not read: save a table, or a file a bag"
            )
    if getattr(features, "dtype", np.dtype(object)).kind not in "biuf":
        raise ContentError(f"{path} holds no array of real numbers to use as features")
    if 0 in (shape := features.shape):
        raise EmptyFileError
    if len(shape) not in (1, 2) and not (len(shape) == 3 and 1 in shape[:2]):
        raise ContentError(f"{path} has features of shape {shape}, not (n_instances, n_features)")
    if coords is None and (index := path.with_suffix(INDEX_SUFFIX)).is_file():
        coords = _load(index, stack)["arr_0"]
    if coords is None or len(shape) == 1:  # One vector for a whole slide has no position.
        return features, None
    points, n = np.reshape(coords[:], (-1, np.shape(coords)[-1])), math.prod(shape[:-1])
    if len(points) != n or points.shape[1] < 2:
        raise ContentError(f"{path} has {n:,} instances, but coords of shape {np.shape(coords)}")
    if points.dtype.kind not in "iuf" or not np.isfinite(points).all():
        raise ContentError(f"{path} has coords that are not finite numbers")
    return features, points[:, :2]


def _load(path: Path, stack: ExitStack) -> Any:
    """Return the file's array, or a mapping of its arrays. Nothing in it can run as code."""
    suffix = path.suffix.lower()
    if suffix in (".h5", ".hdf5"):
        return stack.enter_context(require("h5py", "formats").File(path, "r"))
    if suffix == ".npy":
        return np.lib.format.open_memmap(path, "r")
    if suffix == ".npz":
        file = stack.enter_context(path.open("rb"))
        archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
        size = sum(member.file_size for member in archive.zip.infolist())
        check_fits(size / 8, f"Reading {path}", "Keep fewer instances of each bag.")
        return archive
    # Importing PyTorch takes longer than reading a thousand slides, so plain tensors do without.
    with suppress(zipfile.BadZipFile, pickle.UnpicklingError), zipfile.ZipFile(path) as archive:
        return _PlainTensors(archive).load()
    return _load_with_torch(path)


class _PlainTensors(pickle.Unpickler):
    """Reads the archive that ``torch.save`` writes. It can build only arrays and containers."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.root = archive, archive.namelist()[0].partition("/")[0]
        order = f"{self.root}/byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise pickle.UnpicklingError
        super().__init__(archive.open(f"{self.root}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        known = {"torch._utils._rebuild_tensor_v2": _view, "collections.OrderedDict": OrderedDict}
        known |= {f"torch.{kind}Storage": code for kind, code in _STORAGE_TYPES.items()}
        if found := known.get(f"{module}.{name}"):
            return found
        raise pickle.UnpicklingError

    def persistent_load(self, reference: Any) -> Array:
        _, dtype, key, *_ = reference
        return np.frombuffer(self.archive.read(f"{self.root}/data/{key}"), dtype)


def _view(storage: Array, offset: int, shape: Any, strides: Any, *rest: Any) -> Array:
    """Build a tensor from its storage, unless it would reach outside it."""
    last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    inside = min(offset, *strides, 0) == 0 and (last < storage.size or 0 in shape)
    # After requires_grad and the hooks come flags that change the values, such as negation.
    if not inside or any(rest[2:]):
        raise pickle.UnpicklingError
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [n * size for n in strides])


def _load_with_torch(path: Path) -> Any:
    torch = require("torch", "deep")
    # TRIDENT saves a NumPy array, which PyTorch's safe loader builds only if it is allowed to.
    rebuild = np.empty(0).__reduce__()[0]
    allowed = [np.ndarray, np.dtype, rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    allowed += [type(np.dtype(code)) for code in "efdilqI"]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        cause = "is damaged, or holds more than tensors"
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"holds an object that is no tensor ({found[1]})"
        elif "Unsupported operand 149" in str(error):  # the code that starts protocols 4 and 5
            cause = "uses pickle protocol 4 or later, which PyTorch's safe loader does not read"
        raise ContentError(
            f"{path} {cause}. Loading it anyway could run code: save the features alone, with "
            "torch.save(tensor, path)"
        ) from None

    def as_array(value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()

    if isinstance(stored, Mapping):
        return {name: as_array(value) for name, value in stored.items()}
    return as_array(stored)
