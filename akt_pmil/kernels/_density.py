"""IS-MIL's estimate of how much an instance resembles the negative ones."""

import numpy as np
from scipy.special import logsumexp
from sklearn.neighbors import NearestNeighbors

from akt_pmil.bags import Array


def negative_log_density(X: Array, negative: Array, gamma: float, n_neighbors: int = 10) -> Array:
    """Return ``log Σ_z exp(−gamma ‖x − z‖²)`` over the nearest rows z in the mask ``negative``.

    An instance is not its own neighbour.
    """
    n_neighbors = min(n_neighbors, int(negative.sum()))
    index = NearestNeighbors(n_neighbors=n_neighbors).fit(X[negative])
    density = np.zeros(len(X))
    density[~negative] = logsumexp(-gamma * index.kneighbors(X[~negative])[0] ** 2, axis=1)
    if n_others := min(n_neighbors, int(negative.sum()) - 1):
        distances = index.kneighbors(n_neighbors=n_others)[0]
        density[negative] = logsumexp(-gamma * distances**2, axis=1)
    return density
