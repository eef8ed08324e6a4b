"""Views that compare whole bags: kernel ridge on set kernels and on the mean-min distance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from akt_pmil._system import compiled
from akt_pmil.auto._blocks import Matrix, blocks, largest_size, pack, thin
from akt_pmil.auto._ridge import Affine, deviations, fit_kernel_ridge, fit_ridge
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags

_REFERENCE_BAGS = 600
_TILE = 256
_RATE = 0.25  # of the widest Gaussian; the mean squared distance between instances is 2


@dataclass(frozen=True, eq=False)
class DistanceViews:
    """Ridge models of a bag's kernels with the reference bags."""

    scaling: Scaling
    bag_size: int
    references: Bags
    norms: Array
    means: Array
    kinds: list[str]
    ridges: list[Affine]

    def score_bags(self, bags: list[Matrix]) -> Array:
        scores = []
        for part in blocks(thin(bags, self.bag_size)):
            part = Bags(self.scaling(part.X), part.offsets)
            kernels = self.kernels(compare(part, self.references), set_norms(part))
            scores.append(np.stack([f(K) for f, K in zip(self.ridges, kernels, strict=True)], 1))
        return np.concatenate(scores)

    def kernels(self, comparison: Array, norms: Array):
        for kind in self.kinds:
            yield _kernel(kind, comparison, norms, self.norms, self.means)


def _kernel(kind, c, norms, reference_norms, means):
    if kind.startswith("set"):
        i = int(kind[3])
        K = c[4 + i] / norms[i][:, None] / reference_norms[i]
        return np.exp(2 * (K - 1)) if kind.endswith("x") else K
    if kind == "meanmin":
        return np.exp(-(c[0] + c[1]) / means[0])
    if kind == "meanmin2":
        return np.exp(-2.5 * (c[0] + c[1]) / means[0])
    if kind == "meanminsq":
        return np.exp(-(c[2] + c[3]) / means[1])
    return {"Lto": c[0], "Lfrom": c[1], "Ltosq": c[2], "Lfromsq": c[3]}[kind]


