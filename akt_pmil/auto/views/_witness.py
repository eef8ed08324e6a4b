"""Views in which a bag's best instances decide, by a linear score of features or of landmarks.

A witness is an instance that gives its bag the label. Either class may be the one that has
witnesses, so each view is fitted in both directions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from akt_pmil.auto._blocks import BagList, Matrix, bag_means, map_all, map_bags, stack, top_rows
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto.views._landmarks import Landmarks
from akt_pmil.auto.views._log_mean_exp import LogMeanExp, fit_log_mean_exp
from akt_pmil.auto.views._screening import Screening
from akt_pmil.bags import Array, Bags

_SIGNS = np.array([[1], [-1]])  # for the model of y, and for the one with the classes swapped
# These limits bound the time. They were set by hand.
_SHORTLIST, _MOST_LISTED = 600, 12  # instances that a model lists in a round: in all, and in a bag
_FIRST_SAMPLE = 4000  # instances


@dataclass(frozen=True, eq=False)
class WitnessViews:
    """The mean of the folds' models, in each direction."""

    features: Scaling | Landmarks
    pooling: LogMeanExp
    coef: Array
    intercept: Array
    mean_target: Array

    def score_bags(self, bags: BagList) -> Array:
        coef = self.coef.reshape(len(self.coef), -1)
        parts = map_bags(lambda X: _times(self.features, X, coef), bags)
        return np.concatenate([self.pool(part) for part in parts]).mean(axis=1)

    def score_instances(self, X: Matrix) -> Array:
        coef = self.coef.mean(axis=1)
        scores = _times(self.features, X, coef.reshape(len(coef), -1))
        return _SIGNS * scores.reshape(-1, *coef.shape[1:])

    def pool(self, scores: Bags) -> Array:
        """Turn instances' scores, with a column for each model, into (n_bags, n_folds, 2, ...)."""
        log_shares = -scores.spread(np.log(scores.sizes))[:, None]
        pooled = self.pooling.pool(scores, scores.X, log_shares)[0]
        if self.pooling.is_relative:
            pooled -= bag_means(scores)
        margins = pooled.reshape(-1, *self.intercept.shape) + self.intercept
        return _SIGNS * (self.pooling.predict(margins) - self.mean_target)


class Inputs:
    """The features of the training instances, which are computed a block at a time when needed.

    ``transform(bags[i])`` gives the ``features`` of bag i, and ``means[i]`` is their mean.
    """

    def __init__(self, features: Scaling | Landmarks, bags: list[Matrix], means: Matrix) -> None:
        self.features, self.bags, self.means = features, bags, means
        # For landmarks, the bags are given as their principal components.
        self.transform = features.memberships if isinstance(features, Landmarks) else features
        sizes = [bag.shape[0] for bag in bags]
        self.layout = Bags.from_sizes(np.empty((sum(sizes), 0)), sizes)
        self.owners = self.layout.spread(np.arange(len(bags)))

    @classmethod
    def scaled(cls, data: Training, scaling: Scaling) -> "Inputs":
        if not data.is_sparse:  # the scaling is then linear
            return cls(scaling, data.bags, scaling(data.summary[:, 2]))
        return cls(
            scaling,
            data.bags,
            stack(list(map(bag_means, map_bags(scaling, data.bags)))),
        )

    def scores(self, coef: Array) -> Array:
        """Return every instance's score under each model; ``coef`` has a row for each feature."""
        flat = coef.reshape(len(coef), -1).astype(self.means.dtype)
        scores = map_all(lambda X: _times(self.transform, X, flat), self.bags)
        return scores.X.reshape(-1, *coef.shape[1:])

    def shortlist(self, is_listed: Array) -> tuple[Bags, Array]:
        """Return reduced bags, and the log of each row's share of its bag under each model.

        A reduced bag holds the listed instances, and then the bag's mean, with the share of all
        the instances left out. An instance has no share in the models that did not list it, so
        that no labels leak between folds.
        """
        rows, sizes = np.flatnonzero(is_listed.any(axis=1)), self.layout.sizes
        owners = self.owners[rows]
        kept = Bags.from_sizes(
            rows - self.layout.offsets[owners], np.bincount(owners, None, len(sizes))
        )
        instances = stack([bag[own] for bag, own in zip(self.bags, kept, strict=True)])
        order = np.argsort(np.append(owners, np.arange(len(sizes))), kind="stable")
        X = stack([map_all(self.transform, [instances]).X, self.means])[order]
        listed = Bags.from_sizes(X, kept.sizes + 1)
        counts = np.vstack([is_listed[rows], np.zeros((len(sizes), is_listed.shape[1]))])[order]
        counts[listed.offsets[1:] - 1] = sizes[:, None] - listed.sum(counts)
        with np.errstate(divide="ignore"):
            return listed, np.log(counts / listed.spread(sizes)[:, None]).astype(X.dtype)


