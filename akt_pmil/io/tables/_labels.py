"""The id, labels, group and fold of each bag, from columns with a cell for each row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil.bags import Array
from akt_pmil.io.tables._columns import ColumnOptions, Columns, first_rows
from akt_pmil.io.tables._names import BAG_NAMES, column_key, is_survival, side_of
from akt_pmil.io.tables._numbers import as_number, find_marks, read_numbers
from akt_pmil.io.tables._roles import HOW_TO_NAME, Roles, find_group
from akt_pmil.io.tables._table import listing, quote, warn

HOW_TO_SKIP = "to leave such bags out, pass skip_unlabelled=True (--skip-unlabelled)"
HOW_TO_LIST = "give each label a column of 0 and 1 (0/1 columns, such as label_a and label_b)"

_LONGEST_NAME = 1_000  # characters in an id or a label
_MOST_CLASSES = 20  # more different numbers than this are measurements
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_MISSING = re.compile(r"|\?|na|#?n/a|nan|null|<na>|#[a-z/0]+[!?]")  # the last is a sheet's error
_WHOLE = re.compile(r"^(-?\d+)[.,]0{1,2}$")  # 7.0, but not 7,000
_FLAGS = {"0": 0, "-1": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}


def label_key(text: str) -> str:
    """Reduce the ways of typing one label, such as ``Yes`` and ``yes.``, to one."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    return " ".join(folded.split()).removesuffix(".")


def id_keys(texts: Sequence[str]) -> list[str]:
    """Reduce the ways of typing each id, such as ``7`` and ``7.0``, to one."""
    joined = "\n".join([*texts, ""])
    if not joined.isascii() or any(mark in joined for mark in (" ", "\t", ".0", ",0", ".\n")):
        return [_whole(label_key(text)) for text in texts]
    # Most ids can differ only in their case, and they may be many.
    return list(texts) if joined.lower() == joined else list(map(str.lower, texts))


def _whole(text: str) -> str:
    return found[1] if (found := _WHOLE.match(text)) else text


def read_ids(table: Columns, column: int) -> tuple[Array, list[str]]:
    """Return the bag number of each row, and the id of each bag."""
    codes, ids = _texts(table, column)
    if "" in ids:
        where = table.where_is(column, "")
        raise ValueError(f"{where}: the bag id, in the {table.title(column)}, is empty")
    if (keys := id_keys(ids)) != ids and len(set(keys)) < len(keys):
        code = pd.Index(keys).duplicated().argmax()
        first, other = ids[keys.index(keys[code])], ids[code]
        warn(
            f"{table.where_is(column, other)}: the ids {quote(first)} and {quote(other)} look "
            "alike but are read as two bags; if they are one, spell them the same"
        )
    return codes, ids