def fit_distances(data: Training, scaling: str, kinds: list[str], n_instances=10_000) -> FittedViews:
    n_bags = len(data.bags)
    n_references = int(np.clip(4e6 // n_bags, 64, _REFERENCE_BAGS))
    chosen = np.sort(data.rng().permutation(n_bags)[:n_references])
    budget = 2000 if data.is_large else min(n_instances, int(np.sqrt(2e10 / (data.row_length + 1))))
    bag_size = max(largest_size(data.sizes[chosen], budget), 4)
    bags, scale = thin(data.bags, bag_size), data.scaling(scaling)
    references = pack([bags[index] for index in chosen])
    references = Bags(scale(references.X), references.offsets)
    if len(chosen) == n_bags:
        comparison = compare(references, references)
        norms = np.sqrt(comparison[4:].diagonal(axis1=1, axis2=2))
    else:
        parts = (Bags(scale(part.X), part.offsets) for part in blocks(bags))
        pairs = [(compare(part, references), set_norms(part)) for part in parts]
        comparison, norms = (np.concatenate(side, axis=1) for side in zip(*pairs, strict=True))
    means = np.maximum([2 * comparison[:2].mean(), 2 * comparison[2:4].mean()], 1e-6)
    model = DistanceViews(scale, bag_size, references, norms[:, chosen], means, kinds, [])
    fits = [
        fit_ridge(K, data, deviations(K)) if kind[0] == "L" else _fit_kernel(K, chosen, data)
        for kind, K in zip(kinds, model.kernels(comparison, norms), strict=True)
    ]
    ridges, held_out = zip(*fits, strict=True)
    names = [f"{kind} ({scaling})" for kind in kinds]
    return FittedViews(replace(model, ridges=list(ridges)), names, np.stack(held_out, 1))


def _fit_kernel(K: Array, chosen: Array, data: Training) -> tuple[Affine, Array]:
    """Fit exactly if every bag is a reference, and otherwise on Nyström's factor."""
    if len(chosen) == len(K):
        return fit_kernel_ridge(K, data)
    values, vectors = np.linalg.eigh(K[chosen])
    keep = values > max(1e-6 * values[-1], -values[0])
    projection = vectors[:, keep] / np.sqrt(values[keep])
    ridge, held_out = fit_ridge(K @ projection, data)
    return Affine(projection @ ridge.coef, ridge.intercept), held_out


def compare(bags: Bags, others: Bags) -> Array:
    """Return the mean-min distance in both directions, then the unnormalised set kernels."""
    result = np.zeros((7, len(bags), len(others)))
    lengths, other_lengths = (row_norms(part.X, squared=True) for part in (bags, others))
    column_blocks = [
        (which, part, part.X.T.tocsr() if sparse.issparse(part.X) else part.X.T)
        for which, part in others.blocks(_TILE)
    ]
    for rows, left in bags.blocks(_TILE):
        for columns, right, transposed in column_blocks:
            if bags is others and columns.start < rows.start:
                result[:, rows, columns] = result[[1, 0, 3, 2, 4, 5, 6], columns, rows].swapaxes(1, 2)
                continue
            tile = safe_sparse_dot(left.X, transposed, dense_output=True)
            _to_squared_distances(
                tile,
                lengths[bags.offsets[rows.start] : bags.offsets[rows.stop]],
                other_lengths[others.offsets[columns.start] : others.offsets[columns.stop]],
                100 * np.finfo(tile.dtype).eps,
            )
            result[:, rows, columns] = _pool(tile, np.exp(-_RATE * tile), left.offsets, right.offsets)
    return result


def set_norms(bags: Bags) -> Array:
    """Return the square root of each bag's set kernels with itself."""
    own = [compare(part, part)[4:].diagonal(axis1=1, axis2=2) for _, part in bags.blocks(_TILE)]
    return np.sqrt(np.concatenate(own, axis=1))


@compiled()
def _to_squared_distances(products: Array, left: Array, right: Array, tolerance: float) -> None:
    """Work in place. Rounding error becomes 0, or a square root would magnify it."""
    for i in range(len(left)):
        for j in range(len(right)):
            total = left[i] + right[j]
            distance = total - 2 * products[i, j]
            products[i, j] = distance if distance > tolerance * total else 0


@compiled(fastmath={"nnan", "nsz", "ninf"})
def _pool(distances: Array, kernel: Array, rows: Array, columns: Array) -> Array:
    """Reduce a tile of instance pairs to its pairs of bags."""
    result, width = np.zeros((7, len(rows) - 1, len(columns) - 1)), distances.shape[1]
    for a in range(len(rows) - 1):
        nearest, wide, middle, narrow = distances[rows[a]].copy(), np.zeros(width), np.zeros(width), np.zeros(width)
        for i in range(rows[a], rows[a + 1]):
            row, values = distances[i], kernel[i]
            for j in range(width):
                nearest[j] = min(nearest[j], row[j])
                value = max(np.float64(values[j]), 1e-9)  # its powers stay above the subnormals
                wide[j] += value
                middle[j] += value**4
                narrow[j] += value**16
            for b in range(len(columns) - 1):
                part = row[columns[b] : columns[b + 1]]
                least = part[0]
                for j in range(len(part)):
                    least = min(least, part[j])
                result[0, a, b] += np.sqrt(least) / (rows[a + 1] - rows[a])
                result[2, a, b] += least / (rows[a + 1] - rows[a])
        for b in range(len(columns) - 1):
            for j in range(columns[b], columns[b + 1]):
                result[1, a, b] += np.sqrt(nearest[j]) / (columns[b + 1] - columns[b])
                result[3, a, b] += nearest[j] / (columns[b + 1] - columns[b])
                result[4, a, b] += wide[j]
                result[5, a, b] += middle[j]
                result[6, a, b] += narrow[j]
    return result
