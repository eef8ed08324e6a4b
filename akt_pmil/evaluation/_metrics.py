"""How good held-out scores are, with 95% intervals over the independent groups or bags.

Each metric comes with every tested bag's influence on it: the bag's share of the metric's error.
Summed within groups, the influences give the variance (for the AUC of single bags, DeLong's).
Subtracting two methods' influences gives the variance of their paired difference.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from akt_pmil.bags import Array
from akt_pmil.evaluation._scoring import predictions_from
from akt_pmil.evaluation._splits import NamedSplit
from akt_pmil.evaluation._task import LearningTask
from akt_pmil.evaluation.statistics import LEVEL, t_interval, variance_factor

# No interval is given for fewer tested groups or bags than these: in all, in a regression, and in
# the rarer class. With fewer, the intervals of simulated studies missed the truth too often.
_FEWEST_UNITS, _FEWEST_FOR_REGRESSION, _FEWEST_OF_A_CLASS = 5, 30, 10


class Measured(NamedTuple):
    """A metric's value, and the tested bags' influences, which sum to zero."""

    value: float
    influences: Array


class _SampleSizes(NamedTuple):
    """The most independent observations that the tested bags can be worth."""

    total: float
    balanced: float  # for a metric that weighs the classes equally
    rarer_class: float


@dataclass(frozen=True, eq=False)
class HeldOutBags:
    """The test bags of all splits, one split after another. A bag may be tested several times.

    ``units`` numbers each bag's group, or the bag itself, from 0, and ``folds`` numbers its split.
    A split tests ``1 / n_folds`` of its bags. With a single split ``n_folds`` is infinite, since
    the interval is then for the one fitted model.
    """

    task: LearningTask
    units: Array
    folds: Array
    n_folds: float = np.inf

    @classmethod
    def of(cls, task: LearningTask, splits: list[NamedSplit], per_group: bool = False) -> Self:
        """Gather the test bags. With ``per_group``, each group's first bag stands for it."""
        tests, units = [split.test for split in splits], task.units
        n_trained, n_tested = sum(len(split.train) for split in splits), sum(map(len, tests))
        if per_group:
            tests = [test[np.unique(units[test], return_index=True)[1]] for test in tests]
            task = replace(task, ids=np.asarray(task.groups))
        rows, folds = np.concatenate(tests), np.repeat(range(len(tests)), [*map(len, tests)])
        n_folds = 1 + n_trained / n_tested if len(splits) > 1 else np.inf
        return cls(task.take(rows), np.unique(units[rows], return_inverse=True)[1], folds, n_folds)

    @cached_property
    def each_fold(self) -> list[Array]:
        return [np.flatnonzero(self.folds == fold) for fold in range(self.folds.max() + 1)]

    @cached_property
    def varied(self) -> Array:
        """Tell, for each fold and each column of targets, whether it tests both sides."""
        targets = self.task.targets
        return np.array([_varies(targets[rows]) for rows in self.each_fold])

    @property
    def n_lacking_a_class(self) -> int:
        return 0 if self.task.kind == "regression" else int(np.sum(~self.varied.all(axis=1)))

    @cached_property
    def too_few(self) -> bool:
        """Whether so few groups or bags were tested that no interval can be trusted."""
        n_units = self.units.max() + 1
        if self.task.kind == "regression":
            return n_units < _FEWEST_FOR_REGRESSION
        return n_units < _FEWEST_UNITS or round(self._sizes.rarer_class, 6) < _FEWEST_OF_A_CLASS

    @cached_property
    def _sizes(self) -> _SampleSizes:
        """A bag counts once however often it is tested, and so does a group of one label."""
        targets, units = self.task.targets, self.units
        _, bags, n_tests = np.unique(self.task.ids, return_inverse=True, return_counts=True)
        sizes = np.bincount(units)[units]
        sums = np.array([np.bincount(units, column)[units] for column in targets.T])
        weights = np.where((sums % sizes == 0).all(axis=0), 1 / sizes, 1 / n_tests[bags])
        total, positive = weights.sum(), weights @ targets[:, _varies(targets)]
        if not len(positive):
            return _SampleSizes(total, total, total)
        each = 4 * positive * (total - positive) / total
        rarer = stats.hmean(np.minimum(positive, total - positive))
        return _SampleSizes(total, min(total, len(each) * stats.hmean(each)), rarer)

    def measure(self, scores: Array, predicted: Array | None = None) -> dict[str, Measured]:
        """Give each metric's mean over the folds. The arguments have a row for each tested bag.

        Two models' scores share no scale, so an AUC never mixes folds. Predictions do: a regression
        is measured on all folds together, and so is a balanced accuracy if a fold lacks a class.
        """
        predicted = predictions_from(scores, self.task.kind) if predicted is None else predicted
        if self.task.kind == "regression":
            return metrics(self.task, scores, predicted)
        folds = [metrics(self.task.take(x), scores[x], predicted[x]) for x in self.each_fold]
        means = {name: _average([fold[name] for fold in folds]) for name in folds[0]}
        if self.n_lacking_a_class:
            means["balanced_accuracy"] = metrics(self.task, scores, predicted)["balanced_accuracy"]
        return means

    def standard_error(self, influences: Array, is_share: bool = False) -> tuple[float, float]:
        """Return a metric's standard error, and its degrees of freedom.

        Heavy tails lower those, except for a share, whose interval allows for them by its shape.
        """
        if self.too_few or np.isnan(influences).any():
            return np.nan, np.nan
        units, n_splits = self.units, len(self.each_fold)
        by_split = np.bincount(self.folds, influences)
        # Bessel's correction, for the units of each bag's class, as DeLong has it.
        strata = self.task.y if self.task.kind in ("binary", "multiclass") else np.zeros(len(units))
        n_units = pd.Series(units).groupby(strata).transform("nunique").to_numpy()
        influences = influences * np.sqrt(n_units / np.maximum(n_units - 1, 1))
        by_unit = np.bincount(units, influences)
        by_test = np.bincount(units * n_splits + self.folds, influences)  # each unit in each split
        # The variance of one split's score that its test bags explain, and of the mean of them all.
        of_one_split = n_splits * float(by_test @ by_test)
        factor = variance_factor(n_splits, self.n_folds)
        from_bags = factor * of_one_split
        # A unit that is tested again is no new evidence: add the covariance between its tests.
        from_bags += max(float(by_unit @ by_unit - by_test @ by_test), 0)
        # The splits may differ by more than that, as their models or their hospitals differ.
        from_splits = 0.0
        if n_splits > 1:
            observed = float(np.var(n_splits * by_split, ddof=1))
            from_splits = factor * max(observed - of_one_split, 0)
        variance = from_bags + from_splits
        if not variance > 1e-20:
            return 0.0, len(by_unit) - 1
        # Satterthwaite's degrees of freedom for the sum of the two.
        freedom, squares = len(by_unit) - 1.0, by_unit**2
        if not is_share and squares.var() > 0:
            freedom = min(freedom, 2 * len(squares) * squares.mean() ** 2 / squares.var())
        if self.task.kind != "regression":
            freedom = min(freedom, self._sizes.rarer_class - 1)
        spread = from_bags**2 / freedom + from_splits**2 / max(n_splits - 1, 1)
        return np.sqrt(variance), variance**2 / spread

    def interval(self, name: str, metric: Measured) -> dict[str, float]:
        """Give ``mean``, ``low`` and ``high``, on a scale that respects the metric's limits."""
        mean, is_share = metric.value, name not in ("r2", "mae")
        error, freedom = self.standard_error(metric.influences, is_share)
        if not is_share:
            # On the logarithm of the error. A sample that misses the rare large errors also looks
            # precise, so the bad side gets the square of the margin too, as chosen by simulation.
            loss = 1 - mean if name == "r2" else mean
            margin = t_interval(0, error / (loss or 1), freedom)["high"]
            least, most = loss * np.exp([-margin, margin + margin**2])
            low, high = (1 - most, 1 - least) if name == "r2" else (least, most)
            return {"mean": mean, "low": low, "high": high}
        # Korn and Graubard (1998): the exact interval of a proportion with the same variance. That
        # variance vanishes near 0 and 1, so the sample size is capped at what the bags are worth.
        most = self._sizes.total if name == "accuracy" else self._sizes.balanced
        n = mean * (1 - mean) / error**2 if error > 0 else np.inf
        t_of_bags, t_of_units = stats.t.isf(LEVEL / 2, [max(most - 1, 1), freedom])
        n = np.minimum(most, n * (t_of_bags / t_of_units) ** 2)
        right, wrong = np.maximum([n * mean, n * (1 - mean)], 1e-9)
        low = stats.beta.ppf(LEVEL / 2, right, wrong + 1)
        return {"mean": mean, "low": low, "high": stats.beta.isf(LEVEL / 2, right + 1, wrong)}


