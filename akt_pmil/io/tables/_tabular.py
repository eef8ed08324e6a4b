"""Tables in text files, workbooks and Parquet files, with their titles and headers."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, islice, starmap, zip_longest
from pathlib import Path
from unicodedata import normalize
from warnings import catch_warnings

import numpy as np
import pandas as pd

from akt_pmil._system import require
from akt_pmil.io.tables import _header, _table
from akt_pmil.io.tables import _names as names
from akt_pmil.io.tables._columns import ColumnOptions, Columns
from akt_pmil.io.tables._header import IsHeader, name_key
from akt_pmil.io.tables._labels import HOW_TO_LIST
from akt_pmil.io.tables._matching import BagFinder
from akt_pmil.io.tables._numbers import as_number, is_number
from akt_pmil.io.tables._parse import parse_table
from akt_pmil.io.tables._table import EmptyFileError, Table, format_of, naming_damage, quote, warn

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
_C45 = (".data", ".test")


def read_bag_columns(path: Path, choice: ColumnOptions) -> tuple[Columns, ColumnOptions]:
    """Read a long table. A C4.5 ``.names`` file adds to what is known of its columns."""
    if format_of(path) in PARQUET:
        return _read_parquet(path), choice
    (columns,) = take_numeric_header(path, [read_instance_columns(path, choice)])
    if columns.width < 2:
        raise ValueError(
            f"{path} is not a table of bags: expected a row for each instance, with its bag id "
            "and its features separated by commas, semicolons, tabs or spaces"
        )
    attributes = {} if columns.names else _c45_attributes(path)
    if len(attributes) + 1 != columns.width:
        return columns, choice
    unused = [name for name, kind in attributes.items() if kind.startswith("ignore")]
    choice = replace(choice, ignore=[*choice.ignore, *unused]).with_defaults(0, [-1])
    values = [*columns.values[:-1], np.array([x.rstrip(". ") for x in columns.values[-1]], object)]
    return replace(columns, names=[*attributes, "class"], values=values), choice


def read_instance_columns(path: Path, choice: ColumnOptions) -> Columns:
    """Read a table with a row for each instance."""
    asked = {name_key(choice.bag)} if isinstance(choice.bag, str) else set()

    def is_header(keys: list[str]) -> bool:
        """Go by the names alone, since some may be numbers, such as wavelengths."""
        roles = names.BAG_NAMES, names.LABEL_NAMES
        both = all(any(tier.intersection(keys) for tier in role) for role in roles)
        is_note = len(keys) == 2 and keys[1].isdecimal()  # such as "Bags: 92"
        return (both or not asked.union(names.BAG_NAMES[0]).isdisjoint(keys)) and not is_note

    return read_columns(path, is_header, choice=choice)


def take_numeric_header(source: Path, tables: list[Columns]) -> list[Columns]:
    """Read a first row of numbers as the header, if it counts from 0 or all files share it."""
    if any(table.names or len(table.lines) == 1 for table in tables):
        return tables
    first, *others = {tuple(str(x[0]).removesuffix(".0") for x in own.values) for own in tables}
    # Without an index, pandas writes 0, 1, 2... as the header. Fewer than four could be data.
    counts = _header.counts_from_0(first) and sum(map(is_number, first)) * len(tables) > 3
    # A header of other numbers, such as wavelengths, rises or falls throughout. It also needs
    # second rows that differ, since files that are copies of each other share their first row too.
    steps = np.sign(np.diff([as_number(cell) for cell in first]))
    in_order = abs(steps.sum()) == len(steps) > 1
    if others or not (counts or (in_order and len({str(x.values[0][1]) for x in tables}) > 2)):
        return tables
    warn(f"{source}: the first row, {_table.listing(first, 3)}, is read as a header")
    return [replace(table.take(slice(1, None)), names=first) for table in tables]


def read_label_columns(
    source: Path | pd.DataFrame, choice: ColumnOptions, finder: BagFinder
) -> Columns:
    """Read a labels file. Its rows may be all text, so a row of data is one that names a bag."""
    if isinstance(source, pd.DataFrame):
        return Columns.from_frame(source, "the data frame of labels")
    if format_of(source) in PARQUET:
        return _read_parquet(source)
    asked = {name_key(column) for column in choice.named if isinstance(column, str)}
    known = asked.union(*names.BAG_NAMES, *names.LABEL_NAMES, names.FOLD_NAMES, names.SPLIT_NAMES)

    def names_a_bag(cells: list[str]) -> bool:
        return bool(finder.find(cells).max() >= 0)

    def n_known(keys: list[str]) -> int:
        return sum(key in known or bool(names.unit_of(key)) for key in keys)

    find = partial(_header.header_above_data, names_a_bag=names_a_bag, is_familiar=n_known)
    advice = f"; if it lists several labels, {HOW_TO_LIST}"
    return read_columns(source, lambda keys: n_known(keys) > 1, find, advice=advice)


def c45_companions(path: Path) -> tuple[Path, Path]:
    """Return the ``.names`` and ``.data`` files of a C4.5 pair."""
    in_case = str.upper if path.suffix.isupper() else str.lower
    return path.with_suffix(in_case(".names")), path.with_suffix(in_case(".data"))


def read_columns(
    path: Path,
    is_header: IsHeader,
    find: Callable[[list[list[str]]], tuple[int | None, int]] = _header.header_above_data,
    choice: ColumnOptions | None = None,
    advice: str = "",
) -> Columns:
    """Read a text table or a workbook. ``find`` looks for a header if ``is_header`` accepts none.

    A table of instances comes with a ``choice``. ``advice`` is given for a row that is too long.
    """
    if (suffix := format_of(path)) in WORKBOOKS:
        table = _read_workbook(path, is_header)
    else:
        table = _table.read_table(path, is_header, _c45_line if suffix in _C45 else None)
    if not (head := list(islice(table.rows, table.n_head))):
        raise EmptyFileError(f"{path} has no rows of data")
    width, header = _header.usual_width([row.cells for row in head]), table.header
    if header is None:
        index, start = find([row.cells for row in head])
        header, head = None if index is None else head[index], head[start:]
    titles = _header.expand_caption(header.cells, width) if header else None
    width = len(titles or ()) or width
    rows = chain(head, table.rows) if suffix in WORKBOOKS else head
    columns = Columns.from_rows(str(path), titles, rows, width)
    if suffix not in WORKBOOKS:
        columns = parse_table(table, columns, None if suffix in _C45 else choice)
    filled = np.array([*map(columns.is_filled, range(columns.width))])
    is_data = np.asarray(filled.any(axis=0))
    if header and all(cells.dtype == object for cells in columns.values):
        pairs = zip_longest(range(columns.width), header.cells[: columns.width], fillvalue="")
        is_data &= ~np.all([*starmap(columns.holds, pairs)], axis=0)  # Joined files repeat it.
    is_remark = ~filled[1:].any(axis=0) & bool(choice and width > 1)
    for row in np.flatnonzero(is_data & (is_remark | filled[width:].any(axis=0))):
        n_cells, first = np.flatnonzero(filled[:, row])[-1] + 1, quote(columns.texts(0)[row])
        found = f"{n_cells}, starting with {first}"
        raise ValueError(f"{columns.where(row)}: expected {width} values but found {found}{advice}")
    if not is_data.any():
        raise EmptyFileError(f"{path} has no rows of data")
    del columns.values[width:]
    return columns if is_data.all() else columns.take(is_data)


def _read_parquet(path: Path) -> Columns:
    require("pyarrow", "formats")
    with path.open("rb") as file, naming_damage(path, "a Parquet file"):
        frame = pd.read_parquet(file, engine="pyarrow")
    return Columns.from_frame(frame, str(path))


def _read_workbook(path: Path, is_header: IsHeader) -> Table:
    """Read the first sheet with a known header, or else the longest."""
    require("openpyxl", "formats")
    # openpyxl warns of the styles and drop-down lists that it drops.
    with naming_damage(path, "an Excel workbook"), catch_warnings(action="ignore"):
        frames = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    sheets, headers = {}, {}
    for name, frame in frames.items():
        texts = ([normalize("NFC", str(x)) for x in record] for record in frame.to_numpy())
        rows = (_table.make_row(*numbered) for numbered in enumerate(texts, 1))
        sheets[name] = [row for row in rows if row.cells]
        headers[name] = _header.find_header(dict(sheets[name][: _table.HEAD_ROWS]), is_header)
    tables = [name for name in sheets if headers[name]]
    tables = tables or sorted(sheets, key=lambda name: -len(sheets[name]))
    name, line = tables[0], headers[tables[0]]
    if any(len(sheets[other]) > 1 for other in tables[1:]):
        warn(f"{path}: only the sheet {quote(name)} is read")
    below = (row for row in sheets[name] if row.line >= line)
    return Table(next(below) if line else None, below)


def _c45_line(line: str) -> str:
    """Drop the comment after a bar, and quote the values that escape a comma or a bar."""
    start = re.match(r"(?:[^|\\]|\\.)*", line)[0]  # type: ignore[index]
    if line[len(start) :].startswith("|") and ("," in start or not start.strip()):
        line = start + "\n"
    if not re.search(r"\\[,|]", line):
        return line
    values = re.findall(r"(?:[^,\\\n]|\\.)+", line)
    unescaped = (re.sub(r"\\(.)", r"\1", value).replace('"', '""') for value in values)
    return '"' + '","'.join(unescaped) + '"\n'


def _c45_attributes(path: Path) -> dict[str, str]:
    """Return each attribute and its type from the ``.names`` file beside a ``.data`` file."""
    companion, _ = c45_companions(path)
    if path.suffix.lower() not in _C45 or not companion.is_file():
        return {}
    entries = (re.match(r"([^:|]+):([^|]*)", line) for line in _table.read_lines(companion))
    return {entry[1].strip(): entry[2].strip().lower() for entry in entries if entry}