def describe_bags(
    table: Columns, roles: Roles, choice: ColumnOptions, bags: Array, ids: Sequence[str]
) -> dict[str, Any]:
    """Return the fields of ``BagData`` that the label, group and fold columns give."""
    firsts = first_rows(bags)

    def per_bag(column: int, by_code: Array, role: str) -> Array:
        codes = table.distinct(column)[0]
        kinds = pd.factorize(by_code)[0][codes]
        if (conflicts := kinds != kinds[firsts][bags]).any():
            values, row = by_code[codes], conflicts.argmax()
            first = firsts[bags[row]]
            message = (
                f"{table.where(row)}: bag {quote(ids[bags[row]])} has conflicting {role}s, "
                f"{values[row].item()!r} here and {values[first].item()!r} in "
                f"{table.unit} {table.lines[first]}"
            )
            if others := [ids[bag] for bag in pd.unique(bags[conflicts])[1:]]:
                message += f", and so do {listing(others)}"
            key = roles.bag or 0
            if choice.bag is None and column_key(table.name(key)) not in BAG_NAMES[0]:
                message += f"; if the {table.title(key)} is not the bag, {HOW_TO_NAME}"
            raise ValueError(message)
        return by_code[codes[firsts]]

    _check_not_survival(table, roles.labels)
    fields: dict[str, Any] = {}
    found = {column: read_labels(table, column, bags, ids) for column in roles.labels}
    labels = [per_bag(i, values, "label") for i, values in found.items() if values is not None]
    if labels and (empty := [column for column, values in found.items() if values is None]):
        raise ValueError(f"{table.about(empty[0])} holds no label")
    if len(labels) == 1:
        fields |= {"labels": labels[0], "label_names": None}
    elif labels:
        titles = tuple(table.titles(roles.labels))
        fields |= {"labels": np.column_stack([*map(as_flags, labels)]), "label_names": titles}

    for role, column in ("group", roles.group), ("fold", roles.fold):
        if column is not None:
            _refuse_missing(table, column, role, bags, ids)
            values = _one_spelling(table, column)
            if role == "fold" and (side := side_of(table.name(column))) and is_flag(table, column):
                # The column says whether a bag is on one side of a single split.
                values = np.where(as_flags(values) == (side == "train"), "train", "test")
            fields[f"{role}s"] = per_bag(column, values, role)
    if choice.group is None and (group := find_group(table, roles, bags, choice)) is not None:
        fields["groups"] = _one_spelling(table, group)[table.distinct(group)[0][firsts]]
        if (missing := ~labelled_rows(table, [group])[firsts]).any():
            unknown = [ids[bag] for bag in np.flatnonzero(missing).tolist()]
            warn(f"{table.about(group)} is missing for {listing(unknown)}: each is a group")
            fields["groups"] = np.where(missing, np.strings.add("bag ", ids), fields["groups"])
    return fields


def read_labels(table: Columns, column: int, bags: Array, ids: Sequence[str]) -> Array | None:
    """Read each distinct cell as a number, a boolean or text. Return None if all are missing."""
    texts = _texts(table, column)[1]
    keys = [label_key(text) for text in texts]
    if all(map(_MISSING.fullmatch, keys)):
        return None
    _refuse_missing(table, column, "label", bags, ids)
    if (numbers := _as_numbers(table, column, keys)) is not None:
        return numbers
    if set(keys) <= {"true", "false"}:
        return np.array(keys) == "true"
    if (code := _first_list(keys)) is not None:
        raise ValueError(
            f"{table.where_is(column, texts[code])}: {quote(texts[code])} seems to list several "
            f"labels: {HOW_TO_LIST}. If it is one class, join its words with underscores"
        )
    # In a short code, such as the genotypes Aa and aa, letter case may be the whole difference.
    short = [text for text in texts if len(text) <= 2 and text.casefold() not in ("no", "y", "n")]
    spellings = Counter(map(str.casefold, short))
    if merged := [text for text in short if spellings[text.casefold()] > 1]:
        warn(f"{table.source}: case is ignored in the labels {listing(merged)}")
    return _one_spelling(table, column)


def is_flag(table: Columns, column: int) -> bool:
    """Tell whether a column holds only 0 and 1, or words for them."""
    return set(id_keys(table.distinct(column)[1])) <= set(_FLAGS)


def as_flags(labels: Array) -> Array:
    """Turn words such as yes and no into 1 and 0, if all the labels are such words."""
    flags = [_FLAGS.get(key) for key in id_keys(labels.astype(str).tolist())]
    return labels if None in flags else np.array(flags)


def labelled_rows(table: Columns, columns: Sequence[int]) -> Array:
    """Return a mask of the rows that have a value in each of the columns."""
    filled = np.ones(len(table.lines), bool)
    for codes, texts in map(table.distinct, columns):
        filled &= np.array([not _MISSING.fullmatch(key) for key in id_keys(texts)])[codes]
    return filled


def report_skipped(source: str, skipped: Sequence[str], n_bags: int, reason: str) -> None:
    """Name the bags that ``skip_unlabelled`` leaves out, and refuse to leave out all."""
    message = f"{len(skipped):,} of the {n_bags:,} bags, which have {reason}: {listing(skipped)}"
    if skipped and len(skipped) == n_bags:
        raise ValueError(f"{source}: nothing is left after skipping {message}")
    if skipped:
        warn(f"{source}: skipped {message}")


