"""An SVM on a kernel between whole bags."""

from typing import Any, ClassVar

import numpy as np

from akt_pmil._base import CLASS_WEIGHT, Constraints, WeightedBagClassifier
from akt_pmil._system import check_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.baselines._docs import shared_docs
from akt_pmil.kernels import (
    POSITIVE,
    KernelMatrix,
    KernelMixin,
    resolve_gamma,
    set_kernel,
    set_norms,
)
from akt_pmil.solvers import solve_smo


@shared_docs
class SetKernelSVM(WeightedBagClassifier):
    """An SVM on the normalised set kernel, which compares all pairs of two bags' instances.

    The kernel is ``S(A, B) / √(S(A, A) S(B, B))``, with ::

        S(A, B) = Σ_{x in A} Σ_{z in B} exp(−γ ‖x − z‖²)

    It assumes nothing about which instances matter. An instance scores as a bag of one. Time grows
    with the square of the number of instances, but memory only with that of the number of bags.

    Parameters
    ----------
    C : float, default=10.0
        The cost of each bag's hinge loss.
    $gamma
    gamma_scale : float, default=1.0
        Multiplies ``gamma``.
    $class_weight

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_bags,)
        The weight of each training bag in the decision function.
    intercept_ : float
        The bias.

    References
    ----------
    Gärtner, Flach, Kowalczyk and Smola, "Multi-instance kernels", ICML 2002.

    Examples
    --------
    >>> bags = [[[0.0], [5.0]], [[4.0], [1.0]], [[0.0], [1.0]], [[-1.0], [0.5]]]
    >>> SetKernelSVM().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "C": [POSITIVE],
        "gamma": KernelMixin._kernel_constraints["gamma"],
        "gamma_scale": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        C: float = 10.0,
        gamma: float | str = "mean",
        gamma_scale: float = 1.0,
        class_weight: Any = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.class_weight = class_weight

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        check_fits(
            2 * len(bags) ** 2,
            f"A fit on the {len(bags):,} by {len(bags):,} kernel matrix",
            "Use fewer bags, or MILES or BagMISVM with n_components.",
        )
        gamma = resolve_gamma(self.gamma, bags.X, self.gamma_scale)
        gram = set_kernel(bags, gamma)
        norms = np.sqrt(gram.diagonal())
        gram /= np.outer(norms, norms)
        result = solve_smo(gram, y, self.C * weights)
        self.dual_coef_, self.intercept_ = result.coef, result.intercept
        self._function_ = KernelMatrix(gram, False, bags.X, gamma).function(
            bags.spread(result.coef / norms), 0.0
        )

    def _score_instances(self, X: Array) -> Array:
        return self._function_(X) + self.intercept_

    def _score_bags(self, bags: Bags) -> Array:
        norms = set_norms(bags, self._function_.gamma)
        return bags.sum(self._function_(bags.X)) / norms + self.intercept_
