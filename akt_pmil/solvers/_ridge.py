"""Weighted ridge regression, with the residuals of left-out examples or groups in closed form.

It takes a kernel matrix or a table of features. Both are centred, weighted and diagonalised, and
then share one solution for all penalties.
"""

from dataclasses import dataclass

import numpy as np

from akt_pmil.bags import Array


@dataclass(frozen=True, eq=False)
class RidgePath:
    """One row for each penalty: the function ``K @ coef + intercept``, and its residuals.

    If y has a column for each of several targets, so has each array.
    """

    coef: Array
    intercept: Array
    left_out: Array  # y_i minus the prediction of the fit without example i, or without its group


def solve_ridge_path(
    K: Array, y: Array, weights: Array, penalties: Array, groups: Array | None = None
) -> RidgePath:
    """Minimise ``Σ_i weights_i (y_i − (K c)_i − b)² + penalty c' K c`` for each penalty.

    One eigendecomposition serves every penalty. An indefinite K loses its negative part.
    """
    sqrt_weights, fractions = np.sqrt(weights), weights / weights.sum()
    mean = fractions @ K
    centred = K - mean - (mean - mean @ fractions)[:, None]
    trace = float(weights @ K.diagonal())
    spectrum, basis = _positive_part(centred * np.outer(sqrt_weights, sqrt_weights), trace)
    to_coef = sqrt_weights[:, None] * basis
    # Each column should sum to zero. Remove its rounding error, which 1 / penalty would magnify.
    to_coef -= np.outer(fractions, to_coef.sum(axis=0))
    return _path((spectrum, basis, to_coef, mean), y, weights, penalties, groups)


def solve_factored_ridge_path(
    Z: Array, y: Array, weights: Array, penalties: Array, groups: Array | None = None
) -> RidgePath:
    """Solve the same problem for ``K = Z Z'``. The function is ``Z @ coef + intercept``."""
    mean = weights @ Z / weights.sum()
    centred = (Z - mean) * np.sqrt(weights)[:, None]
    trace = weights @ np.einsum("ij,ij->i", Z, Z)
    if len(Z) < Z.shape[1]:
        spectrum, basis = _positive_part(centred @ centred.T, trace)
        to_coef = centred.T @ basis
    else:
        spectrum, axes = _positive_part(centred.T @ centred, trace)
        basis, to_coef = centred @ axes / np.sqrt(spectrum), axes * np.sqrt(spectrum)
    return _path((spectrum, basis, to_coef, mean), y, weights, penalties, groups)


def _positive_part(matrix: Array, trace: float) -> tuple[Array, Array]:
    """Return the eigenpairs above rounding error, which scales with the trace before centring."""
    spectrum, basis = np.linalg.eigh(matrix)
    keep = spectrum > 1e-13 * trace
    return spectrum[keep], basis[:, keep]


def _path(
    kernel: tuple[Array, ...], y: Array, weights: Array, penalties: Array, groups: Array | None
) -> RidgePath:
    """Solve in the eigenbasis of the weighted, centred kernel.

    ``basis`` is (n_rows, rank), and ``to_coef`` turns a solution in that basis into coefficients.
    ``mean`` is the weighted mean row of K or Z.
    """
    spectrum, basis, to_coef, mean = kernel
    Y, sqrt_weights = y.reshape(len(y), -1), np.sqrt(weights)[:, None]
    y_mean = weights @ Y / weights.sum()
    targets = sqrt_weights * (Y - y_mean)
    inverse = 1 / (spectrum + penalties[:, None])
    solution = inverse[:, :, None] * (basis.T @ targets)  # (n_penalties, rank, n_targets)
    coef = to_coef @ solution
    residuals = targets - (basis * spectrum) @ solution

    # The hat matrix is basis diag(shrinkage) basis', once the intercept joins the basis.
    basis = np.column_stack([basis, sqrt_weights / np.linalg.norm(sqrt_weights)])
    shrinkage = np.column_stack([spectrum * inverse, np.ones(len(penalties))])
    left_out = _leave_out(residuals, basis, shrinkage, groups) / sqrt_weights
    shape = len(penalties), -1, *y.shape[1:]
    intercept = (y_mean - mean @ coef).reshape(shape)[:, 0]
    return RidgePath(coef.reshape(shape), intercept, left_out.reshape(shape))


def _leave_out(residuals: Array, basis: Array, shrinkage: Array, groups: Array | None) -> Array:
    """Return ``(I − H_gg)⁻¹ residuals_g`` for each group g, and each penalty's hat matrix H."""
    if groups is None:
        return residuals / (1 - shrinkage @ (basis**2).T)[:, :, None]
    _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    by_group, left_out, rank = np.argsort(codes, kind="stable"), residuals.copy(), basis.shape[1]
    for size in np.unique(counts):  # groups of one size are solved in one batch
        rows = by_group[counts[codes[by_group]] == size].reshape(-1, size)  # a row for each group
        part = basis[rows]
        if size <= rank:
            for result, factors in zip(left_out, shrinkage, strict=True):
                hat = (part * factors) @ part.swapaxes(1, 2)
                result[rows] = np.linalg.solve(np.eye(size) - hat, result[rows])
        else:  # Woodbury's identity gives a smaller system
            gram = part.swapaxes(1, 2) @ part
            for result, factors in zip(left_out, shrinkage, strict=True):
                system = np.eye(rank) - factors[:, None] * gram
                moments = factors[:, None] * (part.swapaxes(1, 2) @ result[rows])
                result[rows] += part @ np.linalg.solve(system, moments)
    return left_out
