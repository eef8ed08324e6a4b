"""Coordinate descent on AKT-MIL's objective (Eq. 8 to 11 and Algorithm 1 of the paper).

Each of its two steps solves a series of linear SVMs, so one ``solve`` argument chooses between the
fast solver and CVXPY.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from akt_pmil.bags import Array, Bags
from akt_pmil.solvers._cccp import HingeSolver, solve_cccp
from akt_pmil.solvers.akt._hinge import HingeProblem, HingeResult

# These were never tuned. The limit on CCCP is seldom reached, except by Eq. 11 as printed.
_MAX_GATE_STEPS = 10
_MAX_CCCP_STEPS = 50
_STEP_LENGTHS = tuple(0.5**halvings for halvings in range(8))


@dataclass(frozen=True, eq=False)
class Mixture:
    """The classifier of Eq. 6. The bags that it scores end in a constant feature."""

    w: Array  # the target's own classifier
    c: Array  # the correlation of each source with the target
    theta: Array  # the gate's weights
    fixed_weight: float | None  # a constant λ, or None to learn it by Eq. 7

    def parts(self, bags: Bags, transfer: Array) -> tuple[Array, Array, Array, Array]:
        """Return each bag's top instance, λ (Eq. 7), f_T (Eq. 5) and f_S (Eq. 4)."""
        top = bags.X[bags.argmax(bags.X @ self.w)]
        gate = expit(top @ self.theta) if self.fixed_weight is None else self.fixed_weight
        return top, np.full(len(bags), gate), top @ self.w, transfer @ self.c

    def scores(self, bags: Bags, transfer: Array) -> Array:
        """Return Eq. 6."""
        _, gate, target, source = self.parts(bags, transfer)
        return (1 - gate) * source + gate * target


@dataclass(frozen=True, eq=False)
class AKTProblem:
    """The data and the penalties of Eq. 8."""

    bags: Bags
    transfer: Array  # (n_bags, n_sources): the t of Eq. 4
    y: Array  # ±1
    costs: Array  # multiplies each bag's loss
    alpha: float
    beta: float
    gamma: float

    def objective(self, model: Mixture, scores: Array | None = None) -> float:
        """Return Eq. 8. Giving the model's ``scores`` of the bags saves computing them."""
        scores = model.scores(self.bags, self.transfer) if scores is None else scores
        return float(
            self.alpha * model.w @ model.w
            + self.beta * model.c @ model.c
            + self.gamma * model.theta @ model.theta
            + self.costs @ np.maximum(1 - self.y * scores, 0)
        )


@dataclass(frozen=True, eq=False)
class AKTResult:
    model: Mixture
    objective_path: list[float]  # Eq. 8 at the start and after each iteration
    cccp_paths: list[list[float]]  # for each iteration, Eq. 10 after each subproblem
    inner_converged: bool  # every run of CCCP did
    outer_converged: bool


