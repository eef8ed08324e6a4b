"""The fitted views that earned a weight, as one model of bags and of instances."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from akt_pmil.auto._blocks import BagList, Matrix, Singletons, map_rows
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto._weights import correlations, weigh
from akt_pmil.bags import Array, Bags

Term = tuple[Any, Array]  # a model, and a coefficient for each of its views and targets

# A view is used above the first t statistic, and may be reversed above the second; set by hand.
_LIKELY, _CLEAR = 2.0, 4.0
# The trees' weight is (their t / the views' t) ** _POWER − 1, where the views' t counts as at least
# _T_TO_BEAT. Both were chosen on the tasks of benchmarks/design.
_T_TO_BEAT, _POWER = 3.0, 4


@dataclass(frozen=True, eq=False)
class Blend:
    n_features: int
    intercept: Array
    bag_terms: list[Term]
    instance_terms: list[Term] | None  # None for a saved model whose heat map may be inverted

    def score_bags(self, bags: BagList) -> Array:
        terms = [_weighted(model.score_bags(bags), coef) for model, coef in self.bag_terms]
        return self.intercept + np.sum(terms, axis=0)

    def score_instances(self, X: Matrix) -> Array:
        if self.instance_terms is None:
            raise ValueError(
                "akt-pmil 0.1 fitted this model on large data, so its instance scores may be "
                "inverted: refit it. Its scores of bags are right"
            )
        n_targets = len(self.intercept)
        scores, has_term = np.zeros((X.shape[0], n_targets)), np.zeros(n_targets, bool)
        for model, coef in self.instance_terms:
            scores += _weighted(map_rows(model.score_instances, X), coef)
            has_term |= coef.any(axis=0)
        if not has_term.all():
            which = f" for columns {np.flatnonzero(~has_term).tolist()}" if has_term.any() else ""
            warnings.warn(
                f"no view of AutoMIL supports a heat map{which}: none that scores instances could "
                "tell held-out bags apart. Each instance is scored as a bag of one instead, which "
                "may say nothing about where the evidence lies",
                stacklevel=3,
            )
            scores[:, ~has_term] = self.score_bags(Singletons(X))[:, ~has_term]
        return scores


def fit_blend(
    data: Training, views: list[FittedViews], trees: FittedViews | None
) -> tuple[Blend, dict[str, float]]:
    """Return the blend, and each view's mean weight over the targets, from the greatest down.

    ``trees`` are the instance trees for the heat map, which need not be among the views.
    """
    by_target = np.hstack([view.held_out for view in views]).transpose(2, 0, 1)
    weighings = [
        weigh(held_out, y, data.bag_weights, data.folds(y), data.is_regression)
        for held_out, y in zip(np.ascontiguousarray(by_target), data.Y.T, strict=True)
    ]
    weights, coef, intercept = (np.stack(field, axis=-1) for field in zip(*weighings, strict=True))
    parts = np.split(coef, np.cumsum([len(view.names) for view in views])[:-1])
    bag_terms = [(view.model, part.copy()) for view, part in zip(views, parts, strict=True)]
    bag_terms, instance_terms = (
        [(model, part) for model, part in terms if part.any()]
        for terms in (bag_terms, _weigh_heat_map(data, views, trees))
    )
    blend = Blend(data.bags[0].shape[1], intercept, bag_terms, instance_terms)
    names, means = [name for view in views for name in view.names], weights.mean(axis=1)
    return blend, {names[index]: float(means[index]) for index in np.argsort(-means, kind="stable")}


def _weighted(scores: Array, coef: Array) -> Array:
    """Sum the views' scores of some bags or instances, for each target."""
    return np.einsum("ivt,vt->it", scores, coef)


