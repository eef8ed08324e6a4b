"""Algorithm 1 of the MIL-CPB paper: grow a working set of labellings.

A labelling gives every training instance +1 or −1. Eq. 4 has a constraint, or cutting plane, for
each feasible labelling. There are too many to list, so the most violated are added one by one.

The search for one maximises ``(α ⊙ y)' K~ (α ⊙ y)`` a bag at a time, to a local maximum. To flip an
instance is to give it the opposite of its bag's label. A small bag tries every feasible set of
flips. A large one flips those of steepest gradient, which cannot lower a convex function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from math import comb

import numpy as np

from akt_pmil._system import compiled
from akt_pmil.bags import Array
from akt_pmil.solvers.cpb._label_kernels import LabelKernels
from akt_pmil.solvers.cpb._master import MasterResult

MasterSolver = Callable[[LabelKernels, Array, MasterResult | None], MasterResult]

# Limits on time, which were never tuned. A bag within the first two is enumerated.
_MAX_PATTERNS = 2**16  # feasible labellings of one bag; the paper's bags of 15 have 9,949
_MAX_ENUMERATED_SIZE = 512  # instances
_MAX_SWEEPS = 100
# These only allow for rounding errors.
_ROUNDING = 1e-12  # a gain below this fraction of the value is a tie
_MIN_WEIGHT = 1e-6  # a labelling with a smaller d is not in use
_MIN_VIOLATION = 1e-7  # as a fraction of the greatest value in the working set


@dataclass(frozen=True, eq=False)
class FeasibleSet:
    """Eq. 1: the labellings that flip at most ``max_flips`` instances of each bag.

    ``y`` holds the bags' labels, and ``offsets`` the row at which each bag starts.
    """

    offsets: Array
    y: Array
    max_flips: Array

    @cached_property
    def bag_labels(self) -> Array:
        """The labelling that gives each instance its bag's label."""
        return np.repeat(self.y, np.diff(self.offsets))

    @cached_property
    def enumerable(self) -> Array:
        pairs = zip(np.diff(self.offsets).tolist(), self.max_flips.tolist(), strict=True)
        return np.array([_is_enumerable(size, flips) for size, flips in pairs])

    def sample(self, rng: np.random.RandomState) -> Array:
        """Draw a labelling: each bag flips a random number of random instances."""
        sizes = np.diff(self.offsets)
        order = np.lexsort((rng.rand(sizes.sum()), np.repeat(np.arange(len(sizes)), sizes)))
        flipped = order < np.repeat(self.offsets[:-1] + rng.randint(self.max_flips + 1), sizes)
        return np.where(flipped, -self.bag_labels, self.bag_labels)


@dataclass(frozen=True, eq=False)
class CuttingPlaneResult:
    labellings: Array  # the working set: (n_labellings, n_instances)
    master: MasterResult  # the solution of Eq. 5 over it
    objective_path: list[float]
    converged: bool


def solve_cutting_plane(
    kernels: LabelKernels,
    feasible: FeasibleSet,
    *,
    tol: float,
    max_iter: int,
    n_restarts: int,
    rng: np.random.RandomState,
    solve: MasterSolver,
) -> CuttingPlaneResult:
    """Stop when the objective changes by less than the fraction ``tol``, or nothing is violated."""
    # Steps 1 and 2: every instance takes its bag's label, and the master problem is solved.
    labellings = feasible.bag_labels[None]
    master = solve(kernels, labellings, None)
    path = [master.objective]
    while len(path) < 2 or path[-2] - path[-1] >= tol * abs(path[-2]):
        # Step 3: search for the labelling with the greatest α'Qα, which is the most violated.
        alpha = master.alpha
        starts = [feasible.bag_labels]
        if n_restarts:
            starts += list(labellings[master.d > _MIN_WEIGHT])
            starts += [feasible.sample(rng) for _ in range(n_restarts)]
        found = np.array([search_labels(kernels, feasible, alpha, y, tol / 10) for y in starts])
        values = kernels.times(found, alpha) @ alpha
        best_in_working_set = (kernels.times(labellings, alpha) @ alpha).max()
        if values.max() <= best_in_working_set * (1 + _MIN_VIOLATION):
            break
        if len(path) == max_iter:
            return CuttingPlaneResult(labellings, master, path, converged=False)
        # Step 2 again, with that labelling in the working set.
        labellings = np.vstack([labellings, found[values.argmax()]])
        master = solve(kernels, labellings, master)
        path.append(master.objective)
    return CuttingPlaneResult(labellings, master, path, converged=True)


