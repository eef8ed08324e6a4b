"""Products and linear systems with ``Q(d) = Σ_t d_t K~ ⊙ y_t y_t' + diag(1 / costs)``.

This is the matrix of Eq. 5. K~ is the kernel matrix plus 1, ``labellings`` holds one y_t in each
row, and d holds their weights. Q_t is Q for the labelling y_t alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.sparse.linalg import LinearOperator, cg

from akt_pmil._system import check_fits, compiled
from akt_pmil.bags import Array, slices
from akt_pmil.kernels import nystroem_projection

Solver = Callable[[Array, Array, float], Array]

ILL_CONDITIONED = "the kernel matrix is too ill-conditioned: standardise the features or lower C"
# These affect only time and memory, never the solution.
_BLOCK_ROWS = 4096  # rows of the factor Z that are multiplied at once
_BLOCK_ENTRIES = 2**21  # entries of small Gram matrices that are held at once
_MIN_ROWS_FOR_DESCENT = 500  # with fewer rows, `improve` skips coordinate descent
_MAX_EPOCHS = 30  # of that coordinate descent
_RECENT_STEPS = 50  # the memory of its running mean of steps
_SETTLED = 0.002  # it stops once an epoch changes at most this share of the support
# So do these, which were chosen on Gaussian bags of 3,000 and 6,000 instances.
_N_LANDMARKS = 128
_MIN_ITERATIVE = 1200  # rows, below which a factorisation is faster than conjugate gradients
_ROWS_PER_STEP = 40  # a factorisation costs about one of their steps for so many rows


@dataclass(frozen=True, eq=False)
class LabelKernels:
    """``matrix`` is K~ or, if ``factored``, a Z with ``Z Z' = K~``."""

    matrix: Array
    factored: bool
    costs: Array

    def times(self, labellings: Array, u: Array) -> Array:
        """Return ``Q_t u`` for each labelling, in rows."""
        signed = labellings * u
        if self.factored:
            return labellings * (signed @ self.matrix @ self.matrix.T) + u / self.costs
        return labellings * _times_sparse(signed, self.matrix) + u / self.costs

    def improve(self, labellings: Array, d: Array, start: Array) -> Array:
        """Move ``start`` towards the minimiser of ``½ u'Q(d)u − Σu`` over ``u ≥ 0``.

        A few epochs of coordinate descent cost far less than the linear systems which a wrong
        guess at the support would waste.
        """
        if self.factored or len(start) < _MIN_ROWS_FOR_DESCENT:  # these systems are cheap
            return start
        scaled, u = _scale(labellings, d), start.copy()
        products = _times_sparse(scaled * u, self.matrix)
        rng = np.random.default_rng(0)  # Shuffle the entries: a fixed order converges more slowly.
        for _ in range(_MAX_EPOCHS):
            support = u > 0
            _epoch(self.matrix, self.costs, scaled, rng.permutation(len(u)), u, products)
            if np.sum(support != (u > 0)) <= _SETTLED * support.sum():
                break
        return u

    def inverse(self, labellings: Array, d: Array, free: Array) -> Solver:
        """Return a solver for the part of Q(d) that the mask ``free`` selects.

        The solver takes one right-hand side in each row, a guess at each solution, and the relative
        residual that suffices. Entries outside ``free`` are ignored, and come back as zero.
        """
        prepare = self._woodbury if self.factored else self._explicit
        return prepare(_scale(labellings, d), free)

    def _explicit(self, scaled: Array, free: Array) -> Solver:
        """Solve a large system by conjugate gradients, and a small or slow one by Cholesky."""
        rows = np.flatnonzero(free)
        if is_large := len(rows) >= _MIN_ITERATIVE:  # Move evenly spaced landmarks to the front.
            landmarks = np.linspace(0, len(rows) - 1, _N_LANDMARKS).astype(int)
            rows = np.concatenate([rows[landmarks], np.delete(rows, landmarks)])
        Q, ridge = np.zeros((len(rows), len(rows))), 1 / self.costs[rows]
        _fill_upper_triangle(Q, self.matrix, rows, scaled.take(rows, axis=1))
        preconditioner = _nystroem_inverse(Q, ridge) if is_large else None
        Q.flat[:: len(Q) + 1] += ridge
        factor = None if is_large else _cholesky_factor(Q)

        def solve(targets: Array, guesses: Array, tol: float) -> Array:
            nonlocal factor
            solution = np.zeros_like(targets)
            if factor is None:
                operator = LinearOperator(Q.shape, partial(dsymv, 1, Q.T, lower=True), dtype=float)
                limit = len(Q) // _ROWS_PER_STEP
                iterate = partial(cg, operator, rtol=tol, maxiter=limit, M=preconditioner)
                results = map(iterate, targets[:, rows], guesses[:, rows])
                solution[:, rows], failures = zip(*results, strict=True)
                if not any(failures):
                    return solution
                factor = _cholesky_factor(Q)
            solution[:, rows] = _cholesky_solve(factor, targets[:, rows])
            return solution

        return solve

    def _woodbury(self, scaled: Array, free: Array) -> Solver:
        """Solve by Woodbury's identity, with no matrix of instances by instances.

        ``Q(d) = B B' + diag(1 / costs)``, where B has the blocks ``√d_t y_t ⊙ Z`` side by side.
        """
        Z, costs = self.matrix, self.costs * free
        inner = self._inner_gram(scaled, np.flatnonzero(free))
        inner.flat[:: len(inner) + 1] += 1
        factor, blocks = _cholesky_factor(inner), list(slices(len(Z), _BLOCK_ROWS))

        def solve(targets: Array, _guesses: Array, _tol: float) -> Array:
            solution = targets * costs
            shape = len(targets), len(scaled), -1
            # Multiply by B', solve the small system, and subtract the product with B.
            reduced = np.zeros((len(targets) * len(scaled), Z.shape[1]))
            for rows in blocks:
                signed = solution[:, None, rows] * scaled[:, rows]
                reduced += signed.reshape(len(reduced), -1) @ Z[rows]
            coef = _cholesky_solve(factor, reduced.reshape(len(targets), -1)).reshape(reduced.shape)
            for rows in blocks:
                fitted = np.einsum("ktn,tn->kn", (coef @ Z[rows].T).reshape(shape), scaled[:, rows])
                solution[:, rows] -= costs[rows] * fitted
            return solution

        return solve

    def _inner_gram(self, scaled: Array, rows: Array) -> Array:
        """Return ``B' diag(costs) B``, summed over the instances ``rows``."""
        n_labellings, rank = len(scaled), self.matrix.shape[1]
        size = n_labellings * rank
        check_fits(3 * size**2, f"A linear system of size {size:,}", "Lower n_components.")
        # Sort the instances into runs that every labelling labels alike.
        patterns = np.packbits(scaled[:, rows] > 0, axis=0)
        order = np.lexsort(patterns)
        rows, patterns = rows[order], patterns[:, order]
        changes = 1 + np.flatnonzero((patterns[:, 1:] != patterns[:, :-1]).any(axis=0))
        starts = np.union1d(changes, np.arange(0, len(rows), _BLOCK_ROWS)).tolist()
        runs = [rows[start:stop] for start, stop in pairwise([*starts, len(rows)])]

        # A run adds its own Z'Z to the block of each pair of labellings, times their two signs.
        upper = np.triu_indices(n_labellings)
        sums = np.zeros((len(upper[0]), rank**2))
        for part in slices(len(runs), max(_BLOCK_ENTRIES // rank**2, 1)):
            batch = runs[part]
            grams = np.empty((len(batch), rank, rank))
            for run, gram in zip(batch, grams, strict=True):
                weighted = self.matrix[run] * np.sqrt(self.costs[run, None])
                np.matmul(weighted.T, weighted, out=gram)
            signs = scaled[:, [run[0] for run in batch]]
            sums += (signs[upper[0]] * signs[upper[1]]) @ grams.reshape(len(batch), -1)
        inner = np.empty((n_labellings, rank, n_labellings, rank))
        inner[upper[0], :, upper[1]] = inner[upper[1], :, upper[0]] = sums.reshape(-1, rank, rank)
        return inner.reshape(size, size)


def _nystroem_inverse(kernel: Array, ridge: Array) -> LinearOperator:
    """Invert ``Z'Z + diag(ridge)``, where Z'Z approximates the kernel from its first rows."""
    rows = kernel[:_N_LANDMARKS].copy()  # (n_landmarks, n_rows), of the upper triangle
    among_landmarks = rows[:, :_N_LANDMARKS]
    among_landmarks += np.triu(among_landmarks, 1).T
    Z = nystroem_projection(among_landmarks).T @ rows  # (rank, n_rows)
    scaled = Z / ridge
    factor = _cholesky_factor(scaled @ Z.T + np.eye(len(Z)))

    def woodbury(x: Array) -> Array:
        return x / ridge - _cholesky_solve(factor, scaled @ x) @ scaled

    return LinearOperator(kernel.shape, woodbury, dtype=float)


def _cholesky_factor(matrix: Array) -> Array:
    """Factorise in place, from the upper triangle. SciPy's own checks would cost as much again."""
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise ValueError(ILL_CONDITIONED)
    return factor


def _cholesky_solve(factor: Array, targets: Array) -> Array:
    """Solve the factorised system for each row of ``targets``."""
    return dpotrs(factor, targets.T, lower=True)[0].T if targets.size else targets


def _scale(labellings: Array, d: Array) -> Array:
    """Return ``√d_t y_t`` for the labellings in use."""
    return labellings[d > 0] * np.sqrt(d[d > 0])[:, None]


@compiled(fastmath={"contract"})
def _add_row(products: Array, factors: Array, row: Array) -> None:
    for t in range(len(products)):
        product, factor = products[t], factors[t]
        for j in range(len(row)):
            product[j] += factor * row[j]


@compiled()
def _times_sparse(left: Array, kernel: Array) -> Array:
    """Return ``left @ kernel``, without reading the rows for the columns of zeros in ``left``."""
    products = np.zeros(left.shape)
    for i in range(len(kernel)):
        if left[:, i].any():
            _add_row(products, left[:, i], kernel[i])
    return products


@compiled()
def _epoch(
    kernel: Array, costs: Array, scaled: Array, order: Array, u: Array, products: Array
) -> None:
    """Minimise over each entry of u in turn, keeping ``products = (scaled * u) @ kernel``.

    A step costs a row of the kernel, and most of the gain comes from the largest steps. So a step
    inside the support is skipped if it is smaller than those before it, by their root mean square.
    """
    mean_square = 0.0
    for i in order:
        gradient = u[i] / costs[i] - 1
        for t in range(len(scaled)):
            gradient += scaled[t, i] * products[t, i]
        new = max(u[i] - gradient / (kernel[i, i] + 1 / costs[i]), 0.0)
        if new > 0 and u[i] > 0:
            mean_square += ((new - u[i]) ** 2 - mean_square) / _RECENT_STEPS
            if (new - u[i]) ** 2 < mean_square:
                continue
        if new != u[i]:
            _add_row(products, (new - u[i]) * scaled[:, i], kernel[i])
            u[i] = new


@compiled(fastmath={"contract"})
def _fill_upper_triangle(Q: Array, kernel: Array, rows: Array, scaled: Array) -> None:
    """Write the upper triangle of ``(scaled' scaled) ⊙ kernel[rows][:, rows]`` into Q.

    A product in NumPy here would make its BLAS threads compete with SciPy's.
    """
    for i in range(len(rows)):
        entries, row, columns = Q[i, i:], kernel[rows[i]], rows[i:]
        for t in range(len(scaled)):
            factor, signs = scaled[t, i], scaled[t, i:]
            for j in range(len(entries)):
                entries[j] += factor * signs[j]
        for j in range(len(entries)):
            entries[j] *= row[columns[j]]
