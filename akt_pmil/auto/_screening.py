"""A first guess at the witnesses, which may be too rare to move a bag's mean.

Each unusual instance proposes a direction. A bag's reach along it is the greatest projection
of one of its instances, and the directions whose reach follows the labels point at witnesses.
"""

import numpy as np

from akt_pmil.auto._blocks import centre_bags, map_all, map_rows, top_rows
from akt_pmil.auto._components import fit_projection, gaps, k_means
from akt_pmil.auto._training import Training
from akt_pmil.bags import Array, Bags

_N_CLUSTERS, _N_CANDIDATES, _N_BEST = 256, 800, 10


class Screening:
    """Holds what does not depend on the labels: the candidates, and each bag's reach."""

    def __init__(self, data: Training) -> None:
        self.projection, rng = fit_projection(data), data.rng()
        self.projected = bags = map_all(self.projection, data.bags)
        # What all instances of a big bag share says nothing about one of them.
        X = centre_bags(bags) if data.has_big_bags else bags.X.copy()
        distances = gaps(X, k_means(X, _N_CLUSTERS, rng)).round(5)  # ties are exact on any machine
        unusual = top_rows(bags, distances, int(np.ceil(_N_CANDIDATES / len(bags))))
        self.candidates = np.sort(rng.permutation(np.flatnonzero(unusual))[:_N_CANDIDATES])

        variance = X[:: len(X) // 5000 + 1].var(axis=0)
        X *= (variance + 1e-3 * variance.mean() + 1e-12) ** -0.25  # halfway to whitening
        self._bags, directions = Bags(X, bags.offsets), X[self.candidates].T.copy()
        reach = np.concatenate([_reach(part, directions) for _, part in self._bags.blocks(512)])

        # A candidate always finds itself, so its own group has no say.
        is_other = data.groups[:, None] != bags.spread(data.groups)[self.candidates]
        reach -= reach.mean(axis=0, where=is_other)
        reach *= is_other
        deviations = reach.std(axis=0) + 1e-6
        reach /= deviations
        reach -= reach.mean(axis=1, keepdims=True)  # a larger bag reaches farther everywhere
        reach *= is_other
        self._reach = reach / (np.linalg.norm(reach, axis=0) + 1e-6)
        self._directions = directions / deviations

    def witnesses(self, targets: Array) -> Array:
        """Return a row of each bag for each column of centred targets, which are 0 if held out."""
        correlations = targets.T.astype(self._reach.dtype) @ self._reach
        best = np.argsort(-correlations.round(5), axis=1, kind="stable")[:, :_N_BEST]
        scores = self._directions[:, best].sum(axis=2).T @ self._bags.X.T
        return np.column_stack([self._bags.argmax(row) for row in scores])


def _reach(bags: Bags, directions: Array) -> Array:
    if len(bags) > 1:
        return bags.max(bags.X @ directions)
    by_block = map_rows(lambda X: (X @ directions).max(axis=0, keepdims=True), bags.X)
    return by_block.max(axis=0, keepdims=True)
