"""Delimited tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from akt_pmil._system import atomic_path

PathLike = str | os.PathLike[str]

HEAD_ROWS = 100  # the separator and the header are looked for in this many rows
_SEPARATORS = "\t;,| "  # a comma comes late, as it may be a decimal mark or part of a list
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9.]+(e[+-]?[0-9]+)?")


class Row(NamedTuple):
    """The stripped cells of a row, up to its last filled one, and the line that it starts on."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The header, if one was recognised, and the filled rows below it, which can be read once."""

    header: Row | None
    rows: Iterator[Row]


def name_key(name: object) -> str:
    """Reduce a name to its letters and digits: ``Bag ID`` and ``bag_id`` give ``bagid``."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def quote(text: str) -> str:
    """Quote a cell for a message, cutting a long one short."""
    return repr(text if len(text) <= 100 else text[:97] + "...")


def listing(names: Sequence[str], shown: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(quote(str(name)) for name in names[:shown]) + more


def read_lines(path: PathLike) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, with accents in their composed form."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            for line in file:
                yield unicodedata.normalize("NFC", line)
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text: save it again as UTF-8 ('CSV UTF-8' in a spreadsheet)"
        ) from None


def read_table(path: PathLike, is_header: Callable[[list[str]], bool]) -> Table:
    """Open a delimited table.

    The header is the first row for which ``is_header`` accepts the :func:`name_key` of the cells;
    rows above it are titles, and are dropped. With no such row, every filled row is returned.
    """
    lines = read_lines(path)
    head = list(islice(lines, HEAD_ROWS))
    separator, header_line = _layout(head, is_header)
    # Titles are blanked, not parsed: a quotation mark in one must not swallow the table.
    titles = max(header_line - 1, 0)
    rows = _rows(chain(["\n"] * titles, head[titles:], lines), separator, path)
    return Table(next(rows) if header_line else None, rows)


def _layout(head: list[str], is_header: Callable[[list[str]], bool]) -> tuple[str, int]:
    """Return the separator, and the line of the header or 0."""
    filled = {n: line for n, line in enumerate(head, 1) if line.strip(_SEPARATORS + "\n")}
    split = {mark: {n: _split(line, mark) for n, line in filled.items()} for mark in _SEPARATORS}
    usual = [
        mark
        for mark, rows in split.items()
        if 2 * sum(len(cells) > 1 for cells in rows.values()) > len(rows)
    ]
    # Spaces separate cells only where nothing else does, since titles are full of them.
    for mark in _SEPARATORS if usual[:1] == [" "] else _SEPARATORS.rstrip():
        for line, cells in split[mark].items():
            if len(cells) > 1 and is_header([name_key(cell) for cell in cells]):
                return mark, line
    return (usual or [","])[0], 0


def _split(line: str, separator: str) -> list[str]:
    # With the wrong separator a wide row is one cell, which may pass the csv module's limit.
    start = line[: csv.field_size_limit() - 1]
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True))


def _rows(lines: Iterable[str], separator: str, path: PathLike) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = list(map(str.strip, record))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {line}: the row cannot be read ({error}); check its quotation marks"
        ) from None


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a CSV file whole or not at all, as :func:`print_csv` does."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        print_csv(file, header, rows)


def print_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in chain([header], rows))


def _inert(value: Any) -> Any:
    if isinstance(value, str) and not _PLAIN_NUMBER.fullmatch(value):
        # Where the list separator is a semicolon or a tab, a new cell starts after each.
        return _FORMULA_START.sub(r"\1'", value)
    return value
