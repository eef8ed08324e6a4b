"""A linear SVM in which the rows of a group share one slack: a fast solver, and CVXPY.

    minimise  ½‖w‖² + Σ_g costs_g max(0, max_{i in g} (margins_i − y_i w·z_i))

The dual maximises ``margins·a − ½‖Σ a_i y_i z_i‖²`` over ``a ≥ 0``, with the duals of group g
summing to at most ``costs_g``.
"""

from dataclasses import dataclass

import numpy as np

from akt_pmil.bags import Array
from akt_pmil.solvers._convergence import solve_stated, warn_about_gap
from akt_pmil.solvers.akt._hinge_newton import augmented_lagrangian


@dataclass(frozen=True, eq=False)
class HingeProblem:
    """Rows ``Z`` with signs ``y``; group g is rows ``offsets[g]:offsets[g + 1]``."""

    Z: Array
    y: Array
    costs: Array
    offsets: Array | None = None  # by default each row is its own group
    margins: Array | None = None  # by default 1

    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        n_rows = len(self.Z)
        offsets = np.arange(n_rows + 1) if self.offsets is None else self.offsets
        margins = np.ones(n_rows) if self.margins is None else self.margins
        Z, y, costs, margins = (
            np.ascontiguousarray(part, np.float64) for part in (self.Z, self.y, self.costs, margins)
        )
        return Z, y, costs, np.ascontiguousarray(offsets, np.int64), margins


@dataclass(frozen=True, eq=False)
class HingeResult:
    coef: Array
    dual: Array
    objective: float
    gap: float  # the duality gap, divided by max(objective, 1e-9 · the least cost)


def solve_hinge(
    problem: HingeProblem,
    start: HingeResult | None = None,
    tol: float = 1e-5,
    max_iter: int = 2000,
) -> HingeResult:
    """Solve to a relative duality gap of ``tol``; ``start`` is a warm start of the same shape."""
    n_rows, n_features = problem.Z.shape
    coef = np.zeros(n_features) if start is None else start.coef.copy()
    dual = np.zeros(n_rows) if start is None else start.dual.copy()
    objective, gap = augmented_lagrangian(
        *problem.arrays(), coef, dual, start is not None, tol, max_iter
    )
    if not gap <= tol:
        warn_about_gap("The hinge solver", gap, tol)
    return HingeResult(coef, dual, objective, gap)


def solve_hinge_cvxpy(problem: HingeProblem, start: HingeResult | None = None) -> HingeResult:
    """Solve the primal with CVXPY, as a reference. It ignores ``start``."""
    import cvxpy as cp

    Z, y, costs, offsets, margins = problem.arrays()
    group = np.repeat(np.arange(len(costs)), np.diff(offsets))
    w = cp.Variable(Z.shape[1])
    slack = cp.Variable(len(costs), nonneg=True)
    separated = cp.multiply(y, Z @ w) >= margins - slack[group]
    stated = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + costs @ slack), [separated])
    objective = solve_stated(stated)
    dual = np.asarray(separated.dual_value)
    bound = margins @ dual - np.sum(((y * dual) @ Z) ** 2) / 2
    return HingeResult(np.asarray(w.value), dual, objective, 1 - bound / max(objective, 1e-300))
