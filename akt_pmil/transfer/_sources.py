"""Source categories, checked and reduced once to what transfer needs."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from akt_pmil._base import binary_problems, check_labels
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.kernels import mean_squared_distance, negative_log_density

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Source:
    """One source category: bags, their ±1 labels, and each bag's most positive instance."""

    bags: Bags
    y: Array
    prototypes: Array


@dataclass(frozen=True, eq=False)
class PreparedSources:
    """The result of :func:`prepare_sources`. It never changes, so clones share it."""

    by_name: dict[Any, Source]
    n_features: int
    mean_squared_distance: float

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"PreparedSources({list(self.by_name)})"


SOURCES = [Mapping, PreparedSources, None]  # the constraint on a ``sources`` parameter


def prepare_sources(sources: Any) -> PreparedSources:
    """Check source categories and select one instance from each of their bags.

    A bag's most positive instance is the one least like the source's negative instances, under
    IS-MIL's density estimate with ten neighbours (Fu and Robles-Kelly, 2009). Pass the result
    as ``sources`` so that a grid search selects once.

    Parameters
    ----------
    sources : mapping of name to (bags, y)
        Each category's bags, with two classes in ``y``. They must be scaled as the target bags
        are: a ``BagScaler`` in a pipeline does not reach them.

    Returns
    -------
    object
        An opaque, reusable value for the ``sources`` parameter of any transfer method.

    Examples
    --------
    >>> from akt_pmil import prepare_sources
    >>> prepare_sources({"sky": ([[[0.0], [5.0]], [[0.1], [0.2]]], [1, 0])})
    PreparedSources(['sky'])
    """
    if isinstance(sources, PreparedSources):
        return sources
    if not isinstance(sources, Mapping) or not sources:
        raise ValueError("sources must map at least one name to a pair (bags, y)")
    checked = {name: _check_source(name, pair) for name, pair in sources.items()}
    widths = {name: bags.X.shape[1] for name, (bags, _) in checked.items()}
    first, n_features = next(iter(widths.items()))
    for name, width in widths.items():
        if width != n_features:
            raise ValueError(
                f"source {name!r} has {width} features, but {first!r} has {n_features}"
            )
    spread = mean_squared_distance(np.concatenate([bags.X for bags, _ in checked.values()]))
    by_name = {}
    for name, (bags, y) in checked.items():
        density = negative_log_density(bags.X, bags.spread(y < 0), 4 / spread)
        by_name[name] = Source(bags, y, bags.X[bags.argmax(-density)])
    return PreparedSources(by_name, n_features, spread)


def check_sources(sources: Any, bags: Bags) -> PreparedSources | None:
    """Prepare the sources for these target bags; ``None`` and ``{}`` mean no sources."""
    if not sources:
        return None
    prepared = prepare_sources(sources)
    if prepared.n_features != bags.X.shape[1]:
        raise ValueError(
            f"the sources have {prepared.n_features} features, "
            f"but the target bags have {bags.X.shape[1]}"
        )
    return prepared


class SourcesMixin:
    """Prepares ``sources`` once for the binary models of all classes."""

    def _binary_params(self: Any) -> dict[str, Any]:
        sources = prepare_sources(self.sources) if self.sources else None
        return {**self.get_params(deep=False), "sources": sources}


def once_per_sources(function: Callable[..., T]) -> Callable[..., T]:
    """Remember ``function(prepared, *args)`` for the last few ``args`` while ``prepared`` lives."""
    results: WeakKeyDictionary[PreparedSources, dict[Hashable, T]] = WeakKeyDictionary()

    @wraps(function)
    def remembering(sources: PreparedSources, *args: Hashable) -> T:
        known = results.get(sources, {})
        if args not in known:
            known = {**dict(list(known.items())[-15:]), args: function(sources, *args)}
            results[sources] = known
        return known[args]

    return remembering


def _check_source(name: Any, pair: Any) -> tuple[Bags, Array]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"source {name!r} must be a pair (bags, y)")
    try:
        bags = check_bags(pair[0])
        _, problems = binary_problems(check_labels(pair[1], len(bags)))
    except ValueError as error:
        raise ValueError(f"source {name!r}: {error}") from None
    if len(problems) > 1:
        raise ValueError(f"source {name!r} has {len(problems)} classes: give each its own source")
    return bags, problems[0]