def metrics(task: LearningTask, scores: Array, predicted: Array) -> dict[str, Measured]:
    """Measure one model's scores and predictions. The main metric comes first."""
    targets = task.targets
    if task.kind == "regression":
        errors = (predicted - targets)[:, 0]
        return {"r2": _r2(task.y, errors), "mae": _mean(np.abs(errors))}
    if task.kind == "multiclass":
        right = (predicted == targets).all(axis=1)
        accuracy, balanced = _mean(right), _mean_over_classes(task.labels, right)
    else:
        right = predicted == targets
        accuracy = _mean(right.mean(axis=1))
        balanced = _over_columns([*map(_mean_over_classes, targets.T, right.T)])
    aucs = [_auc(targets[:, k], scores[:, k]) for k in np.flatnonzero(_varies(targets))]
    auc = _over_columns(aucs) if aucs else Measured(np.nan, np.full(len(task), np.nan))
    return {"auc": auc, "accuracy": accuracy, "balanced_accuracy": balanced}


def _varies(targets: Array) -> Array:
    return np.asarray(targets.any(axis=0) & ~targets.all(axis=0))


def _mean(values: Array) -> Measured:
    return Measured(values.mean(), (values - values.mean()) / len(values))


def _mean_over_classes(labels: Array, values: Array) -> Measured:
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.bincount(codes, values) / counts
    return Measured(means.mean(), (values - means[codes]) / (len(counts) * counts[codes]))


