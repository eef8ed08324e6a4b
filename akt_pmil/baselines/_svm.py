"""The SVMs inside the instance-level baselines, on a kernel matrix or on a factor of one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import BIAS_FEATURE, InstanceFunction, KernelMatrix
from akt_pmil.solvers import HingeProblem, HingeResult, refine_hinge, solve_hinge, solve_smo

LARGE = 20_000  # rows of a factor, above which it pays to start from a sample


@dataclass(eq=False)
class InstanceSVM:
    """An SVM on every instance. Each fit starts from the last, and ``kernel`` may be changed."""

    kernel: KernelMatrix
    costs: Array
    offsets: Array | None = None
    margins: Array | None = None
    tol: float = 1e-5  # of the relative duality gap, on a kernel matrix

    def __post_init__(self) -> None:
        self.coef = np.zeros(self.kernel.matrix.shape[1])
        self._last: HingeResult | None = None

    def start_from(self, coef: Array) -> None:
        """Make the next fit on a factor start from the weights of another."""
        self._last = HingeResult(coef, np.zeros(len(self.kernel.matrix)), np.inf, np.inf)

    def fit(self, signs: Array) -> Array:
        """Fit, and return the scores of the rows."""
        matrix = self.kernel.matrix
        if self.kernel.factored:
            is_plain_svm = self.offsets is None and self.margins is None
            if self._last and len(matrix) > LARGE and is_plain_svm:
                self._last = refine_hinge(matrix, signs, self.costs, self._last)
            else:
                problem = HingeProblem(matrix, signs, self.costs, self.offsets, self.margins)
                self._last = solve_hinge(problem, self._last)
            self.coef, self.objective = self._last.coef, self._last.objective
            self.intercept = float(BIAS_FEATURE * self.coef[-1])
            return matrix @ self.coef
        rows: dict[str, Any] = {"offsets": self.offsets, "margins": self.margins}
        result = solve_smo(matrix, signs, self.costs, **rows, start=self.coef, tol=self.tol)
        self.coef, self.intercept, self.objective = result.coef, result.intercept, result.objective
        return result.scores

    def function(self) -> InstanceFunction:
        return self.kernel.function(self.coef, self.intercept)


class PooledSVM:
    """An SVM with a row for each positive bag, then one for each instance of the negative bags.

    A positive bag's row is a weighted mean of its instances in the kernel's feature space.
    """

    def __init__(
        self, kernel: KernelMatrix, bags: Bags, y: Array, costs: Array, **loss: Any
    ) -> None:
        """``loss`` holds the rows' offsets or margins, as in :class:`InstanceSVM`."""
        self.kernel = kernel
        self.positive = np.flatnonzero(bags.spread(y > 0))
        self.negative = np.flatnonzero(bags.spread(y < 0))
        self.bags = bags.take(y > 0)
        # The rows of the positive bags are placeholders until a fit fills them in.
        rows = np.concatenate([self.positive[self.bags.offsets[:-1]], self.negative])
        matrix = kernel.matrix[rows] if kernel.factored else kernel.matrix[np.ix_(rows, rows)]
        self.svm = InstanceSVM(replace(kernel, matrix=matrix), costs, **loss)
        self.signs = bags.spread(y)[rows]

    def fit(self, instance_weights: Array) -> Array:
        """Pool each positive bag with these weights, fit, and return its instances' scores."""
        n_bags, full, matrix = len(self.bags), self.kernel.matrix, self.svm.kernel.matrix
        pooling = self.positive, instance_weights, self.bags.offsets
        pooled = _weighted_sums(full, *pooling)
        if self.kernel.factored:
            matrix[:n_bags] = pooled
            self.svm.fit(self.signs)
            self.coef = self.svm.coef
            return (full @ self.coef)[self.positive]
        matrix[:n_bags, :n_bags] = _weighted_sums(np.ascontiguousarray(pooled.T), *pooling)
        matrix[:n_bags, n_bags:] = pooled[:, self.negative]
        matrix[n_bags:, :n_bags] = matrix[:n_bags, n_bags:].T
        self.svm.fit(self.signs)
        self.coef = np.empty(len(full))
        self.coef[self.positive] = self.bags.spread(self.svm.coef[:n_bags]) * instance_weights
        self.coef[self.negative] = self.svm.coef[n_bags:]
        scores = _weighted_sums(full, np.arange(len(full)), self.coef, np.array([0, len(full)]))
        return scores[0, self.positive] + self.svm.intercept

    def function(self) -> InstanceFunction:
        return self.kernel.function(self.coef, self.svm.intercept)


def _weighted_sums(matrix: Array, rows: Array, weights: Array, offsets: Array) -> Array:
    """Sum ``weights[k] * matrix[rows[k]]`` over each run of k, skipping the weights of zero."""
    used = np.flatnonzero(weights)
    runs = weights[used], rows[used], np.searchsorted(used, offsets)
    return sparse.csr_array(runs, shape=(len(offsets) - 1, len(matrix))) @ matrix
