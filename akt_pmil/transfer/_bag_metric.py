"""FewShotMIL's distance between bags, and how the sources shape it."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.metrics.pairwise import euclidean_distances

from akt_pmil._system import check_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import (
    InstanceFunction,
    cross_set_kernel,
    mean_squared_distance,
    nystroem,
    rbf,
    set_kernel,
    set_norms,
)
from akt_pmil.kernels._set_features import feature_sums, is_feature_map, low_rank_norms
from akt_pmil.transfer._sources import PreparedSources, Source, once_per_sources

# Chosen on development splits of COREL2000 and Corel-5k.
_PLAIN_GAMMA, _TRANSFER_GAMMA = 2.0, 3.0  # times 1/A
_BETWEEN_SHARE = 0.2
_SOURCE_PENALTY = 5.0  # times the variance of the embedding
_N_LANDMARKS = 400
_SIGNIFICANCE = 0.01  # the chance that any of several useless sources is kept
_BLOCK = 4096  # instances

Described = tuple[Bags, Array, Array]  # the mapped bags, their norms and their classifier scores


@dataclass(frozen=True, eq=False)
class BagMetric:
    """The squared distance ``‖μ(A) − μ(B)‖² + ‖g(A) − g(B)‖²``.

    μ(B) is the sum of the Gaussian feature maps of ``B @ transform``, scaled to length 1, and
    g(B) holds the source classifiers, which are linear in μ(B).
    """

    gamma: float
    transform: Array | None = None
    classifiers: InstanceFunction | None = None

    _stored: ClassVar = {
        "gamma": "positive",
        "transform": "n_features n_features | None",
        "classifiers": InstanceFunction | None,
    }

    @property
    def n_classifiers(self) -> int:
        return 0 if self.classifiers is None else self.classifiers.weights.shape[-1]

    def _is_consistent(self) -> bool:
        return self.classifiers is None or is_feature_map(self.classifiers, self.n_classifiers)

    def squared_distances(self, bags: Bags, others: Described | None = None) -> Array:
        """Compare each of ``bags`` with each of ``others``, by default with themselves."""
        left, left_norms, left_scores = described = self.describe(bags)
        right, right_norms, right_scores = others or described
        if others is None:
            products = set_kernel(left, self.gamma)
        else:
            products = cross_set_kernel(left, right, self.gamma)
        products /= np.outer(left_norms, right_norms)
        products += left_scores @ right_scores.T
        products *= -2
        products += 2 + (left_scores**2).sum(axis=1)[:, None] + (right_scores**2).sum(axis=1)
        return products

    def describe(self, bags: Bags) -> Described:
        bags = _transformed(bags, self.transform)
        norms = set_norms(bags, self.gamma)
        if self.classifiers is None:
            return bags, norms, np.empty((len(bags), 0))
        return bags, norms, bags.sum(self.classifiers(bags.X)) / norms[:, None]

    def feature_map(self, X: Array, rank: int, random_state: Any) -> InstanceFunction:
        """Draw Nyström features of the mapped instances."""
        X = X if self.transform is None else X @ self.transform
        landmarks, projection = nystroem(X, rank, self.gamma, random_state)
        return InstanceFunction(projection, 0.0, landmarks, self.gamma)

    def features(self, bags: Bags, feature_map: InstanceFunction) -> Array:
        """Give vectors ``(μ(B), g(B))``, whose distances approximate this one."""
        sums = feature_sums(bags, feature_map, self.transform)
        norms = low_rank_norms(sums, bags)
        if self.classifiers is not None:
            sums = np.hstack([sums, feature_sums(bags, self.classifiers, self.transform)])
        return sums / norms[:, None]


@dataclass(frozen=True, eq=False)
class LowRankMetric:
    """A metric's approximate distances to the training bags whose features are ``centers``."""

    metric: BagMetric
    feature_map: InstanceFunction
    centers: Array

    _stored: ClassVar = {
        "metric": BagMetric,
        "feature_map": InstanceFunction,
        "centers": "n_coef n_columns",
    }

    def _is_consistent(self) -> bool:
        return is_feature_map(self.feature_map, self.centers.shape[1] - self.metric.n_classifiers)

    def squared_distances(self, bags: Bags) -> Array:
        features = self.metric.features(bags, self.feature_map)
        return euclidean_distances(features, self.centers, squared=True)


def plain_metric(X: Array, gamma_scale: float) -> BagMetric:
    return BagMetric(gamma_scale * _PLAIN_GAMMA / mean_squared_distance(X))


