"""The kinds of transfer, and how each is learnt from the sources."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.covariance import ledoit_wolf_shrinkage

from akt_pmil._system import check_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import InstanceFunction, feature_sums, mean_squared_distance, set_norms
from akt_pmil.solvers import RidgePath, solve_factored_ridge_path
from akt_pmil.transfer._sources import Source
from akt_pmil.transfer.few_shot._bag_kernel import BagMetric, transformed

# Chosen on development splits of COREL2000 and Corel-5k.
PLAIN_GAMMA = 2.0  # times 1/A, for the mean squared distance A between instances
SOURCE_PENALTY = 1.0  # of the source classifiers, in units of their features' total variance
# These two bound the cost.
_N_LANDMARKS = 400
_SAMPLE = 1000  # instances, from which the bandwidth and the landmarks come


@dataclass(frozen=True)
class Transfer:
    """What to take from the sources. The defaults take nothing."""

    shrinkage: float = 1.0  # below 1, whiten how the bags of a category vary
    stretch: float = 0.0  # above 0, then lengthen the directions in which the categories differ
    whitening: float = 0.0  # above 0, whiten how all bags vary, whatever their labels
    damping: float = 0.0  # above 0, shorten the directions in which bags vary little
    gamma: float = PLAIN_GAMMA
    classifier_weight: float = 0.0  # above 0, also compare the source classifiers' scores


class MetricLearner:
    """Learns any kind of transfer from some sources, sharing the work between the kinds."""

    def __init__(self, sources: list[Source], gamma_scale: float) -> None:
        self.sources, self.gamma_scale = sources, gamma_scale
        self._means = [source.bags.mean(source.bags.X) for source in sources]
        rng, share = np.random.default_rng(0), math.ceil(_SAMPLE / len(sources))
        self._sample = np.concatenate(
            [s.bags.X[rng.permutation(len(s.bags.X))[:share]] for s in sources]
        )
        self._last: dict[Transfer, BagMetric] = {}  # only one is kept, as each may be large

    def metric(self, transfer: Transfer) -> BagMetric:
        if transfer not in self._last:
            self._last = {transfer: self._learn(transfer)}
        return self._last[transfer]

    def _learn(self, transfer: Transfer) -> BagMetric:
        transform = self._transform(transfer)
        X = self._sample if transform is None else self._sample @ transform
        metric = BagMetric(self.gamma_scale * transfer.gamma / mean_squared_distance(X), transform)
        if not transfer.classifier_weight:
            return metric
        return replace(metric, classifiers=self._classifiers(metric, transfer.classifier_weight))

    def _transform(self, transfer: Transfer) -> Array | None:
        """Return the matrix that multiplies instances; each ``s`` is a covariance's eigenvalue."""
        if transfer.shrinkage == 1 and not (transfer.whitening or transfer.damping):
            return None
        n_features = self._sample.shape[1]
        check_fits(
            6 * n_features**2,
            f"A metric on {n_features:,} features",
            "Set shrinkage=1, or reduce the features first.",
        )
        if damping := transfer.damping:
            return self._total.scale(lambda s: np.sqrt((s + damping / 10) / (s + damping)))
        if whitening := transfer.whitening:
            return self._total.scale(lambda s: (whitening * s + 1 - whitening) ** -0.5)
        within, least = self._within
        shrinkage = max(transfer.shrinkage, least)
        transform = within.scale(lambda s: ((1 - shrinkage) * s + shrinkage) ** -0.5)
        if stretch := transfer.stretch:
            contrasts = [
                means[source.y > 0].mean(axis=0) - means[source.y < 0].mean(axis=0)
                for source, means in zip(self.sources, self._means, strict=True)
            ]
            between = _Scatter(np.array(contrasts) @ transform)
            transform = transform @ between.scale(lambda s: np.sqrt(stretch * s + 1 - stretch))
        return transform

    @cached_property
    def _total(self) -> "_Scatter":
        """How the means of all the source bags vary."""
        means = np.concatenate(self._means)
        return _Scatter(means - means.mean(axis=0))

    @cached_property
    def _within(self) -> tuple["_Scatter", float]:
        """How the means of a source's positive bags vary, and the shrinkage that this needs."""
        parts = [means[s.y > 0] for s, means in zip(self.sources, self._means, strict=True)]
        deviations = np.concatenate([part - part.mean(axis=0) for part in parts])
        return _Scatter(deviations), ledoit_wolf_shrinkage(deviations, assume_centered=True)

    def _classifiers(self, metric: BagMetric, weight: float) -> InstanceFunction:
        """Fit a ridge classifier to each source, and scale their spread to ``weight`` times μ's."""
        feature_map = metric.feature_map(self._sample, _N_LANDMARKS, 0)
        features = [_unit_features(source.bags, metric, feature_map) for source in self.sources]
        pairs = zip(features, self.sources, strict=True)
        coef = np.column_stack(
            [source_ridge(Z, source.y, SOURCE_PENALTY).coef[0] for Z, source in pairs]
        )
        pooled = np.concatenate(features)
        variance_ratio = mean_squared_distance(pooled) / mean_squared_distance(pooled @ coef)
        coef *= weight * np.sqrt(variance_ratio)
        return replace(feature_map, weights=feature_map.weights @ coef)


def source_ridge(Z: Array, y: Array, penalty: float) -> RidgePath:
    """Regress y on Z, with the penalty in units of the total variance of Z."""
    variance = mean_squared_distance(Z) / 2
    return solve_factored_ridge_path(Z, y, np.ones(len(y)), np.array([penalty * variance]))


def _unit_features(bags: Bags, metric: BagMetric, feature_map: InstanceFunction) -> Array:
    """Approximate μ(B), with exact norms where those cost less than the features."""
    if bags.sizes.max() > _N_LANDMARKS:
        return metric.features(bags, feature_map)
    bags = transformed(bags, metric.transform)
    return feature_sums(bags, feature_map) / set_norms(bags, metric.gamma)[:, None]


class _Scatter:
    """The principal axes of some rows, with eigenvalues scaled to a mean of 1 over the features."""

    def __init__(self, rows: Array) -> None:
        if len(rows) < rows.shape[1]:
            self.axes, lengths, _ = np.linalg.svd(rows.T, full_matrices=False)
            spectrum = lengths**2
        else:
            spectrum, self.axes = np.linalg.eigh(rows.T @ rows)
        self.spectrum = spectrum.clip(0) * rows.shape[1] / (spectrum.sum() or 1)

    def scale(self, factor: Callable[[Array], Array]) -> Array:
        """Give the matrix that multiplies each direction by ``factor`` of its eigenvalue."""
        rest = factor(np.zeros(1))
        along_axes = self.axes * (factor(self.spectrum) - rest) @ self.axes.T
        return along_axes + rest * np.eye(len(self.axes))
