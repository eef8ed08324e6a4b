"""The 1-norm SVM, solved exactly by the simplex method with column generation.

The problem is ``min ‖w‖₁ + Σ_i cost_i [1 − sign_i (w·z_i + b)]+``. With the residuals
``r_i = 1 − sign_i (w·z_i + b)`` as variables, every variable has a cost that is linear on each side
of zero. At a vertex a few weights are basic (the support), and as many rows are on the margin, with
a residual of zero. A pivot lets one variable enter the basis, and passes every breakpoint at which
the objective still falls, as in Barrodale and Roberts's method for least absolute deviations. Only
the columns with the best reduced costs enter the tableau.
"""

from dataclasses import dataclass

import numpy as np

from akt_pmil._system import compiled
from akt_pmil.bags import Array
from akt_pmil.solvers._convergence import warn_about_gap
from akt_pmil.solvers._large import STRIDE, coarse_sample, near_margin
from akt_pmil.solvers._smo import balance

# The first three affect only speed.
_LARGE_N_ROWS = 2000  # above this many rows, start from the solution of a sample
_N_NEW_COLUMNS = 64  # join the tableau in each round
_PIVOTS_PER_COLUMN = 4  # at most, before the tableau is built afresh
_REDUCED_COST_TOL = 1e-9  # relative to the variable's cost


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
    """Find an optimal vertex; warn if its relative duality gap exceeds ``tol``."""
    # Slightly unequal margins keep residuals from reaching zero together, which can cycle.
    margins = 1 + 1e-7 * np.random.default_rng(0).random(len(Z))
    support, on_margin, duals = _simplex(Z, signs, costs, margins, max_iter)
    basis = _columns(Z, signs, support)
    solution = np.zeros(Z.shape[1] + 1)
    solution[support] = np.linalg.solve(basis[on_margin], np.ones(len(on_margin)))
    solution[np.abs(solution) < 1e-11] = 0
    coef = solution[:-1]
    objective = np.abs(coef).sum() + costs @ np.maximum(1 - basis @ solution[support], 0)
    # Shrink the duals until they meet every constraint, so that their sum is a lower bound.
    duals = balance(np.clip(duals, 0, costs), signs)
    duals /= max(1, np.abs((signs * duals) @ Z).max())
    gap = objective - duals.sum()
    if gap > tol * objective:
        warn_about_gap("The 1-norm SVM", gap / objective, tol)
    return OneNormResult(coef, float(solution[-1]), duals, float(objective), float(gap))


def _simplex(
    Z: Array, signs: Array, costs: Array, margins: Array, max_iter: int
) -> tuple[Array, Array, Array]:
    """Return the last vertex's basic weights, its rows on the margin, and its duals."""
    n_rows, n_columns = Z.shape
    # Variables are numbered: the weights, the intercept, the residuals, and last the total loss of
    # the rows that are too far from the margin to be in the tableau, which is taken as linear.
    first_residual, far_loss = n_columns + 1, n_columns + 1 + n_rows
    # The slope of each variable's cost, on the left of zero and on the right.
    left_slopes = np.concatenate([np.full(n_columns, -1.0), np.zeros(1 + n_rows), [1.0]])
    right_slopes = np.concatenate([np.ones(n_columns), [0.0], costs, [1.0]])
    slopes = right_slopes.copy()  # each basic variable's cost slope at its present value
    row_slopes = slopes[first_residual:far_loss]  # a view: 0, or the cost if the row has a loss
    support, on_margin, near = np.array([], int), np.array([], int), np.ones(n_rows, bool)

    if n_rows > _LARGE_N_ROWS and (sample := coarse_sample(signs)) is not None:
        # Start from a sample's solution, which is also a vertex of the whole problem.
        rows = np.flatnonzero(sample)
        support, on_margin, _ = _simplex(
            Z[rows], signs[rows], STRIDE * costs[rows], margins[rows], max_iter
        )
        on_margin, basis = rows[on_margin], _columns(Z, signs, support)
        weights = np.linalg.solve(basis[on_margin], margins[on_margin])
        residuals = margins - basis @ weights
        slopes[support] *= np.where(weights < 0, -1, 1)
        row_slopes *= residuals > 0
        near = near_margin(residuals)
        near[on_margin] = True

    for n_iter in range(max_iter + 1):
        # Primal solution. Far rows that have crossed the margin join the tableau.
        basis = _columns(Z, signs, support)
        residuals = margins - basis @ np.linalg.solve(basis[on_margin], margins[on_margin])
        crossed = ~near & (row_slopes != costs * (residuals > 0))
        row_slopes[crossed] = costs[crossed] - row_slopes[crossed]
        near |= crossed
        # Dual solution, by complementary slackness.
        duals = row_slopes.copy()
        duals[on_margin] = 0
        duals[on_margin] = np.linalg.solve(basis[on_margin].T, slopes[support] - duals @ basis)
        if n_iter == max_iter:
            break
        # Pricing: generate the columns whose dual constraints are violated most. The intercept gets
        # an infinite violation, so that it always enters.
        violations = np.append(np.abs((signs * duals) @ Z) - 1, np.inf)
        violations[support] = -np.inf
        entering = np.argsort(-violations, kind="stable")[:_N_NEW_COLUMNS]
        entering = entering[violations[entering] > -np.inf]

        # Build the tableau, which expresses the basic variables in terms of the non-basic ones.
        # `top` does so for the weights, and `bottom` for the near residuals and the far loss.
        off_margin = np.setdiff1d(np.flatnonzero(near), on_margin, assume_unique=True)
        system = np.column_stack([basis, _columns(Z, signs, entering), margins])
        others = np.vstack([system[off_margin], (row_slopes * ~near) @ system])
        k = len(support)
        top = np.linalg.solve(basis[on_margin], np.hstack([np.eye(k), system[on_margin, k:]]))
        bottom = np.pad(others[:, k:], [(0, 0), (k, 0)]) - others[:, :k] @ top
        tableau = np.vstack([top, bottom]).T.copy()
        basic = np.concatenate([support, first_residual + off_margin, [far_loss]])
        nonbasic = np.concatenate([first_residual + on_margin, entering])
        work = slopes[basic], np.empty(len(basic)), np.empty_like(basic)
        if not _pivot(tableau, basic, nonbasic, (slopes, left_slopes, right_slopes), work):
            break
        support = np.sort(basic[basic < first_residual])
        on_margin = np.sort(nonbasic[nonbasic >= first_residual]) - first_residual
    return support, on_margin, duals


