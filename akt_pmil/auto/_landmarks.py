"""Views of a bag's instances among landmarks: how many lie at each, and whether any does."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from akt_pmil.auto._blocks import Matrix, bag_sums, map_bags
from akt_pmil.auto._components import Projection, closeness, gaps, k_means
from akt_pmil.auto._forest import Forest, fit_forest
from akt_pmil.auto._ridge import Affine, deviations, fit_ridge
from akt_pmil.auto._screening import Screening
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags

_NAMES = ["ridge on landmarks", "trees on landmarks"]
_N_COMMON, _N_UNUSUAL = 64, 96


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Maps an instance to its memberships of points among the principal components."""

    projection: Projection
    points: Array
    width: float

    _stored: ClassVar = {"projection": Projection, "points": "n_points n_axes", "width": "positive"}

    def __call__(self, X: Matrix) -> Array:
        return self.memberships(self.projection(X))

    def memberships(self, projected: Array) -> Array:
        """Share each instance among the landmarks, by a Gaussian of its distances."""
        shares = closeness(projected, self.points, self.width)
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(np.maximum(shares, -30, out=shares), out=shares)  # subnormal numbers would be slow
        shares /= (shares @ np.ones(shares.shape[1], shares.dtype))[:, None]
        return shares


def find_landmarks(data: Training, screening: Screening) -> Landmarks:
    """Cluster a sample of the instances, and then the unusual ones, which it may have missed."""
    rng, sample = data.rng(), screening.projection(data.sample)
    common = k_means(sample, _N_COMMON, rng)
    unusual = k_means(screening.projected.X[screening.candidates], _N_UNUSUAL, rng)
    spread = max(gaps(sample, common).mean(), 0.01 * sample.var(axis=0).sum(), 1e-6)
    return Landmarks(screening.projection, np.vstack([common, unusual]), float(spread) / 2)


@dataclass(frozen=True, eq=False)
class LandmarkViews:
    landmarks: Landmarks
    ridge: Affine
    forest: Forest

    _stored: ClassVar = {"landmarks": Landmarks, "ridge": Affine, "forest": Forest}

    def score_bags(self, bags: list[Matrix]) -> Array:
        table = np.concatenate([_pool(part) for part in map_bags(self.landmarks, bags)])
        return np.stack([self.ridge(np.hsplit(table, 2)[0]), self.forest(table)], axis=1)


def fit_landmarks(data: Training, screening: Screening, landmarks: Landmarks) -> FittedViews:
    parts = map_bags(landmarks.memberships, list(screening.projected))
    table = np.concatenate([_pool(part) for part in parts])
    counts = np.hsplit(table, 2)[0]
    ridge, by_ridge = fit_ridge(counts, data, deviations(counts, pooling=0.1))
    forest, by_forest = fit_forest(table, data, table.shape[1] / 4)
    held_out = np.stack([by_ridge, by_forest], axis=1)
    return FittedViews(LandmarkViews(landmarks, ridge, forest), _NAMES, held_out)


def _pool(memberships: Bags) -> Array:
    """Return the root of each landmark's share of a bag, then its greatest membership."""
    shares = bag_sums(memberships) / memberships.sizes[:, None]
    return np.hstack([np.sqrt(shares), [bag.max(axis=0) for bag in memberships]])
