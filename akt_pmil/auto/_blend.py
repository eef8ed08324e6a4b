"""Weighing views by their held-out scores, into one model of bags and of instances.

Throughout, ``scores`` has a row for each bag and a column for each view, and ``bag_weights`` is
``Training.bag_weights``.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, softmax
from scipy.stats import rankdata

from akt_pmil.auto._blocks import BagList, Matrix, map_rows
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags
from akt_pmil.solvers import fit_sigmoid

Term = tuple[Any, Array]  # a model, and a coefficient for each of its views and targets

_EVIDENCE_FACTOR, _STACKING_PENALTY = 1.5, 400.0  # chosen by a search (see benchmarks/design)
# The rest were set by hand.
_NEGLIGIBLE = 0.005  # is subtracted from every weight, so that the least useful views are dropped
_LEAST_SLOPE = 0.01  # keeps the ranking of the bags even if no view predicts the labels
_SLOPE_SD = 3.0  # of the sigmoid's prior, which steadies small sets
_LEAST_SCALE = 0.03  # times the target's deviation: a view that hardly varies is not magnified
# A view joins the heat map above the first t statistic, and may be reversed above the second.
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
            alone = self.score_bags(Bags(X, np.arange(len(scores) + 1)))
            scores = np.where(has_term, scores, alone)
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


def weigh(
    held_out: Array, y: Array, bag_weights: Array, folds: Array, is_regression: bool
) -> tuple[Array, Array, float]:
    """Return the views' weights, and the coefficients and intercept of their calibrated sum.

    That sum is a log-odds, or a standardised target.
    """
    mean, scale = held_out.mean(axis=0), _scales(held_out, y)
    Z = (held_out - mean) / scale
    # Compare a classifier's views by rank: correlation would favour those squashed to 0-1.
    judged = Z if is_regression else _ranks(Z)
    weights = _weights(judged, y, bag_weights, is_regression)
    # Choosing weights overfits the held-out scores, so calibrate on a second, nested
    # cross-validation: each fold is scored with weights that were chosen without it.
    nested = np.empty(len(y))
    for fold in np.unique(folds):
        rest = folds != fold
        nested[~rest] = Z[~rest] @ _weights(judged[rest], y[rest], bag_weights[rest], is_regression)
    if is_regression:
        slope, intercept = max(nested @ y / (nested @ nested + 1e-12), _LEAST_SLOPE), 0.0
    else:
        slope, intercept = fit_sigmoid(y > 0, nested.round(6), _LEAST_SLOPE, _SLOPE_SD)
    coef = slope * weights / scale
    return weights, coef, intercept - coef @ mean


def correlations(scores: Array, y: Array, bag_weights: Array) -> Array:
    """Return each column's correlation with y, which is never quite ±1."""
    shares = bag_weights / bag_weights.sum()
    scores, y = scores - shares @ scores, y - shares @ y
    deviations = np.sqrt((shares @ scores**2) * (shares @ y**2))
    return (1 - 1e-9) * ((shares * y) @ scores) / (deviations + 1e-9)


def _ranks(Z: Array) -> Array:
    """Replace each column by its ranks, with the same deviation."""
    ranks = rankdata(Z.round(6), axis=0) - (len(Z) + 1) / 2
    return ranks * Z.std(axis=0) / (ranks.std(axis=0) + 1e-9)


def _weights(Z: Array, y: Array, bag_weights: Array, is_regression: bool) -> Array:
    """Mix a softmax of the views' evidence, which favours the best view, with stacking."""
    unexplained = _unexplained(Z, y, bag_weights)
    # A view's evidence is −1.5 √n log(1 − r²), for its correlation r with y.
    by_evidence = softmax(-_EVIDENCE_FACTOR * np.sqrt(bag_weights.sum()) * np.log(unexplained))
    least = unexplained.min()
    # Penalise the stacking less when the best view already fits well.
    stacked = _stack(Z, y, bag_weights, _STACKING_PENALTY * least**2)
    stacked = stacked / stacked.sum() if stacked.sum() > 1e-9 else by_evidence
    share = 0.5
    if is_regression:  # stack if it fits better than the best view, by Akaike's criterion
        gain = np.log(least / _unexplained(Z @ stacked[:, None], y, bag_weights)[0])
        share = expit(bag_weights.sum() / 2 * gain - np.count_nonzero(stacked))
    weights = (share * stacked + (1 - share) * by_evidence - _NEGLIGIBLE).clip(0)
    return weights / weights.sum()


def _stack(Z: Array, y: Array, bag_weights: Array, penalty: float) -> Array:
    """Solve ridge regression with coefficients that may not be negative."""
    n_views, shares, root = Z.shape[1], bag_weights / bag_weights.sum(), np.sqrt(bag_weights)
    system = np.vstack([root[:, None] * (Z - shares @ Z), np.sqrt(penalty) * np.eye(n_views)])
    target = np.append(root * (y - shares @ y) / (y.std() or 1), np.zeros(n_views))
    return nnls(system, target, maxiter=100 * n_views)[0]


def _unexplained(scores: Array, y: Array, bag_weights: Array) -> Array:
    """Return 1 − r², or 1 where the correlation r is negative."""
    shrinkage = scores.std(axis=0) / _scales(scores, y)  # below 1 if a view hardly varies
    return 1 - (shrinkage * correlations(scores, y, bag_weights)).clip(0) ** 2


def _scales(scores: Array, y: Array) -> Array:
    return np.maximum(scores.std(axis=0), _LEAST_SCALE * (y.std() or 1))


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
