"""MILEAGE: a bag's score blends its best instance with its global vector."""

from typing import Annotated, ClassVar

import numpy as np
from scipy.special import expit

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier, warn_not_converged
from akt_pmil._sklearn import StrOptions
from akt_pmil.bags import Array, Bags
from akt_pmil.solvers import HingeProblem, solve_cccp, solve_hinge

_LIMIT = 1e-3  # λ stays this far from 0 and 1, where the objective can be unbounded


@param.estimator_class
class MILEAGE(WeightedBagClassifier):
    """Multiple instance learning with global embedding (Zhang et al., 2013).

    Each bag has a global vector g. With a constant feature for the bias, its score is
    ``F = λ max_j w·x_j + (1 − λ) w·g``. Over w and each training bag's λ, it minimises ::

        ½‖w‖² + C Σ_i [1 − Y_i F_i]+ − Σ_i ((a_i − 1) log λ_i + (b_i − 1) log(1 − λ_i))

    Here ``a = γ exp(−μ r)`` and ``b = γ exp(−μ (1 − r))``, where r is the fraction of the bag's
    instances that an SVM on the global vectors calls positive. Exact steps in λ alternate with
    CCCP steps in w. A new bag takes ``λ = a/(a + b)``, with r counted by w.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each bag's loss.
    prior_strength : float, default=4.0
        The γ. From ``exp(μ)`` up, the prior keeps λ away from 0 and 1.
    prior_slope : float, default=1.0
        The μ: how strongly a bag with few positive instances leans on its best one.
    global_vector : {"mean", "first"}, default="mean"
        The mean of a bag's rows, or its first row. The first row is then not an instance, unless
        it is the only one.
    tol : float, default=1e-3
        Stop when an iteration lowers the objective by less than this fraction of its first
        two terms.
    max_iter : int, default=200
        The maximum number of iterations.
    $class_weight
    $positive

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights.
    intercept_ : float
        The bias.
    local_weights_ : ndarray of shape (n_bags,)
        The λ of each training bag.
    $iterations

    $example_bags
    >>> MILEAGE().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    C: param.PositiveFloat = 1.0
    prior_strength: param.PositiveFloat = 4.0
    prior_slope: param.NonNegativeFloat = 1.0
    global_vector: Annotated[str, StrOptions({"mean", "first"})] = "mean"
    tol: param.PositiveFloat = 1e-3
    max_iter: param.PositiveInt = 200

    _stored: ClassVar = ["coef_", "intercept_", "local_weights_", "n_iter_", "objective_path_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        bags, global_parts = self._split(bags.with_constant())
        costs = self.C * weights
        coef = solve_hinge(HingeProblem(global_parts, y, costs)).coef
        fractions = bags.mean(1.0 * (bags.X @ coef > 0))
        # The objective's a − 1 and b − 1.
        a = self.prior_strength * np.exp(-self.prior_slope * fractions) - 1
        b = self.prior_strength * np.exp(-self.prior_slope * (1 - fractions)) - 1
        local = self._prior_mean(fractions).clip(_LIMIT, 1 - _LIMIT)
        origins = bags.spread(global_parts)
        path, last = [], None
        for _ in range(self.max_iter):
            # With λ fixed this is MI-SVM on the rows λ x + (1 − λ) g. Take one CCCP step in w.
            blended = origins + bags.spread(local)[:, None] * (bags.X - origins)
            last = solve_cccp(Bags(blended, bags.offsets), y, costs, coef, last, max_iter=1).last
            coef = last.coef
            # With w fixed, solve for each bag's λ exactly.
            base = global_parts @ coef
            residual, slope = 1 - y * base, y * (bags.max(bags.X @ coef) - base)
            local = _best_local_weights(residual, slope, costs, a, b)
            risk = coef @ coef / 2 + costs @ np.maximum(residual - slope * local, 0)
            path.append(risk - a @ np.log(local) - b @ np.log1p(-local))
            if len(path) > 1 and path[-2] - path[-1] <= self.tol * risk:
                break
        else:
            warn_not_converged("MILEAGE", self.max_iter)
        self.coef_, self.intercept_ = coef[:-1], float(coef[-1])
        self.local_weights_, self.objective_path_ = local, np.array(path)
        self.n_iter_ = len(path)

    def _split(self, bags: Bags) -> tuple[Bags, Array]:
        """Return the bags of instances, and the global vectors."""
        if self.global_vector == "mean":
            return bags, bags.mean(bags.X)
        firsts, several = bags.offsets[:-1], bags.sizes > 1
        instances = np.delete(bags.X, firsts[several], axis=0)
        return Bags.from_sizes(instances, bags.sizes - several), bags.X[firsts]

    def _prior_mean(self, fractions: Array) -> Array:
        return expit(self.prior_slope * (1 - 2 * fractions))

    def _score_instances(self, X: Array) -> Array:
        return X @ self.coef_ + self.intercept_

    def _score_bags(self, bags: Bags) -> Array:
        scores, global_parts = self._split(Bags(self._score_instances(bags.X), bags.offsets))
        local = self._prior_mean(scores.mean(1.0 * (scores.X > 0)))
        return local * scores.max(scores.X) + (1 - local) * global_parts


def _best_local_weights(residual: Array, slope: Array, costs: Array, a: Array, b: Array) -> Array:
    """Minimise ``cost [residual − slope λ]+ − a log λ − b log(1 − λ)`` for each bag.

    The minimum is at a limit, at the hinge's kink, or where the derivative vanishes. Without a loss
    that is at ``a/(a + b)``; with one, at a root of ``s λ² + (a + b − s) λ − a``, s = cost · slope.
    """
    s = costs * slope
    with np.errstate(divide="ignore", invalid="ignore"):
        linear = a + b - s  # the roots are q/s and −a/q, a form that loses no digits
        q = -(linear + np.copysign(np.sqrt(linear**2 + 4 * s * a), linear)) / 2
        zeros = np.zeros(len(s))
        candidates = np.array([a / (a + b), residual / slope, q / s, -a / q, zeros, zeros + 1])
    candidates = np.nan_to_num(candidates, nan=0.5).clip(_LIMIT, 1 - _LIMIT)
    values = costs * np.maximum(residual - slope * candidates, 0)
    values -= a * np.log(candidates) + b * np.log1p(-candidates)
    return candidates[values.argmin(axis=0), np.arange(len(s))]
