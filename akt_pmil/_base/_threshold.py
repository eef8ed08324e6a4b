"""Choosing the score at which a bag becomes positive."""

import numpy as np

from akt_pmil.bags import Array


def balanced_cut(scores: Array, y: Array, weights: Array) -> float:
    """Return the threshold with the best balanced accuracy."""
    totals = np.where(y > 0, weights[y > 0].sum(), weights[y < 0].sum())
    return best_cut(scores, y, weights / totals)


def best_cut(scores: Array, y: Array, weights: Array) -> float:
    """Return the threshold with the best weighted accuracy: the middle of the widest such gap."""
    values, position = np.unique(scores, return_inverse=True)
    if len(values) == 1:
        return float(values[0])
    # The accuracy of a cut above each value, less a constant.
    accuracies = np.cumsum(np.bincount(position, -y * weights / weights.sum()))[:-1]
    best = np.argmax(np.diff(values) * (accuracies >= accuracies.max() - 1e-9))
    return float(values[best : best + 2].mean())
