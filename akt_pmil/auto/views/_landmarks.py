"""Views of how a bag's instances lie among cluster centres: the landmarks, and the prototypes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import row_norms

from akt_pmil.auto._blocks import BagList, Matrix, bag_maxima, bag_means, map_bags, subsample
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto.views._components import Projection, closeness, distances_to_nearest, k_means
from akt_pmil.auto.views._forest import Forest, fit_forest
from akt_pmil.auto.views._ridge import Affine, fit_ridge
from akt_pmil.auto.views._screening import Screening
from akt_pmil.bags import Array

# These were set by hand, on the sets of benchmarks/design.
_N_COMMON, _N_UNUSUAL = 64, 96  # landmarks
_SHARE_TRIED = 0.25  # of the columns, at each split of a tree: few landmarks may matter
_N_PROTOTYPES = 256  # on the lung slides, 128 and 512 scored within 0.3 points of AUC
_BAG_SIZE = 256  # to which larger bags are cut for the prototypes; saved models depend on it


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Cluster centres among the principal components. An instance belongs to those near it."""

    projection: Projection
    points: Array
    width: float

    def __call__(self, X: Matrix) -> Array:
        return self.memberships(self.projection(X))

    def memberships(self, projected: Array) -> Array:
        """Share each instance among the landmarks, by a Gaussian of its distances."""
        shares = closeness(projected, self.points, self.width)
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(np.maximum(shares, -30, out=shares), out=shares)  # subnormal numbers would be slow
        shares /= (shares @ np.ones(shares.shape[1], shares.dtype))[:, None]
        return shares


def find_landmarks(data: Training, screening: Screening) -> tuple[Landmarks, Array]:
    """Return the landmarks, and the table that describes the training bags by them.

    The landmarks cluster a sample of instances, and separately the outliers, which a sample misses.
    """
    rng, sample = data.rng(), screening.projection(data.sample)
    common = k_means(sample, _N_COMMON, rng)
    unusual = k_means(screening.projected.X[screening.candidates], _N_UNUSUAL, rng)
    spread = max(distances_to_nearest(sample, common).mean(), 0.01 * sample.var(axis=0).sum(), 1e-6)
    landmarks = Landmarks(screening.projection, np.vstack([common, unusual]), float(spread) / 2)
    return landmarks, _table(landmarks.memberships, list(screening.projected))


@dataclass(frozen=True, eq=False)
class LandmarkViews:
    landmarks: Landmarks
    models: list[Affine | Forest]

    def score_bags(self, bags: BagList) -> Array:
        table = _table(self.landmarks, bags)
        return np.stack([model(table) for model in self.models], axis=1)


def fit_landmarks(data: Training, landmarks: Landmarks, table: Array) -> FittedViews:
    forest, held_out = fit_forest(table, data, _SHARE_TRIED * table.shape[1])
    model = LandmarkViews(landmarks, [forest])
    return FittedViews(model, ["trees on landmarks"], held_out[:, None])


def _table(memberships: Callable[[Matrix], Array], bags: BagList) -> Array:
    """Return the square root of each landmark's mean membership in a bag, then its greatest."""
    parts = map_bags(memberships, bags)
    return np.block([[np.sqrt(bag_means(part)), bag_maxima(part)] for part in parts])


@dataclass(frozen=True, eq=False)
class PrototypeView:
    """A ridge on how near a bag comes to each of a few hundred typical instances, as in MILES."""

    features: Scaling | Projection
    points: Array
    ridge: Affine

    def score_bags(self, bags: BagList) -> Array:
        return self.ridge(_nearest_table(self.features, self.points, bags))[:, None]


def fit_prototypes(data: Training, projection: Projection) -> FittedViews:
    """The prototypes are cluster centres, among the principal components if the data is sparse."""
    features = projection if data.is_sparse else projection.scaling
    points = k_means(features(data.sample), _N_PROTOTYPES, data.rng())
    ridge, held_out = fit_ridge(_nearest_table(features, points, data.bags), data)
    model = PrototypeView(features, points, ridge)
    return FittedViews(model, ["distances to prototypes"], held_out[:, None])


def _nearest_table(features: Scaling | Projection, points: Array, bags: BagList) -> Array:
    """Return the distance from each prototype to the nearest instance of each bag."""

    def minus_squared_distances(X: Matrix) -> Array:
        X = features(X)
        result = closeness(X, points)
        result -= row_norms(X, squared=True)[:, None]
        return result

    parts = map_bags(minus_squared_distances, subsample(bags, _BAG_SIZE))
    least = -np.concatenate([bag_maxima(part) for part in parts])
    return np.sqrt(least.clip(1e-4))  # nearer to 0, the root would magnify rounding error
