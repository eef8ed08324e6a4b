"""From a long table to bags, with ids, folds and labels kept out of their features."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from akt_pmil.bags import Array, BagData, Bags, slices
from akt_pmil.io.tables import _labels, _roles
from akt_pmil.io.tables import _names as names
from akt_pmil.io.tables._columns import ColumnOptions, Columns, n_pairs
from akt_pmil.io.tables._roles import GROUP_OPTION, HOW_TO_KEEP, Roles
from akt_pmil.io.tables._table import warn

_HOW_TO_IGNORE = "if it is no feature, name it in ignore_columns (--ignore-column)"
_COPY, _SUBJECTS = "gives every label away", "numbers the subjects"
# With fewer bags, rows or values than this, a pattern in them may be chance. Neither it nor
# the limits in _numbering were tuned.
_ENOUGH = 8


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
    roles = _roles.assign_roles(table, choice)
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

    inside = _roles.by_name(table, roles.others(table), [names.INSTANCE_LABEL_NAMES])
    features = [i for i in choose_features(table, roles, choice, bags) if i != inside]
    if not table.names and roles.bag == 0 and 1 in features and _roles.names_instances(table, 1):
        features.remove(1)  # as in the Musk files
    coords = _coordinates(table, features, roles.ignored)
    if table.files is not None:  # As in a slide's HDF5 file, a position is not a feature.
        features = [column for column in features if column not in coords or column in roles.kept]
    else:
        counters, found = find_instance_columns(table, features, roles, bags, fields["labels"])
        inside = found if inside is None else inside
        features = [column for column in features if column not in (*counters, inside)]
    if choice.features and len(table.locate(choice.features)) == len(set(choice.features)):
        _warn_unused(table, [i for i in features if i not in roles.kept], "being new to the model")
        features = [column for column in features if column in roles.kept]
    numbers = table.numbers(features)
    if not numbers and table.matrix is None:
        raise ValueError(f"{table.source} has no column of numbers to use as a feature")
    _warn_unused(table, [i for i in features if i not in numbers], "holding no number")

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
    for x, y in names.COORDINATE_NAMES:
        if x in free and y in free and "z" not in free and set(features) - {free[x], free[y]}:
            coords = {free[key]: table.as_numbers(free[key]) for key in (x, y)}
            if np.isfinite(list(coords.values())).all():
                return coords
    return {}


def _warn_unused(table: Columns, columns: list[int], reason: str) -> None:
    if columns:
        titles = ", the ".join(table.title(column) for column in columns[:5])
        more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
        warn(f"{table.source}: left out for {reason}: the {titles}{more}")


def choose_features(table: Columns, roles: Roles, choice: ColumnOptions, bags: Array) -> list[int]:
    """Return the columns that may be features, by their names."""
    features = list(roles.kept)
    for column in roles.others(table):
        name = table.name(column)
        if column == 0 and not name and any(table.keys[1:2]):
            continue  # row numbers, as pandas and R write them
        if not names.may_have_role(name) or (kind := _named_like(table, column, bags)) is None:
            features.append(column)
        elif kind and not (kind == "a label" and choice.label is False):
            _warn_left_out(table, column, f"it is named like {kind}")
    return sorted({*features} - {roles.bag, *roles.labels, *roles.ignored})


def _named_like(table: Columns, column: int, bags: Array) -> str | None:
    """Say what a column that is no feature is named like; "" if it needs no warning."""
    name, key = table.name(column), table.keys[column]
    if key not in names.ROLE_NAMES | names.ROW_NAMES and _roles.is_group(table, column, bags):
        return ""
    is_text, is_whole = table.holds_text(column), table.is_whole(column)
    if key in names.ROLE_NAMES:
        return "a bag id" if key in names.BAG_NAMES[0] else "a label"
    if key in names.ROW_NAMES:
        numbered = is_whole and n_pairs(table.distinct(column)[0], bags) == len(bags)
        if key in ("index", "idx"):  # A measurement may be called so.
            numbered = numbered and _counts_rows(table.as_numbers(column), bags)
        return "" if is_text or numbered else "a row number"
    if table.is_constant(column, bags):
        if names.is_label_name(name):
            return "a label"
        if key in names.FOLD_NAMES and (is_text or is_whole):
            return "a fold, which fold_column (--fold-column) would use"
        if is_whole and names.tier_of(key, names.BAG_NAMES) is not None:
            return "an id"
    return "an id" if is_whole and names.is_id_name(name) else None


def find_instance_columns(
    table: Columns, features: list[int], roles: Roles, bags: Array, labels: Array | None
) -> tuple[list[int], int | None]:
    """Return the columns that number the instances and, without a header, that of their labels."""
    edges = sorted({*features[:2], *features[-1:]} - set(roles.kept))
    found = {column: table.as_numbers(column) for column in edges if table.is_whole(column)}
    counters, inside = [], None
    if len(bags) - bags.max() > _ENOUGH:
        counters = [column for column in found if _counts_rows(found[column], bags)]
    if bags.max() + 1 >= _ENOUGH and not table.names:
        inside = next((i for i in found if labels_instances(found[i], bags, labels)), None)
    if len(counters) + (inside is not None) == len(features):
        return [], None
    # A count that starts again in each bag may be a position or a time, so it stays a feature.
    # In a file that also has the instances' labels, it is taken for their id.
    ids = [i for i in counters if inside is not None or table.n_distinct(i) == len(bags)]
    for column in counters:
        if column in ids:
            _warn_left_out(table, column, "it counts the instances")
        elif not table.names:
            warn(f"{table.about(column)} counts the instances of each bag; {_HOW_TO_IGNORE}")
    if inside is not None:
        _warn_left_out(table, inside, "it seems to hold the instances' labels")
    return ids, inside


def labels_instances(values: Array, bags: Array, labels: Array | None) -> bool:
    """Tell whether a column of 0 and ±1 has a 1 in just the bags of one of two classes."""
    if labels is None or labels.ndim > 1 or not np.isin(values, (-1, 0, 1)).all():
        return False
    positive = np.bincount(bags, values > 0) > 0
    n_combinations = len(set(zip(labels, positive, strict=True)))
    return len(set(labels)) == len(set(positive)) == n_combinations == 2


def drop_numberings(
    data: BagData, table: Columns, columns: dict[int, int], choice: ColumnOptions
) -> BagData:
    """Leave out the features that number the bags or their subjects, or that copy the label.

    ``columns`` has the table's column of each feature to check. One that numbers subjects becomes
    the group, if there is none yet.
    """
    suspects = np.intersect1d(np.flatnonzero(data.bags[0][0] % 1 == 0), list(columns)).astype(int)
    for bag in data.bags:  # Narrow down to the whole numbers that describe a whole bag.
        suspects = suspects[(bag[1:, suspects] == bag[0, suspects]).all(axis=0)]
        if not len(suspects):
            return data
    if len(data) < _ENOUGH or data.bags[0].shape[1] == 1:
        return data
    per_bag, titles, dropped = np.array([bag[0] for bag in data.bags]), data.feature_names, []
    for feature in suspects:
        if not (reason := _numbering(values := per_bag[:, feature], data.labels)):
            continue
        found = f"{table.about(columns[feature])} {reason}"
        if not titles:  # With no names, a model could not tell which column new bags must lose.
            group = f", or as {GROUP_OPTION}" if reason == _SUBJECTS else ""
            raise ValueError(f"{found}: {_HOW_TO_IGNORE}{group}; {HOW_TO_KEEP}")
        if reason == _SUBJECTS and choice.group is None and data.groups is None:
            data = replace(data, groups=values.astype(np.int64).astype(str))
            found += ", whose bags stay together"
        warn(f"{found}, and is left out; {HOW_TO_KEEP}")
        dropped.append(feature)
    if not dropped or not titles:
        return data
    if len(dropped) == len(titles):
        raise ValueError(f"{table.source} has no other feature; {HOW_TO_KEEP}")
    bags = [np.delete(bag, dropped, axis=1) for bag in data.bags]
    return replace(data, bags=bags, feature_names=tuple(np.delete(titles, dropped).tolist()))


def _numbering(values: Array, labels: Array | None) -> str | None:
    """Say what a column does that has a number for each bag; None if it may be a measurement."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    n_values, steps = len(distinct), np.diff(values)
    if n_values == 1 or (distinct % 1).any():
        return None
    consecutive = np.ptp(distinct) < 1.2 * n_values  # A few may have been excluded.
    if n_values == len(values):
        return "numbers the bags" if consecutive or (steps > 0).all() else None
    balanced, in_runs = np.ptp(counts) == 0, np.count_nonzero(steps) == n_values - 1
    classes = None if labels is None else np.unique(labels, axis=0, return_inverse=True)[1]
    if classes is not None and n_pairs(codes, classes) == n_values:
        # Bags that share a value share their label. For a measurement, this is the chance of that.
        shares = np.bincount(classes) / len(classes)
        chance = (shares @ shares) ** (len(values) - n_values)
        # A measurement may separate the classes too, but at thresholds, and it is irregular.
        interleaved = np.count_nonzero(np.diff(classes[codes.argsort()])) > len(shares)
        if chance < 0.02 and n_values == len(shares):
            return _COPY
        if chance < 0.001 and (consecutive or balanced or in_runs or interleaved):
            return _SUBJECTS if n_values > 2 * len(shares) else _COPY
    if n_values >= _ENOUGH and consecutive and in_runs and (balanced or distinct[0] in (0, 1)):
        return _SUBJECTS
    return None


def _warn_left_out(table: Columns, column: int, reason: str) -> None:
    warn(f"{table.about(column)} is left out, since {reason}; {HOW_TO_KEEP}")


def _counts_rows(values: Array, bags: Array) -> bool:
    """Tell whether the values are consecutive, through the table or in each bag, in any order."""
    ordered = pd.Series(values).sort_values()
    in_table, in_bags = ordered.diff(), ordered.groupby(bags[ordered.index]).diff()
    return any(len(x := steps.dropna()) and (x == 1).all() for steps in (in_table, in_bags))
