"""What a photo's picture, and its other tags, say of a tag that it may or may not have.

Both are ridge regressions whose leave-one-out predictions have a closed form. So a photo's own tag
never reaches its evidence, where a wrong tag would confirm itself, and all tags share one
factorisation. Targets and scores have a row for each tag and a column for each photo.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, inv, solve_triangular
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_random_state

from akt_pmil._system import check_fits
from akt_pmil._tags import MIN_PHOTOS
from akt_pmil.bags import Array, slices
from akt_pmil.kernels import resolve_gamma

# These five values were chosen by a search on Corel-5k and CIFAR-10N.
_N_LANDMARKS = 1000
_PICTURE_PENALTY = 3.0
_CONTEXT_PENALTY = 10.0
_MAX_CONTEXT_TAGS = 1000
_EXTRA_LENGTH = 3  # added to a photo's number of tags, so that a lone tag does not count too much
_JITTER = 1e-6  # keeps the penalty positive definite when landmarks repeat
_ROWS_AT_ONCE = 512  # whose distances to the centres are in memory


def is_learnable(tagged: Array | sparse.csr_array, min_photos: int = MIN_PHOTOS) -> Array:
    """Say of each tag whether enough photos have it, and enough lack it."""
    counts = tagged.sum(axis=0)
    return np.minimum(counts, tagged.shape[0] - counts) >= min_photos


def picture_factor(
    X: Array, n_landmarks: Any = "auto", gamma: Any = "mean", alpha: Any = "auto", seed: Any = 0
) -> Array:
    """Return a U such that kernel ridge regression fits a centred target y by ``U U' y``.

    For one penalty, this Cholesky factor takes under half the time of the solvers' ridge path, and
    it serves every later query.
    """
    size = min(_N_LANDMARKS if n_landmarks == "auto" else n_landmarks, len(X))
    gamma, alpha = resolve_gamma(gamma, X), _PICTURE_PENALTY if alpha == "auto" else alpha
    task = f"Comparing {len(X):,} photos with {size:,} landmarks"
    check_fits(1.2 * len(X) * size + 4 * size**2, task, "Take fewer photos at a time.")
    X = X - X.mean(axis=0)
    landmarks = X
    if size < len(X):  # Move each drawn photo to the mean of those nearest it: a step of k-means.
        cells = voronoi_cells(X, draw_rows(X, size, check_random_state(seed)))
        landmarks = np.array([X[rows].mean(axis=0) for _, rows in cells])
    # This is scikit-learn's kernel: loading our compiled one would take as long as a search does.
    kernel = rbf_kernel(X, landmarks, gamma)
    kernel -= kernel.mean(axis=0)
    penalty = rbf_kernel(landmarks, gamma=gamma) + _JITTER * np.eye(len(landmarks))
    root = cholesky(kernel.T @ kernel + alpha * penalty, lower=True, check_finite=False)
    return solve_triangular(root, kernel.T, lower=True, overwrite_b=True, check_finite=False).T


def picture_scores(factor: Array, targets: Array) -> Array:
    """Predict each photo's targets from the other photos, less the mean of those photos."""
    centred = targets - targets.mean(axis=1, keepdims=True)
    leverage = np.einsum("ij,ij->i", factor, factor) + 1 / len(factor)  # with the intercept's
    scores = _leave_one_out((centred @ factor) @ factor.T, centred, leverage)
    # Leaving a photo out lowers the mean by its own target, which would reveal it. Undo that.
    return scores + centred / (len(factor) - 1)


class TagContext:
    """Ridge regression on the photos' tags, which count for less where a photo has many.

    Unlike the solvers' ridge, it is sparse, has no intercept, and can leave out a column.
    """

    def __init__(self, tagged: sparse.csr_array) -> None:
        counts = tagged.sum(axis=0)
        commonest = np.argsort(-counts, kind="stable")[:_MAX_CONTEXT_TAGS]
        columns = commonest[counts[commonest] > 1]
        self.position = np.full(tagged.shape[1], -1)
        self.position[columns] = np.arange(len(columns))
        self.n_tags = tagged[:, columns].sum(axis=1)
        self.design = sparse.diags_array((self.n_tags + _EXTRA_LENGTH) ** -0.5) @ tagged[:, columns]
        gram = (self.design.T @ self.design).toarray()
        self.inverse = inv(gram + _CONTEXT_PENALTY * np.eye(len(columns)))
        self.influence = self.design @ self.inverse  # of each photo's target on each coefficient
        self.leverage = self.design.multiply(self.influence).sum(axis=1)

    def scores(self, targets: Array, own_columns: Array | None = None) -> Array:
        """Predict each photo's targets from the other photos; with no other tags it gets zero.

        If the targets are themselves columns of ``tagged``, ``own_columns`` says which. Each is
        then left out of its own regression.
        """
        own = np.full(len(targets), -1) if own_columns is None else self.position[own_columns]
        rows = np.flatnonzero(own >= 0)
        own = own[rows]
        n_others = self.n_tags - targets * np.isin(np.arange(len(targets)), rows)[:, None]
        has_others = n_others > 0
        mean = (targets * has_others).sum(axis=1) / has_others.sum(axis=1).clip(1)
        centred = (targets - mean[:, None]) * has_others
        coef = (centred @ self.design) @ self.inverse
        leverage = np.tile(self.leverage, (len(targets), 1))

        # Leaving out a column changes the inverse by a matrix of rank one.
        pivots = self.inverse[own, own][:, None]
        coef[rows] -= coef[rows, own][:, None] * self.inverse[own] / pivots
        leverage[rows] -= self.influence.T[own] ** 2 / pivots

        scores = _leave_one_out(coef @ self.design.T, centred, leverage)
        # Rescale as if the photo lacked its own tag. Otherwise the scale would reveal that tag.
        return scores * np.sqrt((self.n_tags + _EXTRA_LENGTH) / (n_others + _EXTRA_LENGTH))


def as_evidence(scores: Array) -> Array:
    """Scale centred scores, and compress their long tails so that log odds are about linear."""
    spread = scores.std()
    return np.arcsinh(scores / spread) if spread > 1e-10 else np.zeros_like(scores)


def _leave_one_out(fitted: Array, targets: Array, leverage: Array) -> Array:
    return (fitted - leverage * targets) / (1 - leverage)


def draw_rows(X: Array, size: int, rng: np.random.RandomState) -> Array:
    return X[rng.permutation(len(X))[:size]]


def voronoi_cells(X: Array, centers: Array) -> Iterator[tuple[int, Array]]:
    """Split the rows by their nearest centre. Yield each centre that has any, with its rows."""
    shifted = centers - centers[0]
    half_norms = np.einsum("ij,ij->i", shifted, shifted) / 2
    # Counts and repeated images tie. This offset, and not rounding, gives ties to the first.
    half_norms += np.linspace(0, 1e-8 * np.median(half_norms), len(centers))
    nearest = np.empty(len(X), np.min_scalar_type(len(centers)))  # small integers sort by radix
    for rows in slices(len(X), _ROWS_AT_ONCE):
        closeness = (X[rows] - centers[0]) @ shifted.T
        closeness -= half_norms
        nearest[rows] = closeness.argmax(axis=1)
    order = np.argsort(nearest, kind="stable")
    cells, starts = np.unique(nearest[order], return_index=True)
    return zip(cells, np.split(order, starts[1:]), strict=True)
