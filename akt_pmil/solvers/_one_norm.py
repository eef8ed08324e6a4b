"""The 1-norm SVM, solved exactly by the simplex method with column generation.

The problem is ``min ‖w‖₁ + Σ_i cost_i [1 − sign_i (w·z_i + b)]+``. With the residuals
``r_i = 1 − sign_i (w·z_i + b)`` as variables, every variable has a cost that is linear on each side
of zero. A vertex frees a few weights and pins as many residuals at zero. A pivot releases one
variable and passes every kink at which the objective still falls, as in Barrodale and Roberts's
method for least absolute deviations. Only the most promising columns enter the tableau.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from akt_pmil._system import compiled
from akt_pmil.bags import Array
from akt_pmil.solvers._large import STRIDE, coarse_sample, near_margin
from akt_pmil.solvers._smo import balance

_LARGE = 2000  # rows
_NEW_COLUMNS = 64
_OPTIMAL = 1e-9  # a reduced cost this small, relative to the variable's cost, is rounding error


@dataclass(frozen=True, eq=False)
class OneNormResult:
    """``duals`` is feasible for the dual programme, and sums to ``objective − dual_gap``."""

    coef: Array
    intercept: float
    duals: Array
    objective: float
    dual_gap: float


def solve_one_norm_svm(
    Z: Array, signs: Array, costs: Array, *, tol: float = 1e-5, max_iter: int = 1000
) -> OneNormResult:
    """Find an optimal vertex in at most ``max_iter`` rounds; warn if its gap exceeds ``tol``."""
    # Slightly unequal margins keep residuals from reaching zero together, which can cycle.
    margins = 1 + 1e-7 * np.random.default_rng(0).random(len(Z))
    free, pinned, duals = _simplex(Z, signs, costs, margins, max_iter)
    basis = _columns(Z, signs, free)
    solution = np.zeros(Z.shape[1] + 1)
    solution[free] = np.linalg.solve(basis[pinned], np.ones(len(pinned)))
    solution[np.abs(solution) < 1e-11] = 0
    coef = solution[:-1]
    objective = np.abs(coef).sum() + costs @ np.maximum(1 - basis @ solution[free], 0)
    duals = _make_feasible(duals, Z, signs, costs)
    gap = objective - duals.sum()
    if gap > tol * objective:
        warnings.warn(
            f"The 1-norm SVM stopped at a relative duality gap of {gap / objective:.1e}, "
            f"above {tol:g}. Lower C.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return OneNormResult(coef, float(solution[-1]), duals, float(objective), float(gap))


def _simplex(
    Z: Array, signs: Array, costs: Array, margins: Array, max_iter: int
) -> tuple[Array, Array, Array]:
    """Return the last vertex's free weights, its pinned residuals, and its duals."""
    n_rows, n_columns = Z.shape
    # Variables are numbered: the weights, the intercept, the residuals, and last the total loss of
    # the rows that are too far from the margin to be in the tableau, which is taken as linear.
    first_residual, far_loss = n_columns + 1, n_columns + 1 + n_rows
    below = np.concatenate([np.full(n_columns, -1.0), np.zeros(1 + n_rows), [1.0]])
    above = np.concatenate([np.ones(n_columns), [0.0], costs, [1.0]])
    slopes = above.copy()  # of each basic variable, on the side of zero where it is
    row_slopes = slopes[first_residual:far_loss]
    free, pinned, near = np.array([], int), np.array([], int), np.ones(n_rows, bool)

    if n_rows > _LARGE and (sample := coarse_sample(signs)) is not None:
        # A vertex of a sample's problem is also one of the whole.
        rows = np.flatnonzero(sample)
        free, pinned, _ = _simplex(
            Z[rows], signs[rows], STRIDE * costs[rows], margins[rows], max_iter
        )
        pinned, basis = rows[pinned], _columns(Z, signs, free)
        weights = np.linalg.solve(basis[pinned], margins[pinned])
        residuals = margins - basis @ weights
        slopes[free] *= np.where(weights < 0, -1, 1)
        row_slopes *= residuals > 0
        near = near_margin(residuals)
        near[pinned] = True

    for n_iter in range(max_iter + 1):
        basis = _columns(Z, signs, free)
        residuals = margins - basis @ np.linalg.solve(basis[pinned], margins[pinned])
        crossed = ~near & (row_slopes != costs * (residuals > 0))
        row_slopes[crossed] = costs[crossed] - row_slopes[crossed]
        near |= crossed
        duals = row_slopes.copy()
        duals[pinned] = 0
        duals[pinned] = np.linalg.solve(basis[pinned].T, slopes[free] - duals @ basis)
        if n_iter == max_iter:
            break
        excess = np.append(np.abs((signs * duals) @ Z) - 1, np.inf)
        excess[free] = -np.inf
        entering = np.argsort(-excess, kind="stable")[:_NEW_COLUMNS]
        entering = entering[excess[entering] > -np.inf]

        # Each basic variable equals the last column minus the others times the non-basic variables.
        loose = np.setdiff1d(np.flatnonzero(near), pinned, assume_unique=True)
        system = np.column_stack([basis, _columns(Z, signs, entering), margins])
        others = np.vstack([system[loose], (row_slopes * ~near) @ system])
        k = len(free)
        top = np.linalg.solve(basis[pinned], np.hstack([np.eye(k), system[pinned, k:]]))
        bottom = np.pad(others[:, k:], [(0, 0), (k, 0)]) - others[:, :k] @ top
        tableau = np.vstack([top, bottom]).T.copy()
        basic = np.concatenate([free, first_residual + loose, [far_loss]])
        nonbasic = np.concatenate([first_residual + pinned, entering])
        if not _pivot(tableau, basic, nonbasic, slopes, below, above, 4 * len(nonbasic)):
            break
        free = np.sort(basic[basic < first_residual])
        pinned = np.sort(nonbasic[nonbasic >= first_residual]) - first_residual
    return free, pinned, duals