def search_labels(
    kernels: LabelKernels, feasible: FeasibleSet, alpha: Array, start: Array, tol: float
) -> Array:
    """Sweep over the positive bags, then the negative, until the gain is within ``tol``.

    Negative bags can flip only in GMI-SVM.
    """
    labels = start.copy()
    product = (alpha * labels) @ kernels.matrix
    value = product @ (product if kernels.factored else alpha * labels)
    order = np.argsort(-feasible.y, kind="stable")
    order = order[feasible.max_flips[order] > 0]
    bags = feasible.offsets, feasible.y, feasible.max_flips, feasible.enumerable, order
    for _ in range(_MAX_SWEEPS):
        _sweep(kernels.matrix, kernels.factored, product, alpha, labels, bags, _ROUNDING * value)
        before, value = value, product @ (product if kernels.factored else alpha * labels)
        if value - before <= tol * value:
            break
    return labels


@cache
def _is_enumerable(size: int, max_flips: int) -> bool:
    counts = accumulate(comb(size, flips) for flips in range(max_flips + 1))
    return size <= _MAX_ENUMERATED_SIZE and all(count <= _MAX_PATTERNS for count in counts)


@compiled()
def _sweep(
    matrix: Array,
    factored: bool,
    product: Array,
    alpha: Array,
    labels: Array,
    bags: tuple[Array, ...],
    min_gain: float,
) -> None:
    """Update ``labels`` in place, keeping ``product`` equal to ``(α ⊙ labels) @ matrix``."""
    offsets, y, max_flips, enumerable, order = bags
    for bag in order:
        first, last = offsets[bag], offsets[bag + 1]
        rows, weights = matrix[first:last], alpha[first:last]
        scores = np.dot(rows, product) if factored else product[first:last].copy()
        # Half the gradient in the labels, signed so that a negative entry favours a flip.
        gradient = y[bag] * weights * scores
        flipped = labels[first:last] != y[bag]
        if enumerable[bag]:
            # Exact maximum over this bag's labels.
            H = np.dot(rows, rows.T) if factored else rows[:, first:last].copy()
            for i in range(len(H)):
                for j in range(len(H)):
                    H[i, j] *= weights[i] * weights[j]
            best = _best_flips(H, gradient, flipped, max_flips[bag], min_gain)
        else:
            # Maximum of the linearisation: flip the most negative gradients.
            best = np.zeros(last - first, np.bool_)
            for i in np.argsort(gradient, kind="mergesort")[: max_flips[bag]]:
                best[i] = gradient[i] < 0
        # Apply the flips.
        for i in range(last - first):
            if best[i] != flipped[i]:
                labels[first + i] *= -1
                change = 2 * labels[first + i] * weights[i]
                for column in range(len(product)):
                    product[column] += change * rows[i, column]


@compiled()
def _best_flips(
    H: Array, gradient: Array, flipped: Array, max_flips: int, min_gain: float
) -> Array:
    """Visit every set of at most ``max_flips`` flips, depth first; a tie keeps ``flipped``.

    Flipping the set S away from the bag's label gains ``4 (Σ_{i,j in S} H_ij − Σ_{i in S} g_i)``,
    where H is the bag's block of ``K~ ⊙ α α'``. Here g is the gradient with nothing flipped, which
    is recovered from ``gradient``, its value at the present flips.
    """
    size = len(gradient)
    gains = np.empty((max_flips, size))  # gains[k, i]: of adding i to the first k chosen
    current = 0.0
    # The gain of each single flip, and that of the present flips.
    for i in range(size):
        among_flipped = 0.0
        for j in range(size):
            among_flipped += H[i, j] * flipped[j]
        gains[0, i] = H[i, i] - gradient[i] - 2 * among_flipped
        current -= flipped[i] * (gradient[i] + among_flipped)
    best, best_total = flipped.copy(), current + min_gain
    if best_total < 0:
        best[:], best_total = False, 0.0
    # Depth-first search. chosen[k] is flip number k, and totals[k] the gain before it.
    chosen, totals = np.full(max_flips, -1), np.zeros(max_flips)
    depth = 0
    while depth >= 0:
        chosen[depth] += 1
        i = chosen[depth]
        if i == size:
            depth -= 1
        elif H[i, i] > 0:  # an instance with α = 0 changes nothing
            total = totals[depth] + gains[depth, i]
            if total > best_total:
                best[:], best_total = False, total + min_gain
                for level in range(depth + 1):
                    best[chosen[level]] = True
            if depth + 1 < max_flips:
                for j in range(i + 1, size):
                    gains[depth + 1, j] = gains[depth, j] + 2 * H[i, j]
                depth += 1
                chosen[depth], totals[depth] = i, total
    return best