def _columns(Z: Array, signs: Array, which: Array) -> Array:
    """Return signed columns of Z; the one after the last is the intercept's."""
    return signs[:, None] * np.where(which < Z.shape[1], Z.take(which, 1, mode="clip"), 1.0)


@compiled(fastmath={"reassoc", "contract"})
def _pivot(tableau: Array, basic: Array, nonbasic: Array, all_slopes: tuple, work: tuple) -> int:
    """Follow steepest edges until none descends; return the number of pivots.

    ``tableau`` has a row for each non-basic variable, then the values of the basic ones. The last
    basic variable has a slope of 1 on both sides.
    """
    (slopes, left_slopes, right_slopes), (basic_slopes, steps, crossing) = all_slopes, work
    values, n_basic, max_pivots = tableau[-1], len(basic), _PIVOTS_PER_COLUMN * len(nonbasic)
    for n_pivots in range(max_pivots):
        # Pricing: the entering variable is that of the steepest descending edge.
        enter, direction, rate, steepest = -1, 0.0, 0.0, 0.0
        for k in range(len(nonbasic)):
            price, squared_norm = tableau[k, -1], 1.0
            for t in range(n_basic - 1):
                price += basic_slopes[t] * tableau[k, t]
                squared_norm += tableau[k, t] ** 2
            left, right = left_slopes[nonbasic[k]], right_slopes[nonbasic[k]]
            gain = max(price - right, left - price)
            if gain > _REDUCED_COST_TOL * right and gain**2 / squared_norm > steepest:
                enter, rate, steepest = k, gain, gain**2 / squared_norm
                direction = 1.0 if price > right else -1.0
            if left == right:  # the intercept enters first, and never leaves
                enter, rate, direction = k, gain, 1.0 if price >= 0 else -1.0
                break
        if enter < 0:
            return n_pivots

        # Ratio test: the steps at which basic variables reach zero.
        edge, n_breakpoints = tableau[enter], 0
        for t in range(n_basic):
            left, right = left_slopes[basic[t]], right_slopes[basic[t]]
            side = 1.0 if basic_slopes[t] == right else -1.0
            if side * direction * edge[t] > 1e-11 and right > left:
                steps[n_breakpoints], crossing[n_breakpoints] = values[t] / (direction * edge[t]), t
                n_breakpoints += 1
        if n_breakpoints == 0:
            return n_pivots
        # Pass those breakpoints until the objective stops falling; that variable leaves.
        leave = 0
        for last in range(n_breakpoints - 1, -1, -1):
            first, least = 0, steps[0]
            for k in range(last + 1):  # few are passed, so a search is quicker than a sort
                if steps[k] < least:
                    first, least = k, steps[k]
            leave = crossing[first]
            steps[first], crossing[first] = steps[last], crossing[last]
            variable = basic[leave]
            left, right = left_slopes[variable], right_slopes[variable]
            rate -= abs(edge[leave]) * (right - left)
            slopes[variable] = left if slopes[variable] == right else right
            basic_slopes[leave] = slopes[variable]
            if rate <= 0:
                break

        # Exchange the two variables, and update the tableau by Gauss-Jordan elimination.
        variable, pivot = nonbasic[enter], edge[leave]
        nonbasic[enter], basic[leave] = basic[leave], variable
        slopes[variable] = right_slopes[variable] if direction > 0 else left_slopes[variable]
        basic_slopes[leave] = slopes[variable]
        for k in range(len(tableau)):
            if k != enter:
                row = tableau[k]
                ratio = row[leave] / pivot
                for t in range(n_basic):
                    row[t] -= ratio * edge[t]
                row[leave] = ratio
        for t in range(n_basic):
            edge[t] /= -pivot
        edge[leave] = 1 / pivot
    return max_pivots
