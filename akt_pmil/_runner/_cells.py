"""What an experiment is: its cells, their seeds and their identity."""

import hashlib
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

Cell = Mapping[str, Any]
Row = dict[str, Any]
Key = tuple[tuple[str, str], ...]
Tolerance = float | Mapping[str, float]


@dataclass(frozen=True)
class Experiment:
    """A way to turn cells into rows of scores.

    A cell is a dict of scalars. It has a ``dataset`` and a ``method``, and holds every parameter
    that affects its result.

    Parameters
    ----------
    name : str
        The published rows are ``book/results/<name>.csv``.
    compute : callable
        ``compute(data, **cell)`` gives one or more rows, each a dict of scores and labels. It
        leaves ``data`` unchanged and draws random numbers only from :func:`seed`.
    load : callable
        ``load(dataset, download)`` gives ``data``, or raises an ``OSError`` such as
        :class:`~akt_pmil.datasets.DataNotAvailable`.
    tolerance : float or dict of float
        The largest absolute difference from a published number that counts as agreement. With a
        dict, only the columns it names are compared.
    spot_check : callable, optional
        ``spot_check(cell)`` is true for the published cells that ``akt-pmil reproduce`` recomputes.
    batch_by : tuple of str
        Neighbouring cells that agree on these keys go to one worker, where they can share a cache.
        By default up to 16 neighbours do.
    prepare : callable, optional
        ``prepare(data, cells)`` is called for each such batch of cells. ``compute`` then gets its
        result in the place of ``data``, so that the cells can share work.
    """

    name: str
    compute: Callable[..., list[Row]]
    load: Callable[[str, bool], Any]
    tolerance: Tolerance = 1e-3
    spot_check: Callable[[Cell], bool] | None = None
    batch_by: tuple[str, ...] = ()
    prepare: Callable[[Any, list[Cell]], Any] | None = None


class Attached(str):
    """A user's estimator or data in a cell. As text it is a digest, and ``value`` is the object.

    A cell whose ``dataset`` is attached gets ``value`` as its data, and loads nothing.
    """

    value: Any


def attach(value: Any, description: str | None = None) -> Attached:
    """Let a cell hold an object, under a digest of its description or else of its contents."""
    attached = Attached(joblib.hash(description or value)[:16])
    attached.value = value
    return attached


def grid(**axes: Any) -> list[dict[str, Any]]:
    """List every combination of the axes, with the last one changing fastest.

    Parameters
    ----------
    **axes
        A list, tuple, range or array is an axis; anything else is the same in every cell.

    Examples
    --------
    >>> grid(dataset="musk1", repeat=range(2))
    [{'dataset': 'musk1', 'repeat': 0}, {'dataset': 'musk1', 'repeat': 1}]
    """
    values = [
        axis if isinstance(axis, list | tuple | range | np.ndarray) else [axis]
        for axis in axes.values()
    ]
    return [dict(zip(axes, map(scalar, cell), strict=True)) for cell in itertools.product(*values)]


def seed(*parts: Any) -> int:
    """Derive a 32-bit seed that is the same in every process and on every machine.

    Parameters
    ----------
    *parts : scalars
        What the random draw depends on. Leave the method out, and methods share the draw.

    Examples
    --------
    >>> seed("corel2000", 1) == seed("corel2000", 1.0) != seed("corel2000", 2)
    True
    """
    return int(digest(json.dumps([_as_text(part) for part in parts]))[:8], 16)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def scalar(value: Any) -> Any:
    """Give ``value`` as one of Python's own scalars."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"cells and rows hold only numbers, strings and None, not {value!r}")
    return value


def _as_text(value: Any) -> str:
    if type(value) is str:  # most entries, and a notebook has hundreds of thousands
        return value
    value = scalar(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def key_of(cell: Cell) -> Key:
    """Identify a cell, whatever the order of its entries; 1 is 1.0, and None is no entry."""
    return tuple((name, text) for name in sorted(cell) if (text := _as_text(cell[name])))


def describe(key: Key) -> str:
    return ", ".join(f"{name}={text}" for name, text in key)
