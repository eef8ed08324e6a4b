"""Extra trees that each see some of the groups, kept as plain arrays."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from akt_pmil._system import compiled
from akt_pmil.auto._training import Training
from akt_pmil.bags import Array

_MAX_ROWS = 2000  # that one tree learns from


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees. A left child follows its parent, and a leaf's ``right`` is −1."""

    roots: Array
    feature: Array
    right: Array
    value: Array  # a split's threshold, or a leaf's prediction

    def __call__(self, X: Array) -> Array:
        every = np.ones((len(self.roots), 1), bool)
        return self.average(X, every, np.zeros(len(X), np.int64))

    def average(self, X: Array, votes: Array, groups: Array) -> Array:
        """Average, for each row, the trees with a vote on its group."""
        return _average(X, self.roots, self.feature, self.right, self.value, votes, groups)


def fit_forest(
    X: Array, y: Array, groups: Array, data: Training, n_trees: int, share: float, weights=None, **settings
) -> tuple[Forest, Array]:
    """Return a forest that predicts ``y − mean(y)``, and its scores of held-out groups."""
    rng, n_seen = data.rng(), int(np.clip(share * data.n_groups, 1, data.n_groups - 1))
    unseen = np.array([rng.permutation(data.n_groups) >= n_seen for _ in range(n_trees)])
    weights = np.ones(len(y)) if weights is None else weights
    tree, nodes, roots = ExtraTreeRegressor(random_state=rng, **settings), [], [0]
    with config_context(skip_parameter_validation=True):
        for left_out in unseen:
            rows = np.flatnonzero(~left_out[groups])
            if len(rows) > _MAX_ROWS:
                rows = rng.choice(rows, _MAX_ROWS, replace=False)
            seen = np.zeros(len(y))
            seen[rows] = weights[rows]
            grown = tree.fit(X, y, seen, check_input=False).tree_
            is_leaf, means = grown.children_right < 0, grown.value[:, 0, 0]
            right = np.where(is_leaf, -1, grown.children_right + roots[-1])
            nodes.append((grown.feature.copy(), right, np.where(is_leaf, means - means[0], grown.threshold)))
            roots.append(roots[-1] + grown.node_count)
    feature, right, value = map(np.concatenate, zip(*nodes, strict=True))
    forest = Forest(np.array(roots[:-1]), feature.astype(np.int32), right.astype(np.int32), value)
    return forest, forest.average(X, unseen, groups)


@compiled(boundscheck=True)  # the arrays may come from a damaged file
def _average(
    X: Array, roots: Array, feature: Array, right: Array, value: Array, votes: Array, groups: Array
) -> Array:
    total, count = np.zeros(len(X)), np.zeros(len(X))
    for tree in range(len(roots)):
        for row in range(len(X)):
            if votes[tree, groups[row]]:
                node = roots[tree]
                while right[node] > node:
                    node = node + 1 if X[row, feature[node]] <= value[node] else right[node]
                total[row] += value[node]
                count[row] += 1
    return total / np.maximum(count, 1)
