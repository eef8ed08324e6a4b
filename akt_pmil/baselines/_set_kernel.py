"""An SVM on a kernel between whole bags."""

from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np

from akt_pmil import _parameters as param
from akt_pmil import kernels
from akt_pmil._base import WeightedBagClassifier
from akt_pmil._system import check_matrix_fits
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.solvers import HingeProblem, solve_hinge, solve_smo


@param.estimator_class
class SetKernelSVM(WeightedBagClassifier):
    """An SVM on the normalised set kernel (Gärtner et al., 2002), over all pairs of instances.

    The kernel is ``S(A, B) / √(S(A, A) S(B, B))``, with ::

        S(A, B) = Σ_{x in A} Σ_{z in B} k(x, z)

    It assumes nothing about which instances matter. An instance scores as a bag of one. With the
    exact kernel, time grows with the square of the number of instances, and memory with that of
    the number of bags.

    Parameters
    ----------
    C : float, default=10.0
        The cost of each bag's hinge loss.
    $kernel
    $gamma
    $gamma_scale
    $class_weight
    n_components : int, "auto" or None, default="auto"
        Approximate the kernel on this many random landmarks (Nyström), so that time grows in
        proportion to the number of instances. None is the exact kernel. "auto" is exact up to
        30,000 training instances, and takes 512 landmarks beyond.
    random_state : int, RandomState or None, default=0
        Draws the landmarks.
    $positive

    Attributes
    ----------
    n_components_ : int or None
        The number of landmarks, or None if the kernel is exact.
    dual_coef_ : ndarray of shape (n_bags,)
        The weight of each training bag in the decision function.
    intercept_ : float
        The bias.

    $example_bags
    >>> SetKernelSVM().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    C: param.PositiveFloat = 10.0
    kernel: kernels.KernelChoice = "rbf"
    gamma: param.Gamma = "mean"
    gamma_scale: param.PositiveFloat = 1.0
    n_components: param.SetRank = "auto"
    random_state: param.Seed = 0

    _keeps_float32 = True
    _feature_map_: Any = field(default=None, init=False)  # only the low-rank form has these two
    _coef_: Any = field(default=None, init=False)
    _stored: ClassVar = [
        "n_components_",
        "dual_coef_",
        "intercept_",
        "_function_",
        "_feature_map_",
        "_coef_",
    ]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        self.n_components_ = kernels.set_rank(self.n_components, bags)
        if self.n_components_ is None:
            self._fit_exact(check_bags(bags), y, weights)
        else:
            self._fit_low_rank(bags, y, weights, self.n_components_)

    def _fit_exact(self, bags: Bags, y: Array, weights: Array) -> None:
        remedy = "Set n_components (such as 200) for a low-rank kernel."
        check_matrix_fits("kernel matrix", (len(bags), len(bags)), remedy, n_copies=2)
        gamma = kernels.resolve_gamma(self.gamma, bags.X, self.gamma_scale)
        kernels.check_kernel(self.kernel, bags.X, gamma)
        gram = kernels.set_kernel(bags, gamma, self.kernel)
        norms = np.sqrt(np.maximum(gram.diagonal(), kernels.LEAST_SET_KERNEL))
        gram /= np.outer(norms, norms)
        result = solve_smo(gram, y, self.C * weights)
        self.dual_coef_, self.intercept_ = result.coef, result.intercept
        instance_coef = bags.spread(result.coef / norms)
        function = kernels.InstanceFunction(instance_coef, 0.0, bags.X, gamma, self.kernel)
        self._function_ = function.on_support()

    def _fit_low_rank(self, bags: Bags, y: Array, weights: Array, rank: int) -> None:
        sample = kernels.sample_instances(bags.X, rank, self.random_state)
        gamma = kernels.resolve_gamma(self.gamma, sample, self.gamma_scale)
        kernels.check_kernel(self.kernel, sample, gamma)
        self._feature_map_ = kernels.nystroem(sample, rank, gamma, self.random_state, self.kernel)
        Z = kernels.feature_sums(bags, self._feature_map_)
        Z /= kernels.low_rank_norms(Z, bags, self.kernel)[:, None]
        mean = Z.mean(axis=0)
        Z = np.column_stack([Z - mean, np.full(len(Z), kernels.BIAS_FEATURE)])
        result = solve_hinge(HingeProblem(Z, y, self.C * weights))
        self.dual_coef_ = y * result.dual
        self.intercept_ = float(kernels.BIAS_FEATURE * result.coef[-1] - mean @ result.coef[:-1])
        self._coef_ = result.coef[:-1]
        landmark_coef = self._feature_map_.weights @ self._coef_
        self._function_ = replace(self._feature_map_, weights=landmark_coef)

    def _score_instances(self, X: Array) -> Array:
        if self._function_.kernel != "rbf":  # Only there does every instance have a norm of 1.
            return self._score_bags(Bags.singletons(X))
        return self._function_(X) + self.intercept_

    def _score_bags(self, bags: Bags) -> Array:
        if self.n_components_ is not None:
            sums = kernels.feature_sums(bags, self._feature_map_)
            norms = kernels.low_rank_norms(sums, bags, self._function_.kernel)
            return sums @ self._coef_ / norms + self.intercept_
        norms = kernels.set_norms(bags, self._function_.gamma, self._function_.kernel)
        return bags.sum(self._function_(bags.X)) / norms + self.intercept_
