"""Weka's ARFF files: relational, one bag a row, or flat, one instance a row."""

import re
from collections.abc import Iterator
from pathlib import Path

from akt_pmil.bags import BagData
from akt_pmil.io._columns import Columns, quote
from akt_pmil.io._grouping import group_rows
from akt_pmil.io._roles import BAG_NAMES, LABEL_NAMES, ColumnOptions, with_defaults
from akt_pmil.io._table import Row, name_key, read_lines

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*+({_QUOTED}|[^,\t'"%]*+) *+([,\t]|%.*|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_Lines = Iterator[tuple[int, str]]


def read_arff(path: Path, choice: ColumnOptions) -> BagData:
    stripped = enumerate(map(str.strip, read_lines(path)), 1)
    lines = ((line, text) for line, text in stripped if text and not text.startswith("%"))
    outer, inner, position = _read_header(path, lines)
    rows = (Row(line, _values(text, len(outer), path, line)) for line, text in lines)
    names = outer
    if position is not None:
        names = outer[:position] + inner + outer[position + 1 :]
        rows = (new for row in rows for new in _instances(row, position, len(inner), path))
    # Weka's convention: the bag id is the first attribute, and the class is the last.
    keys = set(map(name_key, outer))
    if position is not None or not keys & BAG_NAMES[0]:
        labelled = position != len(outer) - 1 and not keys & (LABEL_NAMES[0] | LABEL_NAMES[1])
        choice = with_defaults(choice, 0, -1 if labelled else None)
    return group_rows(Columns.from_rows(str(path), names, rows, len(names)), choice)


def _read_header(path: Path, lines: _Lines) -> tuple[list[str], list[str], int | None]:
    """Return the attributes, those inside the relational one, and its position."""
    outer: list[str] = []
    inner: list[str] = []
    names, position = outer, None
    for line, text in lines:
        keyword = text.split()[0].lower()
        if keyword == "@data" and len(outer) > 1:
            return outer, inner, position
        if attribute := _ATTRIBUTE.match(text):
            names.append(_unquote(attribute[1]))
            if attribute[2].lower().startswith("relational"):
                if position is not None or len(outer) == 1:
                    raise ValueError(
                        f"{path}, line {line}: expected the bag id, then one relational attribute"
                    )
                names, position = inner, len(outer) - 1
        elif keyword == "@end":
            names = outer
        elif keyword != "@relation":
            raise ValueError(f"{path}, line {line}: expected an ARFF @attribute, not {quote(text)}")
    raise ValueError(f"{path} has no @data section")


def _instances(row: Row, position: int, width: int, path: Path) -> Iterator[Row]:
    line, cells = row
    if cells[position].strip() in ("", "?"):
        raise ValueError(f"{path}, line {line}: bag {quote(cells[0])} has no instances")
    for text in cells[position].strip().split("\n"):
        yield Row(line, cells[:position] + _values(text, width, path, line) + cells[position + 1 :])


def _values(text: str, width: int, path: Path, line: int) -> list[str]:
    if text.startswith("{"):
        raise ValueError(
            f"{path}, line {line}: sparse ARFF is not read; apply Weka's SparseToNonSparse filter"
        )
    if re.search(r"""['"%\t]""", text) is None:
        cells = list(map(str.strip, text.split(",")))
    else:
        cells, start = [], 0
        while (value := _VALUE.match(text, start)) is not None:
            cells.append(_unquote(value[1].strip()))
            if value[2] not in (",", "\t"):
                break
            start = value.end()
        else:
            raise ValueError(f"{path}, line {line}: a quotation mark is misplaced or not closed")
    if len(cells) != width:
        raise ValueError(f"{path}, line {line}: expected {width} values but found {len(cells)}")
    return cells


def _unquote(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])
