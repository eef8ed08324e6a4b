"""Reading a list of dense or sparse bags without holding a second copy of it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from akt_pmil.bags import Array, Bags, slices

Matrix = Any  # an array or a CSR matrix, with a row for each instance
BagList = list[Matrix] | Bags  # packed only for bags of one, which are slow to cut and to join
_BLOCK = 1024  # rows, so that a block of embeddings stays in the processor's cache


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def stack(parts: list[Matrix]) -> Matrix:
    """Join rows; a single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    if not all(type(part) is np.ndarray for part in parts):
        parts = [part if sparse.issparse(part) else sparse.csr_array(part) for part in parts]
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


def map_rows(function: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    """Apply a function of instances to a few thousand rows at a time."""
    if X.shape[0] <= 2 * _BLOCK:
        return function(X)
    return stack([function(X[rows]) for rows in slices(X.shape[0], 2 * _BLOCK)])


def map_bags(function: Callable[[Matrix], Matrix], bags: BagList) -> Iterator[Bags]:
    """Yield blocks of whole bags, with a function applied to their instances."""
    if isinstance(bags, Bags):
        return (Bags(function(part.X), part.offsets) for _, part in bags.blocks(_BLOCK))
    sizes = [bag.shape[0] for bag in bags]
    blocks = slices(len(bags), _BLOCK, sizes)
    return (Bags.from_sizes(map_rows(function, stack(bags[i])), sizes[i]) for i in blocks)


def map_all(function: Callable[[Matrix], Matrix], bags: BagList) -> Bags:
    """Apply a function to all instances, and pack the results."""
    parts = list(map_bags(function, bags))
    return Bags.from_sizes(stack([x.X for x in parts]), np.concatenate([x.sizes for x in parts]))


def bag_means(bags: Bags) -> Matrix:
    """Average each bag's rows, dense or sparse."""
    shares = bags.spread(1 / bags.sizes).astype(bags.X.dtype)
    return sparse.csr_array((shares, np.arange(len(shares)), bags.offsets)) @ bags.X


def reduce_bags(function: Callable[[Array], Array], bags: Bags) -> Array:
    """Apply a function of (n_bags, size, n_features) to each bag, or to all if of one size."""
    if np.ptp(bags.sizes) == 0:
        return function(bags.X.reshape(len(bags), bags.sizes[0], -1))
    return np.concatenate([function(bag[None]) for bag in bags])


def bag_maxima(bags: Bags) -> Array:
    """Return ``bags.max(bags.X)``, which is slow for a wide matrix."""
    return reduce_bags(lambda part: part.max(axis=1), bags)


def largest_size(sizes: Array, n_instances: int) -> int:
    """Return the size to cut the largest bags to, so that about ``n_instances`` are left."""
    ordered = np.sort(sizes)
    smaller = np.cumsum(ordered) - ordered
    return max(1, int(((n_instances - smaller) // np.arange(len(sizes), 0, -1)).max()))


def fingerprints(X: Matrix) -> Array:
    """Project the rows on one arbitrary, fixed direction, along which distinct rows seldom tie."""
    return X @ _direction(X.shape[1], X.dtype)


@lru_cache(maxsize=1)
def _direction(n_features: int, dtype: np.dtype) -> Array:
    return np.cos(np.arange(n_features) ** 2).astype(dtype)


def subsample(bags: BagList, size: int) -> BagList:
    """Cut each bag to at most ``size`` instances, in a way that does not depend on their order."""

    def cut(bag: Matrix) -> Matrix:
        order = np.argsort(fingerprints(bag), kind="stable")
        return bag[order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]]

    if isinstance(bags, Bags):
        return bags
    return [bag if bag.shape[0] <= size else cut(bag) for bag in bags]


def top_rows(bags: Bags, values: Array, count: int) -> Array:
    """Mark the ``count`` greatest values of each bag, in each column. The first row wins a tie."""
    mask, columns = np.zeros(values.shape, bool), np.arange(values.shape[1])
    for own_mask, own in zip(bags.split(mask), bags.split(values), strict=True):
        best = own.argmax(axis=0) if count == 1 else np.argsort(-own, 0, kind="stable")[:count]
        own_mask[best, columns] = True
    return mask
