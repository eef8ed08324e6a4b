"""CSV, TSV and C4.5 files of bags."""

import re
import statistics
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from akt_pmil.bags import BagData
from akt_pmil.io._columns import Columns
from akt_pmil.io._grouping import group_rows
from akt_pmil.io._numbers import as_number
from akt_pmil.io._roles import BAG_NAMES, LABEL_NAMES, ColumnOptions, with_defaults
from akt_pmil.io._table import HEAD_ROWS, Row, name_key, read_lines, read_table


def read_delimited(path: Path, choice: ColumnOptions) -> BagData:
    table = read_table(path, lambda keys: _is_header(keys, choice))
    head = list(islice(table.rows, HEAD_ROWS))
    if not head:
        raise ValueError(f"{path} has no rows of data")
    width = max(statistics.multimode(len(row.cells) for row in head))
    if width < 2:
        raise ValueError(
            f"{path} is not a table of bags: expected a row for each instance, with its bag id "
            "and its features separated by commas, semicolons, tabs or spaces"
        )
    header = table.header or _take_header(path, head, width)
    names = header.cells if header else None
    rows: Iterator[Row] = chain(head, table.rows)
    if not names and (attributes := _c45_attributes(path)) and len(attributes) + 1 == width:
        names = [*attributes, "class"]
        rows = (Row(line, [*cells[:-1], cells[-1].removesuffix(".")]) for line, cells in rows)
        unused = [name for name, kind in attributes.items() if kind.startswith("ignore")]
        choice = with_defaults(replace(choice, ignore=[*choice.ignore, *unused]), 0, -1)
    return group_rows(Columns.from_rows(str(path), names, rows, len(names or ()) or width), choice)


def _is_header(keys: list[str], choice: ColumnOptions) -> bool:
    """Recognise a header by its names, which may include numbers, such as wavelengths."""
    found = set(keys)
    named = isinstance(choice.bag, str) and name_key(choice.bag) in found
    both = all(any(found & tier for tier in role) for role in (BAG_NAMES, LABEL_NAMES))
    # Two cells are more likely a note above the table, such as "Bags: 92".
    note = len(keys) == 2 and keys[1].isdecimal()
    return (named or both or bool(found & BAG_NAMES[0])) and not note


def _take_header(path: Path, head: list[Row], width: int) -> Row | None:
    """Remove the titles from ``head``, and the header if one stands above the numbers."""
    while head:
        line, cells = head[0]
        numbers = [x for cell in cells if not np.isnan(x := as_number(cell.replace(",", ".")))]
        if len(numbers) > 3 and numbers == list(range(len(numbers))):
            warnings.warn(
                f"{path}, line {line}: read as a header, as it counts from 0", stacklevel=2
            )
            return head.pop(0)
        if not numbers and sum(map(bool, cells)) >= max(width - 1, 2):
            return head.pop(0)
        short = len(cells) <= 2 and len(cells) < width and np.isnan(as_number(cells[0]))
        comment = cells[0].startswith("#") and len(cells) != width
        if numbers and not short and not comment:
            break
        head.pop(0)
    return None


def _c45_attributes(path: Path) -> dict[str, str]:
    """Return each attribute and its type from the ``.names`` file beside a ``.data`` file."""
    names = path.with_suffix(".names")
    if path.suffix.lower() != ".data" or not names.is_file():
        return {}
    entries = (re.match(r"([^:|]+):([^|]*)", line) for line in read_lines(names))
    return {entry[1].strip(): entry[2].strip().lower() for entry in entries if entry}
