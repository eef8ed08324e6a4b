"""MILES: a sparse linear classifier on a bag's similarities to single instances."""

from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier
from akt_pmil._system import check_matrix_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import bag_similarity, rbf_times, resolve_gamma
from akt_pmil.solvers import solve_one_norm_svm


class PrototypeClassifier(WeightedBagClassifier):
    """Scores ``coef_·z + intercept_``, where z holds a bag's similarities to ``prototypes_``."""

    prototypes_: Array
    coef_: Array
    intercept_: float
    gamma_: float

    _stored: ClassVar = ["prototypes_", "coef_", "intercept_", "gamma_"]

    def _score_instances(self, X: Array) -> Array:
        return rbf_times(X, self.prototypes_, self.gamma_, self.coef_) + self.intercept_

    def _score_bags(self, bags: Bags) -> Array:
        return bag_similarity(bags, self.prototypes_, self.gamma_, self.coef_) + self.intercept_


@param.estimator_class
class MILES(PrototypeClassifier):
    """Multiple-instance learning via embedded instance selection (Chen, Bi and Wang, 2006).

    Every training instance ``x^k`` is a prototype, and a bag maps to
    ``z_k = max_j exp(−γ ‖x_j − x^k‖²)``. A linear programme, solved exactly, minimises ::

        ‖w‖₁ + C Σ_i [1 − Y_i (w·z_i + b)]+

    and so keeps few prototypes. An instance scores as a bag of one. In the paper's symbols,
    ``γ = 1/σ²``, and a positive bag costs ``μ/λ`` and a negative one ``(1 − μ)/λ``.

    Parameters
    ----------
    C : float, default=2.5
        The cost of each bag's loss; the default is the paper's ``μ = 0.5``, ``λ = 0.2``.
    $gamma
    $gamma_scale
    n_components : int, optional
        Take only this many random instances as prototypes, so that time and memory grow in
        proportion to the number of instances.
    $class_weight
    random_state : int or RandomState, optional
        Draws those prototypes.
    $positive

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The instances with a weight other than zero.
    coef_ : ndarray of shape (n_prototypes,)
        Their weights.
    intercept_ : float
        The bias.
    gamma_ : float
        The γ used.
    objective_ : float
        The minimum.
    dual_gap_ : float
        A bound on the error of ``objective_``, from the dual programme.

    $example_bags
    >>> MILES().fit(bags, [1, 1, 0, 0]).prototypes_
    array([[5.]])
    """

    C: param.PositiveFloat = 2.5
    gamma: param.Gamma = "mean"
    gamma_scale: param.PositiveFloat = 1.0
    n_components: param.Rank = None
    random_state: param.Seed = None

    _stored: ClassVar = [*PrototypeClassifier._stored, "objective_", "dual_gap_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        candidates = bags.X
        if self.n_components is not None:
            order = check_random_state(self.random_state).permutation(len(candidates))
            candidates = candidates[np.sort(order[: self.n_components])]
        remedy = "Set n_components (such as 500) to use fewer prototypes."
        check_matrix_fits("embedding", (len(bags), len(candidates)), remedy, n_copies=2)
        self.gamma_ = resolve_gamma(self.gamma, bags.X, self.gamma_scale)
        embedding = bag_similarity(bags, candidates, self.gamma_)
        result = solve_one_norm_svm(embedding, y, self.C * weights)
        support = np.flatnonzero(result.coef)
        self.prototypes_, self.coef_ = candidates[support], result.coef[support]
        self.intercept_ = result.intercept
        self.objective_, self.dual_gap_ = result.objective, result.dual_gap
