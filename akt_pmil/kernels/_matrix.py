"""The user's kernel on the training instances, exact or low-rank, and the functions fitted on it.

A kernel is a function ``f(X, Z)``, or a name from scikit-learn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels
from sklearn.utils import check_random_state

from akt_pmil import _parameters as param
from akt_pmil._sklearn import StrOptions
from akt_pmil._system import check_fits, check_matrix_fits
from akt_pmil.bags import Array, slices
from akt_pmil.kernels._rbf import MAX_WHOLE_KERNEL, KernelRows, rbf, rbf_times, resolve_gamma

Kernel = str | Callable[[Array, Array], Array]
KernelChoice = Annotated[Kernel, StrOptions(set(kernel_metrics())), callable]

# On a factor, an SVM's bias b is the weight of a constant feature. This constant makes its penalty
# b²/20,000, so that the problem is all but that with a free bias.
BIAS_FEATURE = 100.0
_BLOCK = 512  # instances that are scored at a time
_MANY_FEATURES = 100  # with fewer, the kernel matrix is a small part of the time of one SVM
_SAMPLE = 200  # instances on which a kernel is checked
_TOL = 1e-4  # of the greatest value or eigenvalue; it allows for a kernel in single precision
_FORM = "kernel(X, Z) must return a matrix with a row for each row of X and a column for each of Z"


def kernel_values(kernel: Kernel, X: Array, Z: Array, gamma: float) -> Array:
    """Return a new matrix of the kernel's values. A name gets ``gamma`` if it takes one."""
    if kernel == "rbf":
        return rbf(X, Z, gamma)
    if not len(X) or not len(Z):
        return np.zeros((len(X), len(Z)))
    if isinstance(kernel, str):
        # Copies, since the chi-squared kernels refuse read-only arrays.
        return pairwise_kernels(
            X.astype(float), Z.astype(float), kernel, filter_params=True, gamma=gamma
        )
    try:
        values = np.array(kernel(X.copy(), Z.copy()), dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{_FORM}, but it failed: {error}") from error
    if values.shape != (len(X), len(Z)):
        raise ValueError(f"{_FORM}: expected the shape {len(X), len(Z)}, but got {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("kernel(X, Z) returned NaN or infinity")
    return values


def check_kernel(kernel: Kernel, X: Array, gamma: float) -> None:
    """Refuse what is no kernel on a sample of the instances: the solvers assume convexity."""
    if kernel in ("rbf", "linear"):
        return
    sample = X[:: 1 + len(X) // _SAMPLE]
    gram = kernel_values(kernel, sample, sample, gamma)
    close = _TOL * np.abs(gram).max()
    if np.abs(gram - gram.T).max() > close:
        raise ValueError("the kernel is not symmetric: kernel(X, X) must equal its transpose")
    if np.abs(kernel_values(kernel, sample[-1:], sample, gamma) - gram[-1]).max() > close:
        raise ValueError(
            "the kernel's value for two instances changes with the other rows of X: compute any "
            "bandwidth or scaling outside the function"
        )
    least, greatest = np.linalg.eigvalsh(gram)[[0, -1]]
    if greatest <= 0 or least < -_TOL * greatest:
        raise ValueError(
            f"the kernel is not positive semi-definite: its eigenvalues run from {least:.3g} to "
            f"{greatest:.3g}. It must be a similarity such as 'laplacian', not a distance"
        )


@dataclass(frozen=True, eq=False)
class InstanceFunction:
    """``Σ_i weights_i k(x, centers_i) + intercept``; linear without centers."""

    weights: Array
    intercept: float = 0.0
    centers: Array | None = None
    gamma: float = 1.0
    kernel: Kernel = "rbf"

    def __call__(self, X: Array) -> Array:
        if self.centers is None:
            return X @ self.weights + self.intercept
        if self.kernel == "rbf":
            return rbf_times(X, self.centers, self.gamma, self.weights) + self.intercept
        scores = np.empty((len(X), *self.weights.shape[1:]))
        for rows in slices(len(X), _BLOCK):
            values = kernel_values(self.kernel, X[rows], self.centers, self.gamma)
            scores[rows] = values @ self.weights + self.intercept
        return scores

    def on_support(self) -> "InstanceFunction":
        """Drop the centers of weight zero."""
        assert self.centers is not None
        support = np.flatnonzero(self.weights)
        return replace(self, weights=self.weights[support], centers=self.centers[support])


@dataclass(frozen=True, eq=False)
class KernelMatrix:
    """The training instances' kernel matrix K or, if ``factored``, a Z with ``Z Z' = K``.

    Z has one more column, a constant, which absorbs the bias.
    """

    matrix: Any  # an array, or KernelRows
    factored: bool
    centers: Array | None = None
    gamma: float = 1.0
    projection: Array | None = None
    kernel: Kernel = "rbf"

    def function(self, coef: Array, intercept: float) -> InstanceFunction:
        """Return the function that gives ``matrix @ coef + intercept``, without Z's constant."""
        if self.factored:
            coef = coef[:-1] if self.projection is None else self.projection @ coef[:-1]
        function = InstanceFunction(coef, intercept, self.centers, self.gamma, self.kernel)
        return function if self.factored else function.on_support()


def nystroem(
    X: Array, n_components: int, gamma: float, random_state: Any, kernel: Kernel = "rbf"
) -> InstanceFunction:
    """Draw landmarks, and return the map from X to a factor of its kernel matrix."""
    size = min(n_components, len(X))
    check_fits(4 * size**2, f"A Nyström map on {size:,} landmarks", "Lower n_components.")
    landmarks = X[np.sort(check_random_state(random_state).permutation(len(X))[:size])]
    projection = nystroem_projection(kernel_values(kernel, landmarks, landmarks, gamma))
    return InstanceFunction(projection, 0.0, landmarks, gamma, kernel)


def nystroem_projection(among_landmarks: Array, tol: float = 1e-10) -> Array:
    """Return the P for which ``Z = K(X, landmarks) @ P`` gives ``Z Z' ≈ K(X, X)``, for any kernel.

    Eigenvalues below ``tol`` times the greatest are dropped as noise. If the kernel is indefinite,
    so are those no larger in size than its most negative one.
    """
    values, vectors = np.linalg.eigh(among_landmarks)
    keep = values >= max(tol * values[-1], -values[0])
    return vectors[:, keep] / np.sqrt(values[keep])


@param.estimator_class
class KernelMixin:
    """The kernel parameters that instance-level estimators share. They fit ``_function_``."""

    kernel: KernelChoice = "rbf"
    gamma: param.Gamma = "mean"
    gamma_scale: param.PositiveFloat = 1.0
    n_components: param.Rank = None
    random_state: param.Seed = None

    _constant: ClassVar = BIAS_FEATURE  # the last column of a factor

    def _score_instances(self, X: Array) -> Array:
        return self._function_(X)  # type: ignore[attr-defined]

    def _kernel_matrix(self, X: Array, n_copies: float = 1, by_rows: bool = False) -> KernelMatrix:
        """Build the kernel matrix or its factor, if ``n_copies`` of it fit in memory.

        With ``by_rows``, a large Gaussian kernel of many features comes as :class:`KernelRows`.
        """
        n_rows = len(X)
        if self.kernel == "linear":
            return KernelMatrix(np.column_stack([X, np.full(n_rows, self._constant)]), True)
        gamma = resolve_gamma(self.gamma, X, self.gamma_scale)
        check_kernel(self.kernel, X, gamma)
        if self.n_components is None:
            remedy = 'Set n_components (such as 200) for a low-rank kernel, or kernel="linear".'
            check_matrix_fits("kernel matrix", (n_rows, n_rows), remedy, n_copies)
            is_costly = n_rows > MAX_WHOLE_KERNEL and X.shape[1] >= _MANY_FEATURES
            if by_rows and is_costly and self.kernel == "rbf":
                return KernelMatrix(KernelRows(X, gamma), False, X, gamma)
            matrix = kernel_values(self.kernel, X, X, gamma)
            return KernelMatrix(matrix, False, X, gamma, kernel=self.kernel)
        rank = min(self.n_components, n_rows)
        check_matrix_fits("kernel factor", (n_rows, rank), "Lower n_components.", n_copies)
        features = nystroem(X, rank, gamma, self.random_state, self.kernel)
        factor = replace(features, weights=np.pad(features.weights, [(0, 0), (0, 1)]))(X)
        factor[:, -1] = self._constant
        return KernelMatrix(factor, True, features.centers, gamma, features.weights, self.kernel)
