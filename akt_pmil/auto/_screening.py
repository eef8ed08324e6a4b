"""A first guess at the witnesses in big bags, where they are too rare to move a bag's mean.

Each unusual instance proposes a direction. A bag's reach along it is the greatest projection
of one of its instances, and the directions whose reach follows the labels point at witnesses.
"""

import numpy as np

from akt_pmil.auto._blocks import map_rows, top_rows
from akt_pmil.auto._components import gaps, k_means
from akt_pmil.auto._training import Training
from akt_pmil.bags import Array, Bags

_N_CLUSTERS, _N_CANDIDATES, _N_BEST = 256, 800, 10


class Screening:
    """Holds what does not depend on the labels: the candidates, and each bag's reach."""

    def __init__(self, data: Training, projected: Bags, has_big_bags: bool) -> None:
        rng, X = data.rng(), projected.X
        if has_big_bags:  # what all of a bag's instances share says nothing about one of them
            X = X - projected.spread(projected.mean(X).astype(X.dtype))
        variance = X[:: len(X) // 5000 + 1].var(axis=0)
        self.bags = Bags(X * (variance + 1e-3 * variance.mean() + 1e-30) ** -0.25, projected.offsets)
        oddness = gaps(X, k_means(X, _N_CLUSTERS, rng))
        unusual = top_rows(projected, oddness, int(np.ceil(_N_CANDIDATES / len(projected))))
        self.candidates = np.sort(rng.permutation(np.flatnonzero(unusual))[:_N_CANDIDATES])

        directions = self.bags.X[self.candidates].T.copy()
        reach = np.concatenate([_reach(part, directions) for _, part in self.bags.blocks(512)])
        # A candidate always finds itself, so its own group has no say.
        is_other = data.groups[:, None] != projected.spread(data.groups)[self.candidates]
        reach = (reach - np.average(reach, axis=0, weights=is_other)) * is_other
        deviations = reach.std(axis=0) + 1e-30
        reach /= deviations
        self.reach = (reach - reach.mean(axis=1, keepdims=True)) * is_other
        self.directions = directions / deviations

    def witnesses(self, targets: Array) -> Array:
        """Return a row of each bag for each column of centred targets, 0 for held-out bags."""
        evidence = self.reach.T @ targets / (np.linalg.norm(self.reach, axis=0)[:, None] + 1e-30)
        best = np.argsort(-evidence, axis=0, kind="stable")[:_N_BEST]
        scores = self.bags.X @ self.directions[:, best].sum(axis=1).astype(self.bags.X.dtype)
        return np.column_stack([self.bags.argmax(column) for column in scores.T])


def _reach(bags: Bags, directions: Array) -> Array:
    if len(bags) > 1:
        return bags.max(bags.X @ directions)
    return map_rows(lambda X: (X @ directions).max(axis=0, keepdims=True), bags.X).max(axis=0, keepdims=True)
