"""Views in which a bag's best instances decide, by a linear score of features or of landmarks.

A witness is an instance that gives its bag the label. Either class may be the one that has
witnesses, so each view is fitted in both directions.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from akt_pmil.auto._blocks import BagList, Matrix, bag_means, map_all, map_bags, stack, top_rows
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto.views._landmarks import Landmarks
from akt_pmil.auto.views._screening import Screening
from akt_pmil.bags import Array, Bags

Settings = tuple[float, list[float]]  # the soft maximum's sharpness, and the penalty of each round

_SIGNS = np.array([[1], [-1]])  # for the model of y, and for the one with the classes swapped
# These limits bound the time. They were set by hand.
_SHORTLIST, _MOST_LISTED = 600, 12  # instances that a model lists in a round: in all, and in a bag
_FIRST_SAMPLE = 4000  # instances
_N_STEPS, _N_STEPS_IN_REGRESSION, _MEMORY = 20, 50, 6  # of L-BFGS; set by hand
_FIRST_STEP = 0.25  # a short first step keeps a model near its starting point; set by hand
_column_dots = partial(np.einsum, "im,im->m")


@dataclass(frozen=True, eq=False)
class LogMeanExp:
    """The bag's score ``log(Σ_j shares_j exp(sharpness s_j)) / sharpness``, and its loss.

    If ``is_relative``, the bag's mean score is subtracted, so a shift of the whole bag has no
    effect. The loss is squared if ``is_regression``, and otherwise logistic.
    """

    sharpness: float
    is_relative: bool
    is_regression: bool

    def pool(self, bags: Bags, scores: Array, log_shares: Array) -> tuple[Array, Array]:
        """Return the log-mean-exp of each column, and its derivatives in the instances' scores."""
        attention = self.sharpness * scores + log_shares
        top = bags.max(attention)
        attention -= bags.spread(top)
        np.exp(np.maximum(attention, -40, out=attention), out=attention)  # subnormals are slow
        total = bags.sum(attention)
        attention /= bags.spread(total)
        return (top + np.log(total)) / self.sharpness, attention

    def predict(self, margins: Array) -> Array:
        return margins if self.is_regression else expit(margins)

    def fit(
        self, bags: Bags, log_shares: Array, Y: Array, weights: Array, penalty: float, start: Array
    ) -> Array:
        """Lower ``Σ_bags weight · loss + penalty ‖w‖² / 2`` from ``start``, for several models.

        Each model has its own column of ``log_shares``, ``Y``, ``weights`` and ``start``, where it
        is w and then the intercept. The last row of each bag must be that bag's mean instance.
        """
        X, last = bags.X, bags.offsets[1:] - 1
        transposed = X.T
        # L-BFGS works on centred features, in units in which the curvature is roughly 1. That of
        # the logistic loss in the intercept is n / 4; the estimate for w was set by hand.
        centre = X[last].mean(axis=0) * (not self.is_relative)
        curvature = penalty + 0.01 * len(Y) / min(X.shape[1], 100)
        units = np.append(np.full(X.shape[1], curvature), len(Y) / 4)[:, None] ** -0.5

        def to_models(variables: Array) -> Array:
            models = variables * units
            models[-1] -= centre @ models[:-1]
            return models

        def objective(variables: Array) -> tuple[Array, Array]:
            models = to_models(variables)
            coef = models[:-1]
            scores = X @ coef.astype(X.dtype)
            pooled, attention = self.pool(bags, scores, log_shares)
            if self.is_relative:
                pooled -= scores[last]
                attention[last] -= 1
            margins = pooled + models[-1]
            if self.is_regression:
                losses = (margins - Y) ** 2 / 2
            else:
                losses = np.logaddexp(0, margins) - Y * margins
            values = _column_dots(weights, losses) + penalty * _column_dots(coef, coef) / 2
            errors = weights * (self.predict(margins) - Y)  # the derivative of either loss
            total = errors.sum(axis=0)
            attention *= bags.spread(errors.astype(X.dtype))
            gradient = transposed @ attention + penalty * coef - np.outer(centre, total)
            return values, np.vstack([gradient, total]) * units

        first = np.vstack([start[:-1], start[-1] + centre @ start[:-1]]) / units
        n_steps = _N_STEPS_IN_REGRESSION if self.is_regression else _N_STEPS
        return to_models(_descend(objective, first, n_steps))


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
        return cls(scaling, data.bags, stack(list(map(bag_means, map_bags(scaling, data.bags)))))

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
    data: Training, name: str, inputs: Inputs, settings: Settings, screening: Screening | None
) -> FittedViews:
    """Fit a model for each fold, direction and target, in a round for each of the penalties.

    A round fits on a shortlist of instances. The first list is of the witnesses that ``screening``
    suggests or, without it, an even sample. Later, each model adds its best instances in each bag.
    """
    sharpness, penalties = settings
    pooling = LogMeanExp(sharpness, screening is not None, data.is_regression)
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
            model[:] = pooling.fit(listed, log_shares, y, weight, penalty, model)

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


def _descend(objective: Callable[[Array], tuple[Array, Array]], x: Array, n_steps: int) -> Array:
    """Take a fixed number of L-BFGS steps, for each column of x separately.

    SciPy's would give all columns one step length, and so let the labels of one fold move the
    model that holds that fold out. The problem is not convex, and need not be solved exactly:
    the held-out bags judge the result as it is.
    """
    value, gradient = objective(x)
    scale = _FIRST_STEP / np.sqrt(1 + _column_dots(gradient, gradient))
    length = np.ones(x.shape[1])
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=_MEMORY)
    for _ in range(n_steps):
        # The two-loop recursion multiplies the gradient by an estimate of the inverse Hessian.
        direction, alphas = gradient.copy(), []
        for step, change, rho in reversed(history):
            alphas.append(rho * _column_dots(step, direction))
            direction -= alphas[-1] * change
        direction *= scale
        for step, change, rho in history:
            direction += (alphas.pop() - rho * _column_dots(change, direction)) * step

        step = -length * direction
        new_value, new_gradient = objective(x + step)
        change = new_gradient - gradient
        curvature, squared_change = _column_dots(step, change), _column_dots(change, change)
        is_convex = curvature > 1e-10  # otherwise the step says nothing usable about the Hessian
        history.append((step, change, is_convex / np.maximum(curvature, 1e-10)))
        is_lower = new_value < value
        scale = np.where(is_convex, curvature / (squared_change + 1e-30), (1 + is_lower) * scale)

        # A column whose value rose stays where it was, and next tries a shorter step.
        x, gradient = x + is_lower * step, np.where(is_lower, new_gradient, gradient)
        value, length = np.minimum(value, new_value), np.where(is_lower, 1, length / 2)
    return x
