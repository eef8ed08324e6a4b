"""Ridge regression on a table with a row for each bag, with its penalty left to the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from akt_pmil.auto._training import Training
from akt_pmil.bags import Array
from akt_pmil.kernels import nystroem_projection
from akt_pmil.solvers import solve_factored_ridge_path, solve_ridge_path

_PENALTIES = np.logspace(-4, 2.5, 14)  # times the variance of a row; never tuned


@dataclass(frozen=True, eq=False)
class Affine:
    coef: Array
    intercept: Array

    def __call__(self, table: Array) -> Array:
        return table @ self.coef + self.intercept


def fit_kernel_ridge(K: Array, chosen: Array, data: Training) -> tuple[Affine, Array]:
    """Fit a kernel with the ``chosen`` bags: exactly if that is all of them, or else by Nyström."""
    if len(chosen) == len(K):
        return _average(solve_ridge_path, K, K.diagonal().mean() - K.mean(), data)
    projection = nystroem_projection(K[chosen], tol=1e-6)
    ridge, held_out = fit_ridge(K @ projection, data)
    return Affine(projection @ ridge.coef, ridge.intercept), held_out


def fit_ridge(table: Array, data: Training, scale: Array | float = 1.0) -> tuple[Affine, Array]:
    """Return the model of a table, and its held-out scores. Columns are divided by ``scale``."""
    mean = table.mean(axis=0, dtype=float)
    Z = (table - mean) / scale
    model, held_out = _average(solve_factored_ridge_path, Z, np.vdot(Z, Z) / len(Z), data)
    coef = (model.coef.T / scale).T
    return Affine(coef, model.intercept - mean @ coef), held_out


def deviations(table: Array) -> Array:
    """Return each column's deviation, or infinity if it varies only by rounding error."""
    scale = table.std(axis=0, dtype=float)
    is_constant = scale <= 4 * np.finfo(table.dtype).eps * np.abs(table).max(axis=0) + 1e-150
    return np.where(is_constant, np.inf, scale)


def _average(
    solve: Callable[..., Any], matrix: Array, variance: float, data: Training
) -> tuple[Affine, Array]:
    """Average over the penalties, each weighted by the likelihood of its held-out errors."""
    groups, counts = data.groups, data.bag_weights
    Y = data.Y - np.average(data.Y, axis=0, weights=counts)
    penalties = _PENALTIES * (variance if variance > 1e-12 else 1)
    path = solve(matrix, Y, counts, penalties, groups if data.n_groups < len(Y) else None)
    errors = np.average(path.left_out**2, axis=1, weights=counts) + 1e-12
    shares = softmax(-counts.sum() / 2 * np.log(errors), axis=0)
    model = Affine(np.einsum("pit,pt->it", path.coef, shares), (path.intercept * shares).sum(0))

    # Leaving out a positive group lowers the mean target, and with it that group's prediction.
    # Subtract that mean, or a view that knows nothing would correlate negatively with the target.
    totals = np.column_stack([np.bincount(groups, counts * y) for y in Y.T])
    others_mean = -(totals / (counts.sum() - np.bincount(groups, counts))[:, None])[groups]
    return model, Y - np.einsum("pit,pt->it", path.left_out, shares) - others_mean
