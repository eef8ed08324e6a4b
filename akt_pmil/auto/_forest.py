"""Extra trees that each see some of the groups, kept as plain arrays."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from akt_pmil._system import compiled
from akt_pmil.auto._ridge import deviations
from akt_pmil.auto._training import Training
from akt_pmil.bags import Array, Bags

_MAX_ROWS = 2000  # that one tree learns from


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of each target. A left child follows its parent, and a leaf's ``right`` is −1."""

    offset: Array  # scikit-learn's trees need float32 features of a moderate scale
    factor: Array
    roots: Array
    feature: Array
    right: Array
    value: Array  # a split's threshold, or a leaf's estimate of the target minus its mean

    _stored: ClassVar = {
        "offset": "n_columns",
        "factor": "n_columns",
        "roots": "int n_targets n_trees",
        "feature": "int n_nodes",
        "right": "int n_nodes",
        "value": "n_nodes",
    }

    def __call__(self, table: Array) -> Array:
        every_tree = np.ones((self.roots.shape[1], 1), bool)
        return self.average(table, every_tree, np.zeros(len(table), np.int64))

    def average(self, table: Array, votes: Array, groups: Array) -> Array:
        """Average, for each row and target, the trees that have a vote on the row's group."""
        X = _standardise(table, self.offset, self.factor)
        nodes = self.feature, self.right, self.value
        return np.column_stack([_average(X, roots, *nodes, votes, groups) for roots in self.roots])

    def _is_consistent(self) -> bool:
        splits, n_nodes = np.flatnonzero(self.right != -1), len(self.right)
        right, feature = self.right[splits], self.feature[splits]
        return bool(
            ((splits < right) & (right < n_nodes)).all()
            and ((feature >= 0) & (feature < len(self.offset))).all()
            and ((self.roots >= 0) & (self.roots < n_nodes)).all()
        )


def fit_forest(
    table: Array, data: Training, n_features: float, instances: Bags | None = None
) -> tuple[Forest, Array]:
    """Return a forest that tries ``n_features`` at each split, and its held-out scores.

    The table has a row for each bag or, if they are given, for each of ``instances``.
    """
    if instances is None:
        n_trees, fraction, leaf_size, owners = 128, 0.75, 1, np.arange(len(table))
    else:
        n_trees, fraction, leaf_size = 64, 0.6, 2
        owners = instances.spread(np.arange(len(instances)))
    # Whole weights add up exactly, so that equally good splits tie on every machine.
    groups, weights = data.groups[owners], np.ceil(256 / np.sqrt(np.bincount(owners)))[owners]
    offset, factor = table.mean(axis=0, dtype=float), 1 / deviations(table)
    X, rng = _standardise(table, offset, factor), data.rng()
    n_seen = int(np.clip(fraction * data.n_groups, 1, data.n_groups - 1))
    is_unseen = np.array([rng.permutation(data.n_groups) >= n_seen for _ in range(n_trees)])

    nodes, starts = [], [0]
    for y in data.Y[owners].T:
        rng = data.rng()
        tree = ExtraTreeRegressor(
            max_features=int(np.ceil(n_features)), min_samples_leaf=leaf_size, random_state=rng
        )
        for left_out in is_unseen:
            rows = rng.permutation(np.flatnonzero(~left_out[groups]))[:_MAX_ROWS]
            seen = np.bincount(rows, weights[rows], len(y))
            with config_context(skip_parameter_validation=True):
                grown = tree.fit(X, y, seen, check_input=False).tree_
            is_leaf, means = grown.children_right < 0, grown.value[:, 0, 0]
            right = np.where(is_leaf, -1, grown.children_right + starts[-1])
            value = np.where(is_leaf, means - means[0], grown.threshold)
            nodes.append((grown.feature.astype(np.int32), right.astype(np.int32), value))
            starts.append(starts[-1] + grown.node_count)
    roots = np.reshape(starts[:-1], (-1, n_trees))
    forest = Forest(offset, factor, roots, *map(np.concatenate, zip(*nodes, strict=True)))
    return forest, forest.average(table, is_unseen, groups)


def _standardise(table: Array, offset: Array, factor: Array) -> Array:
    result = np.empty(table.shape, np.float32)
    for start in range(0, len(table), 1024):
        rows = slice(start, start + 1024)
        result[rows] = ((table[rows] - offset) * factor).clip(-1e30, 1e30)
    return result


@compiled()
def _average(
    X: Array, roots: Array, feature: Array, right: Array, value: Array, votes: Array, groups: Array
) -> Array:
    total, count = np.zeros(len(X)), np.zeros(len(X))
    for tree in range(len(roots)):
        for row in range(len(X)):
            if votes[tree, groups[row]]:
                node = roots[tree]
                while right[node] >= 0:
                    node = node + 1 if X[row, feature[node]] <= value[node] else right[node]
                total[row] += value[node]
                count[row] += 1
    return total / np.maximum(count, 1)
