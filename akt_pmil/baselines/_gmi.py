"""GMI-SVM: MIL-CPB's problem, in which negative bags may hold positive instances too."""

from dataclasses import field
from numbers import Real
from typing import Annotated

import numpy as np

from akt_pmil import _parameters as param
from akt_pmil._sklearn import Interval
from akt_pmil.bags import Array
from akt_pmil.retrieval import ConstrainedBagClassifier


@param.estimator_class
class GMISVM(ConstrainedBagClassifier):
    """Generalised MI-SVM (Duan et al., 2011), with a bound on the positive fraction of every bag.

    A labelling ``y^t`` is feasible if a fraction of at least μ of each positive bag, and of at
    most ν of each negative bag, is positive. With d and α on simplices, cutting planes solve ::

        min_d max_α −½ αᵀ(Σ_t d_t (K + 11ᵀ) ⊙ y^t y^tᵀ + I/C) α

    :class:`~akt_pmil.MILCPB` is the case ν = 0. It has the same fitted attributes, and scores
    instances and bags in the same way. The defaults are the paper's best setting.

    Parameters
    ----------
    sigma : float in (0, 1], default=0.5
        The least fraction μ of positive instances in a positive bag.
    negative_share : float in [0, 1), default=0.0
        The greatest fraction ν of them in a negative bag (the paper's γ); less than ``sigma``.
    $kernel_parameters
    $cutting_plane_parameters
    $class_weight
    random_state : int or RandomState, optional
        Seeds the restarts and the landmarks.
    $positive

    Examples
    --------
    >>> bags = [[[4.0], [5.0], [4.5], [0.1]], [[0.0], [0.2], [-0.3], [4.4]]]
    >>> model = GMISVM(0.75, negative_share=0.25).fit(bags, [1, 0])
    >>> (model.score_instances([[4.5], [0.0]]) > 0).tolist()
    [True, False]
    """

    sigma: param.Fraction = field(default=0.5, kw_only=False)
    negative_share: Annotated[float, Interval(Real, 0, 1, closed="left")] = 0.0

    def _max_flips(self, sizes: Array, y: Array) -> Array:
        if self.negative_share >= self.sigma:
            raise ValueError("negative_share must be less than sigma, or the bags need not differ")
        allowed = np.floor(self.negative_share * sizes + 1e-9).astype(np.int64)
        return np.where(y > 0, super()._max_flips(sizes, y), allowed)
