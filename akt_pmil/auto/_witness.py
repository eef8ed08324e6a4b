"""Views in which a bag's best instances decide, by a linear score of features or of landmarks.

Either class may be the one that has witnesses, so each model is fitted in both directions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from akt_pmil.auto._blocks import Matrix, map_all, map_bags, top_rows
from akt_pmil.auto._landmarks import Landmarks
from akt_pmil.auto._log_mean_exp import LogMeanExp, fit_log_mean_exp
from akt_pmil.auto._scaling import Scaling, mapped_times
from akt_pmil.auto._screening import Screening
from akt_pmil.auto._shortlist import MappedBags
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array

_SIGNS = np.array([[1], [-1]])  # of the two directions
_N_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class WitnessViews:
    """The mean of the folds' models, in each direction."""

    features: Scaling | Landmarks
    pooling: LogMeanExp
    coef: Array
    intercept: Array
    mean_target: Array

    _stored: ClassVar = {
        "features": Scaling | Landmarks,
        "pooling": LogMeanExp,
        "coef": "n_mapped n_folds 2 n_targets",
        "intercept": "n_folds 2 n_targets",
        "mean_target": "n_folds 2 n_targets",
    }

    def score_bags(self, bags: list[Matrix]) -> Array:
        return self.by_fold(self.features, bags).mean(axis=1)

    def score_instances(self, X: Matrix) -> Array:
        coef = self.coef.mean(axis=1)
        scores = mapped_times(self.features, X, coef.reshape(len(coef), -1))
        return _SIGNS * scores.reshape(-1, *coef.shape[1:])

    def by_fold(self, features: Callable[[Matrix], Matrix], bags: list[Matrix]) -> Array:
        coef = self.coef.reshape(len(self.coef), -1)
        parts = map_bags(lambda X: mapped_times(features, X, coef), bags)
        pooled = [self.pooling.pool(part, part.X, part.spread(1 / part.sizes))[0] for part in parts]
        margins = np.concatenate(pooled).reshape(-1, *self.intercept.shape) + self.intercept
        return _SIGNS * (self.pooling.predict(margins) - self.mean_target)


class _Problem(NamedTuple):
    """One target in one direction."""

    y: Array
    is_training: Array  # (n_bags, n_folds)

    @property
    def mean(self) -> Array:
        return self.y @ self.is_training / self.is_training.sum(axis=0)


def fit_witness(data: Training, kind: str, penalties: list[float]) -> FittedViews:
    """Fit on all instances, from zero, with each penalty starting from the one before."""
    scaling, problems = data.scaling(kind), _problems(data)
    pooling = LogMeanExp(6.0 if data.is_regression else 2.0, False, data.is_regression)
    bags, models = map_all(scaling, data.bags), []
    shares = bags.spread(1 / bags.sizes)
    for problem in problems:
        model = np.zeros((bags.X.shape[1] + 1, problem.is_training.shape[1]))
        for penalty in penalties:
            model = fit_log_mean_exp(bags, shares, *problem, pooling, penalty, model)
        models.append(model)
    views = _gather(scaling, pooling, models, problems, bags.X.dtype)
    return _hold_out(views, views.by_fold(scaling, data.bags), data, f"witness, {kind}")


def fit_rare_witness(
    data: Training,
    screening: Screening,
    features: str | Landmarks,
    penalty: float,
    sharpness: float,
) -> FittedViews:
    """Start from the screened witnesses. Each round lists the best instances, and fits on those.

    ``features`` is a kind of scaling, or the landmarks.
    """
    mapping: Scaling | Landmarks
    if isinstance(features, str):
        name, mapping = features, data.scaling(features)
        bags = MappedBags(mapping, data.bags)
    else:
        name, mapping = "landmarks", features
        bags = MappedBags(features.memberships, list(screening.projected))
    problems, pooling = (
        _problems(data),
        LogMeanExp(sharpness, data.has_big_bags, data.is_regression),
    )
    models = [_first_guess(bags, screening, problem) for problem in problems]
    is_listed = np.zeros((len(problems), data.sizes.sum()), bool)
    count = int(np.clip(1000 // len(data.bags), 1, 12))
    for round_number in range(_N_ROUNDS):
        scores = bags.scores(np.column_stack([model[:-1].mean(axis=1) for model in models]))
        for index, (problem, model) in enumerate(zip(problems, models, strict=True)):
            is_listed[index] |= top_rows(bags.layout, scores[:, index], count)
            listed, shares = bags.shortlist(is_listed[index])
            if round_number == 0:
                model[-1] = -pooling.pool(listed, listed.X @ model[:-1], shares)[0].mean(axis=0)
            model[:] = fit_log_mean_exp(listed, shares, *problem, pooling, penalty, model)
    views = _gather(mapping, pooling, models, problems, bags.sums.dtype)
    return _hold_out(views, views.by_fold(bags.features, bags.bags), data, f"rare witness, {name}")


def _problems(data: Training) -> list[_Problem]:
    """List every target, and then every target reversed."""
    folds = [data.folds(y) for y in data.Y.T]
    masks = [own[:, None] != np.arange(own.max() + 1) for own in folds]
    targets = [*data.Y.T, *(-data.Y if data.is_regression else 1 - data.Y).T]
    return [_Problem(*pair) for pair in zip(targets, 2 * masks, strict=True)]


def _first_guess(bags: MappedBags, screening: Screening, problem: _Problem) -> Array:
    centred = (problem.y[:, None] - problem.mean) * problem.is_training
    by_fold = zip(screening.witnesses(centred).T, centred.clip(0).T, strict=True)
    coef = np.column_stack([bags.direction(rows, weights) for rows, weights in by_fold])
    return np.vstack([coef, np.zeros(coef.shape[1])])


def _gather(
    features: Scaling | Landmarks,
    pooling: LogMeanExp,
    models: list[Array],
    problems: list[_Problem],
    dtype: np.dtype,
) -> WitnessViews:
    stacked = np.stack(models, axis=-1).reshape(*models[0].shape, 2, -1)
    means = np.stack([problem.mean for problem in problems], axis=-1).reshape(stacked.shape[1:])
    return WitnessViews(features, pooling, stacked[:-1].astype(dtype), stacked[-1].copy(), means)


def _hold_out(views: WitnessViews, by_fold: Array, data: Training, name: str) -> FittedViews:
    """Give each bag the scores of the fold that left it out."""
    folds = np.column_stack([data.folds(y) for y in data.Y.T])
    held_out = np.take_along_axis(by_fold, folds[:, None, None], axis=1)[:, 0]
    return FittedViews(views, [name, f"{name}, reversed"], held_out)
