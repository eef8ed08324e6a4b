"""From a long table to bags: one label for each bag, and its rows together."""

import re
import unicodedata
import warnings

import numpy as np

from akt_pmil.bags import Array, BagData, Bags
from akt_pmil.io._columns import Columns, quote
from akt_pmil.io._numbers import as_number
from akt_pmil.io._roles import HOW_TO_NAME, ColumnOptions, Roles, assign_roles

_LONGEST_NAME = 1_000  # characters in an id or a label
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})


def group_rows(table: Columns, choice: ColumnOptions) -> BagData:
    """Return the bags in the order of their first rows, each with its rows in their own order."""
    roles = assign_roles(table, choice)
    codes, ids = _ids(table, roles.bag)
    labels = _bag_labels(table, roles, codes, ids)
    inside = _labels(table, roles.instance_label)
    numbers = table.numbers(roles.features)
    if not numbers:
        raise ValueError(f"{table.source} has no column of numbers to use as a feature")
    _warn_of_left_out(table, [column for column in roles.features if column not in numbers])
    order = np.argsort(codes, kind="stable")
    bags = Bags.from_sizes(np.array(list(numbers.values())).T[order], np.bincount(codes))
    return BagData(
        list(bags),
        labels,
        np.array(ids),
        None if inside is None else bags.split(inside[order]),
        tuple(table.names[column] for column in numbers) if table.names else None,
    )


def label_key(text: str) -> str:
    """Reduce the ways of typing one label, such as ``Yes`` and ``yes.``, to one."""
    return unicodedata.normalize("NFKC", text).casefold().replace("−", "-").removesuffix(".")


def _texts(table: Columns, column: int) -> tuple[Array, list[str]]:
    codes, texts = table.distinct(column)
    for code, text in enumerate(texts):
        if len(text) > _LONGEST_NAME or _CONTROL.search(text):
            raise ValueError(
                f"{_first(table, codes, code)}: the {table.title(column)} holds {quote(text)}; ids "
                f"and labels have at most {_LONGEST_NAME:,} characters and no control character"
            )
    return codes, texts


def _first(table: Columns, codes: Array, code: int) -> str:
    return table.where(int(np.argmax(codes == code)))


def _ids(table: Columns, column: int) -> tuple[Array, list[str]]:
    codes, ids = _texts(table, column)
    if "" in ids:
        where = _first(table, codes, ids.index(""))
        raise ValueError(f"{where}: the bag id, in the {table.title(column)}, is empty")
    seen: dict[str, str] = {}
    for code, name in enumerate(ids):
        if (other := seen.setdefault(label_key(name).removesuffix(".0"), name)) != name:
            warnings.warn(
                f"{_first(table, codes, code)}: the ids {quote(other)} and {quote(name)} look "
                "alike but are read as two bags; if they are one, spell them the same",
                stacklevel=2,
            )
            break
    return codes, ids


def _labels(table: Columns, column: int | None) -> Array | None:
    """Return each row's label as a number, a boolean or text; None if no row has one."""
    if column is None:
        return None
    codes, texts = _texts(table, column)
    keys = [label_key(text) for text in texts]
    missing = [key in _MISSING for key in keys]
    if all(missing):
        return None
    if any(missing):
        where = _first(table, codes, missing.index(True))
        raise ValueError(f"{where}: the label, in the {table.title(column)}, is missing")
    numbers = np.array([as_number(key.replace(",", ".")) for key in keys])
    if np.isfinite(numbers).all():
        whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
        return (numbers.astype(np.int64) if whole else numbers)[codes]
    if set(keys) <= {"true", "false"}:
        return (np.array(keys) == "true")[codes]
    commonest_last = np.argsort(-np.bincount(codes), kind="stable")[::-1]
    spelling = {keys[code]: texts[code] for code in commonest_last}
    return np.array([spelling[key] for key in keys])[codes]


def _bag_labels(table: Columns, roles: Roles, codes: Array, ids: list[str]) -> Array | None:
    if (labels := _labels(table, roles.label)) is None:
        return None
    firsts = np.unique(codes, return_index=True)[1]
    if (conflicts := labels != labels[firsts][codes]).any():
        row = int(conflicts.argmax())
        first = firsts[codes[row]]
        guess = f"; if the {table.title(roles.bag)} is not the bag, {HOW_TO_NAME}"
        raise ValueError(
            f"{table.where(row)}: bag {quote(ids[codes[row]])} has conflicting labels, "
            f"{labels[row].item()!r} here and {labels[first].item()!r} in "
            f"{table.unit} {table.lines[first]}{guess if roles.inferred else ''}"
        )
    return labels[firsts]


def _warn_of_left_out(table: Columns, columns: list[int]) -> None:
    if columns:
        titles = ", the ".join(table.title(column) for column in columns[:5])
        more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
        warnings.warn(
            f"{table.source}: left out for holding no number: the {titles}{more}", stacklevel=2
        )