def _columns(Z: Array, signs: Array, which: Array) -> Array:
    """Return signed columns of Z; the one after the last is the intercept's."""
    return signs[:, None] * np.where(which < Z.shape[1], Z.take(which, 1, mode="clip"), 1.0)


def _make_feasible(duals: Array, Z: Array, signs: Array, costs: Array) -> Array:
    duals = balance(np.clip(duals, 0, costs), signs)
    return duals / max(1, np.abs((signs * duals) @ Z).max())


@compiled(fastmath={"reassoc", "contract"})
def _pivot(
    tableau: Array,
    basic: Array,
    nonbasic: Array,
    slopes: Array,
    below: Array,
    above: Array,
    max_pivots: int,
) -> int:
    """Follow steepest edges until none descends; return the number of pivots.

    ``tableau`` has a row for each non-basic variable, then the values of the basic ones. The last
    basic variable has a slope of 1 on both sides.
    """
    values, n_basic = tableau[-1], len(basic)
    basic_slopes = slopes[basic]
    steps, crossing = np.empty(n_basic), np.empty(n_basic, np.int64)
    for n_pivots in range(max_pivots):
        enter, direction, rate, steepest = -1, 0.0, 0.0, 0.0
        for k, variable in enumerate(nonbasic):
            price, length = tableau[k, -1], 1.0
            for t in range(n_basic - 1):
                price += basic_slopes[t] * tableau[k, t]
                length += tableau[k, t] ** 2
            gain = max(price - above[variable], below[variable] - price)
            if gain > _OPTIMAL * above[variable] and gain**2 / length > steepest:
                enter, rate, steepest = k, gain, gain**2 / length
                direction = 1.0 if price > above[variable] else -1.0
            if above[variable] == below[variable]:  # the intercept enters first, and never leaves
                enter, rate, direction = k, gain, 1.0 if price >= 0 else -1.0
                break
        if enter < 0:
            return n_pivots

        edge, n_kinks = tableau[enter], 0
        for t, variable in enumerate(basic):
            side = 1.0 if basic_slopes[t] == above[variable] else -1.0
            if side * direction * edge[t] > 1e-11 and above[variable] > below[variable]:
                steps[n_kinks], crossing[n_kinks] = values[t] / (direction * edge[t]), t
                n_kinks += 1
        if n_kinks == 0:
            return n_pivots
        leave = 0
        for kink in np.argsort(steps[:n_kinks]):
            leave = crossing[kink]
            variable = basic[leave]
            rate -= abs(edge[leave]) * (above[variable] - below[variable])
            slopes[variable] = (
                below[variable] if slopes[variable] == above[variable] else above[variable]
            )
            basic_slopes[leave] = slopes[variable]
            if rate <= 0:
                break

        variable, pivot = nonbasic[enter], edge[leave]
        nonbasic[enter], basic[leave] = basic[leave], variable
        slopes[variable] = above[variable] if direction > 0 else below[variable]
        basic_slopes[leave] = slopes[variable]
        for k in range(len(tableau)):
            if k != enter:
                row = tableau[k]
                ratio = row[leave] / pivot
                for t in range(n_basic):
                    row[t] -= ratio * edge[t]
                row[leave] = ratio
        edge /= -pivot
        edge[leave] = 1 / pivot
    return max_pivots
