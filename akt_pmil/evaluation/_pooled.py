"""The baseline to beat: ridge regression on pooled features, which needs no notion of a witness."""

import numpy as np
from sklearn.preprocessing import StandardScaler

from akt_pmil.bags import Array
from akt_pmil.evaluation._calibration import fit_sigmoids
from akt_pmil.evaluation._metrics import Estimate, best_candidate, measure
from akt_pmil.evaluation._splits import Split, TooFewBagsError, inner_splits
from akt_pmil.evaluation._task import Task

POOLED = "pooled"
# Relative to the number of features. The first is also used where the bags are too few to choose.
_PENALTIES = np.array([1, 10, 100, 0.1, 0.01, 1e-3])
_LEAST_SLOPE = 0.01  # keeps the ranking where the inner folds saw no signal


def pooled_scores(task: Task, splits: list[Split]) -> Array:
    """Score each split's test bags from the mean of their instances, the maximum, or both.

    Inner folds of the training bags choose the pooling and the penalty.
    """
    means = np.array([bag.mean(axis=0, dtype=float) for bag in task.bags])
    maxima = np.array([bag.max(axis=0) for bag in task.bags], dtype=float)
    poolings = [np.hstack([means, maxima]), means, maxima]
    scores = np.full(task.targets.shape, np.nan)
    for train, test, _ in splits:
        known = task.take(train)
        pooling, penalty, held_out = _choose(known, [X[train] for X in poolings])
        scores[test] = _ridge_path(poolings[pooling], known, train, test)[penalty]
        if held_out is not None and task.kind != "regression":
            # As log odds, since a strong penalty ranks well but leaves the threshold adrift.
            slopes, intercepts = np.transpose(fit_sigmoids(known.targets, held_out))
            scores[test] = np.maximum(slopes, _LEAST_SLOPE) * scores[test] + intercepts
    return scores


def rank_methods(
    task: Task, scores: dict[str, Array], folds: list[Array]
) -> dict[str, dict[str, Estimate]]:
    """Measure each method's held-out scores. The best comes first, and the baseline last."""
    results = {name: measure(task, own, folds) for name, own in scores.items()}
    metric = "r2" if task.kind == "regression" else "auc"
    order = sorted(results, key=lambda name: (name == POOLED, -results[name][metric].value))
    return {name: results[name] for name in order}


def _choose(task: Task, poolings: list[Array]) -> tuple[int, int, Array | None]:
    """Return the best pooling and penalty, and their held-out scores."""
    try:
        splits = inner_splits(task)
    except TooFewBagsError:
        return 0, 0, None
    scores = np.empty((len(poolings), len(_PENALTIES), *task.targets.shape))
    for X, own in zip(poolings, scores, strict=True):
        for train, test, _ in splits:
            own[:, test] = _ridge_path(X, task.take(train), train, test)
    best = best_candidate(task, np.concatenate(scores), [split.test for split in splits])
    pooling, penalty = divmod(best, len(_PENALTIES))
    return pooling, penalty, scores[pooling, penalty]


def _ridge_path(X: Array, known: Task, train: Array, test: Array) -> Array:
    """Predict the test rows at every penalty, from one decomposition of the smaller Gram matrix."""
    scaler, means = StandardScaler().fit(X[train]), known.targets.mean(axis=0)
    old, new, Y = scaler.transform(X[train]), scaler.transform(X[test]), known.targets - means
    if len(old) < old.shape[1]:
        gram, new = old @ old.T, new @ old.T
    else:
        gram, Y = old.T @ old, old.T @ Y
    values, vectors = np.linalg.eigh(gram)
    coefficients = vectors.T @ Y / (values + X.shape[1] * _PENALTIES[:, None])[..., None]
    return new @ vectors @ coefficients + (means if known.kind == "regression" else 0)
