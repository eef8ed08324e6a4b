"""A kernel SVM with a free bias, a margin for each row, and slacks shared by runs of rows.

The problem, for ``f(x) = w·φ(x) + b`` and groups ``g`` of adjacent rows with one sign each, is ::

    min  ½‖w‖² + Σ_g cost_g max(0, max_{r ∈ g} margin_r − sign_r f(x_r))

In its dual, the variables of a group sum to at most the group's cost, which is their upper bound.
Every feasible direction is a sum of moves of two variables, either between groups that are below
that bound or inside one group, so sequential minimal optimisation (SMO) applies.

The code maximises the dual over ``coef``, the dual variables times their signs. At the optimum, no
coefficient that can increase has a greater gradient than one that can decrease. The amount by which
a pair breaks this rule is its KKT violation.

Each pass works on an active set of rows. On a whole kernel matrix, that leaves out only the rows
that are likely to stay at a bound, as LIBSVM's shrinking does. On the :class:`KernelRows` of a
large problem it is a few hundred of the worst violators, as in SVMlight, so that a step is cheap
and the rows that never violate are never computed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from akt_pmil._system import compiled
from akt_pmil.bags import Array
from akt_pmil.kernels import KernelRows
from akt_pmil.solvers._convergence import warn_about_gap

_MIN_CURVATURE = 1e-12  # for a pair of rows that coincide
_BOUND_TOL = 1e-12  # a group within this fraction of its cost counts as at its upper bound
# These affect only speed. The last three were chosen on Musk and on Gaussian bags.
_FIRST_KKT_TOL = 100  # the KKT tolerance starts at this multiple of `tol`
_TIGHTENING = 5  # each round divides that tolerance by this, and each active set the violation
_STEPS_PER_ROW = 10  # the active set is rebuilt after about so many steps for each of its rows
_N_COMPUTED, _N_NEW = 128, 64  # violators from each side of the kernel's rows, in a small set
_LEAST_EXCESS = 0.3  # of a new one, as a share of the greatest


@dataclass(frozen=True, eq=False)
class SMOResult:
    """``f = gram @ coef + intercept``; ``dual_gap`` bounds the error of ``objective``."""

    coef: Array
    intercept: float
    scores: Array
    objective: float
    dual_gap: float
    n_iter: int


def solve_smo(
    gram: Array | KernelRows,
    signs: Array,
    costs: Array,
    *,
    offsets: Array | None = None,
    margins: Array | None = None,
    start: Array | None = None,
    tol: float = 1e-5,
    max_iter: int = 20_000_000,
) -> SMOResult:
    """Solve until the duality gap is at most ``tol`` times the objective.

    ``signs`` and ``margins`` have one entry for each row, and ``costs`` one for each group. Group
    ``g`` is the rows ``offsets[g]:offsets[g + 1]``; by default, and on :class:`KernelRows`, each
    row is its own group. ``start`` is any guess at ``coef``: it is made feasible first.
    """
    n_rows = len(signs)
    signs, costs = np.asarray(signs, float), np.asarray(costs, float)
    offsets = np.arange(n_rows + 1) if offsets is None else offsets
    margins = np.ones(n_rows) if margins is None else margins
    groups, group_signs = np.repeat(np.arange(len(costs)), np.diff(offsets)), signs[offsets[:-1]]
    coef = np.zeros(n_rows) if start is None else _make_feasible(start, signs, costs, groups)
    gradient = signs * margins - (gram @ coef if coef.any() else 0)
    n_iter, kkt_tol = 0, min(_FIRST_KKT_TOL * tol, 0.1)
    while True:
        # Solve to a KKT tolerance, which is tightened until the duality gap is small enough.
        n_iter += _descend((gram, signs, costs, groups), coef, gradient, kkt_tol, max_iter - n_iter)
        # Duality gap, with the best intercept for these coefficients.
        scores = signs * margins - gradient
        residuals = np.maximum.reduceat(signs * gradient, offsets[:-1])
        intercept, penalty = best_intercept(residuals, group_signs, costs), coef @ scores / 2
        objective = penalty + costs @ np.maximum(residuals - group_signs * intercept, 0)
        gap = objective - (np.abs(coef) @ margins - penalty)
        if gap <= tol * objective + 1e-12 * costs.sum():
            break
        if n_iter >= max_iter or kkt_tol < 1e-12:
            warn_about_gap("The SVM solver", gap / objective, tol)
            break
        kkt_tol /= _TIGHTENING
    return SMOResult(coef, intercept, scores + intercept, float(objective), float(gap), n_iter)


def best_intercept(residuals: Array, signs: Array, costs: Array) -> float:
    """Return the middle of the values ``b`` that minimise ``Σ cost [residuals − sign b]+``."""
    # The slope in b starts at minus the positives' total cost, and rises by a cost at each kink.
    kinks = signs * residuals
    order = np.argsort(kinks)
    cumulative_cost, positive_cost = np.cumsum(costs[order]), costs[signs > 0].sum()
    ends = np.searchsorted(cumulative_cost, positive_cost * np.array([1 - 1e-10, 1 + 1e-10]))
    return float(kinks[order[np.minimum(ends, len(order) - 1)]].mean())


def balance(duals: Array, signs: Array) -> Array:
    """Scale down the class with the larger sum of duals: a free bias needs ``Σ sign dual = 0``."""
    positive, negative = duals[signs > 0].sum(), duals[signs < 0].sum()
    if positive == negative:
        return duals
    heavier = signs * (positive - negative) > 0
    return np.where(heavier, duals * min(positive, negative) / max(positive, negative), duals)


def _make_feasible(coef: Array, signs: Array, costs: Array, groups: Array) -> Array:
    """Drop coefficients of the wrong sign, cap groups at their costs, and balance the classes."""
    duals = np.maximum(signs * coef, 0)
    totals = np.bincount(groups, duals)
    duals *= np.divide(costs, totals, out=np.ones_like(costs), where=totals > costs)[groups]
    return signs * balance(duals, signs)


def _descend(problem: tuple, coef: Array, gradient: Array, kkt_tol: float, max_iter: int) -> int:
    """Update ``coef`` and ``gradient`` until no KKT violation exceeds ``kkt_tol``; count steps."""
    gram, signs, costs, groups = problem
    to_bound = costs.copy()  # how far each group is below its upper bound
    np.subtract.at(to_bound, groups, np.abs(coef))
    least_room, positive, n_iter = _BOUND_TOL * costs, signs > 0, 0
    is_shared, group_numbers = (np.bincount(groups) > 1)[groups], np.arange(len(costs) + 1)
    any_shared, violators = is_shared.any(), groups[:0]
    while n_iter < max_iter:
        # The gradients of the coefficients that can increase, and of those that can decrease.
        below_bound, in_support = (to_bound > least_room)[groups], coef != 0
        up = np.where(np.where(positive, below_bound, in_support), gradient, -np.inf)
        down = np.where(np.where(positive, in_support, below_bound), gradient, np.inf)
        max_up, min_down, is_free = up.max(), down.min(), below_bound & in_support
        if max_up - min_down <= kkt_tol and not any_shared:
            break
        is_active = (up > min_down) | (down < max_up) | is_free
        if isinstance(gram, KernelRows):
            # Keeping the last pass's free rows stops the passes from undoing each other.
            kept = violators[is_free[violators]]
            violators = _violators(up, down, is_computed=gram.slots >= 0)
            rows = np.union1d(violators[is_active[violators]], kept)
            matrix, slots, diagonal = gram.matrix, gram.compute(rows), np.ones(len(rows))
        else:
            if any_shared:  # A row may also take weight from a worse one of its group.
                signed = np.where(in_support, signs * gradient, np.inf)
                worst = np.minimum.reduceat(signed, groups.searchsorted(group_numbers[:-1]))
                is_active |= is_shared & (signs * gradient >= worst[groups])
            slots = rows = is_active.nonzero()[0]
            matrix, diagonal = np.ascontiguousarray(gram), gram.diagonal()[rows]
        # Solve on the active set, until its greatest violation is a fifth of the present one.
        active_coef, active_gradient = coef[rows], gradient[rows]
        offsets = groups[rows].searchsorted(group_numbers)
        masks = up[rows] - active_gradient, down[rows] - active_gradient
        n_steps = _smo_steps(
            (signs[rows], active_coef, active_gradient, *masks),
            (matrix, slots.view(np.uintp), rows.view(np.uintp), diagonal),
            (groups[rows], offsets, (np.diff(offsets) > 1).nonzero()[0], to_bound, least_room),
            max(kkt_tol, (1 / _TIGHTENING) * (max_up - min_down)),
            min(max_iter - n_iter, 100 + _STEPS_PER_ROW * len(rows)),
        )
        if n_steps == 0:
            break
        n_iter += n_steps
        _subtract_rows(gradient, matrix, slots, active_coef - coef[rows])
        coef[rows] = active_coef
    return n_iter


def _violators(up: Array, down: Array, is_computed: Array) -> Array:
    """Choose the worst pair, the worst of the computed rows, and a sample of the bad new ones.

    The very worst new rows tend to be alike, so that most would be computed in vain.
    """
    middle = (up.max() + down.min()) / 2
    chosen: list[ArrayLike] = []
    for excess in up - middle, middle - down:
        worst = np.argpartition(np.where(is_computed, -excess, np.inf), _N_COMPUTED)[:_N_COMPUTED]
        new = np.flatnonzero(~is_computed & (excess > _LEAST_EXCESS * excess.max()))
        chosen += [[excess.argmax()], worst[is_computed[worst]], new[:: 1 + len(new) // _N_NEW]]
    return np.concatenate(chosen)


@compiled()
def _subtract_rows(gradient: Array, gram: Array, rows: Array, changes: Array) -> None:
    """Subtract ``changes @ gram[rows]``, without reading the rows that did not change."""
    for k in range(len(rows)):
        row, change = rows[k], changes[k]
        if change != 0:
            for t in range(len(gradient)):
                gradient[t] -= change * gram[row, t]


@compiled(error_model="numpy")
def _smo_steps(state: tuple, kernel: tuple, grouping: tuple, kkt_tol: float, max_iter: int) -> int:
    """Increase one coefficient i and decrease another j, repeatedly; return the number of steps.

    Their kernel value is ``gram[rows[i], columns[j]]``; unsigned columns are quicker to look up.
    Added to a gradient, the masks hide the coefficients that cannot increase, or cannot decrease.
    """
    signs, coef, gradient, up_mask, down_mask = state
    gram, rows, columns, diagonal = kernel
    groups, offsets, shared_groups, to_bound, least_room = grouping
    n = len(rows)
    for n_iter in range(max_iter):
        # The greatest KKT violation between groups.
        i, j, max_up, min_down = 0, 0, -np.inf, np.inf
        for t in range(n):
            if gradient[t] + up_mask[t] > max_up:
                i, max_up = t, gradient[t]
            min_down = min(min_down, gradient[t] + down_mask[t])
        violation, within_group = max_up - min_down, False

        # A group at its upper bound can still move weight: to its row of greatest signed gradient,
        # from the least among its rows with a non-zero coefficient.
        for g in shared_groups:
            if to_bound[g] <= least_room[g]:
                receiver, donor, greatest, least = 0, 0, -np.inf, np.inf
                for t in range(offsets[g], offsets[g + 1]):
                    signed = signs[t] * gradient[t]
                    if signed > greatest:
                        receiver, greatest = t, signed
                    if coef[t] != 0 and signed < least:
                        donor, least = t, signed
                if greatest - least > violation:
                    violation, within_group = greatest - least, True
                    i, j = (receiver, donor) if signs[receiver] > 0 else (donor, receiver)
        if violation <= kkt_tol:
            return n_iter

        # Second-order choice of j, as in LIBSVM: the greatest gain in the dual objective.
        row_i = rows[i]
        if not within_group:
            best_gain = 0.0
            for t in range(n):
                slope = max(max_up - gradient[t] - down_mask[t], 0.0)
                curvature = max(
                    diagonal[i] + diagonal[t] - 2 * gram[row_i, columns[t]], _MIN_CURVATURE
                )
                if slope * slope > best_gain * curvature:
                    j, best_gain = t, slope * slope / curvature

        # Exact line search along the pair, clipped at the bounds.
        row_j, g, h = rows[j], groups[i], groups[j]
        curvature = max(diagonal[i] + diagonal[j] - 2 * gram[row_i, columns[j]], _MIN_CURVATURE)
        step = (gradient[i] - gradient[j]) / curvature
        room_i = abs(coef[i]) if signs[i] < 0 else np.inf if g == h else to_bound[g]
        room_j = abs(coef[j]) if signs[j] > 0 else np.inf if g == h else to_bound[h]
        step = min(step, min(room_i, room_j))

        # Take the step, and update the masks of the two groups and the gradient.
        coef[i] += step
        coef[j] -= step
        if g != h:
            to_bound[g] -= signs[i] * step
            to_bound[h] += signs[j] * step
        for group in g, h:
            grow = 0.0 if to_bound[group] > least_room[group] else np.inf
            for t in range(offsets[group], offsets[group + 1]):
                shrink = 0.0 if coef[t] != 0 else np.inf
                up_mask[t], down_mask[t] = (-grow, shrink) if signs[t] > 0 else (-shrink, grow)
        for t in range(n):
            gradient[t] -= step * (gram[row_i, columns[t]] - gram[row_j, columns[t]])
    return max_iter
