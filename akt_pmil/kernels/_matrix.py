"""A kernel on the training instances, exact or low-rank, and the functions fitted on it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from akt_pmil import _parameters as param
from akt_pmil._system import check_fits, check_matrix_fits
from akt_pmil.bags import Array, slices
from akt_pmil.kernels._chosen import Kernel, KernelChoice, check_kernel, kernel_values
from akt_pmil.kernels._rbf import MAX_WHOLE_KERNEL, KernelRows, mean_squared_distance, rbf_times

_BLOCK = 512  # instances that are scored at a time
_MANY_FEATURES = 100  # with fewer, the kernel matrix is a small part of the time of one SVM


@dataclass(frozen=True, eq=False)
class InstanceFunction:
    """``Σ_i weights_i k(x, centers_i) + intercept``; linear without centers."""

    weights: Array
    intercept: float = 0.0
    centers: Array | None = None
    gamma: float = 1.0
    kernel: Kernel = "rbf"

    def __call__(self, X: Array) -> Array:
        if self.centers is None:
            return X @ self.weights + self.intercept
        if self.kernel == "rbf":
            return rbf_times(X, self.centers, self.gamma, self.weights) + self.intercept
        scores = np.empty((len(X), *self.weights.shape[1:]))
        for rows in slices(len(X), _BLOCK):
            values = kernel_values(self.kernel, X[rows], self.centers, self.gamma)
            scores[rows] = values @ self.weights + self.intercept
        return scores


@dataclass(frozen=True, eq=False)
class KernelMatrix:
    """Training instances under a kernel K.

    ``matrix`` is K itself or, if ``factored``, a Z with ``Z Z' = K + 1``: its last column is
    the constant 1, which absorbs the bias.
    """

    matrix: Any  # an array, or KernelRows
    factored: bool
    centers: Array | None = None
    gamma: float = 1.0
    projection: Array | None = None
    kernel: Kernel = "rbf"

    def function(self, dual_coef: Array, intercept: float) -> InstanceFunction:
        """Return ``Σ_i dual_coef_i k(x, x_i) + intercept``."""
        if self.factored:
            return replace(self.primal_function(dual_coef @ self.matrix), intercept=intercept)
        assert self.centers is not None
        support = np.flatnonzero(dual_coef)
        return InstanceFunction(
            dual_coef[support], intercept, self.centers[support], self.gamma, self.kernel
        )

    def primal_function(self, coef: Array) -> InstanceFunction:
        """Return the function whose values on the training instances are ``Z @ coef``."""
        weights = coef[:-1] if self.projection is None else self.projection @ coef[:-1]
        return InstanceFunction(weights, float(coef[-1]), self.centers, self.gamma, self.kernel)


def resolve_gamma(gamma: float | str, X: Array, scale: float = 1.0) -> float:
    """Turn ``"mean"`` into 1/A, and multiply by ``scale``."""
    return scale * (1 / mean_squared_distance(X) if gamma == "mean" else float(gamma))


def nystroem(
    X: Array, n_components: int, gamma: float, random_state: Any, kernel: Kernel = "rbf"
) -> tuple[Array, Array]:
    """Draw landmarks, and the projection that makes ``K(X, landmarks) @ projection`` a factor."""
    size = min(n_components, len(X))
    check_fits(4 * size**2, f"A Nyström map on {size:,} landmarks", "Lower n_components.")
    landmarks = X[np.sort(check_random_state(random_state).permutation(len(X))[:size])]
    return landmarks, nystroem_projection(kernel_values(kernel, landmarks, landmarks, gamma))


def nystroem_projection(among_landmarks: Array, tol: float = 1e-10) -> Array:
    """Return the P for which ``Z = K(X, landmarks) @ P`` gives ``Z Z' ≈ K(X, X)``, for any kernel.

    Eigenvalues below ``tol`` times the greatest are dropped as noise. If the kernel is indefinite,
    so are those no larger in size than its most negative one.
    """
    values, vectors = np.linalg.eigh(among_landmarks)
    keep = values >= max(tol * values[-1], -values[0])
    return vectors[:, keep] / np.sqrt(values[keep])


@param.estimator_class
class KernelMixin:
    """The kernel parameters that instance-level estimators share."""

    kernel: KernelChoice = "rbf"
    gamma: param.Gamma = "mean"
    gamma_scale: param.PositiveFloat = 1.0
    n_components: param.Rank = None
    random_state: param.Seed = None

    def _kernel_matrix(self, X: Array, n_copies: float, by_rows: bool = False) -> KernelMatrix:
        """Build the kernel matrix or its factor, if ``n_copies`` of it fit in memory.

        With ``by_rows``, a large Gaussian kernel of many features comes as :class:`KernelRows`.
        """
        n_rows = len(X)
        if self.kernel == "linear":
            return KernelMatrix(np.column_stack([X, np.ones(n_rows)]), factored=True)
        gamma = resolve_gamma(self.gamma, X, self.gamma_scale)
        check_kernel(self.kernel, X, gamma)
        if self.n_components is None:
            remedy = 'Set n_components (such as 200) for a low-rank kernel, or kernel="linear".'
            check_matrix_fits("kernel matrix", (n_rows, n_rows), remedy, n_copies)
            is_costly = n_rows > MAX_WHOLE_KERNEL and X.shape[1] >= _MANY_FEATURES
            if by_rows and is_costly and self.kernel == "rbf":
                return KernelMatrix(KernelRows(X, gamma), False, X, gamma)
            matrix = kernel_values(self.kernel, X, X, gamma)
            return KernelMatrix(matrix, False, X, gamma, kernel=self.kernel)
        rank = min(self.n_components, n_rows)
        check_matrix_fits("kernel factor", (n_rows, rank), "Lower n_components.", n_copies)
        landmarks, projection = nystroem(X, rank, gamma, self.random_state, self.kernel)
        padded = np.pad(projection, [(0, 0), (0, 1)])
        factor = InstanceFunction(padded, 0.0, landmarks, gamma, self.kernel)(X)
        factor[:, -1] = 1
        return KernelMatrix(factor, True, landmarks, gamma, projection, self.kernel)
