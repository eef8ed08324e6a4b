"""Which sources to use, and which kind of transfer, as the sources themselves decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.stats import mannwhitneyu

from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.kernels import feature_sums, mean_squared_distance, sample_instances
from akt_pmil.metrics import auc_along
from akt_pmil.transfer._sources import PreparedSources, Source, once_per_sources
from akt_pmil.transfer.few_shot._bag_kernel import BagMetric, kernel_rate, kernel_variance
from akt_pmil.transfer.few_shot._learn_metric import (
    PLAIN_GAMMA,
    MetricLearner,
    Transfer,
    source_ridge,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """What the sources choose among. The first of each tuple is the default."""

    transforms: tuple[Transfer, ...]
    classifier_weights: tuple[float, ...]
    margin: float  # the fraction by which another option's error must be below the default's
    gamma_factors: tuple[float, ...] = (1.0, 0.5, 2.0)

    def winner(self, candidates: Sequence[T], error: Callable[[T], float]) -> T:
        errors = np.array([error(candidate) for candidate in candidates])
        errors[0] *= 1 - self.margin
        return candidates[int(errors.round(9).argmin())]


# Chosen on development splits of COREL2000 and Corel-5k, with benchmarks/design/few_shot.py.
MANY = Options(
    transforms=(
        Transfer(shrinkage=0.3, stretch=0.4, gamma=3.0),
        Transfer(shrinkage=0.1, stretch=0.2, gamma=3.0),
        Transfer(shrinkage=0.03, gamma=3.0),
        Transfer(damping=1.0),
        Transfer(),
    ),
    classifier_weights=(0.7, 0.0),
    margin=0.02,
)
# A transform learnt from the labels of a few sources may suit those and no other category.
FEW = Options(
    transforms=(Transfer(), Transfer(damping=1.0), Transfer(whitening=0.9, gamma=3.0)),
    classifier_weights=(0.0, 0.7),
    margin=0.05,
)
FEW_SOURCES = 4  # at most

# The rest were set by judgement.
_TRANSFER_COST = 0.001  # is added to the error of any transfer, so that a near tie gives none
_FIXED_STRETCH, _FIXED_GAMMA = 0.2, 3.0  # go with a shrinkage that the user gives
_N_FOLDS = 3
_MIN_BAGS = 4  # of each class, in a source that is held out
# The test of whether a source is informative.
_N_LANDMARKS, _TEST_PENALTY = 200, 5.0
_SIGNIFICANCE = 0.01  # the chance that any of several useless sources is kept
# A trial of a source.
_N_EPISODES, _EPISODE_ALPHA = 32, 0.5
_N_POSITIVE, _N_NEGATIVE = 3, 9  # training bags of an episode
_MAX_VALUES = 100_000  # in a trial's bags of each class, which sets their number
_BAG_COUNT_RANGE = 32, 64  # but that number stays in this range
_MAX_INSTANCES = 16  # of each bag


@once_per_sources
def informative_sources(sources: PreparedSources) -> list[Any]:
    """Name the sources whose own bags are ranked better than by chance when left out."""
    names = []
    for name, source in sources.by_name.items():
        sample = sample_instances(source.bags.X, _N_LANDMARKS, 0)
        metric = BagMetric(PLAIN_GAMMA / mean_squared_distance(sample))
        sums = feature_sums(source.bags, metric.feature_map(sample, _N_LANDMARKS, 0))
        # Use each bag's mean features. Scaled to length 1 they would reveal the bag's size, and a
        # source could pass on its sizes alone.
        ridge = source_ridge(sums / source.bags.sizes[:, None], source.y, _TEST_PENALTY)
        scores = (source.y - ridge.left_out[0]).round(9)
        test = mannwhitneyu(scores[source.y > 0], scores[source.y < 0], alternative="greater")
        if test.pvalue < _SIGNIFICANCE / len(sources.by_name):
            names.append(name)
    return names


@once_per_sources
def transfer_metric(
    sources: PreparedSources, gamma_scale: float, shrinkage: float | str, weight: float | str
) -> tuple[Transfer, BagMetric]:
    """Choose the settings that are "auto", and learn the distance from the informative sources."""
    kept = [sources.by_name[name] for name in informative_sources(sources)]
    chooser = Chooser(kept, gamma_scale, FEW if len(kept) <= FEW_SOURCES else MANY)
    if isinstance(shrinkage, str):
        chosen = chooser.choose_transform()
    else:
        chosen = Transfer(shrinkage, _FIXED_STRETCH if shrinkage < 1 else 0.0, gamma=_FIXED_GAMMA)
    if isinstance(weight, str):
        weight = chooser.choose_classifier_weight(chosen)
    chosen = replace(chosen, classifier_weight=weight)
    return chosen, chooser.learner.metric(chosen)


@dataclass(frozen=True, eq=False)
class Trial:
    """One source standing in for the target: many small training sets, each scored on the rest.

    ``episodes`` has a row for each training set, which lists its positive bags, then its negatives.
    """

    bags: Bags
    y: Array
    episodes: Array

    @classmethod
    def draw(cls, source: Source, rng: np.random.Generator) -> "Trial":
        """Subsample the source to a bounded size, and draw the episodes."""
        n_bags = np.clip(_MAX_VALUES * len(source.y) // source.bags.X.size, *_BAG_COUNT_RANGE)
        parts: list[Array] = []
        bags, labels, columns = list(source.bags), [], []
        for sign, n_train in [(1, _N_POSITIVE), (-1, _N_NEGATIVE)]:
            chosen = rng.permutation(np.flatnonzero(source.y == sign))[:n_bags]
            indices = np.tile(len(parts) + np.arange(len(chosen)), (_N_EPISODES, 1))
            columns.append(rng.permuted(indices, axis=1)[:, : min(n_train, len(chosen) // 2)])
            parts += [rng.permutation(bags[index])[:_MAX_INSTANCES] for index in chosen]
            labels += [sign] * len(chosen)
        return cls(check_bags(parts), np.array(labels), np.hstack(columns))

    def error(self, metric: BagMetric) -> float:
        """Give the mean of 1 − AUC, on the bags that each episode does not train on.

        This is ``solve_exact`` for all the episodes in one batch. Calling that function for each
        gives the same errors, but doubles the time of a fit with 15 sources.
        """
        distances = metric.squared_distances(self.bags)[self.episodes]  # (episodes, train, bags)
        among_train = np.take_along_axis(distances, self.episodes[:, None], axis=2)
        rates = kernel_rate(among_train.mean(axis=(1, 2), keepdims=True))
        kernels, y = np.exp(-rates * among_train), self.y[self.episodes[0]]
        penalties = _EPISODE_ALPHA * kernel_variance(kernels.mean(axis=(1, 2), keepdims=True))
        inverse_weights = 1 + y * y.mean()  # they balance the classes
        systems = kernels + penalties * np.diag(inverse_weights)
        # With a free intercept, the coefficients must sum to zero.
        on_y, on_ones = np.linalg.solve(systems, np.column_stack([y, np.ones(len(y))])[None]).T
        coef = on_y - on_ones * on_y.sum(axis=0) / on_ones.sum(axis=0)
        scores = np.einsum("ie,eij->ej", coef, np.exp(-rates * distances)).round(9)
        tests = np.array([np.delete(np.arange(len(self.y)), train) for train in self.episodes])
        return float(1 - auc_along(self.y[tests] > 0, np.take_along_axis(scores, tests, 1)).mean())


class Chooser:
    """Compares kinds of transfer by their error on sources that they were not learnt from."""

    def __init__(self, sources: list[Source], gamma_scale: float, options: Options) -> None:
        self.sources, self.options = sources, options
        self.learner = MetricLearner(sources, gamma_scale)
        self._rng = np.random.default_rng(0)

    def choose_transform(self) -> Transfer:
        if not self._trials:
            return Transfer()
        error = cache(self._error)
        best = self.options.winner(self.options.transforms, error)
        widths = [replace(best, gamma=factor * best.gamma) for factor in self.options.gamma_factors]
        return self.options.winner(widths, error)

    def choose_classifier_weight(self, transfer: Transfer) -> float:
        """Try each source with the classifiers of the others."""
        if len(self.sources) == 1 or not self._trials:
            return 0.0
        # Sources may share bags, which makes their classifiers look better than they are. So the
        # classifiers are the default only if the chosen transform also uses the sources' labels.
        options = self.options if transfer.shrinkage < 1 else FEW
        greatest = max(options.classifier_weights)
        metric = self.learner.metric(replace(transfer, classifier_weight=greatest))

        def error(weight: float) -> float:
            assert metric.classifiers is not None
            errors = []
            for index, trial in self._trials.items():
                others = np.delete(metric.classifiers.weights, index, axis=1) * weight / greatest
                classifiers = replace(metric.classifiers, weights=others) if weight else None
                errors.append(trial.error(replace(metric, classifiers=classifiers)))
            return float(np.mean(errors)) + _TRANSFER_COST * (weight > 0)

        return options.winner(options.classifier_weights, error)

    def _error(self, transfer: Transfer) -> float:
        """Cross-validate over the sources: learn from some, and run the trials of the others."""
        errors = []
        for learner, trials in self._folds:
            errors += [trial.error(learner.metric(transfer)) for trial in trials]
        return float(np.mean(errors)) + _TRANSFER_COST * (transfer != Transfer())

    @cached_property
    def _trials(self) -> dict[int, Trial]:
        return {
            index: Trial.draw(source, self._rng)
            for index, source in enumerate(self.sources)
            if min(np.sum(source.y > 0), np.sum(source.y < 0)) >= _MIN_BAGS
        }

    @cached_property
    def _folds(self) -> list[tuple[MetricLearner, list[Trial]]]:
        """Pair trials with a learner that has not seen them. A single source is cut in two."""
        sources, trials = self.sources, self._trials
        if len(sources) == 1 and trials:
            whole, order = sources[0], np.argsort(sources[0].y, kind="stable")
            sources = [
                replace(whole, bags=whole.bags.take(half), y=whole.y[half])
                for half in (order[::2], order[1::2])
            ]
            trials = {index: Trial.draw(half, self._rng) for index, half in enumerate(sources)}
        folds = []
        for fold in range(min(_N_FOLDS, len(trials))):
            held = list(trials)[fold::_N_FOLDS]
            others = [source for index, source in enumerate(sources) if index not in held]
            learner = MetricLearner(others, self.learner.gamma_scale)
            folds.append((learner, [trials[index] for index in held]))
        return folds
