"""From a long table to bags: the rows of each bag together, with its labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from akt_pmil.bags import Array, BagData, Bags, slices
from akt_pmil.io.tables import _labels, _leaks
from akt_pmil.io.tables._columns import ColumnOptions, Columns
from akt_pmil.io.tables._names import COORDINATE_NAMES, INSTANCE_LABEL_NAMES
from akt_pmil.io.tables._roles import assign_roles, by_name, names_instances
from akt_pmil.io.tables._table import warn


class Found(NamedTuple):
    """Bags as a file or a folder gives them, before any labels file is joined.

    If they come from a ``table``, ``unasked`` has the column of each feature that the caller did
    not ask to keep. Large arrays stay on disk until ``load`` is given the bags that are needed.
    """

    data: BagData
    table: Columns | None = None
    unasked: dict[int, int] | None = None
    load: Callable[[BagData], BagData] = lambda data: data


def group_rows(table: Columns, choice: ColumnOptions) -> Found:
    """Return the bags in the order of their first rows, each with its rows in their own order."""
    roles = assign_roles(table, choice)
    assert roles.bag is not None
    if choice.skip_unlabelled and not choice.labels_file:
        bags, ids = table.distinct(roles.bag)
        has_label = np.bincount(bags, _labels.labelled_rows(table, roles.labels)) > 0
        skipped = np.array(ids)[~has_label].tolist()
        _labels.report_skipped(table.source, skipped, len(ids), "no label")
        table = table.take(has_label[bags])
    bags, ids = _labels.read_ids(table, roles.bag)
    fields = {"labels": None} | _labels.describe_bags(table, roles, choice, bags, ids)
    if _labels.label_key(ids[-1]) in ("total", "totals", "sum") and (bags == bags[-1]).sum() == 1:
        raise ValueError(f"{table.where(-1)} seems to hold totals: remove it, or rename the bag")

    inside = by_name(table, roles.others(table), [INSTANCE_LABEL_NAMES])
    features = [i for i in _leaks.choose_features(table, roles, choice, bags) if i != inside]
    if not table.names and roles.bag == 0 and 1 in features and names_instances(table, 1):
        features.remove(1)  # as in the Musk files
    coords = _coordinates(table, features, roles.ignored)
    if table.files is not None:  # As in a slide's HDF5 file, a position is not a feature.
        features = [column for column in features if column not in coords or column in roles.kept]
    else:
        counters, found = _leaks.find_instance_columns(
            table, features, roles, bags, fields["labels"]
        )
        inside = found if inside is None else inside
        features = [column for column in features if column not in (*counters, inside)]
    if choice.features and len(table.locate(choice.features)) == len(set(choice.features)):
        _warn_left_out(
            table, [i for i in features if i not in roles.kept], "being new to the model"
        )
        features = [column for column in features if column in roles.kept]
    numbers = table.numbers(features)
    if not numbers and table.matrix is None:
        raise ValueError(f"{table.source} has no column of numbers to use as a feature")
    _warn_left_out(table, [i for i in features if i not in numbers], "holding no number")

    X = np.empty((len(bags), len(numbers))) if table.matrix is None else table.matrix
    for rows in slices(len(X), 4096) if numbers else ():  # A block is transposed in the cache.
        X[rows] = np.array([values[rows] for values in numbers.values()]).T
    order = slice(None) if (np.diff(bags) >= 0).all() else np.argsort(bags, kind="stable")
    packed = Bags.from_sizes(X[order], np.bincount(bags))
    if inside is not None:
        labels = _labels.read_labels(table, inside, bags, ids)
        codes = table.distinct(inside)[0][order]
        fields["instance_labels"] = None if labels is None else packed.split(labels[codes])
    if coords:
        fields["coords"] = packed.split(np.column_stack(list(coords.values()))[order])
    if any(titles := tuple(map(table.name, numbers))):
        fields["feature_names"] = titles
    unasked = {feature: i for feature, i in enumerate(numbers) if i not in roles.kept}
    return Found(BagData(bags=list(packed), ids=np.array(ids), **fields), table, unasked)


def _coordinates(table: Columns, features: list[int], ignored: list[int]) -> dict[int, Array]:
    """Return the columns ``x`` and ``y``, if they place instances that other columns describe."""
    free = {table.keys[i]: i for i in (*features, *ignored)} if table.names else {}
    for x, y in COORDINATE_NAMES:
        if x in free and y in free and "z" not in free and set(features) - {free[x], free[y]}:
            coords = {free[key]: table.as_numbers(free[key]) for key in (x, y)}
            if np.isfinite(list(coords.values())).all():
                return coords
    return {}


def _warn_left_out(table: Columns, columns: list[int], reason: str) -> None:
    if columns:
        titles = ", the ".join(table.title(column) for column in columns[:5])
        more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
        warn(f"{table.source}: left out for {reason}: the {titles}{more}")