def fit_witness(
    data: Training,
    name: str,
    inputs: Inputs,
    pooling: LogMeanExp,
    penalties: list[float],
    screening: Screening | None = None,
) -> FittedViews:
    """Fit a model for each fold, direction and target, in a round for each of the penalties.

    A round fits on a shortlist of instances. The first list is of the witnesses that ``screening``
    suggests or, without it, an even sample. Later, each model adds its best instances in each bag.
    """
    folds = np.column_stack([data.folds(y) for y in data.Y.T])
    n_folds, n_instances = folds.max() + 1, len(inputs.owners)
    # The axes are bags, models and targets. The models go fold 0, fold 0 reversed, fold 1, etc.
    Y = np.tile(np.stack([data.Y, -data.Y if data.is_regression else 1 - data.Y], 1), (n_folds, 1))
    is_training = folds[:, None] != np.arange(n_folds).repeat(2)[:, None]
    weights = data.bag_weights[:, None, None] * is_training
    mean_target = np.average(Y, axis=0, weights=weights)

    models = np.zeros((inputs.means.shape[1] + 1, *Y.shape[1:]))  # the last row is the intercept
    is_listed = np.zeros((n_instances, *Y.shape[1:]), bool)
    count = int(np.clip(_SHORTLIST // len(Y), 1, _MOST_LISTED))
    # The first guess is how the listed instances differ from their bags, so not all may be listed.
    first_count = int(np.clip(data.sizes.max() // 2, 1, count))
    for number, penalty in enumerate(penalties):
        if number > 0:
            scores = inputs.scores(models[:-1]).reshape(n_instances, -1)
            is_listed |= top_rows(inputs.layout, scores, count).reshape(is_listed.shape)
        for target in range(Y.shape[2]):
            y, weight, model, own_list = (x[..., target] for x in (Y, weights, models, is_listed))
            if number == 0 and screening:
                centred = weight * (y - mean_target[:, target])
                own_list[:] = top_rows(inputs.layout, screening.scores(centred), first_count)
            elif number == 0:  # a new array, so that the sample serves this round only
                own_list = np.zeros_like(own_list)
                own_list[:: n_instances // _FIRST_SAMPLE + 1] = True
            listed, log_shares = inputs.shortlist(own_list)
            if number == 0 and screening:
                model[:] = _first_guess(listed, log_shares, centred.clip(0), pooling)
            model[:] = fit_log_mean_exp(listed, log_shares, y, weight, pooling, penalty, model)

    models = models.reshape(len(models), n_folds, 2, -1)
    coef, intercept = models[:-1].astype(inputs.means.dtype), models[-1].copy()
    mean_target = mean_target.reshape(intercept.shape)
    views = WitnessViews(inputs.features, pooling, coef, intercept, mean_target)
    scores, offsets = inputs.scores(coef), inputs.layout.offsets
    parts = Bags(scores.reshape(n_instances, -1), offsets).blocks(4096)
    held_out = _own_fold(np.concatenate([views.pool(part) for _, part in parts]), folds)
    instances = Bags(_SIGNS * _own_fold(scores, folds[inputs.owners]), offsets)
    return FittedViews(views, [name, f"{name}, reversed"], held_out, instances)


def _first_guess(listed: Bags, log_shares: Array, weights: Array, pooling: LogMeanExp) -> Array:
    """Start each w at the sum, over positive bags, of listed instances minus their bag's mean."""
    last, is_listed = listed.offsets[1:] - 1, np.isfinite(log_shares)
    members = is_listed * listed.spread(weights)
    members[last] = 0
    members[last] = -listed.sum(members)
    coef = listed.X.T @ members
    # Choose the length at which a bag's best instance scores about 2 more than its mean.
    scores = listed.X @ coef
    scores -= listed.spread(scores[last])
    factor = 2 / (listed.max(scores * is_listed).mean(axis=0) + 1e-6)
    return np.vstack([factor * coef, -pooling.pool(listed, factor * scores, log_shares)[0].mean(0)])


def _own_fold(by_fold: Array, folds: Array) -> Array:
    """Give each row the scores of the fold's model that held it out."""
    return np.take_along_axis(by_fold, folds[:, None, None], axis=1)[:, 0]


def _times(transform: Callable[[Matrix], Matrix], X: Matrix, coef: Array) -> Array:
    """Return ``transform(X) @ coef``."""
    return transform.times(X, coef) if isinstance(transform, Scaling) else transform(X) @ coef
