"""Kernel ridge regression on landmarks, for many targets that share one factorisation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from akt_pmil.bags import Array
from akt_pmil.kernels import rbf, rbf_times

_BLOCK = 2048  # rows of the kernel matrix held at once
_JITTER = 1e-6  # keeps the penalty positive definite when landmarks repeat
_ALPHAS = np.logspace(-2, 3, 21)


@dataclass(frozen=True, eq=False)
class RidgeResult:
    """The functions ``Σ_l weights_l exp(−gamma ‖x − landmarks_l‖²) + intercept``."""

    landmarks: Array
    gamma: float
    weights: Array
    intercept: Array
    alpha: Array

    def __call__(self, X: Array) -> Array:
        values = rbf_times(X, self.landmarks, self.gamma, self.weights)
        values += self.intercept
        return values


def solve_ridge(
    X: Array, Y: Array, landmarks: Array, gamma: float, alpha: Array | None
) -> RidgeResult:
    """Minimise ``‖y − K w − b‖² + alpha w' (K_ll + 1e-6 I) w`` for each column y of Y.

    K is the kernel between X and the landmarks, and K_ll that among the landmarks. ``alpha`` has
    an entry for each column. If it is None, each takes a third of the value of greatest marginal
    likelihood: the top of a ranking suffers more from shrinkage than the squared error does.
    """
    # These sums need float64: the solve magnifies their errors by the condition of K_ll.
    n_rows, size, n_targets = len(X), len(landmarks), Y.shape[1]
    gram, moments = np.zeros((size, size)), np.zeros((size, n_targets))
    total, y_total = np.zeros(size), np.zeros(n_targets)
    for start in range(0, n_rows, _BLOCK):
        block, targets = rbf(X[start : start + _BLOCK], landmarks, gamma), Y[start : start + _BLOCK]
        ones = np.ones(len(block))  # a product sums columns faster than ``sum`` does
        if start == 0:
            origin = ones @ block / len(block)
        block -= origin  # close to the mean, so that centring the sums loses no digits
        gram += block.T @ block
        moments += block.T @ targets
        total += ones @ block
        y_total += ones @ targets
    shift, mean = total / n_rows, y_total / n_rows

    # In this basis the penalty is the identity and the loss is diagonal.
    penalty = rbf(landmarks, landmarks, gamma)
    np.fill_diagonal(penalty, 1 + _JITTER)
    spectrum, basis = eigh(gram - np.outer(total, shift), penalty, check_finite=False)
    spectrum = spectrum.clip(0)
    projections = basis.T @ (moments - np.outer(total, mean))

    if alpha is None:
        variation = np.einsum("ij,ij->j", Y, Y) - n_rows * mean**2
        unexplained = variation - 1 / (spectrum + _ALPHAS[:, None]) @ projections**2
        complexity = np.log1p(spectrum / _ALPHAS[:, None]).sum(axis=1, keepdims=True)
        deviance = (n_rows - 1) * np.log(unexplained.clip(1e-12)) + complexity
        alpha = _ALPHAS[deviance.argmin(axis=0)] / 3
    weights = basis @ (projections / (spectrum[:, None] + alpha))
    return RidgeResult(landmarks, gamma, weights, mean - (origin + shift) @ weights, alpha)
