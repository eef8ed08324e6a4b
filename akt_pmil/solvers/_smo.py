"""A kernel SVM with a free bias, a margin for each row, and slacks shared by runs of rows.

The problem, for ``f(x) = w·φ(x) + b`` and groups ``g`` of adjacent rows with one sign each, is ::

    min  ½‖w‖² + Σ_g cost_g max(0, max_{r ∈ g} margin_r − sign_r f(x_r))

In its dual, the variables of a group sum to at most the group's cost. Every feasible direction is
a sum of moves of two variables, either between groups that have room or inside one group, so
sequential minimal optimisation applies.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from akt_pmil._system import compiled
from akt_pmil.bags import Array

_FLAT = 1e-12  # least curvature along a pair, for rows that coincide
_FULL = 1e-12  # a group with less than this share of its cost left has no room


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
    gram: Array,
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
    ``g`` is the rows ``offsets[g]:offsets[g + 1]``; by default each row is its own group. ``start``
    is any guess at ``coef``: it is made feasible first.
    """
    n_rows = len(signs)
    signs, costs = np.asarray(signs, float), np.asarray(costs, float)
    offsets = np.arange(n_rows + 1) if offsets is None else offsets
    margins = np.ones(n_rows) if margins is None else margins
    groups = np.repeat(np.arange(len(costs)), np.diff(offsets))
    gram = np.ascontiguousarray(gram)
    coef = np.zeros(n_rows) if start is None else _make_feasible(start, signs, costs, groups)
    slopes = signs * margins if start is None else signs * margins - gram @ coef
    n_iter, violation = 0, min(100 * tol, 0.1)
    while True:
        n_iter += _descend(gram, signs, costs, groups, coef, slopes, violation, max_iter - n_iter)
        raw = signs * margins - slopes
        shortfall = np.maximum.reduceat(signs * slopes, offsets[:-1])
        group_signs = signs[offsets[:-1]]
        intercept = best_intercept(shortfall, group_signs, costs)
        objective = coef @ raw / 2 + costs @ np.maximum(shortfall - group_signs * intercept, 0)
        gap = objective - (np.abs(coef) @ margins - coef @ raw / 2)
        if gap <= tol * objective + 1e-12 * costs.sum():
            break
        if n_iter >= max_iter or violation < 1e-12:
            warnings.warn(
                f"The SVM solver stopped at a relative duality gap of {gap / objective:.1e}, "
                f"above tol={tol:g}. Standardise the features or lower C.",
                ConvergenceWarning,
                stacklevel=2,
            )
            break
        violation /= 5
    return SMOResult(coef, intercept, raw + intercept, float(objective), float(gap), n_iter)


def best_intercept(shortfall: Array, signs: Array, costs: Array) -> float:
    """Return the middle of the values ``b`` that minimise ``Σ cost [shortfall − sign b]+``."""
    kinks = signs * shortfall
    order = np.argsort(kinks)
    passed, level = np.cumsum(costs[order]), costs[signs > 0].sum()
    ends = np.searchsorted(passed, level * np.array([1 - 1e-10, 1 + 1e-10]))
    return float(kinks[order[np.minimum(ends, len(order) - 1)]].mean())


def balance(duals: Array, signs: Array) -> Array:
    """Shrink the duals of the heavier class until both sum alike, as a free bias requires."""
    positive, negative = duals[signs > 0].sum(), duals[signs < 0].sum()
    if positive == negative:
        return duals
    heavier = signs * (positive - negative) > 0
    return np.where(heavier, duals * min(positive, negative) / max(positive, negative), duals)


def _make_feasible(coef: Array, signs: Array, costs: Array, groups: Array) -> Array:
    duals = np.maximum(signs * coef, 0)
    totals = np.bincount(groups, duals)
    duals *= np.divide(costs, totals, out=np.ones_like(costs), where=totals > costs)[groups]
    return signs * balance(duals, signs)