def _weigh_heat_map(
    data: Training, views: list[FittedViews], trees: FittedViews | None
) -> list[Term]:
    """Return the terms that score instances: the views', and the trees'.

    The trees gave each instance its bag's label, so they find common witnesses and miss rare ones.
    They join in if their mean in a held-out bag predicts its label better than the views' mean.
    """
    terms, scores = _weigh_views(data, [view for view in views if view is not trees])
    if trees is None or trees.instances is None:
        return terms
    means = np.stack([scores.mean(scores.X), trees.held_out[:, 0]], axis=1)
    t_views, t_trees = _t_statistics(data, means)
    weight = np.maximum(t_trees / np.maximum(t_views, _T_TO_BEAT), 1) ** _POWER - 1
    has_view = scores.X.any(axis=0)  # if not, the trees are judged like a view, and stand alone
    deviation = np.where(has_view, weight * scores.X.std(axis=0), t_trees > _LIKELY)
    coef = np.zeros(trees.held_out.shape[1:])
    coef[0] = deviation / (trees.instances.X[:, 0].std(axis=0) + 1e-9)
    return [*terms, (trees.model, coef)]


def _weigh_views(data: Training, views: list[FittedViews]) -> tuple[list[Term], Bags]:
    """Return a term for each view that scores instances, and their sum on held-out instances.

    A view's weight is the square of its t statistic. That spreads the weight more evenly than for
    bags, where finding one witness is enough: different views find different witnesses.
    """
    terms, n_targets = [], data.Y.shape[1]
    scores, total = np.zeros((data.sizes.sum(), n_targets)), np.zeros(n_targets)
    for view in views:
        if view.instances is not None:
            signs = _signs(*(_t_statistics(data, x) for x in _mean_and_skew(view.instances)))
            t = _t_statistics(data, view.held_out)
            weights = np.where((signs != 0) & (t > _LIKELY), t**2, 0)
            coef = signs * weights / (view.instances.X.std(axis=0) + 1e-3)
            terms.append((view.model, coef))
            scores += _weighted(view.instances.X, coef)
            total += weights.sum(axis=0)
    total = np.maximum(total, 1)  # it is 0 if no view passed
    terms = [(model, coef / total) for model, coef in terms]
    return terms, Bags.from_sizes(scores / total, data.sizes)


def _signs(t_mean: Array, t_skew: Array) -> Array:
    """Say which way each view's instance scores point: 1, −1, or 0 if the bags do not tell.

    A view can rank bags well with instance scores of the wrong sign, as when most of a positive bag
    is witnesses. The right sign gives positive bags a higher mean score or, if the witnesses are
    too few to move the mean, a longer upper tail. The mean decides if it is clear, and else the
    tail. If neither is, the view keeps its sign, provided that one agrees and neither disagrees.
    """
    is_likely = (np.maximum(t_mean, t_skew) > _LIKELY) & (np.minimum(t_mean, t_skew) > -_LIKELY)
    is_clear = [np.abs(t_mean) > _CLEAR, np.abs(t_skew) > _CLEAR]
    return np.select(is_clear, [np.sign(t_mean), np.sign(t_skew)], is_likely)


def _mean_and_skew(scores: Bags) -> tuple[Array, Array]:
    """Return each bag's mean score, and by how much its upper tail is longer than its lower."""
    mean = scores.mean(scores.X)
    skew = scores.max(scores.X) - scores.max(-scores.X) - 2 * mean
    # A larger bag has longer tails by chance, so regress the log of its size out.
    size = np.log(scores.sizes) - np.log(scores.sizes).mean()
    slopes = np.tensordot(size, skew, 1) / (size @ size + 1e-9)
    return mean, skew - size[:, None, None] * slopes


def _t_statistics(data: Training, scores: Array) -> Array:
    """Return Student's t for each view's correlation with each target, over the bags."""
    weights = data.bag_weights
    r = np.column_stack([correlations(scores[..., k], y, weights) for k, y in enumerate(data.Y.T)])
    return r * np.sqrt(max(weights.sum() - 2, 0) / (1 - r**2))
