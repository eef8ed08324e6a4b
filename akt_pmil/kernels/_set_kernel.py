"""The set kernel ``S(A, B) = Σ_{x in A} Σ_{z in B} exp(−gamma ‖x − z‖²)``, exact or in low rank.

The exact kernel is summed tile by tile. In low rank, S(A, B) is the inner product of the two bags'
:func:`feature_sums`, which take time in proportion to the number of instances.
"""

from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from akt_pmil._system import check_fits, compiled
from akt_pmil.bags import Array, Bags, check_bags, slices
from akt_pmil.kernels._matrix import InstanceFunction, Kernel, kernel_values
from akt_pmil.kernels._rbf import rbf

LEAST_SET_KERNEL = 1e-100  # for S(B, B), which is zero if a linear kernel meets a bag of zeros

_MAX_EXACT = 30_000  # instances, whose exact kernel takes about ten seconds with 400 features
_DEFAULT_RANK = 512  # landmarks beyond that; not tuned
_SAMPLE = 4096  # instances, enough to estimate a bandwidth
_BLOCK = 1024  # instances whose low-rank features are computed at a time
_TILE = 512  # instances along each side of one piece of the instance kernel
_SMALL_TILE = 128  # the same, where only each bag with itself is wanted


def set_kernel(bags: Bags, gamma: float, kernel: Kernel = "rbf") -> Array:
    """Return S for all pairs of bags, from the tiles on one side of the diagonal."""
    half = np.zeros((len(bags), len(bags)))
    owners = bags.spread(np.arange(len(bags)))
    for rows, columns in combinations_with_replacement(slices(len(bags.X), _TILE), 2):
        tile = kernel_values(kernel, bags.X[rows], bags.X[columns], gamma)
        _add_tile(half, tile, owners[rows], owners[columns], 0.5 if rows == columns else 1.0)
    return half + half.T


def cross_set_kernel(bags: Bags, others: Bags, gamma: float) -> Array:
    """Return S for each of ``bags`` with each of ``others``."""
    total = np.zeros((len(bags), len(others)))
    owners, other_owners = (part.spread(np.arange(len(part))) for part in (bags, others))
    for rows, columns in product(slices(len(bags.X), _TILE), slices(len(others.X), _TILE)):
        tile = rbf(bags.X[rows], others.X[columns], gamma)
        _add_tile(total, tile, owners[rows], other_owners[columns], 1.0)
    return total


def set_norms(bags: Bags, gamma: float, kernel: Kernel = "rbf") -> Array:
    """Return ``√S(B, B)`` for each bag."""
    if kernel == "rbf" and len(bags) == len(bags.X):
        return np.ones(len(bags))
    parts = (check_bags(part) for _, part in bags.blocks(_SMALL_TILE))  # as float64
    totals = [set_kernel(part, gamma, kernel).diagonal().copy() for part in parts]
    return np.sqrt(np.maximum(np.concatenate(totals), LEAST_SET_KERNEL))


@compiled()
def _add_tile(total: Array, tile: Array, rows: Array, columns: Array, weight: float) -> None:
    """Add each entry to the pair of bags that own its row and column; overwrites ``tile``."""
    for i in range(len(rows)):
        # Carry a row into the next one of its bag, so that only a bag's last row is scattered.
        if i + 1 < len(rows) and rows[i + 1] == rows[i]:
            for j in range(len(columns)):
                tile[i + 1, j] += tile[i, j]
        else:
            for j in range(len(columns)):
                total[rows[i], columns[j]] += weight * tile[i, j]


def set_rank(n_components: int | str | None, bags: Bags) -> int | None:
    """Give the number of landmarks for these training bags, or None for the exact kernel."""
    if isinstance(n_components, str):
        return _DEFAULT_RANK if len(bags.X) > _MAX_EXACT else None
    return None if n_components is None else min(n_components, len(bags.X))


def sample_instances(X: Array, n_landmarks: int, random_state: Any) -> Array:
    """Draw enough rows, as float64, to take a bandwidth and landmarks from."""
    order = check_random_state(random_state).permutation(len(X))
    return X[np.sort(order[: max(n_landmarks, _SAMPLE)])].astype(np.float64, copy=False)


def feature_sums(
    bags: Bags, feature_map: InstanceFunction, transform: Array | None = None
) -> Array:
    """Sum ``feature_map(x @ transform)`` over each bag, a block of instances at a time."""
    landmarks = feature_map.centers
    assert landmarks is not None
    check_fits(
        3 * len(bags) * len(landmarks),
        f"The {len(bags):,} by {len(landmarks):,} kernel factor",
        "Lower n_components.",
    )
    sums = np.zeros((len(bags), len(landmarks)))
    for which, part in bags.blocks(_BLOCK):
        for rows in slices(len(part.X), _BLOCK):  # only a single bag can exceed a block
            X = part.X[rows] if transform is None else part.X[rows] @ transform
            values = kernel_values(feature_map.kernel, X, landmarks, feature_map.gamma)
            sums[which] += part.sum(values)
    return sums @ feature_map.weights


def low_rank_norms(sums: Array, bags: Bags, kernel: Kernel = "rbf") -> Array:
    """Estimate ``√S(B, B)`` from :func:`feature_sums`.

    Under the Gaussian kernel, each instance adds 1 to S(B, B) by itself. That floor keeps a bag
    that is far from every landmark from being stretched to unit length.
    """
    floor = bags.sizes if kernel == "rbf" else LEAST_SET_KERNEL
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", sums, sums), floor))
