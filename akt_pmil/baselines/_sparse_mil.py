"""sMIL and WsMIL: one constraint on the mean score of each positive bag."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier, balanced_cut
from akt_pmil._sklearn import StrOptions
from akt_pmil.bags import Array, Bags
from akt_pmil.baselines._svm import PooledSVM
from akt_pmil.kernels import KernelMixin


@param.estimator_class
class SparseMIL(KernelMixin, WeightedBagClassifier):
    """sMIL (Bunescu and Mooney, 2007): an SVM for bags that may hold few positive instances.

    With ``f(x) = w·φ(x) + b``, n₋ instances in the negative bags and N₊ positive bags, it
    minimises ::

        ½‖w‖² + (C/n₋) Σ_x [1 + f(x)]+ + (C/N₊) Σ_i [p_i − mean_j f(x_ij)]+

    where ``p_i = (2 − m_i)/m_i`` is the mean label of a bag of m_i with one positive instance.
    Since p_i is usually negative, so is f: all scores are therefore ``f − threshold_``. The classes
    are balanced by construction, so there is no ``class_weight``; n₋ and N₊ count sample weights.

    Parameters
    ----------
    $sparse_mil_parameters

    Attributes
    ----------
    threshold_ : float
        The cut with the best balanced accuracy on the training bags.
    objective_ : float
        The minimum.

    $example_bags
    >>> SparseMIL().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    C: param.PositiveFloat = 100.0
    positive_share: Annotated[float | None, param.FRACTION, None] = None
    pooling: Annotated[str, StrOptions({"max", "mean"})] = "max"

    class_weight: ClassVar[None] = None  # type: ignore[misc]
    _stored: ClassVar = ["_function_", "threshold_", "objective_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        by_class = weights[y > 0], np.repeat(weights[y < 0], bags.sizes[y < 0])
        costs = np.concatenate([self.C * part / part.sum() for part in by_class])
        margins = np.ones(len(costs))
        margins[: len(by_class[0])] = 2 * (self.positive_share or 1 / bags.sizes[y > 0]) - 1
        pooled = PooledSVM(self._kernel_matrix(bags.X, 2), bags, y, costs, margins=margins)
        self._solve(pooled)
        self._function_ = function = pooled.function()
        self.objective_ = pooled.svm.objective
        self.threshold_ = balanced_cut(self._score_bags(bags), y, weights)
        self._function_ = replace(function, intercept=function.intercept - self.threshold_)

    def _solve(self, pooled: PooledSVM) -> None:
        pooled.fit(pooled.bags.spread(1 / pooled.bags.sizes))

    def _score_bags(self, bags: Bags) -> Array:
        return (bags.max if self.pooling == "max" else bags.mean)(self._function_(bags.X))


@param.estimator_class
class WeightedSparseMIL(SparseMIL):
    """WsMIL (Vijayanarasimhan and Grauman, 2008): sMIL that favours each bag's best instances.

    This is a reconstruction: the original's update of the weights was recalled, not read. The mean
    in :class:`SparseMIL` becomes ``Σ_j ω_ij f(x_ij)``, with ω uniform at first. After each fit, ::

        ω_ij ∝ ω_ij exp(f(x_ij) / s²)

    where s² is ``temperature`` times the standard deviation of the first fit's scores in the
    positive bags. It stops after ``n_rounds`` fits, or when no weight moves by 0.001.

    Parameters
    ----------
    $sparse_mil_parameters
    temperature : float, default=1.0
        A greater value moves the weights more slowly.
    n_rounds : int, default=10
        The maximum number of fits; one gives sMIL.

    Attributes
    ----------
    instance_weights_ : list of ndarray of shape (n_instances,)
        The ω of the last fit, for each positive training bag.
    threshold_ : float
        The cut with the best balanced accuracy on the training bags; scores are ``f`` minus this.
    objective_ : float
        The minimum of the last fit.
    n_iter_ : int
        The number of fits.

    $example_bags
    >>> WeightedSparseMIL().fit(bags, [1, 1, 0, 0]).instance_weights_[0].round(2)
    array([0., 1.])
    """

    temperature: param.PositiveFloat = 1.0
    n_rounds: param.PositiveInt = 10

    _stored: ClassVar = [*SparseMIL._stored, "instance_weights_", "n_iter_"]

    def _solve(self, pooled: PooledSVM) -> None:
        # Solve tightly. Each fit starts from the last, where the support vectors' gradients tie, so
        # rounding picks the solver's path, and a loose solution would differ between machines.
        pooled.svm.tol = 1e-9
        bags = pooled.bags
        weights = bags.spread(1 / bags.sizes)
        scores = pooled.fit(weights)
        scale = self.temperature * max(scores.std(), 1e-12)
        logits = np.zeros(len(weights))
        self.n_iter_ = 1
        while self.n_iter_ < self.n_rounds:
            logits += scores / scale
            new_weights = np.exp(logits - bags.spread(bags.max(logits)))
            new_weights /= bags.spread(bags.sum(new_weights))
            if np.abs(new_weights - weights).max() < 1e-3:
                break
            weights, scores = new_weights, pooled.fit(new_weights)
            self.n_iter_ += 1
        self.instance_weights_ = bags.split(weights)