@once_per_sources
def informative_sources(sources: PreparedSources) -> list[Any]:
    """Name the sources whose own bags are ranked better than by chance when left out."""
    names = []
    for name, source in sources.by_name.items():
        gamma = _PLAIN_GAMMA / mean_squared_distance(source.bags.X)
        sums = _feature_sums(source.bags, gamma, *nystroem(source.bags.X, _N_LANDMARKS, gamma, 0))
        # Plain means, since μ would let a source pass on the sizes of its bags alone.
        scores = _ridge(sums / source.bags.sizes[:, None], source.y)[1].round(9)
        test = mannwhitneyu(scores[source.y > 0], scores[source.y < 0], alternative="greater")
        if test.pvalue < _SIGNIFICANCE / len(sources.by_name):
            names.append(name)
    return names


@once_per_sources
def transfer_metric(
    sources: PreparedSources, gamma_scale: float, shrinkage: float, classifier_weight: float
) -> BagMetric:
    """Learn the transform and the classifiers from the informative sources."""
    kept = [sources.by_name[name] for name in informative_sources(sources)]
    transform = _discriminant_transform(kept, shrinkage) if shrinkage < 1 else None
    parts = [_transformed(source.bags, transform) for source in kept]
    X = np.concatenate([part.X for part in parts])
    metric = BagMetric(gamma_scale * _TRANSFER_GAMMA / mean_squared_distance(X), transform)
    if not classifier_weight:
        return metric
    landmarks, projection = nystroem(X, _N_LANDMARKS, metric.gamma, 0)
    embedded = [
        _feature_sums(part, metric.gamma, landmarks, projection)
        / set_norms(part, metric.gamma)[:, None]
        for part in parts
    ]
    coef = np.column_stack([_ridge(Z, s.y)[0] for Z, s in zip(embedded, kept, strict=True)])
    pooled = np.concatenate(embedded)
    coef *= classifier_weight * np.sqrt(_variance(pooled) / _variance(pooled @ coef))
    classifiers = InstanceFunction(projection @ coef, 0.0, landmarks, metric.gamma)
    return replace(metric, classifiers=classifiers)


def _discriminant_transform(sources: list[Source], shrinkage: float) -> Array:
    """Whiten how bag means vary within a category; stretch how categories differ."""
    n_features = sources[0].bags.X.shape[1]
    check_fits(
        6 * n_features**2,
        f"A metric on {n_features:,} features",
        "Set shrinkage=1, or reduce the features first.",
    )
    deviations, contrasts = [], []
    for source in sources:
        means, positive = source.bags.mean(source.bags.X), source.y > 0
        center = means[positive].mean(axis=0)
        deviations.append(means[positive] - center)
        contrasts.append(center - means[~positive].mean(axis=0))
    within = np.concatenate(deviations)
    shrinkage = max(shrinkage, ledoit_wolf_shrinkage(within, assume_centered=True))
    whiten = _power_of_scatter(within, shrinkage, -0.5)
    return whiten @ _power_of_scatter(np.array(contrasts) @ whiten, 1 - _BETWEEN_SHARE, 0.5)


def _power_of_scatter(rows: Array, shrinkage: float, power: float) -> Array:
    """Scale ``rows' rows`` to a mean eigenvalue of 1, shrink it to the identity, and raise it."""
    spectrum, basis = np.linalg.eigh(rows.T @ rows)
    spectrum = spectrum.clip(0) / (spectrum.mean() or 1)
    return basis * ((1 - shrinkage) * spectrum + shrinkage) ** power @ basis.T


def _transformed(bags: Bags, transform: Array | None) -> Bags:
    return bags if transform is None else Bags(bags.X @ transform, bags.offsets)


def _feature_sums(bags: Bags, gamma: float, landmarks: Array, projection: Array) -> Array:
    """Sum each bag's Nyström features."""
    sums = [part.sum(rbf(part.X, landmarks, gamma)) for _, part in bags.blocks(_BLOCK)]
    return np.concatenate(sums) @ projection


def _variance(Z: Array) -> float:
    return mean_squared_distance(Z) / 2


def _ridge(Z: Array, y: Array) -> tuple[Array, Array]:
    """Give the coefficients of ridge regression on Z, and each row's score when it is left out."""
    centered = Z - Z.mean(axis=0)
    penalty = _SOURCE_PENALTY * _variance(Z) * np.eye(Z.shape[1])
    solver = np.linalg.solve(centered.T @ centered + penalty, centered.T)
    coef = solver @ y
    leverage = 1 / len(y) + np.einsum("ij,ji->i", centered, solver)
    return coef, y - (y - y.mean() - centered @ coef) / (1 - leverage)
