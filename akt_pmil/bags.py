"""Validation of bags, and their packed form. Only :class:`BagData` is public."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from akt_pmil._system import check_fits

__all__ = ["BagData"]

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class BagData:
    """Bags with their labels and names.

    Attributes
    ----------
    bags : list of ndarray of shape (n_instances, n_features)
        The bags.
    labels : ndarray of shape (n_bags,) or None
        One label for each bag, if known.
    ids : ndarray of str of shape (n_bags,)
        The name of each bag.
    instance_labels : list of ndarray of shape (n_instances,) or None
        The labels inside each bag, if known.
    feature_names : tuple of str or None
        The name of each feature, if known.
    """

    bags: list[Array]
    labels: Array | None
    ids: Array
    instance_labels: list[Array] | None = None
    feature_names: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        return f"BagData({len(self.bags)} bags, {sum(map(len, self.bags))} instances)"


@dataclass(frozen=True, eq=False)
class Bags:
    """Checked bags as one matrix: bag ``i`` is ``X[offsets[i]:offsets[i + 1]]``."""

    X: Array
    offsets: Array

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
        tops = np.flatnonzero(values == self.spread(self.max(values)))
        return tops[np.searchsorted(tops, self.offsets[:-1])]

    def take(self, which: Array) -> "Bags":
        """Select bags by index or by mask."""
        sizes = self.sizes[which]
        shifts = self.offsets[:-1][which] - (np.cumsum(sizes) - sizes)
        return Bags.from_sizes(self.X[np.repeat(shifts, sizes) + np.arange(sizes.sum())], sizes)

    def blocks(self, n_rows: int) -> Iterator[tuple[slice, "Bags"]]:
        """Yield runs of whole bags of about ``n_rows`` instances, each with its slice of bags."""
        first = 0
        while first < len(self):
            start = self.offsets[first]
            last = max(first + 1, int(np.searchsorted(self.offsets, start + n_rows, "right")) - 1)
            offsets = self.offsets[first : last + 1]
            yield slice(first, last), Bags(self.X[start : offsets[-1]], offsets - start)
            first = last

    def with_constant(self) -> "Bags":
        """Append a feature that is always 1, which absorbs a bias."""
        return Bags(np.column_stack([self.X, np.ones(len(self.X))]), self.offsets)


def check_bags(bags: Any, n_features: int | None = None) -> Bags:
    """Pack a sequence of bags as float64, naming the first bag that is unusable."""
    if isinstance(bags, Bags):
        _check_width(bags.X, n_features, "bag 0", "the model was fitted on")
        return bags
    if isinstance(bags, str | Mapping) or not hasattr(bags, "__iter__"):
        raise ValueError(f"bags must be a sequence of 2-d arrays, not {type(bags).__name__}")
    if getattr(bags, "ndim", None) == 2:
        raise ValueError(
            "expected a sequence of bags, each (n_instances, n_features), but got one 2-d table: "
            "use [X] for one bag, X[:, None, :] for bags of one, or read_bags for a long table"
        )
    items = list(bags)
    if not items:
        raise ValueError("there are no bags")
    _check_dense_size(items)
    matrices = [_as_matrix(bag, f"bag {index}") for index, bag in enumerate(items)]
    reference = "bag 0 has" if n_features is None else "the model was fitted on"
    for index, matrix in enumerate(matrices):
        _check_width(matrix, n_features or matrices[0].shape[1], f"bag {index}", reference)
    packed = Bags.from_sizes(np.concatenate(matrices), [len(matrix) for matrix in matrices])
    packed = Bags(np.ascontiguousarray(packed.X), packed.offsets)
    if (row := _first_unusable_row(packed.X)) is not None:
        index = int(np.searchsorted(packed.offsets, row, "right")) - 1
        raise ValueError(f"bag {index} {_UNUSABLE} (instance {row - packed.offsets[index]})")
    return packed


def check_instances(X: Any, n_features: int | None = None) -> Array:
    """Return one row for each instance as float64."""
    _check_dense_size([X])
    matrix = np.ascontiguousarray(_as_matrix(X, "X"))
    _check_width(matrix, n_features, "X", "the model was fitted on")
    if (row := _first_unusable_row(matrix)) is not None:
        raise ValueError(f"row {row} of X {_UNUSABLE}")
    return matrix


_UNUSABLE = "contains NaN, infinity or a value beyond 1e100"


def _first_unusable_row(X: Array) -> int | None:
    # Beyond 1e100, sums of squared distances overflow. NaN fails every comparison.
    if X.min() > -1e100 and X.max() < 1e100:
        return None
    return int(np.argmin((np.abs(X) < 1e100).all(axis=1)))


def _check_dense_size(items: list[Any]) -> None:
    n_values = sum(int(np.prod(item.shape)) for item in items if sparse.issparse(item))
    check_fits(
        2 * n_values,
        "A dense copy of the sparse features",
        "Reduce them first, for example with sklearn.decomposition.TruncatedSVD.",
    )


def _as_matrix(values: Any, name: str) -> Array:
    try:
        matrix = np.asarray(values.toarray() if sparse.issparse(values) else values)
        matrix = matrix.astype(
            np.float64, "K", "safe" if matrix.dtype.kind == "c" else "unsafe", copy=False
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a table of real numbers: {error}") from None
    if matrix.size == 0:
        raise ValueError(f"{name} is empty: it needs at least one instance and one feature")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have shape (n_instances, n_features), not {matrix.shape}")
    return matrix


def _check_width(matrix: Array, n_features: int | None, name: str, reference: str) -> None:
    if n_features is not None and matrix.shape[1] != n_features:
        raise ValueError(f"{name} has {matrix.shape[1]} features, but {reference} {n_features}")
