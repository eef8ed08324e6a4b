"""Validation of bags, and their packed form. Only :class:`BagData` is public."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from scipy import sparse

from akt_pmil._system import check_fits

__all__ = ["BagData"]

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class BagData:
    """Bags with their labels and names.

    ``len(data)`` counts the bags. ``data[which]`` selects some of them, with all that is known of
    them, by a mask, a list of indices or a slice. It copies no instances. The columns of a data
    frame may be given as fields: they are taken by position, whatever their index.

    Attributes
    ----------
    bags : list of ndarray of shape (n_instances, n_features)
        The bags.
    labels : ndarray of shape (n_bags,) or (n_bags, n_labels), or None
        The label of each bag, or its several labels, if known.
    ids : ndarray of str of shape (n_bags,)
        The name of each bag.
    instance_labels : list of ndarray of shape (n_instances,) or None
        The labels inside each bag, if known.
    feature_names : tuple of str or None
        The name of each feature, if known.
    groups : ndarray of str of shape (n_bags,) or None
        The patient, scaffold or site of each bag. Bags of one group belong in the same fold.
    coords : list of ndarray of shape (n_instances, 2) or None
        The position ``(x, y)`` of each instance, if known. A bag without positions has None.
    folds : ndarray of str of shape (n_bags,) or None
        The fold of each bag in a fixed split.
    label_names : tuple of str or None
        The name of each column of ``labels``, if there are several.
    """

    bags: list[Array]
    labels: Array | None
    ids: Array
    instance_labels: list[Array] | None = None
    feature_names: tuple[str, ...] | None = None
    groups: Array | None = None
    coords: list[Any] | None = None
    folds: Array | None = None
    label_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        # Everything goes by position, and a pandas object would be subscripted by its index.
        for name, value in vars(self).items():
            if name in ("bags", "instance_labels", "coords"):
                value = list(value) if hasattr(value, "iloc") and value.ndim == 1 else value
                if name != "bags" and value is not None:
                    value = [own if own is None else np.asarray(own) for own in value]
            elif hasattr(value, "to_numpy"):
                value = tuple(value) if name.endswith("_names") else value.to_numpy()
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.bags)

    def __getitem__(self, which: Any) -> "BagData":
        rows = np.arange(len(self))[which]
        if rows.ndim != 1:
            raise TypeError(
                "select bags by a mask, a list of indices or a slice; the bags are in data.bags"
            )
        selected: dict[str, Any] = {}
        for name in ("bags", "instance_labels", "coords"):
            if (items := getattr(self, name)) is not None:
                selected[name] = take_bags(items, rows)
        for name in ("labels", "ids", "groups", "folds"):
            if (values := getattr(self, name)) is not None:
                selected[name] = np.asarray(values)[rows]
        return replace(self, **selected)

    def __repr__(self) -> str:
        return f"BagData({len(self.bags)} bags, {sum(map(len, self.bags))} instances)"


def take_bags(bags: Any, rows: Array) -> Any:
    """Select bags by position. An array, or a data frame with a row for each bag, stays one."""
    is_table = isinstance(bags, np.ndarray) or hasattr(bags, "iloc")
    return bags.take(rows, axis=0) if is_table else [bags[row] for row in rows]


@dataclass(frozen=True, eq=False)
class Bags:
    """Checked bags as one matrix: bag ``i`` is ``X[offsets[i]:offsets[i + 1]]``."""

    X: Array
    offsets: Array

    def _is_consistent(self) -> bool:
        ends = self.offsets[:1].tolist() + self.offsets[-1:].tolist()
        return ends == [0, len(self.X)] and bool((self.offsets[1:] > self.offsets[:-1]).all())

    @classmethod
    def from_sizes(cls, X: Array, sizes: Any) -> "Bags":
        return cls(X, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))

    @classmethod
    def singletons(cls, X: Array) -> "Bags":
        return cls(X, np.arange(len(X) + 1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        return iter(self.split(self.X))

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def split(self, values: Array) -> list[Array]:
        """Cut per-instance values into one view for each bag."""
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def spread(self, values: Array) -> Array:
        """Give every instance its bag's value."""
        return np.repeat(values, self.sizes, axis=0)

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.offsets[:-1], axis=0)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.offsets[:-1], axis=0)

    def mean(self, values: Array) -> Array:
        return (self.sum(values).T / self.sizes).T

    def argmax(self, values: Array) -> Array:
        """Return the row of each bag's greatest value; the first row wins a tie."""
        rows = np.flatnonzero(~(values < self.spread(self.max(values))))
        return rows[np.searchsorted(rows, self.offsets[:-1])]

    def take(self, which: Array) -> "Bags":
        """Select bags by index or by mask."""
        sizes = self.sizes[which]
        shifts = self.offsets[:-1][which] - (np.cumsum(sizes) - sizes)
        return Bags.from_sizes(self.X[np.repeat(shifts, sizes) + np.arange(sizes.sum())], sizes)

    def blocks(self, n_rows: int) -> Iterator[tuple[slice, "Bags"]]:
        """Yield runs of whole bags of about ``n_rows`` instances, each with its slice of bags."""
        for which in slices(len(self), n_rows, self.sizes):
            offsets = self.offsets[which.start : which.stop + 1]
            yield which, Bags(self.X[offsets[0] : offsets[-1]], offsets - offsets[0])

    def with_constant(self) -> "Bags":
        """Append a feature that is always 1, which absorbs a bias."""
        return Bags(np.column_stack([self.X, np.ones(len(self.X))]), self.offsets)


