"""The training bags, with the work that several views share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from akt_pmil.auto._blocks import Matrix, dense, largest_size, sizes_of, stack, thin
from akt_pmil.auto._scaling import Columns, Scaling, summarise
from akt_pmil.bags import Array

LARGE_INSTANCES, LARGE_VALUES = 30_000, 8_000_000  # beyond either, nothing packs all the bags
BIG_BAG = 100  # instances
_SPARSE_DENSITY = 0.1
_DENSE_COLUMNS = 1000  # of sparse features, for the views that need a dense table
_SAMPLE = 4000
N_FOLDS = 5


class FittedViews(NamedTuple):
    """A model that gives (n_bags, n_views, n_targets) scores, and those of held-out bags."""

    model: Any
    names: list[str]
    held_out: Array


@dataclass(eq=False)
class Training:
    """``Y`` has a column for each target: 0 and 1, or standardised if ``is_regression``."""

    bags: list[Matrix]
    Y: Array
    groups: Array  # codes from 0 upwards
    is_regression: bool
    seed: int
    _scalings: dict[str, Scaling] = field(default_factory=dict)

    def rng(self) -> np.random.RandomState:
        """Start the random numbers afresh, so that no view or target depends on another."""
        return np.random.RandomState(self.seed)

    @cached_property
    def sizes(self) -> Array:
        return sizes_of(self.bags)

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @cached_property
    def sample(self) -> Matrix:
        """A few thousand instances, from all bags alike."""
        rng, size = self.rng(), largest_size(self.sizes, _SAMPLE)
        chosen = np.sort(rng.permutation(len(self.bags))[:_SAMPLE])
        return stack(thin([self.bags[index] for index in chosen], size))

    @cached_property
    def is_sparse(self) -> bool:
        return bool(self._density < _SPARSE_DENSITY)

    @cached_property
    def row_length(self) -> float:
        """The mean number of stored values in an instance."""
        return self.bags[0].shape[1] * (self._density if self.is_sparse else 1)

    @cached_property
    def is_large(self) -> bool:
        n_instances = self.sizes.sum()
        return bool(n_instances > LARGE_INSTANCES or n_instances * self.row_length > LARGE_VALUES)

    @cached_property
    def has_big_bags(self) -> bool:
        return bool(np.median(self.sizes) >= BIG_BAG)

    @cached_property
    def table_columns(self) -> Columns:
        """The features for a dense table: all of them, or the commonest if they are sparse."""
        indices = np.arange(self.bags[0].shape[1])
        if self.is_sparse:
            counts = np.bincount(self._sparse_rows.indices, minlength=len(indices))
            indices = np.sort(np.argsort(-counts, kind="stable")[:_DENSE_COLUMNS])
        is_single = self.is_large and all(bag.dtype == np.float32 for bag in self.bags)
        return Columns(indices, self.is_sparse, is_single)

    @cached_property
    def summary(self) -> Array:
        return summarise(self.bags, self.table_columns)

    def scaling(self, kind: str) -> Scaling:
        """Return a scaling under which the instances have a total variance of 1."""
        if kind not in self._scalings:
            columns, mean, deviation, extent = self._statistics
            alike = np.full_like(mean, deviation.max())
            divisor, squash = {
                "standard": (deviation, ""),
                "range": (extent, ""),
                "unscaled": (alike, ""),
                "robust": (extent, "sqrt") if self.is_sparse else (deviation, "asinh"),
                "unit": (alike, "sqrtunit") if self.is_sparse else (deviation, "unit"),
            }[kind]
            dtype = np.float32 if columns.is_single else np.float64
            scaling = Scaling(columns, mean.astype(dtype), (1 / divisor).astype(dtype), squash)
            X = scaling(self.sample)
            variance = (mean_variance_axis(X, 0)[1] if self.is_sparse else X.var(axis=0)).sum()
            self._scalings[kind] = replace(scaling, gain=float(variance or 1) ** -0.5)
        return self._scalings[kind]

    def folds(self, y: Array) -> Array:
        """Deal the groups into folds in the order of their targets, which stratifies them."""
        means = np.bincount(self.groups, y) / np.bincount(self.groups)
        order = np.lexsort([self.rng().permutation(self.n_groups), means])
        return (np.argsort(order) % N_FOLDS)[self.groups]

    @cached_property
    def _density(self) -> float:
        return float((self.sample != 0).sum() / np.prod(self.sample.shape))

    @cached_property
    def _sparse_rows(self) -> Matrix:
        rows = stack([sparse.csr_array(bag) for bag in self.bags]).astype(np.float64, copy=False)
        rows.eliminate_zeros()
        return rows

    @cached_property
    def _statistics(self) -> tuple[Columns, Array, Array, Array]:
        """Return the features that vary, with their means, deviations and ranges."""
        if self.is_sparse:
            low, high = map(dense, min_max_axis(self._sparse_rows, 0))
            mean, variance = mean_variance_axis(self._sparse_rows, 0)
        else:
            lows, highs, means, deviations = self.summary
            share = self.sizes / self.sizes.sum()
            low, high, mean = lows.min(axis=0), highs.max(axis=0), share @ means
            variance = share @ ((means - mean) ** 2 + np.square(deviations, dtype=float))
        extent = high.astype(float) - low
        varies = (extent > 1e-13 * np.abs(mean)) & (variance > 0)
        if not varies.any():  # one feature stands in, and every view scores all bags alike
            varies[0], variance[0], extent[0] = True, 1, 1
        columns = replace(self.table_columns, indices=np.flatnonzero(varies))
        return columns, mean[varies], np.sqrt(variance[varies]), extent[varies]
