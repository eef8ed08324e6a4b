"""The training bags, with the work that several views share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from akt_pmil.auto._blocks import Matrix, largest_size, stack, subsample
from akt_pmil.auto._scaling import Columns, Scaling, summarise
from akt_pmil.bags import Array, Bags

# These limits bound time and memory. None was tuned for accuracy.
_FLOAT64_VALUES = 250_000  # float32 data with more values than this is not converted to float64
_SPARSE_DENSITY = 0.1  # data with a smaller share of nonzero values is kept sparse
_SPARSE_COLUMNS, _TABLE_COLUMNS = 50_000, 1000  # the commonest sparse features that are used
_SAMPLE = 4000  # instances in Training.sample
_UNIQUE_SHARE, _LEAST_GROUPS = 0.01, 3  # see Training._commonest
_N_FOLDS = 5


class FittedViews(NamedTuple):
    """A model whose ``score_bags`` has the shape of ``held_out``: (n_bags, n_views, n_targets).

    Each score estimates the target minus its mean, and a bag's row of ``held_out`` comes from a
    fit without the labels of its group, though all labels help to choose a ridge's penalty. If the
    model has ``score_instances`` too, ``instances`` holds the same for the training instances.
    """

    model: Any
    names: list[str]
    held_out: Array
    instances: Bags | None = None


@dataclass(eq=False)
class Training:
    """``Y`` has a column for each target: 0 and 1, or standardised if ``is_regression``."""

    bags: list[Matrix]
    Y: Array
    groups: Array  # codes from 0 upwards
    is_regression: bool
    seed: int

    def __post_init__(self) -> None:
        self.sizes = np.array([bag.shape[0] for bag in self.bags])
        self.n_groups = int(self.groups.max()) + 1

    def rng(self) -> np.random.RandomState:
        """Start the random numbers afresh, so that no view or target depends on another."""
        return np.random.RandomState(self.seed)

    def folds(self, y: Array) -> Array:
        """Sort the groups by mean target and assign them to folds in turn, which stratifies."""
        means = np.bincount(self.groups, y) / np.bincount(self.groups)
        order = np.lexsort([self.rng().permutation(self.n_groups), means])
        return (np.argsort(order) % _N_FOLDS)[self.groups]

    @cached_property
    def bag_weights(self) -> Array:
        """Weigh each bag of a group of m by 1 / (1 + ρ (m − 1)), the inverse of the design effect.

        ρ is the correlation between the targets of two bags of one group. Where a hospital sends
        one class only, ρ is 1 and all its slides together count as one. Where groups say nothing
        about the target, ρ is near 0 and every bag counts fully.
        """
        counts, Y = np.bincount(self.groups), self.Y - self.Y.mean(axis=0)
        totals = np.column_stack([np.bincount(self.groups, y) for y in Y.T])
        products_in_groups, n_pairs = (totals**2).sum() - (Y**2).sum(), counts @ (counts - 1)
        rho = products_in_groups / (n_pairs * (Y**2).sum() / len(Y) + 1e-12)
        return 1 / (1 + np.clip(rho, 0, 1) * (counts[self.groups] - 1))

    def scaling(self, kind: str) -> Scaling:
        """Standardise each feature ("standard"), or give each row a norm of 1 ("unit")."""
        columns, mean, deviation = self._moments
        if kind == "unit" and self.is_sparse:
            factor = np.full_like(mean, 1 / np.linalg.norm(deviation))
        else:
            factor = 1 / (deviation * np.sqrt(len(deviation)))
        length = 1.0 if kind == "unit" else 0.0
        return Scaling(columns, mean.astype(columns.dtype), factor.astype(columns.dtype), length)

    @cached_property
    def sample(self) -> Matrix:
        """A few thousand instances, from all bags alike."""
        chosen = np.sort(self.rng().permutation(len(self.bags))[:_SAMPLE])
        size = largest_size(self.sizes[chosen], _SAMPLE)
        return stack(list(subsample([self.bags[index] for index in chosen], size)))

    @cached_property
    def is_sparse(self) -> bool:
        return self._density < _SPARSE_DENSITY

    @cached_property
    def n_values_per_row(self) -> float:
        """The mean number of stored values in an instance."""
        return self.bags[0].shape[1] * (self._density if self.is_sparse else 1)

    @cached_property
    def table_columns(self) -> Columns:
        """The features for a dense table: all of them, or the commonest if they are sparse."""
        n_features = self.bags[0].shape[1]
        indices = self._commonest(_TABLE_COLUMNS) if self.is_sparse else np.arange(n_features)
        is_large = self.sizes.sum() * self.n_values_per_row > _FLOAT64_VALUES
        is_single = bool(is_large) and all(bag.dtype == np.float32 for bag in self.bags)
        return Columns(n_features, indices, self.is_sparse, is_single)

    @cached_property
    def summary(self) -> Array:
        return np.concatenate(list(summarise(self.bags, self.table_columns)))

    @cached_property
    def group_counts(self) -> Array:
        """The number of groups in which each sparse feature occurs."""
        rows = self._sparse_rows
        owners = np.repeat(np.repeat(self.groups, self.sizes), np.diff(rows.indptr))
        pairs = np.unique(rows.indices.astype(np.int64) * self.n_groups + owners)
        return np.bincount(pairs // self.n_groups, minlength=rows.shape[1])

    @cached_property
    def _density(self) -> float:
        return float((self.sample != 0).sum() / np.prod(self.sample.shape))

    @cached_property
    def _sparse_rows(self) -> Matrix:
        rows = stack([sparse.csr_array(bag) for bag in self.bags]).astype(np.float64, copy=False)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return rows

    def _commonest(self, n_columns: int) -> Array:
        """Return the sparse features that occur in the most groups.

        Held-out bags help to build the vocabulary, but new bags do not. If words that only one
        group uses are over 1% of the text, keep only those that three groups use, so that both
        kinds of bag are treated alike.
        """
        rows, counts = self._sparse_rows, self.group_counts
        is_vocabulary_open = np.count_nonzero(counts[rows.indices] == 1) > _UNIQUE_SHARE * rows.nnz
        least = min(_LEAST_GROUPS if is_vocabulary_open else 1, counts.max())
        n_shared = np.count_nonzero(counts >= least)
        return np.sort(np.argsort(-counts, kind="stable")[: min(n_columns, n_shared)])

    @cached_property
    def _moments(self) -> tuple[Columns, Array, Array]:
        """Return the features that vary, with their means and deviations."""
        if self.is_sparse:
            indices = self._commonest(_SPARSE_COLUMNS)
            mean, variance = mean_variance_axis(self._sparse_rows[:, indices], 0)
        else:
            indices, shares = self.table_columns.indices, self.sizes / self.sizes.sum()
            means, deviations = self.summary[:, 2], self.summary[:, 3]
            mean = means[0] + shares @ (means - means[0])  # exact for a constant feature
            variance = shares @ (means - mean) ** 2 + shares @ np.square(deviations, dtype=float)
        tiny = np.finfo(self.table_columns.dtype).tiny
        varies = variance > (1e-14 * mean) ** 2 + float(tiny) ** 1.5  # beyond rounding or underflow
        if not varies.any():  # one feature stands in, and every view scores all bags alike
            varies[0], variance[0] = True, 1
        columns = replace(self.table_columns, indices=indices[varies])
        return columns, mean[varies], np.sqrt(variance[varies])
