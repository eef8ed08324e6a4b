"""How good held-out scores are, with 95% intervals over the independent units.

Each metric comes with every bag's influence on it. Summed within groups, the influences give a
cluster-robust variance, which for AUC on single bags is DeLong's. That variance takes the models
as given. In cross-validation the folds also train each other's models, so it is multiplied by
Nadeau and Bengio's (2003) factor. ``benchmarks/study.py`` measures how often the intervals cover.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from akt_pmil.bags import Array
from akt_pmil.evaluation._task import Task

# A metric on one fold: its value, and the bags' influences, which sum to zero.
Measured = tuple[float, Array]


class Estimate(NamedTuple):
    """A metric, its 95% interval, and its standard deviation over the folds."""

    value: float
    low: float = np.nan
    high: float = np.nan
    sd: float = np.nan


def measure(task: Task, scores: Array, folds: Sequence[Array]) -> dict[str, Estimate]:
    """Measure the scores of the bags in ``folds``, each fold scored by a model of its own.

    ``scores`` has a row for every bag of the task. Classification metrics are means over the
    folds, since two models' scores need not share a scale; but see :func:`must_pool`.
    """
    inflation = 1 + len(folds) / (len(folds) - 1) if len(folds) > 1 else 1
    rows = np.concatenate(folds)
    if task.kind == "regression":
        return _measure_regression(task.take(rows), scores[rows, 0], inflation)
    tested, targets, chosen = task.take(rows), task.targets, decisions(task, scores)
    folds = [rows] if must_pool(task, folds) else folds
    right = chosen == targets
    if task.kind == "multiclass":
        right = right.all(axis=1, keepdims=True)
    metrics: dict[str, Callable[[Array], Measured]] = {
        "auc": lambda fold: _over_columns(_auc, targets[fold], scores[fold]),
        "accuracy": lambda fold: _mean(right[fold].mean(axis=1)),
        "balanced_accuracy": lambda fold: (
            _mean_over_classes(task.labels[fold], right[fold, 0])
            if task.kind == "multiclass"
            else _over_columns(_mean_over_classes, targets[fold], right[fold])
        ),
    }
    n_units, n_balanced = _sample_sizes(tested)
    return {
        name: _proportion(
            [metric(fold) for fold in folds],
            tested.units,
            inflation,
            n_units if name == "accuracy" else n_balanced,
        )
        for name, metric in metrics.items()
    }


def best_candidate(task: Task, candidates: Sequence[Array] | Array, folds: Sequence[Array]) -> int:
    """Return which held-out scores have the best AUC, or squared error. The first wins a tie."""
    targets = task.targets
    if task.kind == "regression":
        return int(np.argmin([np.mean((scores - targets) ** 2) for scores in candidates]))
    aucs = []
    for fold in [np.concatenate(folds)] if must_pool(task, folds) else folds:
        ranks = stats.rankdata([scores[fold] for scores in candidates], axis=1)
        positive = targets[fold]
        mean_rank = (ranks * positive).sum(axis=1) / positive.sum(axis=0)
        aucs.append((mean_rank - (positive.sum(axis=0) + 1) / 2) / (~positive).sum(axis=0))
    return int(np.mean(aucs, axis=(0, 2)).round(9).argmax())


def must_pool(task: Task, folds: Sequence[Array]) -> bool:
    """Tell whether a fold lacks a class, and so has no AUC: the folds are then measured as one."""
    targets = task.targets
    return task.kind != "regression" and not all(_varies(targets[x]).all() for x in folds)


def decisions(task: Task, scores: Array) -> Array:
    """Return whether each bag is predicted to have each column's class."""
    if task.kind == "multiclass":
        return scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
    return scores > 0


def _varies(targets: Array) -> Array:
    return np.asarray(targets.any(axis=0) & ~targets.all(axis=0))


def _mean(values: Array) -> Measured:
    return values.mean(), (values - values.mean()) / len(values)


def _mean_over_classes(labels: Array, values: Array) -> Measured:
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.bincount(codes, values) / counts
    return means.mean(), (values - means[codes]) / (len(counts) * counts[codes])


