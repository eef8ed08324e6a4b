"""The concave-convex procedure for a linear MI-SVM.

    minimise  ½‖w‖² + Σ_i costs_i max(0, 1 − y_i max_j w·z_ij)

A negative bag's loss is convex: it keeps all its rows, which share a slack. A positive bag's is
not, so it is bounded from above at the bag's top row, its witness. The objective never rises.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from akt_pmil.bags import Array, Bags
from akt_pmil.solvers.akt._hinge import HingeProblem, HingeResult, solve_hinge

HingeSolver = Callable[[HingeProblem, HingeResult | None], HingeResult]


@dataclass(frozen=True, eq=False)
class CCCPResult:
    coef: Array
    objective_path: list[float]  # after each convex subproblem
    converged: bool
    last: HingeResult  # warm-starts a later call on bags of the same sizes and labels


def solve_cccp(
    bags: Bags,
    y: Array,
    costs: Array,
    coef: Array,
    start: HingeResult | None = None,
    *,
    tol: float = 0.0,
    max_iter: int = 100,
    linearize_negatives: bool = False,
    solve: HingeSolver = solve_hinge,
) -> CCCPResult:
    """Descend from ``coef`` until the witnesses repeat or the relative change is within ``tol``.

    ``linearize_negatives`` reduces negative bags to a witness too. The subproblem is then no upper
    bound, so the objective may rise and the witnesses may cycle.
    """
    linearized = np.ones(len(bags), bool) if linearize_negatives else y > 0
    sizes = np.where(linearized, 1, bags.sizes)
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    kept, signs = bags.spread(~linearized), np.repeat(y, sizes)
    witnesses = bags.argmax(bags.X @ coef)[linearized]
    path: list[float] = []
    converged = False
    while not converged and len(path) < max_iter:
        # Convex subproblem: each linearised bag keeps only its witness.
        rows = kept.copy()
        rows[witnesses] = True
        start = solve(HingeProblem(bags.X[rows], signs, costs, offsets), start)
        # The new witnesses, and the true objective.
        scores = bags.X @ start.coef
        top_rows = bags.argmax(scores)
        losses = np.maximum(1 - y * scores[top_rows], 0)
        path.append(float(start.coef @ start.coef / 2 + costs @ losses))
        same_witnesses = bool((scores[top_rows[linearized]] <= scores[witnesses] + 1e-9).all())
        same_objective = len(path) > 1 and abs(path[-2] - path[-1]) <= tol * path[-1]
        converged = same_witnesses or same_objective
        witnesses = top_rows[linearized]
    assert start is not None
    return CCCPResult(start.coef, path, converged, start)
