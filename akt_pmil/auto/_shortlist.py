"""Fitting a witness model on a few instances of each bag, with the mean standing for the rest."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from akt_pmil.auto._blocks import Matrix, bag_sums, layout_of, map_all, map_bags, map_rows, stack
from akt_pmil.auto._scaling import mapped_times
from akt_pmil.bags import Array, Bags


class MappedBags:
    """Bags under a map of their instances, which is applied to one block at a time."""

    def __init__(self, features: Callable[[Matrix], Matrix], bags: list[Matrix]) -> None:
        self.features, self.bags, self.layout = features, bags, layout_of(bags)
        self.sums = stack([bag_sums(part) for part in map_bags(features, bags)])

    def scores(self, coef: Array) -> Array:
        coef = coef.astype(self.sums.dtype)
        return map_all(lambda X: mapped_times(self.features, X, coef), self.bags).X

    def direction(self, rows: Array, weights: Array) -> Array:
        """Point from the bags' means to one row of each, so that those rows gain about 2."""
        is_chosen = np.zeros(self.layout.offsets[-1], bool)
        is_chosen[rows] = True
        steps = self._take(is_chosen).X - _divide_rows(self.sums, self.layout.sizes)
        direction = weights @ steps
        return 2 * direction / (np.abs(steps @ direction).mean() + 1e-6)

    def shortlist(self, is_listed: Array) -> tuple[Bags, Array]:
        """Return each bag's listed instances and the mean of its others, and each row's share."""
        listed, sizes = self._take(is_listed), self.layout.sizes
        n_others, indices = sizes - listed.sizes, np.arange(len(sizes))
        others = _divide_rows(self.sums - bag_sums(listed), np.maximum(n_others, 1))
        by_bag = np.argsort(np.append(listed.spread(indices), indices), kind="stable")
        shares = np.append(listed.spread(1 / sizes), n_others / sizes)
        return Bags.from_sizes(stack([listed.X, others])[by_bag], listed.sizes + 1), shares[by_bag]

    def _take(self, is_chosen: Array) -> Bags:
        masks = self.layout.split(is_chosen)
        rows = [bag[np.flatnonzero(mask)] for bag, mask in zip(self.bags, masks, strict=True)]
        return Bags.from_sizes(map_rows(self.features, stack(rows)), layout_of(rows).sizes)


def _divide_rows(X: Matrix, divisors: Array) -> Matrix:
    return sparse.diags_array(1 / divisors, dtype=X.dtype) @ X
