"""The Gaussian kernel, computed in blocks that stay in the processor's cache."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import logsumexp
from sklearn.neighbors import NearestNeighbors

from akt_pmil._system import compiled
from akt_pmil.bags import Array, Bags, slices

# These sizes affect only speed.
_BLOCK = 2**17  # entries of a kernel matrix that are computed at a time
_MIN_ROWS = 128  # in a block; a matrix product of fewer is slow
_TILE = 400  # the side of a square block
_MIN_MIRRORED = 5 * _TILE  # rows, above which only half of a symmetric matrix is computed
MAX_WHOLE_KERNEL = 2000  # rows, above which an SVM is quicker on KernelRows
_ROWS_PER_ORTHANT = 50  # see negative_log_density


def mean_squared_distance(X: Array) -> float:
    """Return A, the mean of ``‖x − z‖²`` over all ordered pairs of rows; 1 if all are equal."""
    return float(2 * (X - X[0]).var(axis=0).sum()) or 1.0


def resolve_gamma(gamma: float | str, X: Array, scale: float = 1.0) -> float:
    """Turn ``"mean"`` into 1/A, and multiply by ``scale``."""
    return scale * (1 / mean_squared_distance(X) if gamma == "mean" else float(gamma))


def rbf(X: Array, centers: Array, gamma: float) -> Array:
    """Return the matrix of ``exp(−gamma ‖x − center‖²)``."""
    kernel = np.empty((len(X), len(centers)))
    exponent = _Exponent(centers, gamma)
    if X is centers and len(X) > _MIN_MIRRORED:
        left = exponent.left(X)
        for rows, columns in combinations_with_replacement(slices(len(X), _TILE), 2):
            tile = left[rows] @ exponent.right[:, columns]
            exp_in_place(tile.reshape(-1))
            kernel[columns, rows], kernel[rows, columns] = tile.T, tile
        return kernel
    for rows in slices(len(X), exponent.n_rows):
        exp_in_place(exponent(X[rows], kernel[rows]).reshape(-1))
    return kernel


class KernelRows:
    """The Gaussian kernel matrix of X, whose rows are computed when they are first asked for.

    They are stored from the top of ``matrix`` in that order, so the rest of it takes no memory.
    """

    def __init__(self, X: Array, gamma: float) -> None:
        self.X, self.exponent = X, _Exponent(X, gamma)
        self.shape = len(X), len(X)
        self.matrix = np.empty(self.shape)
        self.slots = np.full(len(X), -1)  # where each row is stored

    def compute(self, rows: Array) -> Array:
        """Compute those of these distinct rows that are new, and return where they all are."""
        new, first = rows[self.slots[rows] < 0], self.slots.max() + 1
        self.slots[new] = first + np.arange(len(new))
        for part in slices(len(new), self.exponent.n_rows):
            block = self.exponent(self.X[new[part]], self.matrix[first:][part])
            exp_in_place(block.reshape(-1))
        return self.slots[rows]

    def __matmul__(self, coef: Array) -> Array:
        support = np.flatnonzero(coef)
        weights = np.bincount(self.compute(support), coef[support])
        return weights @ self.matrix[: len(weights)]


def rbf_times(X: Array, centers: Array, gamma: float, weights: Array) -> Array:
    """Return ``rbf(X, centers, gamma) @ weights`` without holding the kernel matrix."""
    product = np.empty((len(X), *weights.shape[1:]))
    exponent = _Exponent(centers, gamma)
    buffer = np.empty((min(len(X), exponent.n_rows), len(centers)))
    for rows in slices(len(X), exponent.n_rows):
        block = exponent(X[rows], buffer[: rows.stop - rows.start])
        exp_in_place(block.reshape(-1))
        np.matmul(block, weights, out=product[rows])
    return product


def bag_similarity(
    bags: Bags, prototypes: Array, gamma: float, weights: Array | None = None
) -> Array:
    """Embed each bag as ``max_j exp(−gamma ‖x_j − prototype‖²)``, times ``weights`` if given.

    With ``weights``, only one block of the embedding is held at a time.
    """
    result = np.empty((len(bags), *((len(prototypes),) if weights is None else weights.shape[1:])))
    exponent = _Exponent(prototypes, gamma)
    for which, part in bags.blocks(exponent.n_rows):
        nearest = np.full((len(part), len(prototypes)), -np.inf)
        for rows in slices(len(part.X), exponent.n_rows):  # one bag may exceed a block
            _update_bag_max(nearest, exponent(part.X[rows]), part.offsets - rows.start)
        exp_in_place(nearest.reshape(-1))
        result[which] = nearest if weights is None else nearest @ weights
    return result


class _Exponent:
    """``−gamma ‖x − center‖²`` for all pairs, as the matrix product ``left(X) @ right``.

    It expands to ``2 gamma x·center − gamma ‖x‖² − gamma ‖center‖²``. The origin is moved to the
    centers' mean first, since far from the origin these terms would cancel and lose digits.
    """

    def __init__(self, centers: Array, gamma: float) -> None:
        self.gamma = gamma
        self.n_rows = max(_MIN_ROWS, _BLOCK // max(len(centers), 1))
        self.origin = centers.sum(axis=0) / max(len(centers), 1)
        shifted, norms = self._shift(centers)
        shifted *= 2 * gamma
        self.right = np.vstack([shifted.T, np.ones(len(centers)), norms])

    def __call__(self, X: Array, out: Array | None = None) -> Array:
        return np.matmul(self.left(X), self.right, out=out)

    def left(self, X: Array) -> Array:
        return np.column_stack([*self._shift(X), np.ones(len(X))])

    def _shift(self, X: Array) -> tuple[Array, Array]:
        shifted = X - self.origin
        return shifted, -self.gamma * np.einsum("ij,ij->i", shifted, shifted)


@compiled()
def _update_bag_max(result: Array, values: Array, offsets: Array) -> None:
    """Raise each bag's row of ``result`` to the maximum of its rows in this block of ``values``."""
    for bag in range(len(result)):
        for row in range(max(offsets[bag], 0), min(offsets[bag + 1], len(values))):
            for column in range(values.shape[1]):
                result[bag, column] = max(result[bag, column], values[row, column])


