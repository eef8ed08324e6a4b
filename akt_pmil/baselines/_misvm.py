"""SIL-SVM, mi-SVM and MI-SVM: a bag scores as its best instance does."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier, best_cut, warn_not_converged
from akt_pmil.bags import Array, Bags
from akt_pmil.baselines._svm import LARGE, InstanceSVM, PooledSVM
from akt_pmil.kernels import KernelMatrix, KernelMixin
from akt_pmil.solvers import STRIDE, coarse_sample


@param.estimator_class
class SILSVM(KernelMixin, WeightedBagClassifier):
    """Single-instance learning (Bunescu and Mooney, 2007): each instance takes its bag's label.

    With ``f(x) = w·φ(x) + b``, it minimises ::

        ½‖w‖² + C Σ_ij [1 − Y_i f(x_ij)]+

    A bag scores as its best instance. The sign of that f would call too many bags positive, so all
    scores are ``f − threshold_``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each instance's loss.
    $kernel_parameters
    $class_weight
    $random_state
    $positive

    Attributes
    ----------
    threshold_ : float
        The cut with the best weighted accuracy on the training bags. If they all hold one
        instance it is 0, which gives the plain SVM.
    objective_ : float
        The minimum.

    $example_bags
    >>> SILSVM().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [5.5]], [[0.3]]])
    array([1, 0])
    """

    C: param.PositiveFloat = 1.0

    _stored: ClassVar = ["_function_", "threshold_", "objective_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        self._solve(self._kernel_matrix(bags.X, by_rows=True), bags, y, self.C * weights)

    def _solve(self, kernel_matrix: KernelMatrix, bags: Bags, y: Array, costs: Array) -> Array:
        """Fit, and return the coefficients in ``kernel_matrix``."""
        svm = InstanceSVM(kernel_matrix, bags.spread(costs))
        if (coef := self._coarse_start(kernel_matrix, bags, y, costs)) is not None:
            svm.start_from(coef)
        scores, function = svm.fit(bags.spread(y)), svm.function()
        self.threshold_ = best_cut(bags.max(scores), y, costs) if bags.sizes.max() > 1 else 0.0
        self._function_ = replace(function, intercept=function.intercept - self.threshold_)
        self.objective_ = svm.objective
        return svm.coef

    def _coarse_start(
        self, kernel_matrix: KernelMatrix, bags: Bags, y: Array, costs: Array
    ) -> Array | None:
        """Fit a sample of a large low-rank problem, whose weights are a good start."""
        is_large = kernel_matrix.factored and len(bags.X) > LARGE
        if not is_large or (sample := coarse_sample(y)) is None:
            return None
        part = replace(kernel_matrix, matrix=kernel_matrix.matrix[bags.spread(sample)])
        return self._solve(part, bags.take(sample), y[sample], STRIDE * costs[sample])


@param.estimator_class
class _Alternating(SILSVM):
    """Alternates between an SVM and a guess at what is positive inside the positive bags."""

    C: param.PositiveFloat = 3.0
    tol: param.NonNegativeFloat = 1e-4
    max_iter: param.PositiveInt = 200

    _stored: ClassVar = ["_function_", "objective_", "n_iter_", "objective_path_"]

    def _alternate(self, svm: InstanceSVM, guess: Array, refit: Callable[[Array], Array]) -> Array:
        """Repeat ``refit``, which fits ``svm`` and guesses anew; return the last fit's guess."""
        path: list[float] = []
        for _ in range(self.max_iter):
            fitted, guess = guess, refit(guess)
            path.append(svm.objective)
            has_settled = len(path) > 1 and abs(path[-2] - path[-1]) <= self.tol * path[-1]
            if has_settled or np.array_equal(fitted, guess):
                break
        else:
            warn_not_converged(type(self).__name__, self.max_iter)
        self.objective_path_, self.objective_, self.n_iter_ = np.array(path), path[-1], len(path)
        return fitted