@compiled()
def _descend(
    gram: Array,
    signs: Array,
    costs: Array,
    groups: Array,
    coef: Array,
    slopes: Array,
    violation: float,
    max_iter: int,
) -> int:
    """Update ``coef`` and the dual's ``slopes`` until no pair differs by more than ``violation``.

    Each round leaves out the rows that are firmly at a bound, and checks them afterwards.
    """
    n_rows, n_iter = len(signs), 0
    room = costs.copy()
    for r in range(n_rows):
        room[groups[r]] -= abs(coef[r])
    shared = np.bincount(groups) > 1
    while n_iter < max_iter:
        top, bottom = -np.inf, np.inf
        weakest = np.full(len(costs), np.inf)
        for r in range(n_rows):
            has_room = room[groups[r]] > _FULL * costs[groups[r]]
            if has_room if signs[r] > 0 else coef[r] != 0:
                top = max(top, slopes[r])
            if has_room if signs[r] < 0 else coef[r] != 0:
                bottom = min(bottom, slopes[r])
            if coef[r] != 0:
                weakest[groups[r]] = min(weakest[groups[r]], signs[r] * slopes[r])
        keep = np.zeros(n_rows, np.bool_)
        for r in range(n_rows):
            g, gain = groups[r], signs[r] * slopes[r]
            has_room = room[g] > _FULL * costs[g]
            grows = has_room and gain > (bottom if signs[r] > 0 else -top)
            shrinks = coef[r] != 0 and (has_room or gain < (top if signs[r] > 0 else -bottom))
            keep[r] = grows or shrinks or (shared[g] and gain >= weakest[g])
        rows = np.flatnonzero(keep)
        moved = coef[rows]
        n_steps = _step_pairs(
            gram,
            rows,
            signs[rows],
            groups[rows],
            costs,
            room,
            moved,
            slopes[rows],
            max(violation, 0.2 * (top - bottom)),
            min(max_iter - n_iter, 100 + 10 * len(rows)),
        )
        if n_steps == 0:
            break
        n_iter += n_steps
        for k, row in enumerate(rows):
            change = moved[k] - coef[row]
            if change != 0:
                coef[row] = moved[k]
                for t in range(n_rows):
                    slopes[t] -= change * gram[row, t]
    return n_iter


@compiled()
def _step_pairs(
    gram: Array,
    rows: Array,
    signs: Array,
    groups: Array,
    costs: Array,
    room: Array,
    coef: Array,
    slopes: Array,
    violation: float,
    max_iter: int,
) -> int:
    """Raise one coefficient and lower another, again and again; return the number of steps."""
    n = len(rows)
    diagonal = np.diag(gram)[rows]
    bounds = np.searchsorted(groups, np.arange(len(costs) + 1))
    shared = np.flatnonzero(np.diff(bounds) > 1)
    # Added to a slope, these hide the rows that cannot rise, or cannot fall.
    no_rise, no_fall = np.empty(n), np.empty(n)
    stale = ((0, n), (0, 0))
    for n_iter in range(max_iter):
        for first, last in stale:
            for t in range(first, last):
                has_room = room[groups[t]] > _FULL * costs[groups[t]]
                no_rise[t] = 0.0 if (has_room if signs[t] > 0 else coef[t] != 0) else -np.inf
                no_fall[t] = 0.0 if (has_room if signs[t] < 0 else coef[t] != 0) else np.inf
        i, j, top, bottom = 0, 0, -np.inf, np.inf
        for t in range(n):
            if slopes[t] + no_rise[t] > top:
                i, top = t, slopes[t]
            bottom = min(bottom, slopes[t] + no_fall[t])
        worst, inside = top - bottom, False
        for g in shared:
            if room[g] <= _FULL * costs[g]:
                gains, loses = -1, -1
                for t in range(bounds[g], bounds[g + 1]):
                    if gains < 0 or signs[t] * (slopes[t] - slopes[gains]) > 0:
                        gains = t
                    if coef[t] != 0 and (loses < 0 or signs[t] * (slopes[t] - slopes[loses]) < 0):
                        loses = t
                if loses >= 0 and abs(slopes[gains] - slopes[loses]) > worst:
                    worst, inside = abs(slopes[gains] - slopes[loses]), True
                    i, j = (gains, loses) if signs[gains] > 0 else (loses, gains)
        if worst <= violation:
            return n_iter
        row_i = gram[rows[i]]
        if not inside:  # the partner that promises the most, as in LIBSVM
            best = 0.0
            for t in range(n):
                drop = max(top - slopes[t] - no_fall[t], 0.0)
                curvature = max(diagonal[i] + diagonal[t] - 2 * row_i[rows[t]], _FLAT)
                if drop * drop > best * curvature:
                    j, best = t, drop * drop / curvature
        row_j = gram[rows[j]]
        step = (slopes[i] - slopes[j]) / max(diagonal[i] + diagonal[j] - 2 * row_i[rows[j]], _FLAT)
        for t, direction in ((i, 1), (j, -1)):
            if signs[t] * direction < 0:
                step = min(step, abs(coef[t]))
            elif groups[i] != groups[j]:
                step = min(step, room[groups[t]])
        coef[i] += step
        coef[j] -= step
        if groups[i] != groups[j]:
            room[groups[i]] -= signs[i] * step
            room[groups[j]] += signs[j] * step
        g, h = groups[i], groups[j]
        stale = ((bounds[g], bounds[g + 1]), (bounds[h], bounds[h + 1]))
        for t in range(n):
            slopes[t] -= step * (row_i[rows[t]] - row_j[rows[t]])
    return max_iter
