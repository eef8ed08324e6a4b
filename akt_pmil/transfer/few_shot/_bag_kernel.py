"""FewShotMIL's kernel between bags and its ridge regression, exact or in low rank."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from sklearn.metrics.pairwise import euclidean_distances

from akt_pmil import kernels
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import InstanceFunction
from akt_pmil.solvers import RidgePath, solve_factored_ridge_path, solve_ridge_path

# Chosen on development splits of COREL2000 and Corel-5k.
ALPHAS = np.array([0.03, 0.1, 0.3, 1, 3])  # penalties, in units of the kernel's variance
WIDTH = 0.7  # the kernel between bags is exp(−WIDTH d² / mean d²)
# Floors for training bags that are all alike.
_MIN_VARIANCE, _MIN_SQUARED_DISTANCE = 1e-3, 1e-6
_MIN_DIAGONAL = 1e-6  # added to the kernel; with less, rounding could spoil a Cholesky factor

Described = tuple[Bags, Array, Array]  # transformed bags, their norms and their classifier scores


@dataclass(frozen=True, eq=False)
class BagMetric:
    """The squared distance ``‖μ(A) − μ(B)‖² + ‖g(A) − g(B)‖²``.

    μ(B) is the sum of the Gaussian feature maps of ``B @ transform``, scaled to length 1, and
    g(B) holds the source classifiers, which are linear in μ(B).
    """

    gamma: float
    transform: Array | None = None
    classifiers: InstanceFunction | None = None

    def squared_distances(self, bags: Bags, others: Described | None = None) -> Array:
        """Compare each of ``bags`` with each of ``others``, by default with themselves."""
        left, left_norms, left_scores = described = self.describe(bags)
        right, right_norms, right_scores = others or described
        if others is None:
            products = kernels.set_kernel(left, self.gamma)
        else:
            products = kernels.cross_set_kernel(left, right, self.gamma)
        # ‖a − b‖² = ‖a‖² + ‖b‖² − 2 a·b, computed in place; μ has length 1.
        products *= -2 / left_norms[:, None]
        products /= right_norms
        products += 2 + (right_scores**2).sum(axis=1)
        if self.classifiers is not None:
            products += (left_scores**2).sum(axis=1)[:, None] - 2 * left_scores @ right_scores.T
        return products

    def describe(self, bags: Bags) -> Described:
        """Compute what the distance needs of each bag alone."""
        bags = transformed(bags, self.transform)
        norms = kernels.set_norms(bags, self.gamma)
        if self.classifiers is None:
            return bags, norms, np.empty((len(bags), 0))
        return bags, norms, bags.sum(self.classifiers(bags.X)) / norms[:, None]

    def feature_map(self, X: Array, rank: int, random_state: Any) -> InstanceFunction:
        """Draw landmarks from X, and return the Nyström features of transformed instances."""
        X = X if self.transform is None else X @ self.transform
        return kernels.nystroem(X, rank, self.gamma, random_state)

    def features(self, bags: Bags, feature_map: InstanceFunction) -> Array:
        """Give vectors ``(μ(B), g(B))``, whose distances approximate this one."""
        sums = kernels.feature_sums(bags, feature_map, self.transform)
        norms = kernels.low_rank_norms(sums, bags)
        if self.classifiers is not None:
            sums = np.hstack([sums, kernels.feature_sums(bags, self.classifiers, self.transform)])
        return sums / norms[:, None]


@dataclass(frozen=True, eq=False)
class LowRankMetric:
    """A metric's approximate distances to the training bags whose features are ``centers``."""

    metric: BagMetric
    feature_map: InstanceFunction
    centers: Array

    def squared_distances(self, bags: Bags) -> Array:
        features = self.metric.features(bags, self.feature_map)
        return euclidean_distances(features, self.centers, squared=True)


def transformed(bags: Bags, transform: Array | None) -> Bags:
    return bags if transform is None else Bags(bags.X @ transform, bags.offsets)


def solve_exact(
    squared_distances: Array, y: Array, weights: Array, alphas: Array, groups: Array | None
) -> tuple[float, RidgePath]:
    """Give the rate of the kernel ``exp(−rate d²)``, and a ridge regression in it for each α."""
    rate = kernel_rate(squared_distances.mean())
    kernel = bag_kernel(squared_distances, rate)
    penalties = alphas * kernel_variance(kernel.mean())
    if groups is None and (penalties.min() / weights).min() > _MIN_DIAGONAL:
        fits = [_solve_by_cholesky(kernel, y, penalty / weights) for penalty in penalties]
        return rate, RidgePath(*map(np.array, zip(*fits, strict=True)))
    return rate, solve_ridge_path(kernel, y, weights, penalties, groups)


def _solve_by_cholesky(kernel: Array, y: Array, added: Array) -> tuple[Array, float, Array]:
    """Give one row of a RidgePath, in a tenth of the time of an eigendecomposition.

    With ``M = kernel + diag(added)``, the coefficients are ``P y`` for
    ``P = M⁻¹ − M⁻¹11ᵀM⁻¹ / 1ᵀM⁻¹1``, and bag i's left-out residual is ``coef_i / P_ii``.
    """
    system = kernel.copy()
    system[np.diag_indices(len(system))] += added
    root, _ = dtrtri(cholesky(system.T, overwrite_a=True), overwrite_c=True)  # M⁻¹ = root rootᵀ
    on_y, on_ones = np.array([y, np.ones(len(y))]) @ root @ root.T
    intercept = on_y.sum() / on_ones.sum()
    coef = on_y - intercept * on_ones
    diagonal = np.einsum("ij,ij->i", root, root) - on_ones**2 / on_ones.sum()
    return coef, intercept, coef / diagonal


def solve_low_rank(
    features: Array, y: Array, weights: Array, alphas: Array, groups: Any, rank: int, seed: Any
) -> tuple[Array, float, RidgePath]:
    """Solve on ``rank`` landmarks among the bags' features, and return those landmarks too."""
    rate = kernel_rate(kernels.mean_squared_distance(features))
    feature_map = kernels.nystroem(features, rank, rate, seed)
    Z, centers, projection = feature_map(features), feature_map.centers, feature_map.weights
    assert centers is not None
    penalties = alphas * kernel_variance(np.sum(Z.mean(axis=0) ** 2))
    path = solve_factored_ridge_path(Z, y, weights, penalties, groups)
    return centers, rate, replace(path, coef=path.coef @ projection.T)


def bag_kernel(squared_distances: Array, rate: float) -> Array:
    """Return ``exp(−rate d²)``, overwriting the distances."""
    values = squared_distances.reshape(-1)
    values *= -rate
    kernels.exp_in_place(values)
    return values.reshape(squared_distances.shape)


def kernel_rate(mean_squared: Any) -> Any:
    """Return the rate of the kernel ``exp(−rate d²)``, given the mean d² over the training bags."""
    return WIDTH / np.maximum(mean_squared, _MIN_SQUARED_DISTANCE)


def kernel_variance(mean_kernel: Any) -> Any:
    """Return the bags' variance in the kernel's feature space, which is the unit of α."""
    return np.maximum(1 - mean_kernel, _MIN_VARIANCE)
