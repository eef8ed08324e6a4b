"""A linear score of instances, pooled by log-mean-exp, fitted for several folds at once."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from akt_pmil.bags import Array, Bags


@dataclass(frozen=True, eq=False)
class LogMeanExp:
    """The bag's score ``log(Σ_j shares_j exp(sharpness s_j)) / sharpness``, and its loss.

    If ``is_relative``, the bag's mean score is subtracted, so a shift of the whole bag has no
    effect. The loss is squared if ``is_regression``, and otherwise logistic.
    """

    sharpness: float
    is_relative: bool
    is_regression: bool

    _stored: ClassVar = {"sharpness": "positive", "is_relative": bool, "is_regression": bool}

    def pool(self, bags: Bags, scores: Array, shares: Array) -> tuple[Array, Array]:
        """Return each bag's scores, and their derivatives in the scores of its instances."""
        top, shares = bags.max(scores), shares[:, None]
        attention = shares * np.exp(np.maximum(self.sharpness * (scores - bags.spread(top)), -60))
        total = bags.sum(attention)
        attention /= bags.spread(total)
        pooled = top + np.log(total) / self.sharpness
        if self.is_relative:
            return pooled - bags.sum(shares * scores), attention - shares
        return pooled, attention

    def predict(self, margins: Array) -> Array:
        return margins if self.is_regression else expit(margins)

    def loss(self, margins: Array, y: Array) -> Array:
        """Return a loss whose derivative is ``predict(margins) − y``."""
        if self.is_regression:
            return (margins - y) ** 2 / 2
        return np.logaddexp(0, margins) - y * margins


def fit_log_mean_exp(
    bags: Bags,
    shares: Array,
    y: Array,
    is_training: Array,
    pooling: LogMeanExp,
    penalty: float,
    start: Array,
) -> Array:
    """Lower ``Σ_bags loss + penalty ‖w‖² / 2`` from ``start``, for each column of ``is_training``.

    A model is a column of w and then the intercept. The problem is not convex, and a fixed number
    of L-BFGS steps is part of the method: the held-out bags judge the result, converged or not.
    """
    X, transposed, y = bags.X, bags.X.T, y[:, None]
    # L-BFGS works on centred features, in units in which the curvature is near 1.
    centre = (shares / len(bags)).astype(X.dtype) @ X * (not pooling.is_relative)
    curvature = penalty + 0.01 * len(y) / min(X.shape[1], 100)
    units = np.append(np.full(X.shape[1], curvature), len(y) / 4)[:, None] ** -0.5

    def to_models(variables: Array) -> Array:
        models = variables.reshape(start.shape) * units
        models[-1] -= centre @ models[:-1]
        return models

    def objective(variables: Array) -> tuple[float, Array]:
        models = to_models(variables)
        coef = models[:-1]
        pooled, attention = pooling.pool(bags, (X @ coef.astype(X.dtype)).astype(float), shares)
        margins = pooled + models[-1]
        value = pooling.loss(margins, y)[is_training].sum() + penalty * np.vdot(coef, coef) / 2
        errors = (pooling.predict(margins) - y) * is_training
        total = errors.sum(axis=0)
        gradient = transposed @ (attention * bags.spread(errors)).astype(X.dtype)
        gradient = gradient + penalty * coef - np.outer(centre, total)
        return value, (np.vstack([gradient, total]) * units).ravel()

    first = np.vstack([start[:-1], start[-1] + centre @ start[:-1]]) / units
    options = {"maxiter": 60 if pooling.is_regression else 25, "ftol": 1e-6}
    result = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=options)
    return to_models(result.x)
