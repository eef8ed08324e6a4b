"""The SVMs inside the instance-level baselines, on a kernel matrix or on a factor of one."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import InstanceFunction, KernelMatrix
from akt_pmil.solvers import HingeProblem, HingeResult, refine_hinge, solve_hinge, solve_smo

# On a factor, the bias b is the weight of a constant feature. This constant makes its penalty
# b²/20,000, so that both forms solve all but the same problem.
_CONSTANT = 100.0
LARGE = 20_000  # rows of a factor, above which it pays to start from a sample


class InstanceSVM:
    """An SVM on every instance. It takes over ``space``, and each fit starts from the last."""

    def __init__(
        self,
        space: KernelMatrix,
        costs: Array,
        offsets: Array | None = None,
        margins: Array | None = None,
    ) -> None:
        self.space, self.costs, self.offsets, self.margins = space, costs, offsets, margins
        self.coef = np.zeros(space.matrix.shape[1])
        self.intercept = self.objective = 0.0
        self._last: HingeResult | None = None
        if space.factored:
            space.matrix[:, -1] = _CONSTANT

    def start_from(self, coef: Array) -> None:
        """Make the next fit on a factor start from the weights of another."""
        self._last = HingeResult(coef, np.zeros(len(self.space.matrix)), np.inf, np.inf)

    def fit(self, signs: Array) -> Array:
        """Fit, and return the scores of the rows."""
        matrix = self.space.matrix
        if self.space.factored:
            if self._last and len(matrix) > LARGE and self.offsets is self.margins is None:
                self._last = refine_hinge(matrix, signs, self.costs, self._last)
            else:
                problem = HingeProblem(matrix, signs, self.costs, self.offsets, self.margins)
                self._last = solve_hinge(problem, self._last)
            self.coef, self.objective = self._last.coef, self._last.objective
            return matrix @ self.coef
        result = solve_smo(
            matrix, signs, self.costs, offsets=self.offsets, margins=self.margins, start=self.coef
        )
        self.coef, self.intercept, self.objective = result.coef, result.intercept, result.objective
        return result.scores

    def function(self) -> InstanceFunction:
        return _function(self.space, self.coef, self.intercept)


class PooledSVM:
    """An SVM with a row for each positive bag, then one for each instance of the negative bags.

    A positive bag's row is a weighted mean of its instances in the kernel's feature space.
    """

    def __init__(
        self,
        space: KernelMatrix,
        bags: Bags,
        y: Array,
        costs: Array,
        offsets: Array | None = None,
        margins: Array | None = None,
    ) -> None:
        self.space = space
        self.positive = np.flatnonzero(bags.spread(y > 0))
        self.negative = np.flatnonzero(bags.spread(y < 0))
        self.bags = bags.take(y > 0)
        # The rows of the positive bags are placeholders until a fit fills them in.
        rows = np.concatenate([self.positive[self.bags.offsets[:-1]], self.negative])
        matrix = space.matrix[rows] if space.factored else space.matrix[np.ix_(rows, rows)]
        self.svm = InstanceSVM(replace(space, matrix=matrix), costs, offsets, margins)
        if space.factored:
            space.matrix[:, -1] = _CONSTANT
        self.signs = bags.spread(y)[rows]
        self.coef = np.zeros(space.matrix.shape[1])

    def fit(self, shares: Array) -> Array:
        """Weigh the instances of the positive bags by ``shares``, fit, and return their scores."""
        n_bags, whole, matrix = len(self.bags), self.space.matrix, self.svm.space.matrix
        pooling = sparse.csr_array(
            (shares, self.positive, self.bags.offsets), (n_bags, len(whole)), copy=True
        )
        pooling.eliminate_zeros()
        pooled = pooling @ whole
        if self.space.factored:
            matrix[:n_bags] = pooled
            self.svm.fit(self.signs)
            self.coef = self.svm.coef
            return (whole @ self.coef)[self.positive]
        matrix[:n_bags] = np.column_stack([pooling @ pooled.T, pooled[:, self.negative]])
        matrix[n_bags:, :n_bags] = matrix[:n_bags, n_bags:].T
        self.svm.fit(self.signs)
        self.coef = self.svm.coef[:n_bags] @ pooling
        self.coef[self.negative] = self.svm.coef[n_bags:]
        scores = sparse.csr_array(self.coef[None]) @ whole
        return scores[0, self.positive] + self.svm.intercept

    def function(self) -> InstanceFunction:
        return _function(self.space, self.coef, self.svm.intercept)


def _function(space: KernelMatrix, coef: Array, intercept: float) -> InstanceFunction:
    if space.factored:
        return space.primal_function(np.append(coef[:-1], _CONSTANT * coef[-1]))
    return space.function(coef, intercept)


def balanced_cut(scores: Array, y: Array, weights: Array) -> float:
    """Return the threshold with the best balanced accuracy."""
    totals = np.where(y > 0, weights[y > 0].sum(), weights[y < 0].sum())
    return best_cut(scores, y, weights / totals)


def best_cut(scores: Array, y: Array, weights: Array) -> float:
    """Return the threshold with the best weighted accuracy: the middle of the widest such gap."""
    values, position = np.unique(scores, return_inverse=True)
    if len(values) == 1:
        return float(values[0])
    gains = np.cumsum(np.bincount(position, -y * weights / weights.sum()))[:-1]
    best = np.argmax(np.diff(values) * (gains >= gains.max() - 1e-9))
    return float(values[best : best + 2].mean())
