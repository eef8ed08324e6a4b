"""MIL-CPB's master problem, Eq. 5 over a working set of labellings, with two solvers.

    min_d max_α  −½ α' Q(d) α,   with d and α each on a simplex.

CVXPY is the reference.

The fast solver puts ``α = u / Σu``, where u minimises ``½ u'Q(d)u − Σu`` over ``u ≥ 0``. Then
the objective is ``−1 / (2 s(d))`` with ``s(d) = Σu``, and s is convex with gradient ``−u'Q_t u``.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from akt_pmil._system import check_fits
from akt_pmil.bags import Array
from akt_pmil.solvers._convergence import solve_stated, warn_about_gap
from akt_pmil.solvers.cpb._label_kernels import ILL_CONDITIONED, LabelKernels, Solver

# The usual values of these methods; none was tuned.
_MAX_PIVOTS = 1000
_PATIENCE = 10  # block pivots without progress, before moving one entry at a time
_STEP_LENGTHS = 0.5 ** np.arange(20)
_ARMIJO = 1e-4  # the fraction of the predicted decrease that a step must achieve
# The relative residuals at which an iterative solver stops. The Hessian's affects only speed.
_RESIDUAL, _HESSIAN_RESIDUAL = 1e-9, 1e-2
_INEXACT = 0.1  # the relative error in u that is accepted, as a share of the duality gap in d
_MIN_INEXACT = 2000  # instances, below which u is always exact


@dataclass(frozen=True, eq=False)
class MasterResult:
    alpha: Array  # the weight of each instance
    d: Array  # the weight of each labelling
    objective: float
    gap: float  # the duality gap over the working set, as a fraction of the objective


def solve_master(
    kernels: LabelKernels,
    labellings: Array,
    start: MasterResult | None = None,
    tol: float = 1e-5,
    max_iter: int = 100,
) -> MasterResult:
    """Take Newton steps in d until the relative duality gap is within ``tol``.

    ``start`` is the solution for all the labellings but the last.
    """
    if start is None:
        d, u = np.full(len(labellings), 1 / len(labellings)), np.zeros(labellings.shape[1])
    else:
        d, u = np.append(start.d, 0), start.alpha / (-2 * start.objective)
        d[-1] = 1 / (2 * len(d))  # half of an equal share, since a violated labelling gains weight
        d /= d.sum()
    u, products, gap, hessian = _solve_for_u(kernels, labellings, d, u, tol)
    for _ in range(max_iter):
        if hessian is None:
            break
        # Newton direction on the simplex.
        direction = _newton_point(hessian, d) - d
        slope = -(products @ u) @ direction
        # Backtracking line search with Armijo's condition.
        largest_sum = u.sum() * (1 + 1e-13)  # allows for rounding
        for length in _STEP_LENGTHS:
            new_d = d + length * direction
            u, products, gap, hessian = _solve_for_u(kernels, labellings, new_d, u, tol)
            if u.sum() <= largest_sum + _ARMIJO * length * slope:
                break
        d = new_d
    if not gap <= tol:
        warn_about_gap("The master problem", gap, tol)
    return MasterResult(u / u.sum(), d, float(-0.5 / u.sum()), gap)


def solve_master_cvxpy(
    kernels: LabelKernels, labellings: Array, start: MasterResult | None = None
) -> MasterResult:
    """State Eq. 4 literally; its multipliers are d. An interior-point method needs no ``start``."""
    import cvxpy as cp

    n_rows = labellings.shape[1]
    check_fits(
        20 * len(labellings) * n_rows**2, "The problem in CVXPY", 'Use solver="fast" instead.'
    )
    gram = kernels.matrix @ kernels.matrix.T if kernels.factored else kernels.matrix
    # The variable is n α, so that θ is large beside the solver's absolute tolerances.
    alpha, theta = cp.Variable(n_rows, nonneg=True), cp.Variable()
    matrices = [gram * np.outer(y, y) + np.diag(1 / kernels.costs) for y in labellings]
    cuts = [cp.quad_form(alpha, cp.psd_wrap(Q / n_rows)) / 2 <= theta for Q in matrices]
    value = solve_stated(cp.Problem(cp.Maximize(-theta), [cp.sum(alpha) == n_rows, *cuts]))
    d = np.maximum([np.asarray(cut.dual_value).item() for cut in cuts], 0)
    d, weights = d / d.sum(), np.asarray(alpha.value) / n_rows
    weights[weights < 1e-5 * weights.max()] = 0  # or the label search would act on rounding errors
    gap = _gap(kernels.times(labellings, weights) @ weights, d)
    return MasterResult(weights, d, value / n_rows, gap)


def _gap(quadratics: Array, d: Array) -> float:
    """Give the relative duality gap from each labelling's ``α'Q_t α``."""
    return float(quadratics.max() / (d @ quadratics) - 1)


def _solve_for_u(
    kernels: LabelKernels, labellings: Array, d: Array, start: Array, tol: float
) -> tuple[Array, Array, float, Array | None]:
    """Return u, each ``Q_t u``, the gap in d, and half the Hessian of s if that exceeds ``tol``.

    The method is block principal pivoting. ``free`` is the guess at where u is positive, and a
    pivot moves wrong entries into it or out of it.
    """
    u = kernels.improve(labellings, d, start)
    free = u > 0 if u.any() else np.ones(len(u), bool)
    fewest_violations, patience = len(free) + 1, 0
    for _ in range(_MAX_PIVOTS):
        # Solve with the other entries at zero, then check the KKT conditions.
        inverse = kernels.inverse(labellings, d, free)
        u = inverse(np.ones((1, len(u))), u[None], _RESIDUAL)[0]
        products = kernels.times(labellings, u)
        gradient, gap = d @ products - 1, _gap(products @ u, d)
        violations = np.flatnonzero(np.where(free, u < 0, gradient < -1e-8))
        # While d is far from optimal, a large problem is not worth solving exactly.
        error = np.abs(np.where(free, u, kernels.costs * gradient)[violations]).sum() / u.sum()
        is_enough = len(u) >= _MIN_INEXACT and gap > tol and error < _INEXACT * gap
        if is_enough or not len(violations):
            # The best multiple of u leaves only the square of the residual in Σu.
            scale = u.sum() / (d @ products @ u)
            u, products = scale * u, scale * products
            return u, products, gap, None if gap <= tol else _half_hessian(inverse, products, u, d)
        del inverse  # frees its factor before the next one is made
        # Swapping every violation can cycle; swapping only the last cannot (Júdice and Pires).
        if len(violations) < fewest_violations:
            fewest_violations, patience = len(violations), _PATIENCE
        else:
            patience -= 1
        free[violations if patience > 0 else violations[-1]] ^= True
    raise ValueError(ILL_CONDITIONED)


def _half_hessian(inverse: Solver, products: Array, u: Array, d: Array) -> Array:
    """Return the matrix of ``(Q_s u)' Q(d)⁻¹ (Q_t u)``.

    Each product is split into their mean, whose solution is u, and a deviation. Only the deviations
    are solved for, so the gradient that the Hessian implies is exact however roughly that is done.
    """
    deviations = products - d @ products
    solutions = inverse(deviations, np.zeros_like(deviations), _HESSIAN_RESIDUAL)
    curvature = deviations @ (solutions - d @ solutions).T
    quadratics = products @ u
    return (curvature + curvature.T) / 2 + quadratics + quadratics[:, None] - d @ quadratics


def _newton_point(hessian: Array, d: Array) -> Array:
    """Minimise the quadratic model of s over the simplex.

    s is homogeneous of degree −1, so its gradient is ``−H d / 2`` and the model is
    ``‖H^½ (x − 3d/2)‖² / 2`` plus a constant: a shortest vector in a convex hull.
    """
    values, vectors = np.linalg.eigh(hessian)  # The floor below keeps a singular H usable.
    root = np.sqrt(np.maximum(values / values[-1], 1e-14))[:, None] * vectors.T
    corners = root - 1.5 * (root @ d)[:, None]
    # With a row of ones, non-negative least squares gives a multiple of the shortest vector.
    point = nnls(np.vstack([corners, np.ones(len(d))]), np.append(np.zeros(len(d)), 1))[0]
    return point / point.sum()