_TAYLOR = tuple(1 / np.cumprod([1.0, *range(1, 13)])[::-1])  # 1/12!, 1/11!, …, 1/0!


@compiled(fastmath={"contract"})
def exp_in_place(values: Array) -> None:
    """Exponentiate non-positive values to 1e-15, in a loop that the compiler vectorises.

    NumPy vectorises float64 ``exp`` only with AVX-512, and elsewhere it dominates scoring.
    Write ``x = k log 2 + r``; ``exp(r)`` is a Taylor series and ``2**k`` is put in the exponent
    bits. Values stop at ``exp(−300)``, so that their products avoid slow subnormal numbers.
    """
    rounder = 1.5 * 2.0**52  # adding it leaves the nearest integer in the lowest bits
    for index in range(len(values)):
        x = min(max(values[index], -300.0), 0.0)
        shifted = x * 1.4426950408889634 + rounder  # x / log 2
        k = shifted - rounder
        r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10  # log 2, in two parts
        series = 0.0
        for coefficient in _TAYLOR:
            series = series * r + coefficient
        bits = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52)
        values[index] = series * bits.view(np.float64)


def negative_log_density(X: Array, negative: Array, gamma: float, n_neighbors: int = 10) -> Array:
    """Return ``log Σ_z exp(−gamma ‖x − z‖²)`` over the nearest rows z in the mask ``negative``.

    This is IS-MIL's estimate of how much an instance resembles the negative ones. An instance is
    not its own neighbour.
    """
    n_neighbors = min(n_neighbors, int(negative.sum()))
    # A k-d tree beats comparing all pairs only when the rows far outnumber its 2^d orthants.
    algorithm = "kd_tree" if len(X) > _ROWS_PER_ORTHANT * 2 ** X.shape[1] else "brute"
    X = X - X[0]  # far from the origin, distances from dot products would lose digits
    index = NearestNeighbors(n_neighbors=n_neighbors, algorithm=algorithm).fit(X[negative])
    density = np.zeros(len(X))
    density[~negative] = logsumexp(-gamma * index.kneighbors(X[~negative])[0] ** 2, axis=1)
    if n_others := min(n_neighbors, int(negative.sum()) - 1):
        distances = index.kneighbors(n_neighbors=n_others)[0]
        density[negative] = logsumexp(-gamma * distances**2, axis=1)
    return density