@param.estimator_class
class InstanceMISVM(_Alternating):
    """mi-SVM (Andrews et al., 2002): an SVM that also chooses the labels inside positive bags.

    Over ``f(x) = w·φ(x) + b`` and labels that leave each positive bag a +1, it minimises ::

        ½‖w‖² + C Σ_ij [1 − y_ij f(x_ij)]+

    Starting from the f of :class:`SILSVM`, it relabels by the sign of f and refits until no label
    changes, which is a local minimum. A bag scores ``max_j f(x_j)``. A linear or low-rank fit on
    over 20,000 instances starts instead from a fit on an eighth of the bags.

    Parameters
    ----------
    C : float, default=3.0
        The cost of each instance's loss.
    $kernel_parameters
    tol : float, default=1e-4
        Also stop when an iteration lowers the objective by less than this fraction.
    max_iter : int, default=200
        The maximum number of iterations.
    $class_weight
    $random_state
    $positive

    Attributes
    ----------
    instance_labels_ : list of ndarray of shape (n_instances,)
        The ±1 labels of the last fit, for each training bag.
    objective_ : float
        The last objective.
    $iterations

    $example_bags
    >>> InstanceMISVM().fit(bags, [1, 1, 0, 0]).instance_labels_[0]
    array([-1.,  1.])
    """

    _stored: ClassVar = [*_Alternating._stored, "instance_labels_"]

    def _solve(self, kernel_matrix: KernelMatrix, bags: Bags, y: Array, costs: Array) -> Array:
        svm, labels = InstanceSVM(kernel_matrix, bags.spread(costs)), bags.spread(y)
        if (coef := self._coarse_start(kernel_matrix, bags, y, costs)) is not None:
            svm.start_from(coef)
            labels = _relabel(bags, y, kernel_matrix.matrix @ coef)
        labels = self._alternate(svm, labels, lambda labels: _relabel(bags, y, svm.fit(labels)))
        self._function_, self.instance_labels_ = svm.function(), bags.split(labels)
        return svm.coef


@param.estimator_class
class BagMISVM(_Alternating):
    """MI-SVM (Andrews et al., 2002): an SVM on the margins of whole bags.

    With ``f(x) = w·φ(x) + b``, it minimises ::

        ½‖w‖² + C Σ_i [1 − Y_i max_j f(x_ij)]+

    A positive bag is represented first by its mean in the kernel's feature space, then by its top
    instance, its witness, until no witness changes; that is a local minimum. The instances of a
    negative bag share one slack. A bag scores ``max_j f(x_j)``. A linear or low-rank fit on over
    20,000 instances takes its first witnesses from a fit on an eighth of the bags.

    Parameters
    ----------
    C : float, default=3.0
        The cost of each bag's loss.
    $kernel_parameters
    tol : float, default=1e-4
        Also stop when an iteration lowers the objective by less than this fraction.
    max_iter : int, default=200
        The maximum number of iterations. The fit on the means does not count as one.
    $class_weight
    $random_state
    $positive

    Attributes
    ----------
    witnesses_ : ndarray of shape (n_positive_bags,)
        The position of each positive training bag's witness within it.
    objective_ : float
        The last objective.
    $iterations

    $example_bags
    >>> BagMISVM().fit(bags, [1, 1, 0, 0]).witnesses_
    array([1, 0])
    """

    _stored: ClassVar = [*_Alternating._stored, "witnesses_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        self._solve(self._kernel_matrix(bags.X, n_copies=2), bags, y, self.C * weights)

    def _solve(self, kernel_matrix: KernelMatrix, bags: Bags, y: Array, costs: Array) -> Array:
        order = np.argsort(-y, kind="stable")
        offsets = np.append(0, np.cumsum(np.where(y > 0, 1, bags.sizes)[order]))
        pooled = PooledSVM(kernel_matrix, bags, y, costs[order], offsets=offsets)
        positive = pooled.bags
        if (coef := self._coarse_start(kernel_matrix, bags, y, costs)) is None:
            scores = pooled.fit(positive.spread(1 / positive.sizes))
        else:
            pooled.svm.start_from(coef)
            scores = (kernel_matrix.matrix @ coef)[pooled.positive]

        def refit(witnesses: Array) -> Array:
            weights = np.bincount(witnesses, minlength=len(positive.X)).astype(float)
            return _top_rows(positive, pooled.fit(weights))

        witnesses = self._alternate(pooled.svm, _top_rows(positive, scores), refit)
        self._function_, self.witnesses_ = pooled.function(), witnesses - positive.offsets[:-1]
        return pooled.coef


def _relabel(bags: Bags, y: Array, scores: Array) -> Array:
    """Label the positive bags' instances by their sign, but each bag's top one as positive."""
    labels = np.where(bags.spread(y > 0) & (scores > 0), 1.0, -1.0)
    labels[_top_rows(bags, scores)[y > 0]] = 1
    return labels


def _top_rows(bags: Bags, scores: Array) -> Array:
    """Return each bag's top row; of rows that differ only by rounding, the first."""
    return bags.argmax(scores >= bags.spread(bags.max(scores)) - 1e-9)
