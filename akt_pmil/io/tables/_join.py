"""Labels files: a row for each bag, joined to each other, and to the bags by id or file name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from akt_pmil.bags import Array, BagData
from akt_pmil.io.tables import _labels
from akt_pmil.io.tables import _names as names
from akt_pmil.io.tables._columns import Column, ColumnOptions, Columns, as_columns
from akt_pmil.io.tables._matching import BagFinder
from akt_pmil.io.tables._roles import Roles, is_group, labels_by_name, named_roles
from akt_pmil.io.tables._table import listing, quote, warn
from akt_pmil.io.tables._tabular import read_label_columns

_HOW_TO_NAME = "name the labels' column as label_column (--label-column)"
_IS_A_SPLIT = (
    "seems to divide the bags into training and test sets. Give a split file to read_splits "
    f"(--splits), or one such column as fold_column (--fold-column); or else {_HOW_TO_NAME}"
)


def join_labels(
    data: BagData,
    labels: Sequence[Path | pd.DataFrame],
    choice: ColumnOptions,
    found: Sequence[Column] = (),
    load: Callable[[BagData], BagData] = lambda data: data,
) -> BagData:
    """Give the bags the labels, groups, folds and further features of the labels files.

    The columns in ``found`` were in the bags' own table, so these files need not have them.
    ``load`` reads the instances. It comes last, so that a fault in the labels shows at once.
    """
    finder = BagFinder(data.ids.tolist())
    table, *others = (read_label_columns(source, choice, finder) for source in labels)
    while others:  # The tables may come in any order.
        other = next((other for other in others if _shared_id(table, other)), others[0])
        others.remove(other)
        table = _merge(table, other, choice)
    roles, bags = _assign_roles(table, data, choice, found, finder)
    used = bags >= 0
    if choice.skip_unlabelled:
        used &= _labels.labelled_rows(table, roles.labels)
        skipped = np.delete(data.ids, bags[used]).tolist()
        _labels.report_skipped(table.source, skipped, len(data), "no label")
    labelled, bags = np.unique(bags[used], return_inverse=True)
    table, data = table.take(used), data[labelled]

    fields = _labels.describe_bags(table, roles, choice, bags, data.ids.tolist())
    if roles.labels and "labels" not in fields and not choice.lenient:
        raise ValueError(f"{table.about(roles.labels[0])} holds no label")
    if choice.group is None and data.groups is not None:  # A patient holds its samples.
        both = data.groups, fields.get("groups", data.groups)
        fields["groups"] = min(both, key=lambda groups: len(set(groups)))
    _warn_of_changes(data, fields.get("labels"), table.source)
    numbers = table.numbers(roles.kept)
    for column in roles.kept:
        if column not in numbers or not table.is_constant(column, bags):
            raise ValueError(f"{table.about(column)} must hold one number for each bag")
    row_of = dict(zip(data.ids[bags], range(len(bags)), strict=True))
    data = load(replace(data, **fields))
    if not roles.kept:
        return data
    added = np.column_stack([numbers[column] for column in roles.kept])
    widened = [
        np.hstack([bag, np.tile(added[row_of[name]], (len(bag), 1))], dtype=bag.dtype)
        for name, bag in zip(data.ids, data.bags, strict=True)
    ]
    titles = data.feature_names and (*data.feature_names, *map(table.name, roles.kept))
    return replace(data, bags=widened, feature_names=titles)


def _assign_roles(
    table: Columns, data: BagData, choice: ColumnOptions, found: Sequence[Column], finder: BagFinder
) -> tuple[Roles, Array]:
    """Return the roles of the columns, and the bag of each row or -1."""
    table.locate([x for x in choice.named if isinstance(x, str) and x not in found], choice.lenient)
    # The positions of the bag and of ignored columns refer to the bags' own table.
    wanted = [column for column in choice.kept if column not in found]
    roles = named_roles(table, replace(choice.by_name("bag", "ignore"), keep=wanted, features=()))
    labels, free = roles.labels, roles.others(table)
    if both := set(labels) & set(roles.kept):
        raise ValueError(f"{table.about(min(both))} is both label and feature")
    sides = [names.side_of(name) for name in table.names or ()]
    if {"train", "test"} <= set(sides) and sides.count(None) <= 1 and len(free) == table.width:
        raise ValueError(f"{table.source} {_IS_A_SPLIT}")

    candidates = sorted([*free, *(i for i in (roles.group, roles.fold) if i is not None)])
    key, bags = _find_ids(table, candidates if roles.bag is None else [roles.bag], finder)
    _report_unmatched(table, key, bags, data.ids, choice)
    free = [column for column in free if column != key]
    if not labels and choice.label is not False:
        if not as_columns(choice.label) or (choice.lenient and data.labels is None):
            labels = labels_by_name(table, free)
        if not labels and not as_columns(choice.label):
            # The file may be there only to add other columns to bags that have their labels.
            adds = bool(roles.kept) or (roles.group, roles.fold) != (None, None)
            optional = adds and data.labels is not None
            labels = _other_labels(table.take(bags >= 0), free, bags[bags >= 0], finder, optional)
    return roles._replace(bag=key, labels=labels), bags


def _find_ids(table: Columns, columns: list[int], finder: BagFinder) -> tuple[int, Array]:
    """Return the column that names the bags, and the bag of each row or -1."""
    if not columns:
        raise ValueError(f"{table.source} has no column of bag ids")
    ranks, found = {}, {}
    for column in columns:
        codes, texts = table.distinct(column)
        found[column] = finder.find(texts)[codes]
        n_found = len(set(found[column]) - {-1})
        # Ages and row numbers can match numeric ids by chance. So prefer a column that is named
        # like an id, then one that names half the bags, then the better name, then more matches.
        rank = _id_rank(table, column)
        ranks[column] = n_found > 0 and rank < 3, 2 * n_found >= len(finder.ids), -rank, n_found
    best, *tied = (column for column in columns if ranks[column] == max(ranks.values()))
    rivals = [column for column in tied if not np.array_equal(found[column], found[best])]
    if rivals and table.names and ranks[best][-1]:
        raise ValueError(
            f"{table.about(best)} and the {table.title(rivals[0])} could "
            "each hold the bag ids; name one as bag_column (--bag-column)"
        )
    return best, found[best]


def _id_rank(table: Columns, column: int) -> int:
    """Rank a column by its name as ``names.id_rank`` does, with row numbers last."""
    rank = names.id_rank(table.name(column))
    return 4 if rank == 3 and table.names and table.keys[column] in {"", *names.ROW_NAMES} else rank


def _report_unmatched(
    table: Columns, key: int, bags: Array, ids: Array, choice: ColumnOptions
) -> None:
    """Refuse bags that have no row, unless they may be skipped, and name rows that have no bag."""
    missing = np.delete(ids, bags[bags >= 0]).tolist()
    surplus = [text for text in dict.fromkeys(table.texts(key)[bags < 0]) if text]
    if len(missing) == len(ids) or (missing and not choice.skip_unlabelled):
        raise ValueError(
            f"{table.source} has no row for {len(missing):,} of the {len(ids):,} bags: "
            + listing(missing)
            + f"; its {table.title(key)} names no single bag in {listing(surplus)}" * bool(surplus)
            + f"; {_labels.HOW_TO_SKIP}" * (len(missing) < len(ids))
        )
    if surplus and not choice.lenient:
        rows = f"{len(surplus):,} of its ids: " if len(surplus) > 5 else ""
        warn(f"{table.source}: there is no bag for {rows}{listing(surplus)}")


def _other_labels(
    table: Columns, columns: list[int], bags: Array, finder: BagFinder, optional: bool
) -> list[int]:
    """With no column called label, take the only one that is no id, or several of 0 and 1."""
    bags = np.unique(bags, return_inverse=True)[1]

    def may_be_label(column: int) -> bool:
        texts = table.distinct(column)[1]
        names_bags = table.holds_text(column) and (finder.find(texts) >= 0).all()
        has_role = names.column_key(table.name(column)) in names.FOLD_NAMES | names.REMARK_NAMES
        is_id = _id_rank(table, column) != 3 or is_group(table, column, bags)
        return any(texts) and not (names_bags or has_role or is_id)

    found = list(filter(may_be_label, columns))
    if not found and table.names:  # The arms of a study are often called "group" or "case".
        found = [column for column in columns if table.keys[column] in ("group", "case")]
    titles = listing(table.titles(found), 10)
    if found and optional:
        warn(f"{table.source}: the bags keep their own labels; to use {titles}, {_HOW_TO_NAME}")
        return []
    if len(found) > 1 and not all(_labels.is_flag(table, column) for column in found):
        raise ValueError(
            f"{table.source}: cannot tell which of the columns {titles} holds the labels; "
            f"{_HOW_TO_NAME}. For several labels, {_labels.HOW_TO_LIST}"
        )
    # Among several others, "train" may be the vehicle; alone, "test" may be a test's result.
    sides = [i for i in found if names.side_of(table.name(i)) and _labels.is_flag(table, i)]
    if sides and len(found) - len(sides) < 2 and [table.keys[i] for i in found] != ["test"]:
        raise ValueError(f"{table.about(sides[0])} {_IS_A_SPLIT}")
    return found


def _warn_of_changes(data: BagData, labels: Array | None, source: str) -> None:
    """Warn if the file gives some bags another class than their folder or their own table did."""
    if labels is None or data.labels is None or labels.ndim > 1 or data.labels.ndim > 1:
        return
    old, new = (np.array(_labels.id_keys([*map(str, own)])) for own in (data.labels, labels))
    if set(old) & set(new) and (changed := data.ids[old != new].tolist()):
        warn(f"{source} overrides the conflicting labels of {listing(changed)}")


def _shared_id(left: Columns, right: Columns) -> str | None:
    """Return the key of the column to join on: the shared one that is most like an id."""
    ranks = {}
    for key in set(left.keys) & set(right.keys) - {"", "index", "unnamed0"}:
        rank = names.id_rank(left.name(left.keys.index(key)))
        n_repeats = min(len(x.lines) - x.n_distinct(x.keys.index(key)) for x in (left, right))
        if rank < 3 or not (n_repeats or names.tier_of(key, names.LABEL_NAMES) is not None):
            ranks[key] = rank, n_repeats, key
    return min(ranks, key=ranks.__getitem__, default=None)


def _merge(left: Columns, right: Columns, choice: ColumnOptions) -> Columns:
    """Join two tables on the id that they share. A row with no partner gets empty cells."""
    source = f"{left.source} and {right.source}"
    if (key := _shared_id(left, right)) is None:
        raise ValueError(
            f"{source} share no column of ids to join them on: give it the same name in both. "
            f"Their columns are {listing(left.names or ['unnamed'])}, and "
            f"{listing(right.names or ['unnamed'])}"
        )
    frames = []
    for side, table in enumerate([left, right]):
        frame = pd.DataFrame({(side, i): table.texts(i) for i in range(table.width)})
        frame[side, "line"] = table.lines.astype(str)
        # Ids must agree to the letter. Empty ones are made to differ, so that they match nothing.
        ids = [text or f"\0{side}" for text in table.texts(table.keys.index(key))]
        frames.append(frame.set_axis(ids))
    both = frames[0].join(frames[1], how="outer")
    lines = (both[0, "line"].fillna("-") + " and " + both[1, "line"].fillna("-")).to_numpy()
    cells = {column: own.fillna("").to_numpy(object, copy=True) for column, own in both.items()}
    titles, values = list(left.names or ()), [cells[0, i] for i in range(left.width)]
    ignored = right.locate(choice.by_name("ignore").ignore)
    may_differ = {"", *names.ROW_NAMES, *names.REMARK_NAMES} - {"id", key}
    for column, own_key in enumerate(right.keys):
        new = cells[1, column]
        if own_key not in left.keys:
            titles.append(right.name(column))
            values.append(new)
        elif own_key not in may_differ and column not in ignored:
            known = values[left.keys.index(own_key)]
            np.copyto(known, new, where=known == "")
            for row in np.flatnonzero((known != new) & (new != "")):
                if _labels.id_keys([known[row]]) != _labels.id_keys([new[row]]):
                    raise ValueError(
                        f"{source}, line {lines[row]}: the {right.title(column)} holds "
                        f"{quote(known[row])} in one and {quote(new[row])} in the other; if it "
                        "is not needed, name it in ignore_columns (--ignore-column)"
                    )
    return Columns(source, titles, values, lines)