def _auc(positive: Array, scores: Array) -> Measured:
    # A bag's placement is the fraction of the other class that it is ranked rightly against.
    ranks, placements = stats.rankdata(scores), np.empty(len(scores))
    for side in (positive, ~positive):
        placements[side] = (ranks[side] - stats.rankdata(scores[side])) / (~side).sum()
    placements[~positive] = 1 - placements[~positive]
    value, influences = _mean_over_classes(positive, placements)
    return Measured(value, 2 * influences)  # each class's mean placement is the whole AUC


def _r2(y: Array, errors: Array) -> Measured:
    deviations = (y - y.mean()) ** 2
    total = deviations.sum() or np.nan
    unexplained = errors @ errors / total
    return Measured(1 - unexplained, (unexplained * deviations - errors**2) / total)


def _over_columns(parts: list[Measured]) -> Measured:
    """Average a binary metric over classes or labels."""
    means, influences = zip(*parts, strict=True)
    return Measured(float(np.mean(means)), np.mean(influences, axis=0))


def _average(folds: list[Measured]) -> Measured:
    """Average a metric over the folds that have it. A fold's bags share its deviation."""
    values = [value for value, _ in folds if not np.isnan(value)]
    if not values:
        return Measured(np.nan, np.concatenate([own for _, own in folds]))
    mean = float(np.mean(values))
    influences = np.concatenate([own + (value - mean) / len(own) for value, own in folds])
    return Measured(mean, np.nan_to_num(influences) / len(values))
