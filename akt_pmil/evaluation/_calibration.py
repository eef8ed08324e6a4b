"""Scores as probabilities, by a sigmoid fitted to held-out scores (Platt, 1999)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from akt_pmil.bags import Array


def fit_sigmoids(targets: Array, scores: Array) -> list[list[float]]:
    """Return a slope and an intercept for each column of held-out scores."""
    return [_fit_sigmoid(*columns) for columns in zip(targets.T, scores.T, strict=True)]


def apply_sigmoids(sigmoids: list[list[float]], scores: Array, exclusive: bool) -> Array:
    """Return the probabilities, which sum to 1 in each row if the classes exclude each other."""
    slopes, intercepts = np.transpose(sigmoids)
    log_odds = scores * slopes + intercepts
    return softmax(log_expit(log_odds), axis=1) if exclusive else expit(log_odds)


def _fit_sigmoid(positive: Array, scores: Array) -> list[float]:
    # Platt's soft targets keep the slope finite where the scores separate the classes.
    soft = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    centre, scale = scores.mean(), scores.std() or 1.0
    design = np.column_stack([(scores - centre) / scale, np.ones(len(scores))])

    def loss(weights: Array) -> tuple[float, Array]:
        log_odds = design @ weights
        cross_entropy = np.logaddexp(0, log_odds) - soft * log_odds
        return cross_entropy.mean(), (expit(log_odds) - soft) @ design / len(soft)

    # A slope below zero would reverse the ranking, on no better ground than bad luck.
    bounds = [(0, None), (None, None)]
    slope, intercept = minimize(loss, [1, 0], jac=True, bounds=bounds, tol=1e-12).x
    return [float(slope / scale), float(intercept - slope * centre / scale)]
