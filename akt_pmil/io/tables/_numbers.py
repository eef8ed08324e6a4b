"""Numbers as spreadsheets write them: with a decimal point or comma, and in groups of three."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from akt_pmil.bags import Array

_SPACES = " \u00a0\u202f"
_ASCII = str.maketrans("−－．", "--.")
_NEGATIVE = re.compile(r"^\((\d[\d.,\s]*)\)$|^(\d[\d.,\s]*)-$")  # as accountants write it
_LEADING = r"[-+−]?[1-9]\d{0,2}"
_AMBIGUOUS = re.compile(rf"{_LEADING}[.,]\d{{3}}")  # 1,234 could be near one, or above a thousand


def find_marks(cells: Iterable[str]) -> tuple[str, str]:
    """Return the decimal mark, and the marks that separate thousands.

    A comma or a point gets another role only if some cell can be read in no other way.
    """
    marked = (cell for cell in cells if "," in cell or cell.count(".") > 1)
    clear = [cell for cell in marked if not _AMBIGUOUS.fullmatch(cell)]
    with_comma = re.compile(rf"[-+−]?\d*,\d+([eE][-+]?\d+)?|{_LEADING}([{_SPACES}.]\d{{3}})+,\d+")
    decimal, other = (",", ".") if any(map(with_comma.fullmatch, clear)) else (".", ",")
    return decimal, _SPACES + other * any(map(_grouped(decimal, other).fullmatch, clear))


def read_numbers(cells: list[str], decimal: str, thousands: str) -> Array:
    """Return the number in each cell, or NaN."""
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.array(cells, dtype=float)
    grouped, ungroup = _grouped(decimal, thousands), str.maketrans("", "", thousands)
    marks = str.maketrans(",.", ".?") if decimal == "," else {}
    signed = (_NEGATIVE.sub(r"-\1\2", cell.translate(_ASCII)) for cell in cells)
    plain = (cell.translate(ungroup) if grouped.fullmatch(cell) else cell for cell in signed)
    return np.array([as_number(cell.translate(marks)) for cell in plain])


def as_number(text: str) -> float:
    """Return the number that ``text`` spells, or NaN."""
    try:
        return math.nan if "_" in text else float(text)  # Python would read the name 12_3 as 123.
    except ValueError:
        return math.nan


def is_number(cell: str) -> bool:
    return (
        not math.isnan(as_number(cell.replace(",", ".").replace("−", "-"))) or cell.lower() == "nan"
    )


def _grouped(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(rf"{_LEADING}([{thousands}]\d{{3}})+([{decimal}]\d+)?")
