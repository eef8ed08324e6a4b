"""Which columns of a long table hold the bag, its labels, its group and its fold.

Here and in the modules that use this one, ``bags`` has the bag number of each row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from akt_pmil.bags import Array
from akt_pmil.io.tables import _names as names
from akt_pmil.io.tables._columns import ColumnOptions, Columns, n_pairs
from akt_pmil.io.tables._numbers import is_number
from akt_pmil.io.tables._table import listing, warn

HOW_TO_NAME = (
    "name the columns with bag_column and label_column (--bag-column and --label-column), "
    "or say that there is no label with label_column=False (--no-labels)"
)
HOW_TO_KEEP = "if it is a feature, name it in keep_columns (--keep-column)"
GROUP_OPTION = "group_column (--group-column)"
_NO_LABEL = 5  # the worst rank of a column as the label


class Roles(NamedTuple):
    """Positions of columns. Those in ``kept`` are certainly features."""

    bag: int | None
    labels: list[int]
    group: int | None
    fold: int | None
    kept: list[int]
    ignored: list[int]

    def others(self, table: Columns) -> list[int]:
        """Return the columns that have no role."""
        used = {self.bag, *self.labels, self.group, self.fold, *self.kept, *self.ignored}
        return [column for column in range(table.width) if column not in used]


def named_roles(table: Columns, choice: ColumnOptions, lenient: bool = True) -> Roles:
    """Return the columns that the caller names."""
    single = choice.bag, choice.group, choice.fold
    bag, group, fold = (min(table.locate(column, lenient), default=None) for column in single)
    labels, ignored = table.locate(choice.label, lenient), table.locate(choice.ignore, lenient)
    kept = table.locate(choice.keep, lenient) + table.locate(choice.features)
    if bag in labels:
        raise ValueError(f"{table.about(bag)} cannot be both bag and label")
    return Roles(bag, labels, group, fold, kept, ignored)


def assign_roles(table: Columns, choice: ColumnOptions) -> Roles:
    """Follow the caller's choice, then the header's names. Without a header, go by the values."""
    roles = named_roles(table, choice, choice.lenient or choice.labels_file)
    bag = table.width if table.files is not None else roles.bag
    free, labels = roles.others(table), roles.labels
    if bag is None:
        bag = _bag_by_name(table, free, roles.group)
    if not labels and choice.label is not False:
        labels = labels_by_name(table, [column for column in free if column != bag])
    seeks_label = not (labels or choice.label is False or choice.labels_file)
    # An unnamed first column holds the row numbers, as pandas and R write them.
    free = [i for i in free if i not in labels and (i > 0 or table.keys[:1] != [""])]
    has_header = any(name and not is_number(name) for name in table.names or ())
    if seeks_label and not has_header and table.files is None:
        bag, labels = _guess_layout(table, free, bag)
    elif bag is None:
        bag = _first_column(table, free, seeks_label)
    return roles._replace(bag=bag, labels=labels)


def by_name(table: Columns, columns: list[int], tiers: Sequence[frozenset[str]]) -> int | None:
    """Return the column with a name of the earliest tier."""
    for tier in tiers if table.names else ():
        found = [column for column in columns if table.keys[column] in tier]
        if len(found) > 1:
            both = f"{table.about(found[0])} and the {table.title(found[1])}"
            raise ValueError(f"{both} seem to have the same role; {HOW_TO_NAME}")
        if found:
            return found[0]
    return None


def labels_by_name(table: Columns, columns: list[int]) -> list[int]:
    """Return the column called ``label`` or the like, or else ``label_a``, ``label_b``..."""
    if "x" in table.keys:  # Then y is a coordinate.
        columns = [column for column in columns if table.keys[column] != "y"]
    if (label := by_name(table, columns, names.LABEL_NAMES)) is not None:
        return [label]
    return [column for column in columns if names.is_label_name(table.name(column))]


def names_instances(table: Columns, column: int) -> bool:
    return table.holds_text(column) and table.n_distinct(column) == len(table.lines)


def is_group(table: Columns, column: int, bags: Array) -> bool:
    """Tell whether a column has the name and the values of a patient, scaffold or site id."""
    name = table.name(column)
    if not (names.may_have_role(name) and names.unit_of(name, holds_text=True)):
        return False
    is_id = table.holds_text(column) or (names.unit_of(name) and table.is_whole(column))
    return bool(is_id) and table.is_constant(column, bags)


def find_group(table: Columns, roles: Roles, bags: Array, choice: ColumnOptions) -> int | None:
    """Return the column of patients or the like, and warn of a site that they leave divided."""
    found = [i for i in (*roles.others(table), *roles.ignored) if is_group(table, i, bags)]
    subjects = [i for i in found if names.is_subject(table.name(i), table.n_distinct(i))]
    group = min(subjects, key=table.n_distinct, default=None)  # A patient holds its samples.
    units = bags if group is None else table.distinct(group)[0]
    for column in found if not (choice.features or choice.lenient) else ():
        if 1 < table.n_distinct(column) < n_pairs(table.distinct(column)[0], units):
            warn(
                f"{table.about(column)} looks like a site or a batch, but is "
                "not the group. To test only on ones that training has not seen, name it as "
                f"{GROUP_OPTION}; {HOW_TO_KEEP}"
            )
    return group


def _bag_by_name(table: Columns, free: list[int], group: int | None) -> int | None:
    bag = by_name(table, free if group is None else [*free, group], names.BAG_NAMES)
    if bag is None or bag != group:
        return bag
    # That column is the group. Prefer as the bag an id, such as a sample's, that has more values
    # than there are groups and fewer than there are rows.
    between = range(table.n_distinct(bag) + 1, len(table.lines))
    finer = [i for i in free if names.id_rank(table.name(i)) < 3 and table.n_distinct(i) in between]
    return finer[0] if len(finer) == 1 else bag


def _first_column(table: Columns, free: list[int], seeks_label: bool) -> int:
    """Take the first column for the bag, unless another might be the bag or an unnamed label."""
    if not free or (bags := _codes(table, free[0])) is None:
        raise _cannot_tell(table.source)
    if bags.max() + 1 == len(bags):  # It might name the instances.
        rivals = [i for i in free[1:] if table.holds_text(i) or names.is_id_name(table.name(i))]
    else:
        rivals = [i for i in free[1:] if seeks_label and _label_rank(bags, _codes(table, i)) < 2]
    if rivals:
        raise _cannot_tell(table.source, f" among {listing(table.titles([free[0], *rivals]))}")
    return free[0]


def _guess_layout(table: Columns, free: list[int], bag: int | None) -> tuple[int, list[int]]:
    """Tell ``label, bag, ...`` from ``bag, label, ...``, ``bag, ..., label`` and ``bag, ...``."""
    if len(free) < 2 - (bag is not None):
        raise ValueError(f"{table.source} needs a column of bag ids and at least one feature")
    if bag is not None:
        pairs = [(bag, i) for i in (min(free[0], bag), bag + 1, free[-1]) if i in free]
    else:
        pairs = [(free[1], free[0]), (free[0], free[1]), (free[0], free[-1])]
    ranks = {pair: _label_rank(*(_codes(table, column) for column in pair)) for pair in pairs}
    best = [pair for pair, rank in ranks.items() if rank == min(ranks.values()) < _NO_LABEL]
    if len(best) > 1:  # The second column of the Musk files names the instances.
        best = [pair for pair in best if not names_instances(table, pair[0])]
    # Where the labels conflict, any choice ends in a message that names the line.
    if len(best) == 1 or (best and ranks[best[0]] in (2, 3)):
        return best[0][0], [best[0][1]]
    if not best and bag is not None:
        return bag, []
    if not best and _codes(table, free[0]) is not None:
        # With no label the first column is the bag, unless the second might be.
        named = table.holds_text(free[0]) and table.n_distinct(free[0]) > 2
        if _codes(table, free[1]) is None or (named and not table.holds_text(free[1])):
            return free[0], []
    raise _cannot_tell(table.source)


def _label_rank(bags: Array | None, labels: Array | None) -> int:
    """Rank a column as the labels of these bags, from 0 for the most credible to ``_NO_LABEL``."""
    if bags is None or labels is None or labels.max() > bags.max():
        return _NO_LABEL
    n_bags, n_labels = bags.max() + 1, labels.max() + 1
    if n_labels == 1:
        return 4
    if n_pairs(bags, labels) == n_bags:
        return 0 if n_labels < n_bags else 1
    n_conflicts = (pd.Series(labels).groupby(bags).nunique() > 1).sum()
    if n_conflicts <= max(1, n_bags // 10):  # They may be typos.
        return 2
    return 3 if n_labels == 2 else _NO_LABEL


def _codes(table: Columns, column: int) -> Array | None:
    """Return a code for each row if the column holds only names and whole numbers."""
    numbers = table.as_numbers(column)
    if (np.floor(numbers) < numbers).any():
        return None
    folded = np.array([text.casefold() for text in table.texts(column)], dtype=object)
    return pd.factorize(np.where(np.isnan(numbers), folded, numbers))[0]


def _cannot_tell(source: str, among: str = "") -> ValueError:
    return ValueError(f"{source}: cannot tell the bag and label columns{among}; {HOW_TO_NAME}")
