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
    layout = Bags.from_sizes(np.empty((sizes_of(bags).sum(), 0)), sizes_of(bags))
    return (pack(bags[which]) for which, _ in layout.blocks(_BLOCK))


def map_rows(function: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    """Apply a function of instances to a few thousand rows at a time."""
    step = 2 * _BLOCK
    if X.shape[0] <= step:
        return function(X)
    return stack([function(X[start : start + step]) for start in range(0, X.shape[0], step)])


def map_bags(function: Callable[[Matrix], Matrix], bags: list[Matrix]) -> Iterator[Bags]:
    """Yield runs of whole bags, with a function applied to their instances."""
    return (Bags(map_rows(function, part.X), part.offsets) for part in blocks(bags))


def largest_size(sizes: Array, n_instances: int) -> int:
    """Return the size to cut the largest bags to, so that about ``n_instances`` are left."""
    ordered = np.sort(sizes)
    smaller = np.cumsum(ordered) - ordered
    return max(1, int(((n_instances - smaller) // np.arange(len(sizes), 0, -1)).max()))


def thin(bags: list[Matrix], size: int) -> list[Matrix]:
    """Cut each bag to ``size`` instances, whatever their order: quantiles along one direction."""
    direction = np.cos(np.arange(bags[0].shape[1]) ** 2)

    def cut(bag: Matrix) -> Matrix:
        order = np.argsort(bag @ direction.astype(bag.dtype), kind="stable")
        return bag[order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]]

    return [bag if bag.shape[0] <= size else cut(bag) for bag in bags]


def top_rows(bags: Bags, values: Array, count: int) -> Array:
    """Return the rows of each bag's ``count`` greatest values, as a mask."""
    order = np.lexsort([-values, bags.spread(np.arange(len(bags)))])
    mask = np.zeros(len(values), bool)
    mask[order] = np.arange(len(values)) - bags.spread(bags.offsets[:-1]) < count
    return mask
