"""Reading a list of dense or sparse bags without holding a second copy of it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from akt_pmil.bags import Array, Bags

Matrix = Any  # an array or a CSR matrix, with a row for each instance
_BLOCK = 1024  # rows, so that a block of embeddings stays in the processor's cache


def sizes_of(bags: list[Matrix]) -> Array:
    return np.array([bag.shape[0] for bag in bags])


def layout_of(bags: list[Matrix]) -> Bags:
    """Return the packed bags without their features, to pool and split values by bag."""
    sizes = sizes_of(bags)
    return Bags.from_sizes(np.empty((sizes.sum(), 0)), sizes)


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def stack(parts: list[Matrix]) -> Matrix:
    """Join rows; a single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
    return np.concatenate(parts)


def pack(bags: list[Matrix]) -> Bags:
    return Bags.from_sizes(stack(bags), sizes_of(bags))


def blocks(bags: list[Matrix]) -> Iterator[Bags]:
    """Yield runs of whole bags, each of one big bag or about a thousand instances."""
    return (pack(bags[which]) for which, _ in layout_of(bags).blocks(_BLOCK))


def map_rows(function: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    """Apply a function of instances to a few thousand rows at a time."""
    step = 2 * _BLOCK
    if X.shape[0] <= step:
        return function(X)
    return stack([function(X[start : start + step]) for start in range(0, X.shape[0], step)])


def map_bags(function: Callable[[Matrix], Matrix], bags: list[Matrix]) -> Iterator[Bags]:
    """Yield runs of whole bags, with a function applied to their instances."""
    return (Bags(map_rows(function, part.X), part.offsets) for part in blocks(bags))


def map_all(function: Callable[[Matrix], Matrix], bags: list[Matrix]) -> Bags:
    """Apply a function to all instances, and pack the results."""
    return Bags.from_sizes(stack([part.X for part in map_bags(function, bags)]), sizes_of(bags))


def bag_sums(bags: Bags) -> Matrix:
    """Add up each bag's rows, dense or sparse; a bag may be empty."""
    n_rows = bags.offsets[-1]
    members = np.ones(n_rows, bags.X.dtype), np.arange(n_rows), bags.offsets
    return sparse.csr_array(members, shape=(len(bags), n_rows)) @ bags.X


def centre_bags(bags: Bags) -> Array:
    """Subtract from each dense instance the mean of its bag."""
    return bags.X - bags.spread(bag_sums(bags) / bags.sizes[:, None].astype(bags.X.dtype))


def largest_size(sizes: Array, n_instances: int) -> int:
    """Return the size to cut the largest bags to, so that about ``n_instances`` are left."""
    ordered = np.sort(sizes)
    smaller = np.cumsum(ordered) - ordered
    return max(1, int(((n_instances - smaller) // np.arange(len(sizes), 0, -1)).max()))


def thin(bags: list[Matrix], size: int) -> list[Matrix]:
    """Cut each bag to ``size`` instances, whatever their order: quantiles along one direction."""
    if sizes_of(bags).max() <= size:
        return bags
    direction = np.cos(np.arange(bags[0].shape[1]) ** 2)

    def cut(bag: Matrix) -> Matrix:
        order = np.argsort(bag @ direction.astype(bag.dtype), kind="stable")
        return bag[order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]]

    return [bag if bag.shape[0] <= size else cut(bag) for bag in bags]


def top_rows(bags: Bags, values: Array, count: int) -> Array:
    """Return the rows of each bag's ``count`` greatest values, as a mask."""
    mask = np.zeros(len(values), bool)
    for own_mask, own_values in zip(bags.split(mask), bags.split(values), strict=True):
        own_mask[np.argsort(-own_values, kind="stable")[:count]] = True
    return mask
