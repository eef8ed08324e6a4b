"""A long table, one instance a row: the form that every foreign format is brought to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from akt_pmil._system import check_fits
from akt_pmil.bags import Array
from akt_pmil.io._numbers import Notation
from akt_pmil.io._table import Row, quote

_CELLS_PER_CHUNK = 200_000


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns of text or numbers, with what a message needs to point at a cell."""

    source: str
    names: Sequence[str] | None
    values: list[Array]
    lines: Array
    unit: str = "line"

    @classmethod
    def from_rows(
        cls, source: str, names: Sequence[str] | None, rows: Iterable[Row], width: int
    ) -> "Columns":
        rows, chunks, lines = iter(rows), [], []
        while chunk := list(islice(rows, 1 + _CELLS_PER_CHUNK // width)):
            for line, cells in chunk:
                if len(cells) > width or len(cells) == 1:
                    raise ValueError(
                        f"{source}, line {line}: expected {width} values but found {len(cells)}, "
                        f"starting with {quote(cells[0])}"
                    )
                cells += [""] * (width - len(cells))
                lines.append(line)
            check_fits(3 * width * len(lines), f"Reading {source}", "Split the file.")
            chunks.append(np.array([row.cells for row in chunk], dtype=StringDType()))
        if not chunks:
            raise ValueError(f"{source} has no rows of data")
        return cls(source, names, list(np.concatenate(chunks).T), np.array(lines))

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Columns":
        if frame.empty:
            raise ValueError("the data frame has no rows of data")
        named = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(named) if named else frame
        numbered = list(frame.columns) == list(range(frame.shape[1]))
        names = None if numbered else [str(name) for name in frame.columns]
        values = [_from_series(series) for _, series in frame.items()]
        return cls("the data frame", names, values, frame.index.to_numpy(), "row")

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def title(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column {quote(name)}" if name else f"{_ordinal(column + 1)} column"

    def distinct(self, column: int) -> tuple[Array, list[str]]:
        """Return a code for each row, and the text of each code in order of appearance."""
        values = self.values[column]
        codes, found = pd.factorize(values.astype(object), use_na_sentinel=False)
        if values.dtype.kind == "f":
            return codes, ["" if np.isnan(x) else str(x).removesuffix(".0") for x in found]
        return codes, list(map(str, found))

    def numbers(self, columns: Sequence[int]) -> dict[int, Array]:
        """Convert columns to numbers. Those that hold no number at all are left out."""
        converted, rest = {}, {}
        for column in columns:
            try:
                converted[column] = self.values[column].astype(np.float64)
            except ValueError:
                rest[column] = pd.Series(self.values[column].astype(object))
        notation = Notation.of(rest.values())
        if notation.decimal == ",":
            # Beside decimal commas, 1.500 is not one and a half.
            text = [column for column in converted if self.values[column].dtype.kind == "T"]
            rest |= {column: pd.Series(self.values[column].astype(object)) for column in text}
        for column, cells in rest.items():
            values = notation.read(cells)
            if np.isfinite(values).any() or cells.str.fullmatch(r"[-+−(]?\d[\d.,\s]*[%)-]?").any():
                converted[column] = values
        self._refuse_unusable(converted, notation.decimal == ",")
        return dict(sorted(converted.items()))

    def _refuse_unusable(self, converted: dict[int, Array], commas: bool) -> None:
        finite = {column: np.isfinite(values) for column, values in converted.items()}
        faults = [(int(ok.argmin()), column) for column, ok in finite.items() if not ok.all()]
        if not faults:
            return
        row, column = min(faults)
        cell = str(self.values[column][row])
        fault = f"holds {quote(cell)}, which is not a finite number" if cell else "is empty"
        if commas and "." in cell:
            fault += " in a table with decimal commas"
        elif "," in cell:
            fault += " (write it with a decimal point and no thousands separator)"
        raise ValueError(f"{self.where(row)}: the feature in the {self.title(column)} {fault}")


def _from_series(series: pd.Series) -> Array:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy()
    cells = series.astype(object).where(series.notna(), "")
    return np.array([str(cell).strip() for cell in cells], dtype=StringDType())


def _ordinal(n: int) -> str:
    return f"{n}{'th' if 10 < n % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"
