"""Views of a bag's instances among landmarks: how many lie at each, and how near they come."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import row_norms

from akt_pmil.auto._blocks import Matrix, map_bags, stack, top_rows
from akt_pmil.auto._components import *
from akt_pmil.auto._screening import Screening
from akt_pmil.auto._ridge import Affine, deviations, fit_ridge
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points among the leading principal components of the instances."""

    scaling: Scaling
    axes: Array
    points: Array
    width: float

    def project(self, X: Matrix) -> Array:
        return self.scaling(X) @ self.axes

    def memberships(self, projected: Array) -> Array:
        """Share each instance among the landmarks, by a Gaussian of its distances."""
        shares = closeness(projected, self.points, self.width)
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(np.maximum(shares, -30, out=shares), out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def __call__(self, X: Matrix) -> Array:
        return self.memberships(self.project(X))


def project(data, scaling="standard"):
    scale = data.scaling(scaling)
    axes = principal_axes(data, scale)
    projected = Bags.from_sizes(stack([part.X for part in map_bags(lambda X: scale(X) @ axes, data.bags)]), data.sizes)
    return scale, axes, projected, Screening(data, projected, data.has_big_bags)


def find_landmarks(data: Training, projection, n_common=64, n_rare=96, width=1.0):
    scale, axes, projected, screening = projection
    rng, sample = data.rng(), scale(data.sample) @ axes
    common = k_means(sample, n_common, rng)
    points = np.vstack([common, k_means(projected.X[screening.candidates], n_rare, rng)])
    spread = max(float(gaps(sample, common).mean()), 0.01 * float(sample.var(axis=0).sum()), 1e-6)
    return Landmarks(scale, axes, points, width * spread), projected


@dataclass(frozen=True, eq=False)
class LandmarkViews:
    landmarks: Landmarks
    ridges: list[Affine]

    def score_bags(self, bags: list[Matrix]) -> Array:
        scores = [
            np.stack([f(table) for f, table in zip(self.ridges, self.tables(part), strict=True)], 1)
            for part in map_bags(self.landmarks.project, bags)
        ]
        return np.concatenate(scores)

    def tables(self, projected: Bags) -> Array:
        shares = self.landmarks.memberships(projected.X)
        near = projected.max(closeness(projected.X, self.landmarks.points) - row_norms(projected.X, squared=True)[:, None])
        return np.stack([np.sqrt(projected.mean(shares)), projected.max(shares), np.exp(near / (2 * self.landmarks.width)), np.exp(near)])


def fit_landmarks(data: Training, found) -> FittedViews:
    landmarks, projected = found
    model = LandmarkViews(landmarks, [])
    tables = np.concatenate([model.tables(part) for _, part in projected.blocks(1024)], axis=1)
    fits = [fit_ridge(table, data, deviations(table, 0.1)) for table in tables]
    ridges, held_out = zip(*fits, strict=True)
    return FittedViews(replace(model, ridges=list(ridges)), ["counts", "presence", "near", "nearwide"], np.stack(held_out, 1))
