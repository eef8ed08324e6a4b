"""A table by columns, the form that every format is brought to, and what the caller says of it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil._system import check_fits
from akt_pmil.bags import Array
from akt_pmil.io.tables._names import column_key
from akt_pmil.io.tables._numbers import as_number, find_marks, is_number, read_numbers
from akt_pmil.io.tables._table import EmptyFileError, Row, listing, quote

Column = str | int

_STARTS_A_NUMBER = re.compile(r"[-+−]?([\d.,]|inf|nan)", re.IGNORECASE)
_LIKE_A_NUMBER = re.compile(r"[-+−(]?\d[\d.,\s]*[%)-]?")


@dataclass(frozen=True)
class ColumnOptions:
    """Columns by name or by position. ``label`` or ``group`` is False if there are none.

    The columns in ``keep`` are features whatever they look like. So are those in ``features``, a
    saved model's, which the file need not have under those names. If ``lenient``, any name that the
    table lacks is passed over. With ``labels_file``, it may be in that file instead.
    """

    bag: Column | None = None
    label: Column | Sequence[Column] | None = None
    ignore: Sequence[Column] = ()
    keep: Sequence[Column] = ()
    group: Column | None = None
    fold: Column | None = None
    features: Sequence[Column] = ()
    lenient: bool = False
    labels_file: bool = False
    skip_unlabelled: bool = False

    @property
    def named(self) -> list[Column]:
        roles = self.bag, self.group, self.fold, self.label, self.ignore, self.keep
        return [column for role in roles for column in as_columns(role)]

    @property
    def kept(self) -> list[Column]:
        return [*self.features, *self.keep]

    def by_name(self, *roles: str) -> "ColumnOptions":
        """Forget the columns of these roles that are given by position."""
        given = {role: own for role in roles if (own := as_columns(getattr(self, role)))}
        named: Any = {role: [x for x in own if isinstance(x, str)] for role, own in given.items()}
        return replace(self, **named)

    def with_defaults(self, bag: int, labels: Sequence[int]) -> "ColumnOptions":
        """Fill in the columns that a format fixes."""
        label = self.label if as_columns(self.label) or self.label is False else labels
        return replace(self, bag=bag if self.bag is None else self.bag, label=label)


def as_columns(columns: Any) -> list[Column]:
    if columns is None or columns is False:
        return []
    return list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns of numbers or of text, with what a message needs to point at a cell.

    Text is an array of objects. A table joined from a folder has the file of each row in ``files``,
    and the bag in its last column. A ``matrix`` holds all of the features, where they are too many
    to keep as columns. ``known_distinct`` keeps the results of :meth:`distinct`.
    """

    source: str
    names: Sequence[str] | None
    values: list[Any]
    lines: Array
    unit: str = "line"
    files: Array | None = None
    matrix: Array | None = None
    known_distinct: dict[int, tuple[Array, list[str]]] = field(default_factory=dict, init=False)

    @classmethod
    def from_rows(
        cls, source: str, names: Sequence[str] | None, rows: Iterable[Row], width: int
    ) -> "Columns":
        """Collect rows, and pad them to at least ``width`` cells."""
        lines, cells = [], [[""] * width]
        for line, own in rows:
            lines.append(line)
            cells.append(own)
            if len(lines) % 1000 == 0:
                check_fits(12 * width * len(lines), f"Reading {source}", "Split the file.")
        if not lines:
            raise EmptyFileError(f"{source} has no rows of data")
        columns = np.array(list(zip_longest(*cells, fillvalue="")), dtype=object)
        return cls(source, names, list(columns[:, 1:]), np.array(lines))

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, source: str) -> "Columns":
        if frame.empty:
            raise ValueError(f"{source} has no rows of data")
        named = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(named) if named else frame
        numbered = list(frame.columns) == list(range(frame.shape[1]))
        columns = [pair for name, own in frame.items() for pair in _spread(str(name), own, source)]
        names = None if numbered else [name for name, _ in columns]
        return cls(source, names, [values for _, values in columns], frame.index.to_numpy(), "row")

    @property
    def width(self) -> int:
        return len(self.values) - (self.files is not None)

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names or ()]

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The first column of each name."""
        return {name: column for column, name in reversed(list(enumerate(self.names or ())))}

    def locate(self, columns: Any, lenient: bool = True) -> list[int]:
        """Return the position of each column. If ``lenient``, pass over names that are absent."""
        names, found = self.names or (), []
        for column in as_columns(columns):
            if not isinstance(column, str):
                if not -self.width <= column < self.width:
                    raise ValueError(f"{self.source} has only {self.width} columns")
                found.append(column % self.width)
            elif column in self._positions:
                found.append(self._positions[column])
            elif self.keys.count(key := column_key(column)) == 1:
                found.append(self.keys.index(key))
            elif not lenient:
                shown = names if len(names) <= 12 else [*names[:6], "...", *names[-3:]]
                offer = f"its columns are {listing(shown, 12)}"
                offer = offer if names else "it has no header, so give a position"
                raise ValueError(f"{self.source} has no column {quote(column)}: {offer}")
        return list(dict.fromkeys(found))

    def take(self, rows: Array | slice) -> "Columns":
        files, matrix = (None if x is None else x[rows] for x in (self.files, self.matrix))
        values = [column[rows] for column in self.values]
        return replace(self, values=values, lines=self.lines[rows], files=files, matrix=matrix)

    def where(self, row: Any) -> str:
        source = self.source if self.files is None else self.files[row]
        return f"{source}, {self.unit} {self.lines[row]}"

    def name(self, column: int) -> str:
        return self.names[column] if self.names and column < len(self.names) else ""

    def title(self, column: int) -> str:
        name, n = self.name(column), column + 1
        ending = "th" if 10 < n % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
        return f"column {quote(name)}" if name else f"{n}{ending} column"

    def about(self, column: int) -> str:
        """Start a message about a column."""
        return f"{self.source}: the {self.title(column)}"

    def where_is(self, column: int, text: str) -> str:
        """Point at the first cell of a column that holds this text."""
        return self.where(self.holds(column, text).argmax())

    def holds(self, column: int, text: str) -> Array:
        """Return a mask of the rows that have this text in the column."""
        codes, texts = self.distinct(column)
        return codes == (texts.index(text) if text in texts else -1)

    def is_filled(self, column: int) -> Array:
        cells = self.values[column]
        return ~(self.holds(column, "") if cells.dtype == object else np.isnan(cells))

    def titles(self, columns: Iterable[int]) -> list[str]:
        """Return the name of each column, or else its number."""
        return [self.name(column) or str(column + 1) for column in columns]

    def distinct(self, column: int) -> tuple[Array, list[str]]:
        """Return a code for each row, and the text of each code in order of appearance."""
        if column not in self.known_distinct:
            codes, found = pd.factorize(self.values[column], use_na_sentinel=False)
            texts = list(map(str, np.asarray(found)))
            if found.dtype.kind == "f":
                texts = ["" if text == "nan" else text.removesuffix(".0") for text in texts]
            self.known_distinct[column] = codes, texts
        return self.known_distinct[column]

    def n_distinct(self, column: int) -> int:
        return len(self.distinct(column)[1])

    def texts(self, column: int) -> Array:
        codes, texts = self.distinct(column)
        return np.array(texts, dtype=object)[codes]

    def as_numbers(self, column: int) -> Array:
        """Return the number in each cell, or NaN, with no complaint about either."""
        if self.values[column].dtype.kind != "O":
            return self.values[column].astype(np.float64, copy=False)
        codes, texts = self.distinct(column)
        return np.array([as_number(text.replace(",", ".")) for text in texts])[codes]

    def is_whole(self, column: int) -> bool:
        """Tell whether a column holds some numbers, and all of them are whole."""
        numbers = np.empty(0) if self.holds_text(column) else self.as_numbers(column)
        return bool(np.isfinite(numbers).any() and not (np.floor(numbers) < numbers).any())

    def holds_text(self, column: int) -> bool:
        """Tell whether no cell of a column is a number."""
        if self.values[column].dtype != object:
            return False
        return not any(map(is_number, filter(_STARTS_A_NUMBER.match, self.distinct(column)[1])))

    def is_constant(self, column: int, bags: Array) -> bool:
        """Tell whether a column has one value in each bag, given the bag number of each row."""
        codes = self.distinct(column)[0]
        return bool((codes == codes[first_rows(bags)][bags]).all())

    def numbers(self, columns: Sequence[int]) -> dict[int, Array]:
        """Convert columns to finite numbers. Those that hold no number at all are left out."""
        as_text = [column for column in columns if self.values[column].dtype == object]
        decimal, thousands = find_marks(x for i in as_text for x in self.distinct(i)[1])
        converted = {i: self.as_numbers(i) for i in set(columns).difference(as_text)}
        for column in as_text:
            codes, texts = self.distinct(column)
            values = read_numbers(texts, decimal, thousands)
            nearly = any(map(_LIKE_A_NUMBER.fullmatch, texts)) or all(map(is_number, texts))
            if nearly or np.isfinite(values).any():
                converted[column] = values[codes]
        finite = {column: np.isfinite(values) for column, values in converted.items()}
        if faults := [(ok.argmin(), column) for column, ok in finite.items() if not ok.all()]:
            row, column = min(faults)
            cell = self.texts(column)[row]
            fault = f"holds {quote(cell)}, which is not a finite number" if cell else "is empty"
            if decimal == "," and "." in cell:
                fault += " in a table with decimal commas"
            elif "," in cell:
                fault += " (write it with a decimal point and no thousands separator)"
            raise ValueError(f"{self.where(row)}: the feature in the {self.title(column)} {fault}")
        return dict(sorted(converted.items()))


def first_rows(codes: Array) -> Array:
    """Return the row in which each code first occurs."""
    firsts = np.full(codes.max() + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts


def n_pairs(codes: Array, others: Array) -> int:
    """Count the different pairs in two arrays of codes."""
    return len(pd.unique(codes * (others.max() + 1) + others))


def _spread(name: str, series: pd.Series, source: str) -> list[tuple[str, Array]]:
    """Return a frame's column with its name; a column of vectors gives one for each entry."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return [(name, series.to_numpy())]
    first = series.iloc[0]
    if isinstance(first, list | np.ndarray) and np.asarray(first).dtype.kind == "f":
        if any(np.shape(vector) != (len(first),) for vector in series):
            raise ValueError(f"{source}: the vectors in {quote(name)} differ in length")
        vectors = np.array(series.tolist(), dtype=np.float64)
        return [(f"{name}[{index}]", values) for index, values in enumerate(vectors.T)]
    cells = series.astype(object).where(series.notna(), "")
    return [(name, np.array([str(cell).strip() for cell in cells], dtype=object))]
