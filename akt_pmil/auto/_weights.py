"""Weighing views by their held-out scores, and calibrating the weighted sum."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit, softmax

from akt_pmil.bags import Array

_TEMPERATURE, _STACKING_PENALTY = 1.5, 400.0
_NEGLIGIBLE = 0.005  # is taken from every weight, so that most views need not be kept
_LEAST_SLOPE = 0.01  # keeps the order of the bags when no view has earned any trust


class Weighing(NamedTuple):
    """``scores @ coef + intercept`` is a log-odds, or a standardised target."""

    weights: Array
    coef: Array
    intercept: float


def weigh(held_out: Array, y: Array, folds: Array, is_regression: bool) -> Weighing:
    """Weigh the columns of ``held_out``, which has a row for each bag."""
    mean, scale = held_out.mean(axis=0), _scales(held_out, y)
    Z = (held_out - mean) / scale
    weights = _weights(Z, y, is_regression)
    # The best of many views looks better than it is, so the calibration holds out once more.
    nested = np.empty(len(y))
    for fold in np.unique(folds):
        is_out = folds == fold
        nested[is_out] = Z[is_out] @ _weights(Z[~is_out], y[~is_out], is_regression)
    if is_regression:
        slope, intercept = max(nested @ y / (nested @ nested + 1e-12), _LEAST_SLOPE), 0.0
    else:
        slope, intercept = _platt(nested, y)
    coef = slope * weights / scale
    return Weighing(weights, coef, intercept - coef @ mean)


def evidence_weights(held_out: Array, y: Array) -> Array:
    """Give each view the weight ``(1 − r²)^(−1.5 √n)``, for its correlation r with y on n bags."""
    return softmax(-_TEMPERATURE * np.sqrt(len(y)) * np.log(_unexplained(held_out, y)))


def _weights(Z: Array, y: Array, is_regression: bool) -> Array:
    """Evidence favours the best view, and stacking those that complement each other."""
    least = _unexplained(Z, y).min()
    by_evidence, stacked = evidence_weights(Z, y), _stack(Z, y, _STACKING_PENALTY * least**2)
    stacked = stacked / stacked.sum() if stacked.sum() > 1e-9 else by_evidence
    share = 0.5
    if is_regression:  # squared errors tell better than labels do whether stacking pays
        gain = np.log(least / _unexplained(Z @ stacked[:, None], y)[0])
        share = expit(len(y) / 2 * gain - np.count_nonzero(stacked))
    weights = (share * stacked + (1 - share) * by_evidence - _NEGLIGIBLE).clip(0)
    return weights / weights.sum()


def _stack(Z: Array, y: Array, penalty: float) -> Array:
    """Solve non-negative ridge regression."""
    n_views, target = Z.shape[1], (y - y.mean()) / (y.std() or 1)
    system = np.vstack([Z - Z.mean(axis=0), np.sqrt(penalty) * np.eye(n_views)])
    return nnls(system, np.append(target, np.zeros(n_views)), maxiter=100 * n_views)[0]


def _unexplained(scores: Array, y: Array) -> Array:
    """Return 1 − r², or 1 where the correlation r is negative."""
    covariance = (y - y.mean()) @ scores / len(y)
    correlation = covariance / (_scales(scores, y) * (y.std() or 1))
    return 1 - correlation.clip(0, 1 - 1e-9) ** 2


def _scales(scores: Array, y: Array) -> Array:
    """Return the deviations, with a floor: a view that hardly varies must not be magnified."""
    return np.maximum(scores.std(axis=0), 0.03 * (y.std() or 1))


def _platt(scores: Array, y: Array) -> tuple[float, float]:
    """Fit a sigmoid to Platt's smoothed labels. A weak prior on its slope steadies small sets."""
    n_positive, n_negative = y.sum(), len(y) - y.sum()
    smoothed = np.where(y > 0, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))

    def objective(line: Array) -> tuple[float, Array]:
        margins, excess = line[0] * scores + line[1], (line[0] - 1) / 3
        errors = expit(margins) - smoothed
        value = np.logaddexp(0, margins).sum() - smoothed @ margins + excess**2 / 2
        return value, np.array([errors @ scores + excess / 3, errors.sum()])

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    return tuple(minimize(objective, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x)
