"""Views that compare whole bags with reference bags, by set kernels and mean-min distances."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from akt_pmil._system import compiled
from akt_pmil.auto._blocks import BagList, Matrix, largest_size, map_all, map_bags, subsample
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto.views._ridge import Affine, fit_kernel_ridge
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import exp_in_place

# These limits bound time and memory. None was tuned for accuracy.
_WORK = 3e9  # multiplications
_WORK_PER_PAIR = 50  # the cost of a pair of instances beyond its dot product, in multiplications
_LEAST_SIZE = 12  # instances in a bag
_N_REFERENCES = 64, 600  # bags, at least and at most
_TILE = 384  # instances along each side of one piece of the distance matrix; affects only speed


@dataclass(frozen=True, eq=False)
class DistanceViews:
    """Ridge models of two tables, each with a column for each reference bag."""

    scaling: Scaling
    bag_size: int  # to which larger bags are subsampled
    instances: Matrix
    sizes: Array
    own: Array  # each reference bag's set kernel with itself
    mean_distance: float
    ridges: list[Affine]
    own_wide: Array | None = None  # the same at half the scale, if version 0.1 fitted the model

    def score_bags(self, bags: BagList) -> Array:
        instances = self.instances.astype(self.scaling.columns.dtype, copy=False)
        references, scores = Bags.from_sizes(instances, self.sizes), []
        for part in map_bags(self.scaling, subsample(bags, self.bag_size)):
            pairs = compare_bags(part, references)
            tables = self.tables(pairs, _own_kernels(part))
            if self.own_wide is not None:  # there are ridges on two more tables
                A, B = (Bags(x.X / 2, x.offsets) for x in (part, references))
                wide = compare_bags(A, B)[2] / np.sqrt(np.outer(_own_kernels(A), self.own_wide))
                tables = [wide, *tables, pairs[0]]
            by_view = [ridge(table) for ridge, table in zip(self.ridges, tables, strict=True)]
            scores.append(np.stack(by_view, axis=1))
        return np.concatenate(scores)

    def tables(self, pairs: Array, own: Array) -> list[Array]:
        """Return a Gaussian kernel on the set kernel, and a kernel of mean-min distances."""
        forward, backward, kernel = pairs
        # This is the squared distance between two bags in the normalised set kernel's space.
        squared = 2 - 2 * kernel / np.sqrt(np.outer(own, self.own))
        return [np.exp(-squared), np.exp(-(forward + backward) / (2 * self.mean_distance))]

    def _is_consistent(self) -> bool:
        return sum(self.sizes.tolist()) == self.instances.shape[0] and min(self.sizes) > 0


def fit_distances(data: Training, scaling: Scaling) -> FittedViews:
    chosen, bag_size = _choose_references(data)
    bags = map_all(scaling, subsample(data.bags, bag_size))
    references = bags if len(chosen) == len(bags) else bags.take(chosen)
    pairs, own = compare_bags(bags, references), _own_kernels(bags)
    mean = max(float(pairs[:2].mean()), 1e-6)
    instances = references.X.astype(np.float32)  # which halves the size of a saved model
    model = DistanceViews(scaling, bag_size, instances, references.sizes, own[chosen], mean, [])
    fits = [fit_kernel_ridge(K, chosen, data) for K in model.tables(pairs, own)]
    ridges, held_out = zip(*fits, strict=True)
    names = ["set kernel", "mean-min kernel"]
    return FittedViews(replace(model, ridges=list(ridges)), names, np.stack(held_out, axis=1))


def compare_bags(bags: Bags, others: Bags) -> Array:
    """Give three tables, with a row for each dense or sparse bag A and a column for each other B.

    They hold the mean distance from an instance of A to the nearest of B, the same from B to A,
    and the set kernel: the sum of ``exp(−‖a − b‖²)`` over all pairs. Its width was set by hand: the
    mean squared distance between scaled instances is 2.
    """
    result, eps = np.empty((3, len(bags), len(others))), float(np.finfo(bags.X.dtype).eps)
    references = [(columns, B, row_norms(B.X, squared=True)) for columns, B in others.blocks(_TILE)]
    for rows, A in bags.blocks(_TILE):
        transposed = sparse.csr_array(A.X.T) if sparse.issparse(A.X) else A.X.T
        a_norms, work = row_norms(A.X, squared=True), np.empty(A.X.shape[0])
        for columns, B, b_norms in references:
            if bags is others and columns.start < rows.start:  # mirror an earlier tile
                result[:, rows, columns] = result[[1, 0, 2], columns, rows].swapaxes(1, 2)
                continue
            products = safe_sparse_dot(B.X, transposed, dense_output=True)
            nearest, kernel = np.full((len(B), len(work)), -np.inf), np.zeros((len(B), len(work)))
            to_a, owners = np.zeros((len(B), len(A))), B.spread(np.arange(len(B)))
            out = nearest, kernel, to_a, work
            _pool(out, products, (a_norms, b_norms), A.offsets, owners, eps)
            to_b = A.mean(np.sqrt(-nearest.T))
            result[:, rows, columns] = to_b, to_a.T / B.sizes, A.sum(kernel.T)
    return result


@compiled()
def _pool(
    out: tuple[Array, ...], products: Array, norms: Any, offsets: Array, owners: Array, eps: float
) -> None:
    """Reduce ``products[b, a]`` over the instances b of each bag, given their squared norms.

    For each a, ``nearest`` gets the greatest −‖a − b‖², and ``kernel`` the sum of its exponentials.
    ``to_a`` gets the sum of the distances to each bag of a's; those bags start at ``offsets``.
    """
    (nearest, kernel, to_a, work), (a_norms, b_norms) = out, norms
    for b in range(len(owners)):
        bag = owners[b]
        for a in range(len(work)):
            total = a_norms[a] + b_norms[b]
            square = total - 2 * products[b, a]
            # A square within rounding error becomes 0, since its root would magnify the error.
            work[a] = value = -square if square > 100 * eps * total else 0.0
            nearest[bag, a] = max(nearest[bag, a], value)
        if len(offsets) > len(work):  # bags of one, whose loop the compiler can vectorise
            for a in range(len(work)):
                to_a[bag, a] += np.sqrt(-work[a])
        else:
            for other in range(len(offsets) - 1):
                value = -np.inf
                for a in range(offsets[other], offsets[other + 1]):
                    value = max(value, work[a])
                to_a[bag, other] += np.sqrt(-value)
        exp_in_place(work)
        for a in range(len(work)):
            kernel[bag, a] += work[a]


def _own_kernels(bags: Bags) -> Array:
    """Return each bag's set kernel with itself."""
    if len(bags) == bags.X.shape[0]:
        return np.ones(len(bags))
    parts = bags.blocks(_TILE // 4)
    return np.concatenate([compare_bags(part, part)[2].diagonal() for _, part in parts])


def _choose_references(data: Training) -> tuple[Array, int]:
    """Return the reference bags, and the size to which bags are cut, within a budget of work.

    First bags are cut, down to ``_LEAST_SIZE`` instances. After that there are fewer references.
    """
    n_bags, n_pairs = len(data.bags), _WORK / (data.n_values_per_row + _WORK_PER_PAIR)
    least_instances = np.minimum(data.sizes, _LEAST_SIZE).sum()
    affordable = n_pairs / least_instances**2 * n_bags
    n_references = min(int(np.clip(affordable, *_N_REFERENCES)), n_bags)
    n_instances = int(np.sqrt(n_pairs * n_bags / n_references))
    bag_size = max(largest_size(data.sizes, n_instances), _LEAST_SIZE)
    return np.sort(data.rng().permutation(n_bags)[:n_references]), bag_size
