"""Extra trees that each see some of the groups, kept as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from akt_pmil._system import compiled
from akt_pmil.auto._training import Training
from akt_pmil.auto.views._ridge import deviations
from akt_pmil.bags import Array, slices

Nodes = tuple[Array, Array, Array]  # a Forest's feature, right and value
# The number of trees; the share of the groups that one learns from; the rows that it learns from at
# most, unless a quarter of the table is more; and the least size of a leaf.
ForestSize = tuple[int, float, int, int]

_FOR_BAGS = 128, 0.75, 256, 1  # set by hand
_MOST_ROWS = 2000  # for one tree, however large the table; bounds the time, and was never tuned
_MOST_DRAWS = 2  # times n_tried, since a node's constant features do not count; never tuned


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of each target. A left child follows its parent, and a leaf's ``right`` is −1."""

    offset: Array  # the trees see standardised float32 features
    factor: Array
    roots: Array
    feature: Array
    right: Array
    value: Array  # a split's threshold, or a leaf's estimate of the target minus its mean

    def __call__(self, table: Array) -> Array:
        every_tree = np.ones((self.roots.shape[1], 1), bool)
        return self.average(table, every_tree, np.zeros(len(table), np.int64))

    def average(self, table: Array, votes: Array, groups: Array) -> Array:
        """Average, for each row and target, the trees for which ``votes[tree, group]`` is true."""
        X = _standardise(table, self.offset, self.factor)
        nodes, totals = (self.feature, self.right, self.value), np.zeros((len(self.roots), len(X)))
        for total, roots in zip(totals, self.roots, strict=True):
            _add_leaves(total, X, roots, nodes, votes, groups)
        return np.ascontiguousarray(totals.T) / np.maximum(votes.sum(axis=0), 1)[groups, None]

    def _is_consistent(self) -> bool:
        if not self.feature.shape == self.right.shape == self.value.shape:
            return False
        splits, n_nodes = np.flatnonzero(self.right != -1), len(self.right)
        right, feature = self.right[splits], self.feature[splits]
        return bool(
            ((splits < right) & (right < n_nodes)).all()
            and ((feature >= 0) & (feature < len(self.offset))).all()
            and ((self.roots >= 0) & (self.roots < n_nodes)).all()
        )