def solve_akt(
    problem: AKTProblem,
    fixed_weight: float | None,
    *,
    linearize_negatives: bool,
    backtrack: bool,
    tol: float,
    max_iter: int,
    solve: HingeSolver,
) -> AKTResult:
    """Run Algorithm 1, until Eq. 8 changes by a relative amount within ``tol``.

    As printed, step 2 has ``linearize_negatives`` and no ``backtrack``. With ``backtrack`` a step
    that would raise Eq. 8 is shortened or refused.
    """
    bags, y, costs = problem.bags, problem.y, problem.costs
    n_features, n_sources = bags.X.shape[1], problem.transfer.shape[1]
    # Rescale (w, c) to v, so that α‖w‖² + β‖c‖² becomes an SVM's penalty, ½‖v‖².
    scales = np.sqrt(np.repeat([2 * problem.alpha, 2 * problem.beta], [n_features, n_sources]))
    model = Mixture(np.zeros(n_features), np.zeros(n_sources), np.zeros(n_features), fixed_weight)

    def model_at(v: Array) -> Mixture:
        """Return the present model with the w and c that v stands for."""
        coef = v / scales
        return Mixture(coef[:n_features], coef[n_features:], model.theta, fixed_weight)

    # Start from an SVM on the bag means.
    gated = _gated_bags(problem, model, scales)
    v = solve(HingeProblem(gated.mean(gated.X), y, costs), None).coef
    model = model_at(v)
    path, cccp_paths = [problem.objective(model)], []
    last_gate_svm = last_svm = None  # each step starts from its own last solution
    inner_converged = True
    for _ in range(max_iter):
        value = path[-1]
        # Step 1: the gate θ, with w and c fixed (Eq. 9).
        if fixed_weight is None:
            model, value, last_gate_svm = _update_gate(problem, model, last_gate_svm, tol, solve)
        # Step 2: w and c, with the gate fixed (Eq. 10), by CCCP (Eq. 11).
        cccp = solve_cccp(
            _gated_bags(problem, model, scales),
            y,
            costs,
            v,
            last_svm,
            tol=tol,
            max_iter=_MAX_CCCP_STEPS,
            linearize_negatives=linearize_negatives,
            solve=solve,
        )
        last_svm = cccp.last
        inner_converged &= cccp.converged
        if backtrack:  # a new w can move the top instance, and with it the gate that was held fixed
            v, value = _backtrack(lambda v: problem.objective(model_at(v)), v, value, cccp.coef)
        else:
            v, value = cccp.coef, problem.objective(model_at(cccp.coef))
        model = model_at(v)
        path.append(value)
        cccp_paths.append(cccp.objective_path)
        if abs(path[-2] - value) <= tol * value:
            return AKTResult(model, path, cccp_paths, inner_converged, True)
    return AKTResult(model, path, cccp_paths, inner_converged, False)


def _gated_bags(problem: AKTProblem, model: Mixture, scales: Array) -> Bags:
    """Return the rows ``[λ x, (1 − λ) t] / scales``, on which Eq. 10 is a linear MI-SVM."""
    bags = problem.bags
    _, gate, _, _ = model.parts(bags, problem.transfer)
    target = bags.spread(gate)[:, None] * bags.X
    source = bags.spread((1 - gate)[:, None] * problem.transfer)
    return Bags(np.hstack([target, source]) / scales, bags.offsets)


def _update_gate(
    problem: AKTProblem, model: Mixture, svm: HingeResult | None, tol: float, solve: HingeSolver
) -> tuple[Mixture, float, HingeResult | None]:
    """Descend on Eq. 9. Return the new model, its Eq. 8, and the last SVM that was solved."""
    top, _, target, source = model.parts(problem.bags, problem.transfer)  # none depends on θ

    def objective(theta: Array) -> float:
        gate = expit(top @ theta)
        return problem.objective(replace(model, theta=theta), (1 - gate) * source + gate * target)

    theta, value = model.theta, objective(model.theta)
    scale = np.sqrt(2 * problem.gamma)  # turns the penalty on θ into an SVM's
    for _ in range(_MAX_GATE_STEPS):
        # Near the present θ, a bag's score is about intercept + slope·θ, which gives an SVM in θ.
        gate = expit(top @ theta)
        slopes = ((target - source) * gate * (1 - gate))[:, None] * top
        intercepts = (1 - gate) * source + gate * target - slopes @ theta
        margins = 1 - problem.y * intercepts
        svm = solve(HingeProblem(slopes / scale, problem.y, problem.costs, None, margins), svm)
        before = value
        theta, value = _backtrack(objective, theta, value, svm.coef / scale)
        if before - value <= tol * value:
            break
    return replace(model, theta=theta), value, svm


def _backtrack(
    objective: Callable[[Array], float], point: Array, value: float, proposal: Array
) -> tuple[Array, float]:
    """Take the longest step towards ``proposal`` that lowers the objective, or stay."""
    for length in _STEP_LENGTHS:
        trial = point + length * (proposal - point)
        if (trial_value := objective(trial)) < value:
            return trial, trial_value
    return point, value
