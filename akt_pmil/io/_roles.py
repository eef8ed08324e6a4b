"""Which column of a long table holds the bag, which the label, and which the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from warnings import warn

import numpy as np

from akt_pmil.bags import Array
from akt_pmil.io._columns import Columns, quote
from akt_pmil.io._numbers import as_number
from akt_pmil.io._table import name_key

Column = str | int


def _names(words: str, endings: Sequence[str] = ("",)) -> frozenset[str]:
    return frozenset(word + ending for word in words.split() for ending in endings)


_ID = ("", "s", "id", "ids", "name", "no", "number", "index", "idx")
# Each role has tiers of names: a later tier counts only if no column has a name of an earlier one.
BAG_NAMES = (
    _names("bag milbag", _ID),
    _names("molecule image photo file slide patient subject document group", _ID),
    _names("id name"),
)
LABEL_NAMES = (
    _names("baglabel baglabels bagclass"),
    _names("label labels class classlabel target"),
    _names("category y"),
)
_INSTANCE_LABELS = (_names("instancelabel instancelabels instlabel instanceclass"),)
_ROW_NAMES = _names("instance inst conformation", _ID) | _names("id index unnamed0")
_ROLE_NAMES = BAG_NAMES[0] | LABEL_NAMES[0] | LABEL_NAMES[1]

HOW_TO_NAME = (
    "name the columns with bag_column and label_column (--bag-column and --label-column, "
    "or --no-labels)"
)


@dataclass(frozen=True)
class ColumnOptions:
    """What the caller says of the columns. ``label`` is False if there are no labels.

    If ``lenient``, a name that the table lacks is passed over. The names in ``features`` are
    known to be features, whatever role they suggest.
    """

    bag: Column | None = None
    label: Column | Sequence[Column] | None = None
    ignore: Sequence[Column] = ()
    lenient: bool = False
    features: Sequence[Column] = ()
    group: Column | None = None
    fold: Column | None = None


class Roles(NamedTuple):
    bag: int
    label: int | None
    instance_label: int | None
    features: list[int]
    inferred: bool


def assign_roles(table: Columns, choice: ColumnOptions) -> Roles:
    """Follow the caller's choice, then the header's names, then the values themselves."""
    ignored = {_locate(table, column, choice) for column in choice.ignore}
    bag = _locate(table, choice.bag, choice)
    unlabelled = choice.label is False
    label = None if unlabelled else _locate(table, choice.label, choice)
    if bag is not None and bag == label:
        raise ValueError(f"{table.source}: the {table.title(bag)} cannot be both bag and label")
    keys = {i: name_key(name) for i, name in enumerate(table.names or ()) if i not in ignored}
    known = set(map(name_key, choice.features))
    keys = {i: "feature" if key in known else key for i, key in keys.items()}
    if keys.get(0) == "" and 0 not in (bag, label):  # the row numbers that pandas and R write
        ignored.add(0)
    if bag is None:
        bag = _by_name(table, {i: key for i, key in keys.items() if i != label}, BAG_NAMES)
    if label is None and not unlabelled:
        coordinate = "y" if "x" in keys.values() else None
        offered = {i: key for i, key in keys.items() if i != bag and key != coordinate}
        label = _by_name(table, offered, LABEL_NAMES)
    free = [i for i in range(len(table.values)) if i not in ignored]
    inferred = bag is None or (label is None and not unlabelled and not keys)
    if bag is None or inferred:
        bag, label = _by_values(table, free, bag, label, unlabelled)
    if not keys and bag == 0 and label != 1 and 1 in free and _names_instances(table, 1):
        free.remove(1)
    inside = _by_name(table, {i: key for i, key in keys.items() if i != label}, _INSTANCE_LABELS)
    rest = [i for i in free if i not in (bag, label, inside)]
    features = [i for i in rest if keys.get(i) not in _ROLE_NAMES and keys.get(i) not in _ROW_NAMES]
    for i in rest:
        if keys.get(i) in _ROLE_NAMES and not unlabelled:
            warn(
                f"{table.source}: the {table.title(i)} is left out, since it is named like a label "
                "or a bag id; rename it if it is a feature",
                stacklevel=2,
            )
    return Roles(bag, label, inside, features, inferred)


def with_defaults(choice: ColumnOptions, bag: int, label: int | None) -> ColumnOptions:
    """Fill in the columns that a format fixes."""
    return replace(
        choice,
        bag=bag if choice.bag is None else choice.bag,
        label=label if choice.label is None else choice.label,
    )


def _locate(table: Columns, column: Column | None, choice: ColumnOptions) -> int | None:
    width, names = len(table.values), list(table.names or ())
    if column is None:
        return None
    if not isinstance(column, str):
        if not -width <= column < width:
            raise ValueError(f"{table.source} has only {width} columns")
        return column % width
    if column in names:
        return names.index(column)
    if name_key(column) in (keys := [name_key(name) for name in names]):
        return keys.index(name_key(column))
    if choice.lenient:
        return None
    shown = ", ".join(map(quote, names if width <= 10 else [*names[:6], "...", *names[-3:]]))
    known = f"its columns are {shown}" if names else "it has no header, so give a position"
    raise ValueError(f"{table.source} has no column {quote(column)}: {known}")


def _by_name(table: Columns, keys: dict[int, str], tiers: Sequence[frozenset[str]]) -> int | None:
    for names in tiers:
        found = [i for i, key in keys.items() if key in names]
        if len(found) > 1:
            raise ValueError(
                f"{table.source}: the {table.title(found[0])} and the {table.title(found[1])} "
                f"seem to have the same role; {HOW_TO_NAME}"
            )
        if found:
            return found[0]
    return None


class _Layout(NamedTuple):
    bag: int
    label: int
    n_bags: int
    n_labels: int
    n_conflicts: int


def _by_values(
    table: Columns, free: list[int], bag: int | None, label: int | None, unlabelled: bool
) -> tuple[int, int | None]:
    """Tell ``label, bag, ...`` from ``bag, label, ...``, ``bag, ..., label`` and ``bag, ...``."""
    if len(free) < 2:
        raise ValueError(f"{table.source} needs a column of bag ids and at least one feature")
    first, second, last = free[0], free[1], free[-1]
    if bag is not None:
        pairs = [(bag, i) for i in (first, bag + 1, last) if i in free]
    elif label is not None:
        pairs = [(second if label == first else first, label)]
    else:
        pairs = [(second, first), (first, second), (first, last)]
    codes = {i: _discrete(table, i) for i in {first, second, *(i for pair in pairs for i in pair)}}
    layouts = [
        _measure(b, y, bags, labels)
        for b, y in dict.fromkeys(pairs)
        if b != y and (bags := codes[b]) is not None and (labels := codes[y]) is not None
    ]
    best = [] if unlabelled else _most_credible(layouts)
    if len(best) > 1 and _names_instances(table, second):  # as in the Musk files
        best = [layout for layout in best if layout.bag != second]
    if len(best) == 1:
        return best[0].bag, best[0].label
    if not best and label is None:
        if bag is not None:
            return bag, None
        # A second column of names or whole numbers might hold the bags.
        clear = unlabelled or codes[second] is None or _names_bags(table, first, second)
        if codes[first] is not None and clear:
            return first, None
    raise ValueError(f"{table.source}: cannot tell the bag and label columns; {HOW_TO_NAME}")


def _most_credible(layouts: list[_Layout]) -> list[_Layout]:
    """Prefer labels that are constant in each bag; then ones worth a report of the conflict."""
    layouts = [x for x in layouts if x.n_labels <= x.n_bags]
    several = [x for x in layouts if x.n_labels > 1]
    return (
        [x for x in several if not x.n_conflicts and x.n_labels < x.n_bags]
        or [x for x in several if not x.n_conflicts]
        or [x for x in several if x.n_conflicts <= max(1, x.n_bags // 10)][:1]
        or [x for x in several if x.n_labels == 2][:1]
        or [x for x in layouts if x.n_labels == 1]
    )


def _measure(bag: int, label: int, bags: Array, labels: Array) -> _Layout:
    n_labels = int(labels.max()) + 1
    labels_per_bag = np.bincount(np.unique(bags * n_labels + labels) // n_labels)
    return _Layout(bag, label, len(labels_per_bag), n_labels, int((labels_per_bag > 1).sum()))


def _discrete(table: Columns, column: int) -> Array | None:
    """Return a code for each row if the column holds only names and whole numbers."""
    codes, texts = table.distinct(column)
    numbers = [as_number(text.replace(",", ".")) for text in texts]
    if any(number % 1 > 0 for number in numbers):
        return None
    keys = [text.casefold() if x != x else repr(x) for text, x in zip(texts, numbers, strict=True)]
    return np.unique(np.array(keys, dtype=object), return_inverse=True)[1][codes]


def _has_names(table: Columns, column: int) -> bool:
    return all(np.isnan(as_number(str(x).replace(",", "."))) for x in table.values[column])


def _names_bags(table: Columns, first: int, second: int) -> bool:
    """Tell whether the first column holds more than two names, and the second numbers."""
    named = _has_names(table, first) and not _has_names(table, second)
    return named and len(table.distinct(first)[1]) > 2


def _names_instances(table: Columns, column: int) -> bool:
    return _has_names(table, column) and len(table.distinct(column)[1]) == len(table.lines)
