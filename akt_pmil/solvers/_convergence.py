"""Warning that a solver, ours or CVXPY's, has stopped short of its tolerance."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning


def warn_about_gap(solver: str, gap: float, tol: float) -> None:
    warnings.warn(
        f"{solver} stopped at a relative duality gap of {gap:.1e}, above {tol:g}. "
        "Standardise the features or regularise more, as by a lower C.",
        ConvergenceWarning,
        stacklevel=3,
    )


def solve_stated(problem: Any) -> float:
    """Solve with Clarabel and return the objective; warn if its tolerance was missed."""
    problem.solve(solver="CLARABEL")
    if problem.status != "optimal":
        warnings.warn(f"CVXPY ended as {problem.status!r}", ConvergenceWarning, stacklevel=2)
    return float(problem.value)