def fit_forest(
    table: Array, data: Training, n_tried: float, size: ForestSize = _FOR_BAGS, n_instances: Any = 1
) -> tuple[Forest, Array]:
    """Return a forest that tries ``n_tried`` features at each split, and its held-out scores.

    The table has ``n_instances`` rows for each bag.
    """
    n_trees, share, n_rows, leaf_size = size
    owners = np.repeat(np.arange(len(data.Y)), n_instances)
    # A bag's total weight grows as the root of its size. Weights are whole numbers of 256ths,
    # which add up exactly, so that equally good splits tie on every machine.
    weights = np.ceil(256 * data.bag_weights / np.sqrt(np.bincount(owners)))[owners]
    groups = data.groups[owners]
    offset, factor = table.mean(axis=0, dtype=float), 1 / deviations(table)
    X, rng = _standardise(table, offset, factor), data.rng()
    n_seen = int(np.clip(share * data.n_groups, 1, data.n_groups - 1))
    is_unseen = np.array([rng.permutation(data.n_groups) >= n_seen for _ in range(n_trees)])
    max_rows = min(max(n_rows, len(table) // 4), _MOST_ROWS)
    samples = [rng.permutation(np.flatnonzero(~unseen[groups]))[:max_rows] for unseen in is_unseen]

    columns, n_tried = np.ascontiguousarray(X.T), int(np.ceil(n_tried))
    feature, right = np.empty((2, 2 * max_rows), np.int32)
    value, pending = np.empty(2 * max_rows), np.empty((max_rows + 1, 3), np.int64)
    tree, nodes, starts = (feature, right, value), [], [0]
    for y in np.ascontiguousarray(data.Y[owners].T):
        for rows, seed in zip(samples, data.rng().randint(2**31 - 1, size=n_trees), strict=True):
            n = _grow(tree, pending, (columns, y, weights), rows.copy(), n_tried, leaf_size, seed)
            children = np.where(right[:n] < 0, -1, right[:n] + starts[-1])
            nodes.append((feature[:n].copy(), children, value[:n].copy()))
            starts.append(starts[-1] + n)
    roots = np.reshape(starts[:-1], (-1, n_trees))
    forest = Forest(offset, factor, roots, *map(np.concatenate, zip(*nodes, strict=True)))
    return forest, forest.average(table, is_unseen, groups)


@compiled()
def _grow(
    tree: Nodes, pending: Array, examples: Any, rows: Array, n_tried: int, leaf_size: int, seed: int
) -> int:
    """Grow one extra tree (Geurts et al., 2006) on ``rows``, which it reorders; count its nodes.

    ``examples`` are the table's columns, the targets and the weights. ``pending`` is a stack of
    right children: the start and stop of their rows, and their parent. On a few hundred rows,
    scikit-learn's trees spend most of their time outside the splitting.
    """
    (feature, right, value), (columns, y, weights) = tree, examples
    np.random.seed(seed)  # noqa: NPY002  this is Numba's generator, not NumPy's
    start, stop, n_pending, root_mean = 0, len(rows), 0, 0.0
    for node in range(len(value)):
        weight, total, is_pure = 0.0, 0.0, True
        for position in range(start, stop):
            row = rows[position]
            weight, total = weight + weights[row], total + weights[row] * y[row]
            is_pure &= y[row] == y[rows[start]]
        root_mean = total / weight if node == 0 else root_mean
        feature[node], right[node], value[node] = 0, -1, total / weight - root_mean

        # Draw features and thresholds at random, and keep the split with the least squared error.
        best, n_valid = -1.0, 0
        for _ in range(0 if is_pure else _MOST_DRAWS * n_tried):
            index, low, high = np.random.randint(0, len(columns)), np.inf, -np.inf  # noqa: NPY002
            for position in range(start, stop):
                x = np.float64(columns[index, rows[position]])
                low, high = min(low, x), max(high, x)
            threshold = low + np.random.random() * (high - low)  # noqa: NPY002
            n_left, left_weight, left_total = 0, 0.0, 0.0
            for position in range(start, stop):
                row = rows[position]
                is_left = columns[index, row] <= threshold
                n_left, left_weight = n_left + is_left, left_weight + is_left * weights[row]
                left_total += is_left * weights[row] * y[row]
            if high - low < 1e-6 or min(n_left, stop - start - n_left) < leaf_size:
                continue
            gain = left_total**2 / left_weight + (total - left_total) ** 2 / (weight - left_weight)
            if gain > best * (1 + 1e-12):
                best, feature[node], value[node] = gain, index, threshold
            if (n_valid := n_valid + 1) == n_tried:
                break

        if n_valid:  # move the left child's rows to the front, and grow that child next
            middle = start
            for position in range(start, stop):
                if columns[feature[node], rows[position]] <= value[node]:
                    rows[middle], rows[position] = rows[position], rows[middle]
                    middle += 1
            pending[n_pending, 0], pending[n_pending, 1], pending[n_pending, 2] = middle, stop, node
            stop, n_pending = middle, n_pending + 1
        elif n_pending:  # this is a leaf, so go on with the latest right child
            n_pending -= 1
            start, stop = pending[n_pending, 0], pending[n_pending, 1]
            right[pending[n_pending, 2]] = node + 1
        else:
            break
    return node + 1


def _standardise(table: Array, offset: Array, factor: Array) -> Array:
    result = np.empty(table.shape, np.float32)
    for rows in slices(len(table), 1024):
        result[rows] = ((table[rows] - offset) * factor).clip(-1e30, 1e30)
    return result


@compiled()
def _add_leaves(
    total: Array, X: Array, roots: Array, nodes: Nodes, votes: Array, groups: Array
) -> None:
    feature, right, value = nodes
    for row in range(len(X)):
        for tree in range(len(roots)):
            if votes[tree, groups[row]]:
                node = roots[tree]
                while right[node] >= 0:
                    node = node + 1 if X[row, feature[node]] <= value[node] else right[node]
                total[row] += value[node]
