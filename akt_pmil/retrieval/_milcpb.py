"""Multiple instance learning with constrained positive bags."""

from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from akt_pmil import _parameters as param
from akt_pmil import solvers
from akt_pmil._base import WeightedBagClassifier, balanced_cut, warn_not_converged
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import KernelMixin

# A factor with fewer rows than this many times its columns is multiplied out, since the kernel
# matrix is then the smaller system to solve.
_MAX_ROWS_PER_COLUMN = 4


def n_required(sigma: float, sizes: Any) -> Array:
    """Return the least number of positive instances that Eq. 1 allows in a positive bag."""
    return np.maximum(np.ceil(sigma * np.asarray(sizes) - 1e-9), 1).astype(np.int64)


@param.estimator_class
class ConstrainedBagClassifier(KernelMixin, WeightedBagClassifier):
    """Base of MIL-CPB and GMI-SVM, which differ in the labellings that they allow."""

    sigma: param.Fraction = field(default=0.6, kw_only=False)
    C: param.PositiveFloat = 1.0
    tol: param.NonNegativeFloat = 0.01
    max_iter: param.PositiveInt = 100
    n_restarts: param.NonNegativeInt = 0
    solver: param.FastOrCVXPY = "fast"

    _constant: ClassVar = 1.0  # Eq. 3 adds it to the kernel
    _stored: ClassVar = [
        "_function_",
        "n_iter_",
        "labellings_",
        "labelling_weights_",
        "instance_labels_",
        "dual_coef_",
        "objective_",
        "dual_gap_",
        "objective_path_",
        "threshold_",
    ]

    def _max_flips(self, sizes: Array, y: Array) -> Array:
        """Return how many instances of each bag may differ from its label."""
        return np.where(y > 0, sizes - n_required(self.sigma, sizes), 0)

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        kernel = self._kernel_matrix(bags.X, n_copies=1.2 if self.n_components else 3)
        matrix, factored = kernel.matrix, kernel.factored
        if not factored:
            matrix += 1  # K~ = K + 11' of Eq. 3; a factor has its constant column already
        elif len(matrix) <= _MAX_ROWS_PER_COLUMN * matrix.shape[1]:
            matrix, factored = matrix @ matrix.T, False
        # Algorithm 1, whose master problems are solved more tightly than its own tolerance.
        fast = partial(solvers.solve_master, tol=float(np.clip(self.tol / 10, 1e-7, 1e-5)))
        result = solvers.solve_cutting_plane(
            solvers.LabelKernels(matrix, factored, self.C * bags.spread(weights)),
            solvers.FeasibleSet(bags.offsets, y, self._max_flips(bags.sizes, y)),
            tol=self.tol,
            max_iter=self.max_iter,
            n_restarts=self.n_restarts,
            rng=check_random_state(self.random_state),
            solve=fast if self.solver == "fast" else solvers.solve_master_cvxpy,
        )
        master = result.master
        self.labellings_ = result.labellings.astype(np.int8)
        self.labelling_weights_ = master.d
        # Rounded, so that an even vote falls on the same side of a threshold on every machine.
        self.instance_labels_ = np.round(master.d @ result.labellings, 12)
        self.dual_coef_ = master.alpha
        self.objective_, self.dual_gap_ = master.objective, master.gap
        self.objective_path_ = np.array(result.objective_path)
        self.n_iter_ = len(result.objective_path)
        # Eq. 6: the constant in k + 1 becomes the intercept.
        signed = master.alpha * self.instance_labels_
        coef = signed @ kernel.matrix if kernel.factored else signed
        self._function_ = kernel.function(coef, float(signed.sum()))
        # With many instances relabelled as negative, f can be below zero on every bag. If all the
        # bags lie on one side, move the threshold so that `predict` is of use.
        self.threshold_ = 0.0
        scores = self._score_bags(bags)
        if scores.max() <= 0 or scores.min() > 0:
            self.threshold_ = balanced_cut(scores, y, weights)
        if not result.converged:
            warn_not_converged(type(self).__name__, self.max_iter)

    def _score_bags(self, bags: Bags) -> Array:
        """Average each bag's top scores, as many as Eq. 1 requires to be positive."""
        scores, n_top = self._function_(bags.X), n_required(self.sigma, bags.sizes)
        descending = scores[np.lexsort((-scores, bags.spread(np.arange(len(bags)))))]
        is_top = np.arange(len(scores)) < bags.spread(bags.offsets[:-1] + n_top)
        return bags.sum(descending * is_top) / n_top - self.threshold_


@param.estimator_class
class MILCPB(ConstrainedBagClassifier):
    r"""MIL-CPB: an SVM for bags in which at least a fraction ``sigma`` is positive.

    It solves Eq. 5 of the paper, a convex relaxation of choosing the instance labels,

    .. math::

        \min_{d} \max_{\alpha} -\tfrac12 \alpha^\top
        \Big(\sum_t d_t (K + 11^\top) \odot y^t y^{t\top} + I / C\Big) \alpha,

    where :math:`d` and :math:`\alpha` lie on simplices and :math:`y^t` runs over the feasible
    labellings, which cutting planes add one by one. An instance scores
    :math:`f(x) = \sum_i \alpha_i \tilde y_i (k(x, x_i) + 1)` with
    :math:`\tilde y = \sum_t d_t y^t` (Eq. 6). The paper scores no bags; here a bag takes the
    mean of its top ``sigma`` fraction of instance scores, minus ``threshold_``.

    Parameters
    ----------
    sigma : float in (0, 1], default=0.6
        The least fraction of positive instances in a positive bag.
    $kernel_parameters
    $cutting_plane_parameters
    $class_weight
    random_state : int or RandomState, optional
        Seeds the restarts and the landmarks.
    $positive

    Attributes
    ----------
    instance_labels_ : ndarray of shape (n_instances,)
        The soft labels ỹ, between −1 and 1, of the training instances in order.
    labellings_ : ndarray of shape (n_iter_, n_instances)
        The working set.
    labelling_weights_ : ndarray of shape (n_iter_,)
        Its weights d.
    dual_coef_ : ndarray of shape (n_instances,)
        The dual variables α.
    objective_ : float
        The value of Eq. 5 over the working set.
    objective_path_ : ndarray of shape (n_iter_,)
        That value after each iteration.
    dual_gap_ : float
        The relative duality gap. It certifies the working set only, not all labellings.
    threshold_ : float
        0, unless that would give every training bag one class. Then it is the threshold with the
        best balanced accuracy on them.
    n_iter_ : int
        The number of iterations.

    References
    ----------
    Li, Duan, Xu and Tsang (2011). Text-based image retrieval using progressive multi-instance
    learning. ICCV.

    Examples
    --------
    >>> from akt_pmil import MILCPB
    >>> bags = [[[4.0], [5.0], [0.1]], [[0.0], [0.2], [-0.3]]]
    >>> model = MILCPB().fit(bags, [1, 0])
    >>> (model.score_instances([[4.5], [0.0]]) > 0).tolist()
    [True, False]
    """