def _first_list(labels: list[str]) -> int | None:
    """Tell lists such as "wren thrush" from names such as "winter wren": their words recombine."""
    words = [frozenset(re.findall(r"""[^\s,;|/\[\]'"]+""", label)) for label in labels]
    several = {own for own in words if len(own) > 1}
    alone = {word for own in words if len(own) == 1 for word in own}
    made_of_labels = 2 * sum(own <= alone for own in several) > len(several)
    outnumber_words = len(set(words)) > len(alone.union(*several)) and len({*map(len, words)}) > 2
    if several and (made_of_labels or outnumber_words):
        return next(index for index, own in enumerate(words) if own in several)
    return None


def _check_not_survival(table: Columns, labels: Sequence[int]) -> None:
    titles = [table.name(column) for column in labels]
    if is_survival(titles, titles) and not all(is_flag(table, column) for column in labels):
        fault = f"{table.source}: {listing(titles)} look like a time and its censoring"
        raise ValueError(f"{fault}. Survival times are not supported")
    if len(titles) == 1 and is_survival(titles, table.names or ()):
        warn(
            f"{table.source}: if {listing(titles)} is a survival time, the scores will mislead. "
            "Survival times are not supported: a censored time is taken for the true one"
        )


def _as_numbers(table: Columns, column: int, keys: list[str]) -> Array | None:
    """Return the labels as numbers, or None if they are names."""
    numbers = read_numbers(keys, *find_marks(keys))
    if not (finite := np.isfinite(numbers)).all():
        fault = f"{table.about(column)} holds {quote(keys[finite.argmin()])}"
        if np.isfinite([as_number(key.replace(",", ".")) for key in keys]).all():
            raise ValueError(f"{fault}: give numbers a decimal point, and no thousands separator")
        if 2 * finite.sum() > len(keys):
            warn(f"{fault}, which is not a finite number, so all labels are read as classes")
        return None
    if ((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all():
        return numbers.astype(np.int64)
    if len(keys) <= _MOST_CLASSES:  # The sections 1.1 and 1.10 are equal only as numbers.
        spellings = pd.Series([key.replace(",", ".").removeprefix("+") for key in keys], numbers)
        spellings = spellings[numbers % 1 > 0].drop_duplicates()
        if same := spellings[spellings.index.duplicated(keep=False)].tolist():
            warn(f"{table.about(column)} holds {listing(same)}, which are read as distinct classes")
            return None
    return numbers


def _one_spelling(table: Columns, column: int) -> Array:
    """Return each distinct cell in the commonest of the spellings that have its key."""
    codes, texts = _texts(table, column)
    keys = id_keys(texts)
    if len(set(keys)) == len(keys) and "".join(keys) == "".join(texts).lower():
        return np.array(texts)
    rarest_first = np.lexsort((np.array(texts), -np.bincount(codes)))[::-1]
    spelling = {keys[code]: texts[code] for code in rarest_first.tolist()}
    return np.array([_whole(spelling[key]) for key in keys])


def _refuse_missing(
    table: Columns, column: int, role: str, bags: Array, ids: Sequence[str]
) -> None:
    if (missing := ~labelled_rows(table, [column])).any():
        raise ValueError(
            f"{table.where(missing.argmax())}: the {role}, in the {table.title(column)}, "
            f"is missing for {listing([ids[bag] for bag in pd.unique(bags[missing])])}"
            + (f"; {HOW_TO_SKIP}" if role == "label" else "")
        )


def _texts(table: Columns, column: int) -> tuple[Array, list[str]]:
    codes, texts = table.distinct(column)
    if max(map(len, texts)) > _LONGEST_NAME or not "".join(texts).isprintable():
        for text in (x for x in texts if len(x) > _LONGEST_NAME or _CONTROL.search(x)):
            raise ValueError(
                f"{table.where_is(column, text)}: the {table.title(column)} holds {quote(text)}; "
                f"ids and labels have at most {_LONGEST_NAME:,} characters and no control character"
            )
    return codes, texts
