"""Schroff's re-ranker: an SVM on noisy labels that tunes itself for precision at the top."""

from collections.abc import Iterator
from itertools import product
from numbers import Integral
from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.model_selection import StratifiedKFold

from akt_pmil import _parameters as param
from akt_pmil._base import BagClassifier, balanced_cut
from akt_pmil._sklearn import Interval
from akt_pmil._system import check_matrix_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import MAX_WHOLE_KERNEL, InstanceFunction, KernelRows, rbf, resolve_gamma
from akt_pmil.solvers import solve_smo

_GRIDS = ("gamma_scales", "Cs", "cost_ratios")
_RECALL = 0.15  # at which the authors measure precision
_TOL = 1e-2  # of the relative duality gap, in cross-validation


@param.estimator_class
class SchroffRanker(BagClassifier):
    """The visual re-ranker of Schroff, Criminisi and Zisserman (2011).

    This is a reconstruction from the authors' slides and from memory. Every instance takes its
    bag's label, as search results take their query's, and an RBF SVM minimises ::

        ½‖w‖² + C₊ Σ_positive [1 − f(x)]+ + C₋ Σ_negative [1 + f(x)]+

    Cross-validation on those noisy labels chooses the kernel's width, C₊ and C₋ for the mean
    precision at 15% recall; the AUC breaks ties. Pass single images as bags of one. An instance
    scores ``f − threshold_``, and a bag as its best instance.

    Parameters
    ----------
    Cs : sequence of float, default=(0.1, 1, 10, 100)
        The values of C₋ to try.
    cost_ratios : sequence of float, default=(0.1, 0.3, 1, 3, 10)
        The values of C₊/C₋ to try.
    gamma_scales : sequence of float, default=(0.25, 1, 4)
        The values of γA to try, where the kernel is ``exp(−γ ‖x − z‖²)`` and A is the mean squared
        distance between training instances.
    cv : int, default=10
        The number of folds, or the smaller class's number of bags if that is less. Bags stay
        whole, unless a class has only one.
    random_state : int or RandomState, optional
        Draws the folds.
    $positive

    Attributes
    ----------
    gamma_scale_ : float
        The chosen γA.
    C_ : float
        The chosen C₋.
    cost_ratio_ : float
        The chosen C₊/C₋.
    cv_precision_ : ndarray of shape (n_gamma_scales, n_Cs, n_cost_ratios)
        The cross-validated precision of every choice; zero where there was nothing to validate.
    dual_coef_ : ndarray of shape (n_instances,)
        The weight of each training instance in f.
    threshold_ : float
        The cut with the best balanced accuracy on the training bags.

    Examples
    --------
    >>> images = [[[4.0]], [[5.0]], [[6.0]], [[0.0]], [[1.0]], [[-1.0]]]
    >>> SchroffRanker(random_state=0).fit(images, [1, 1, 1, 0, 0, 0]).predict([[[4.5]], [[0.3]]])
    array([1, 0])
    """

    Cs: Annotated[Any, "array-like"] = (0.1, 1, 10, 100)
    cost_ratios: Annotated[Any, "array-like"] = (0.1, 0.3, 1, 3, 10)
    gamma_scales: Annotated[Any, "array-like"] = (0.25, 1, 4)
    cv: Annotated[int, Interval(Integral, 2, None, closed="left")] = 10
    random_state: param.Seed = None

    _stored: ClassVar = [
        "_function_",
        "gamma_scale_",
        "C_",
        "cost_ratio_",
        "cv_precision_",
        "dual_coef_",
        "threshold_",
    ]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        grids = [np.asarray(getattr(self, name), float) for name in _GRIDS]
        for name, grid in zip(_GRIDS, grids, strict=True):
            if grid.ndim != 1 or not len(grid) or not (np.isfinite(grid) & (grid > 0)).all():
                raise ValueError(f"{name} must hold one or more positive numbers")
        X, signs = bags.X, bags.spread(y)
        remedy = "Use fewer instances, or SILSVM with n_components and class_weight."
        check_matrix_fits("kernel matrix", (len(X), len(X)), remedy, n_copies=1)
        gammas = resolve_gamma("mean", X) * grids[0]
        costs = np.array([np.where(signs > 0, C * ratio, C) for C, ratio in product(*grids[1:])])
        folds = self._folds(bags, y) if len(gammas) * len(costs) > 1 else []
        metrics = np.zeros((2, len(gammas), len(costs)))
        for index, gamma in enumerate(gammas if folds else []):
            held_out = zip(_held_out_scores(X, gamma, signs, costs, folds), folds, strict=True)
            by_fold = [_precision_and_auc(scores, signs[test] > 0) for scores, test in held_out]
            metrics[:, index] = np.mean(by_fold, axis=0)
        precision, auc = metrics.round(10).reshape(2, -1)
        self.cv_precision_ = precision.reshape([len(grid) for grid in grids])
        best = np.unravel_index(np.lexsort([-auc, -precision])[0], self.cv_precision_.shape)
        self.gamma_scale_, self.C_, self.cost_ratio_ = (
            float(grid[index]) for grid, index in zip(grids, best, strict=True)
        )

        gamma = float(gammas[best[0]])
        chosen_costs = self.C_ * np.where(signs > 0, self.cost_ratio_, 1)
        result = solve_smo(rbf(X, X, gamma), signs, chosen_costs)
        self.dual_coef_ = result.coef
        self.threshold_ = balanced_cut(bags.max(result.scores), y, weights)
        function = InstanceFunction(result.coef, result.intercept - self.threshold_, X, gamma)
        self._function_ = function.on_support()

    def _folds(self, bags: Bags, y: Array) -> list[Array]:
        """Return a mask of the held-out instances for each fold."""
        if min((y > 0).sum(), (y < 0).sum()) == 1:
            bags, y = Bags.singletons(bags.X), bags.spread(y)
        n_folds = min(self.cv, (y > 0).sum(), (y < 0).sum())
        if n_folds == 1:
            return []
        splits = StratifiedKFold(n_folds, shuffle=True, random_state=self.random_state).split(y, y)
        return [bags.spread(np.bincount(test, minlength=len(y)) > 0) for _, test in splits]

    def _score_instances(self, X: Array) -> Array:
        return self._function_(X)