def _auc(positive: Array, scores: Array) -> Measured:
    # A bag's placement is the fraction of the other class that it is ranked rightly against.
    ranks, placements = stats.rankdata(scores), np.empty(len(scores))
    for side in (positive, ~positive):
        placements[side] = (ranks[side] - stats.rankdata(scores[side])) / (~side).sum()
    placements[~positive] = 1 - placements[~positive]
    value, influences = _mean_over_classes(positive, placements)
    return value, 2 * influences  # each class's mean placement is the whole AUC


def _over_columns(
    metric: Callable[[Array, Array], Measured], targets: Array, values: Array
) -> Measured:
    """Average a binary metric over the columns that have both classes."""
    parts = [metric(targets[:, k], values[:, k]) for k in np.flatnonzero(_varies(targets))]
    if not parts:
        return np.nan, np.zeros(len(targets))
    return float(np.mean([part[0] for part in parts])), np.mean([part[1] for part in parts], axis=0)


def _sample_sizes(task: Task) -> tuple[float, float]:
    """Return the most independent observations that the bags can be worth, and that if the
    classes count equally. A group whose bags all have one label counts once."""
    units, targets = task.units, task.targets
    sizes = np.bincount(units)[units]
    sums = np.array([np.bincount(units, column)[units] for column in targets.T])
    weights = np.where((sums % sizes == 0).all(axis=0), 1 / sizes, 1)
    total, positive = weights.sum(), weights @ targets[:, _varies(targets)]
    if not len(positive):
        return total, total
    each = 4 * positive * (total - positive) / total
    return total, min(total, len(each) * stats.hmean(each))


def _proportion(folds: list[Measured], units: Array, inflation: float, most: float) -> Estimate:
    """Average a metric between 0 and 1 over the folds, with Korn and Graubard's (1998) interval.

    That is the exact interval of a proportion with the same variance. Its sample size is at most
    ``most``, since the variance vanishes as the metric nears 0 or 1.
    """
    values = [value for value, _ in folds]
    mean = float(np.mean(values))
    influences = np.concatenate([own + (value - mean) / len(own) for value, own in folds])
    variance, t = _variance(influences / len(folds), units)
    n = min(most, mean * (1 - mean) / (inflation * variance)) if variance > 1e-20 else most
    n *= (stats.norm.ppf(0.975) / t) ** 2
    right, wrong = np.maximum([n * mean, n * (1 - mean)], 1e-9)
    low, high = stats.beta.ppf([0.025, 0.975], [right, right + 1], [wrong + 1, wrong])
    return Estimate(mean, low, high, float(np.std(values, ddof=1)) if len(folds) > 1 else np.nan)


def _measure_regression(task: Task, predicted: Array, inflation: float) -> dict[str, Estimate]:
    """Measure all folds together. The intervals are symmetric in the logarithm of the error."""

    def spread(influences: Array) -> Array:
        variance, t = _variance(influences, task.units)
        return np.exp(t * np.sqrt(inflation * variance) * np.array([-1, 1]))

    errors, deviations = np.abs(predicted - task.y), task.y - task.y.mean()
    with np.errstate(divide="ignore", invalid="ignore"):  # one bag, or no error at all
        unexplained = np.sum(errors**2) / (np.sum(deviations**2) or np.nan)
        influences = errors**2 / np.sum(errors**2) - deviations**2 / np.sum(deviations**2)
        high, low = 1 - unexplained * spread(influences)
        mae = errors.mean() * spread(errors / errors.sum() - 1 / len(errors))
    return {
        "r2": Estimate(1 - unexplained, low, high),
        "mae": Estimate(errors.mean(), *mae),
    }


def _variance(influences: Array, units: Array) -> tuple[float, float]:
    """Return the cluster-robust variance, and the quantile of t that goes with it."""
    totals = np.bincount(units, influences)
    if len(totals) < 2:
        return np.nan, np.nan
    return len(totals) * totals.var(ddof=1), stats.t.ppf(0.975, len(totals) - 1)