def slices(n_items: int, limit: int, sizes: Any = None) -> Iterator[slice]:
    """Cut ``range(n_items)`` into blocks of at most ``limit`` items.

    If the items have ``sizes``, as bags do, the limit is on a block's total size. An item that
    exceeds the limit is a block by itself.
    """
    offsets = None if sizes is None else np.concatenate([[0], np.cumsum(sizes)])
    start = 0
    while start < n_items:
        if offsets is None:
            stop = min(start + limit, n_items)
        else:
            stop = int(np.searchsorted(offsets, offsets[start] + limit, "right")) - 1
        stop = max(stop, start + 1)
        yield slice(start, stop)
        start = stop


def check_bags(
    bags: Any, n_features: int | None = None, *, keep_float32: bool = False, copy: bool = True
) -> Bags:
    """Pack a sequence of bags as float64, naming the first bag that is unusable.

    With ``keep_float32``, bags that are all float32 stay so. Without ``copy``, bags that are
    consecutive rows of one matrix, as ``read_bags`` gives them, share its memory: do not write
    to the result.
    """
    if isinstance(bags, Bags):
        _check_width(bags.X, n_features, "bag 0", "the model was fitted on")
        convert = bags.X.dtype == np.float32 and not keep_float32
        return Bags(bags.X.astype(np.float64), bags.offsets) if convert else bags
    matrices = _as_matrices(bags, n_features, keep_sparse=False)
    single = keep_float32 and all(matrix.dtype == np.float32 for matrix in matrices)
    dtype = np.float32 if single else np.float64
    sizes = [len(matrix) for matrix in matrices]
    X = None if copy else _shared_rows(matrices)
    if X is None or X.dtype != dtype:
        X = np.concatenate(matrices, out=np.empty((sum(sizes), matrices[0].shape[1]), dtype))
    if _first_unusable_row(X) is not None:
        check_bag_list(matrices)  # names the bag
    return Bags.from_sizes(X, sizes)


def check_bag_list(bags: Any, n_features: int | None = None) -> list[Any]:
    """Check bags without packing them: float32 stays float32, and sparse bags stay sparse."""
    matrices = _as_matrices(bags, n_features, keep_sparse=True)
    for index, matrix in enumerate(matrices):
        if (row := _first_unusable_row(matrix)) is not None:
            raise ValueError(f"bag {index} {_UNUSABLE} (instance {row})")
    return matrices