def _held_out_scores(
    X: Array, gamma: float, signs: Array, costs: Array, folds: list[Array]
) -> Iterator[Array]:
    """Yield each fold's held-out scores, with a row for each row of ``costs``.

    All folds share one kernel matrix: an instance is held out by giving it a cost of zero.
    """
    gram = KernelRows(X, gamma) if len(X) > MAX_WHOLE_KERNEL else rbf(X, X, gamma)
    coefs = np.zeros(costs.shape)
    for test in folds:
        scores, change = [], np.zeros(len(X))
        for coef, cost in zip(coefs, costs, strict=True):
            # The new fold will move this solution much as it moved the one before. Where no
            # instance reaches its cost the two are the same, and nothing is left to solve.
            result = solve_smo(gram, signs, cost * ~test, start=coef + change, tol=_TOL)
            change, coef[:] = result.coef - coef, result.coef
            scores.append(result.scores[test])
        yield np.array(scores)


def _precision_and_auc(scores: Array, relevant: Array) -> list[Array]:
    """Judge each row of scores."""
    # An irrelevant instance goes first in a tie, so that constant scores earn nothing.
    order = np.lexsort([np.broadcast_to(relevant, scores.shape), -scores.round(10)])
    # The rank of each relevant instance: (n_costs, n_relevant). Both measures follow from these.
    ranks = 1 + np.nonzero(relevant[order])[1].reshape(len(scores), -1)
    hits = np.arange(1, relevant.sum() + 1)
    enough = np.searchsorted(hits, _RECALL * len(hits) - 1e-9)
    return [hits[enough] / ranks[:, enough], 1 - (ranks - hits).mean(axis=1) / (~relevant).sum()]
