"""Views that compare whole bags with reference bags, by set kernels and mean-min distances."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from akt_pmil.auto._blocks import Matrix, largest_size, map_all, map_bags, thin
from akt_pmil.auto._comparison import Comparison, compare_bags, own_kernels
from akt_pmil.auto._ridge import Affine, deviations, fit_kernel_ridge, fit_ridge
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags

_NAMES = ["wide set kernel", "narrow set kernel", "mean-min kernel", "mean-min distances"]
_REFERENCE_BAGS, _REFERENCE_INSTANCES = 600, 10_000  # at most
_BAG_PAIRS = 4_000_000


@dataclass(frozen=True, eq=False)
class DistanceViews:
    """Ridge models of four tables, each with a column for each reference bag."""

    scaling: Scaling
    bag_size: int  # to which larger bags are thinned
    instances: Matrix
    sizes: Array
    own: Array  # each reference bag's set kernels with itself
    mean_distance: float
    ridges: list[Affine]

    _stored: ClassVar = {
        "scaling": Scaling,
        "bag_size": int,
        "instances": np.ndarray | sparse.csr_array,
        "sizes": "int n_inputs",
        "own": "positive 2 n_inputs",
        "mean_distance": "positive",
        "ridges": [Affine],
    }

    def score_bags(self, bags: list[Matrix]) -> Array:
        references, scores = Bags.from_sizes(self.instances, self.sizes), []
        for part in map_bags(self.scaling, thin(bags, self.bag_size)):
            tables = self.tables(compare_bags(part, references), own_kernels(part))
            pairs = zip(self.ridges, tables, strict=True)
            scores.append(np.stack([ridge(table) for ridge, table in pairs], axis=1))
        return np.concatenate(scores)

    def tables(self, pairs: Comparison, own: Array) -> list[Array]:
        wide = pairs.wide / np.sqrt(np.outer(own[0], self.own[0]))
        narrow = pairs.narrow / np.sqrt(np.outer(own[1], self.own[1]))
        mean_min = (pairs.forward + pairs.backward) / (2 * self.mean_distance)
        return [wide, np.exp(2 * (narrow - 1)), np.exp(-mean_min), pairs.forward]

    def _is_consistent(self) -> bool:
        values = self.instances.data if sparse.issparse(self.instances) else self.instances
        is_finite = values.dtype == self.scaling.columns.dtype and np.isfinite(values).all()
        has_shape = self.instances.shape == (sum(self.sizes.tolist()), len(self.scaling.factor))
        return bool(is_finite and has_shape and self.sizes.min() > 0 and self.bag_size > 0)


def fit_distances(data: Training, kind: str) -> FittedViews:
    n_bags, scaling = len(data.bags), data.scaling(kind)
    n_references = int(np.clip(_BAG_PAIRS // n_bags, 64, _REFERENCE_BAGS))
    chosen = np.sort(data.rng().permutation(n_bags)[:n_references])
    # Comparing two instances costs about 50 multiplications, and one more for each feature.
    affordable = np.sqrt((1e9 if data.is_large else 2e10) / (data.row_length + 50))
    bag_size = max(largest_size(data.sizes[chosen], int(min(affordable, _REFERENCE_INSTANCES))), 4)
    bags = thin(data.bags, bag_size)
    references = map_all(scaling, [bags[index] for index in chosen])
    if len(chosen) == n_bags:
        pairs = compare_bags(references, references)
        own = np.array([pairs.wide.diagonal(), pairs.narrow.diagonal()])
    else:
        parts = [
            (compare_bags(part, references), own_kernels(part)) for part in map_bags(scaling, bags)
        ]
        comparisons, owns = zip(*parts, strict=True)
        pairs, own = Comparison(*np.concatenate(comparisons, axis=1)), np.hstack(owns)
        del parts, comparisons

    mean = max(float(pairs.forward.mean() + pairs.backward.mean()) / 2, 1e-6)
    model = DistanceViews(
        scaling, bag_size, references.X, references.sizes, own[:, chosen], mean, []
    )
    *kernels, distances = model.tables(pairs, own)
    fits = [_fit_kernel(K, chosen, data) for K in kernels]
    ridges, held_out = zip(*fits, fit_ridge(distances, data, deviations(distances)), strict=True)
    names = [f"{name}, {kind}" for name in _NAMES]
    return FittedViews(replace(model, ridges=list(ridges)), names, np.stack(held_out, axis=1))


def _fit_kernel(K: Array, chosen: Array, data: Training) -> tuple[Affine, Array]:
    """Fit exactly if every bag is a reference, and otherwise on Nyström's factor."""
    if len(chosen) == len(K):
        return fit_kernel_ridge(K, data)
    values, vectors = np.linalg.eigh(K[chosen])
    # The mean-min kernel is indefinite: eigenvalues no larger than its negative ones are noise.
    keep = values >= max(1e-6 * values[-1], -values[0])
    projection = vectors[:, keep] / np.sqrt(values[keep])
    ridge, held_out = fit_ridge(K @ projection, data)
    return Affine(projection @ ridge.coef, ridge.intercept), held_out