def check_instances(X: Any, n_features: int | None = None) -> Array:
    """Return one row for each instance as float64."""
    _check_dense_size([X])
    matrix = np.ascontiguousarray(_as_matrix(X, "X"), np.float64)
    _check_width(matrix, n_features, "X", "the model was fitted on")
    if (row := _first_unusable_row(matrix)) is not None:
        raise ValueError(f"row {row} of X {_UNUSABLE}")
    return matrix


def list_bags(bags: Any) -> list[Any]:
    """Refuse anything but a sequence of one or more items, whatever those hold."""
    if isinstance(bags, str | Mapping) or not hasattr(bags, "__iter__"):
        raise ValueError(f"bags must be a sequence of 2-d arrays, not {type(bags).__name__}")
    if getattr(bags, "ndim", None) == 2:
        raise ValueError(
            "expected a sequence of bags, each (n_instances, n_features), but got one 2-d table: "
            "use [X] for one bag, X[:, None, :] for bags of one, or read_bags for a long table"
        )
    if not (items := list(bags)):
        raise ValueError("there are no bags")
    return items


_UNUSABLE = "contains NaN, infinity or a value beyond 1e100"


def _as_matrices(bags: Any, n_features: int | None, keep_sparse: bool) -> list[Any]:
    items = list_bags(bags)
    if not keep_sparse:
        _check_dense_size(items)
    matrices = [_as_matrix(bag, f"bag {index}", keep_sparse) for index, bag in enumerate(items)]
    reference = "bag 0 has" if n_features is None else "the model was fitted on"
    for index, matrix in enumerate(matrices):
        _check_width(matrix, n_features or matrices[0].shape[1], f"bag {index}", reference)
    return matrices


def _first_unusable_row(X: Any) -> int | None:
    # Beyond 1e100, sums of squared distances overflow. NaN fails every comparison.
    limit = np.float64(1e100)
    if X.min() > -limit and X.max() < limit:
        return None
    largest = abs(X).max(axis=1).toarray() if sparse.issparse(X) else np.abs(X).max(axis=1)
    return int(np.argmin(largest < limit))


def _shared_rows(matrices: list[Array]) -> Array | None:
    """Return the matrices as one view, if they follow each other in the memory of one array."""
    first = matrices[0]
    address = first.ctypes.data
    for matrix in matrices:
        same_array = matrix.base is first.base and first.base is not None
        same_layout = matrix.flags.c_contiguous and matrix.dtype == first.dtype
        if not (same_array and same_layout and matrix.ctypes.data == address):
            return None
        address += matrix.nbytes
    shape = sum(map(len, matrices)), first.shape[1]
    return as_strided(first, shape, (shape[1] * first.itemsize, first.itemsize))


def _check_dense_size(items: list[Any]) -> None:
    n_values = sum(int(np.prod(item.shape)) for item in items if sparse.issparse(item))
    check_fits(
        2 * n_values,
        "A dense copy of the sparse features",
        "Reduce them first, for example with sklearn.decomposition.TruncatedSVD.",
    )


def _as_matrix(values: Any, name: str, keep_sparse: bool = False) -> Any:
    matrix: Any
    try:
        if sparse.issparse(values):
            matrix = sparse.csr_array(values) if keep_sparse else values.toarray()
        else:
            matrix = np.asarray(values)
        if matrix.dtype != np.float32:
            casting = "safe" if matrix.dtype.kind == "c" else "unsafe"
            matrix = matrix.astype(np.float64, casting=casting, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a table of real numbers: {error}") from None
    if 0 in matrix.shape:
        raise ValueError(f"{name} is empty: it needs at least one instance and one feature")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have shape (n_instances, n_features), not {matrix.shape}")
    return matrix


def _check_width(matrix: Array, n_features: int | None, name: str, reference: str) -> None:
    if n_features is not None and matrix.shape[1] != n_features:
        raise ValueError(f"{name} has {matrix.shape[1]} features, but {reference} {n_features}")
