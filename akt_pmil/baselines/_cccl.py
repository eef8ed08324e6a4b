"""CCCL: boosting over classifiers that propagate the labels of source images."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from akt_pmil import _parameters as param
from akt_pmil import transfer
from akt_pmil._base import WeightedBagClassifier
from akt_pmil._sklearn import StrOptions
from akt_pmil._system import check_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import InstanceFunction, mean_squared_distance
from akt_pmil.solvers import solve_boxes

_LEAST_ERROR = 1e-3  # keeps a round's vote finite and positive


@dataclass(frozen=True, eq=False)
class _Learner:
    """One round's classifier ``xᵀ S v(x)``. The target's own has no propagator v."""

    S: Array
    propagator: InstanceFunction | None

    def __call__(self, bags: Bags) -> Array:
        return (_images(bags) @ self.S * _propagate(bags, self.propagator)).sum(axis=1)


@param.estimator_class
class CCCL(transfer.SourcesMixin, WeightedBagClassifier):
    """Cross-category transfer by label propagation and AdaBoost (Qi et al., 2011).

    This is a reconstruction from the paper's abstract and from memory. An image x is its bag's
    mean, with a constant appended. Source l, with images ``x_n``, labels ``y_n`` and a kernel k,
    gives the classifier ::

        h_l(x) = xᵀ S v_l(x),   v_l(x) ∝ Σ_n y_n k(x, x_n) x_n

    where v is scaled to a mean square of one on the target images, and S minimises
    ``½‖S‖² + C Σ_i u_i [1 − Y_i h_l(x_i)]+`` under boosting weights u that sum to one. Each round
    keeps the classifier of least weighted error among these and a linear SVM on the target alone,
    which wins ties. The score is ``Σ_t vote_t clip(h_t(x), −1, 1)``.

    Parameters
    ----------
    $sources
    C : float, default=10.0
        The cost of the weighted mean loss, which is 1/λ.
    kernel : {"rbf", "linear"}, default="rbf"
        The kernel k. The AKT-MIL paper runs the linear one.
    gamma_scale : float, default=1.0
        Multiplies each RBF kernel's γ = 1/A, where A is the mean squared distance between the
        source's images.
    n_rounds : int, default=10
        The maximum number of rounds. Boosting ends sooner at an error of 0, or of ½ or more.
    $class_weight
    $positive

    Attributes
    ----------
    chosen_ : list
        The name of the source that won each round, or None for the target alone.
    votes_ : ndarray of shape (n_kept_rounds,)
        The weight of each round's classifier.
    errors_ : ndarray of shape (n_kept_rounds,)
        Its weighted training error.

    $example_bags
    >>> CCCL().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    C: param.PositiveFloat = 10.0
    kernel: Annotated[str, StrOptions({"rbf", "linear"})] = "rbf"
    gamma_scale: param.PositiveFloat = 1.0
    n_rounds: param.PositiveInt = 10

    _stored: ClassVar = ["chosen_", "votes_", "errors_", "_learners_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        sources = transfer.check_sources(self.sources, bags)
        names = [None, *(sources.by_name if sources else [])]
        propagators: list[InstanceFunction | None] = [None]
        propagators += _propagators(sources, self.kernel, self.gamma_scale) if sources else []
        check_fits(
            (len(names) + 1) * len(y) ** 2,
            f"A fit on a {len(y):,} by {len(y):,} kernel matrix for each source",
            "Use fewer target bags or fewer sources.",
        )
        # Each source's classifier is an SVM on the kernel (x·x′)(v(x)·v(x′)).
        propagations = [_propagate(bags, propagator) for propagator in propagators]
        scales = [np.sqrt(np.vdot(v, v) / len(y)) or 1.0 for v in propagations]
        signed = y[:, None] * _images(bags)
        linear, grams = signed @ signed.T, np.empty((len(names), len(y), len(y)))
        for gram, propagation, scale in zip(grams, propagations, scales, strict=True):
            np.matmul(propagation, propagation.T / scale**2, out=gram)
            gram *= linear

        # AdaBoost: each round refits every source's SVM to the present weights, and keeps the best.
        duals = np.zeros((len(names), len(y)))
        votes: list[float] = []
        self.chosen_, self._learners_, errors = [], [], []
        for _ in range(self.n_rounds):
            weights = weights / weights.sum()
            wrong = solve_boxes(grams, self.C * weights, duals) <= 0
            best = np.argmin((wrong @ weights).round(12))
            error = wrong[best] @ weights
            if votes and error >= 0.5 - 1e-9:
                break
            # A first classifier that is no better than chance still has to give the scores.
            votes.append(np.log(1 / np.clip(error, _LEAST_ERROR, 0.5 - _LEAST_ERROR) - 1) / 2)
            errors.append(error)
            self.chosen_.append(names[best])
            S = signed.T * duals[best] @ propagations[best] / scales[best] ** 2
            self._learners_.append(_Learner(S, propagators[best]))
            if not 0 < error < 0.5:
                break
            weights = weights * np.exp(np.where(wrong[best], votes[-1], -votes[-1]))
        self.votes_, self.errors_ = np.array(votes), np.array(errors)

    def _score_bags(self, bags: Bags) -> Array:
        return self.votes_ @ self._round_scores(bags).clip(-1, 1)

    def _round_scores(self, bags: Bags) -> Array:
        return np.array([learner(bags) for learner in self._learners_])


@transfer.once_per_bags
def _images(bags: Bags) -> Array:
    return np.column_stack([bags.mean(bags.X), np.ones(len(bags))])


@transfer.once_per_sources
def _propagators(
    sources: transfer.PreparedSources, kernel: str, gamma_scale: float
) -> list[InstanceFunction]:
    result = []
    for source in sources.by_name.values():
        images = _images(source.bags)
        weights = source.y[:, None] * images
        if kernel == "linear":
            sums = images.T @ weights  # its last row belongs to the constant feature
            result.append(InstanceFunction(sums[:-1], sums[-1]))
        else:
            gamma = gamma_scale / mean_squared_distance(images)
            result.append(InstanceFunction(weights, 0.0, images[:, :-1], gamma))
    return result


@transfer.once_per_bags
def _propagate(bags: Bags, propagator: InstanceFunction | None) -> Array:
    """Return v(x) for each image; it is the constant 1 for the target's own classifier."""
    images = _images(bags)
    return images[:, -1:] if propagator is None else propagator(images[:, :-1])
