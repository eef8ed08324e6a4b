"""Delimited tables as people save them, and CSV that is safe to open in a spreadsheet."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import unicodedata
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO
from zipfile import BadZipFile, ZipFile

from akt_pmil._system import atomic_path
from akt_pmil.io.tables._header import COMMENT_MARKS, IsHeader, find_header
from akt_pmil.io.tables._header import name_key as name_key

PathLike = str | os.PathLike[str]
Clean = Callable[[str], str] | None  # what each line of a file is passed through

warn = partial(warnings.warn, stacklevel=2)

HEAD_ROWS = 100  # the separator and the header are looked for in this many rows
_SEPARATORS = "\t;,| "  # a comma comes late, as it may be a decimal mark or part of a list
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9.]+(e[+-]?[0-9]+)?")


class ContentError(ValueError):
    """A file that is not damaged, but holds something that is not read."""


class EmptyFileError(ContentError):
    """A file that holds no rows or instances."""


class Row(NamedTuple):
    """The stripped cells of a row, up to its last filled one, and the line that it starts on."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """The header, if one was recognised, and the filled rows below it, which can be read once."""

    header: Row | None
    rows: Iterator[Row]
    separator: str = ","
    n_head: int = HEAD_ROWS
    clean: Clean = None


def quote(text: str) -> str:
    """Quote a cell for a message, cutting a long one short."""
    return repr(text if len(text) <= 100 else text[:97] + "...")


def listing(names: Sequence[str], shown: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(quote(str(name)) for name in names[:shown]) + more


@contextmanager
def naming_damage(path: PathLike, kind: str) -> Iterator[None]:
    """Turn the errors of its own that each library has for a damaged file into one message."""
    try:
        yield
    except (ContentError, MemoryError, ModuleNotFoundError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise ValueError(f"{path} is damaged, or is not {kind} ({reason})") from None


def _open_zip(path: PathLike, _mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        files = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
        if len(files) != 1:
            raise ValueError(f"{path} holds {len(files)} files, not one table: unpack it first")
        return archive.open(files[0])


_COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def format_of(path: Path) -> str:
    """Return the extension in lower case; for ``a.csv.gz``, that is ``.csv``."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _COMPRESSED else suffix


def stem_of(path: Path) -> str:
    """Return the name without its extensions; for ``a.csv.gz``, that is ``a``."""
    return Path(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def open_bytes(path: PathLike) -> IO[bytes]:
    """Open a file, and decompress it if its name says so."""
    return _COMPRESSED.get(Path(path).suffix.lower(), open)(path, "rb")


@contextmanager
def open_text(path: PathLike, clean: Clean = None) -> Iterator[TextIO]:
    """Open a UTF-8 file, compressed or not."""
    try:
        with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
            yield io.StringIO("".join(map(clean, file))) if clean else file
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text, nor another format that is read: if it is a table, save "
            "it as UTF-8 ('CSV UTF-8' in a spreadsheet)"
        ) from None
    except (EOFError, OSError, RuntimeError, lzma.LZMAError, BadZipFile, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        fault = f"is damaged, or is not compressed as its name says ({error})"
        raise ValueError(f"{path} {fault}") from None


def read_lines(path: PathLike) -> Iterator[str]:
    """Yield the lines of a text file, with accents in their composed form."""
    with open_text(path) as file:
        yield from (unicodedata.normalize("NFC", line) for line in file)


def read_head(lines: Iterator[str]) -> list[str]:
    """Take the lines that show a file's layout. Of long ones, a few are enough."""
    head, surplus_of_long = [], 0
    for line in lines:
        head.append(line)
        surplus_of_long += 1 if len(line) > 500 else -1
        if len(head) == HEAD_ROWS or surplus_of_long > 4:
            break
    return head


def read_table(path: PathLike, is_header: IsHeader, clean: Clean = None) -> Table:
    """Open a delimited table. Rows above the header, if ``is_header`` finds one, are dropped."""
    lines = map(clean or str, read_lines(path))
    head = read_head(lines)
    if head and re.fullmatch(r"sep=.\s*", head[0]):  # Excel's hint of the separator
        head[0] = "\n"
    split = {mark: _split(head, mark) for mark in _SEPARATORS}
    usual = [mark for mark, rows in split.items() if _mostly_split(rows.values())]
    # Spaces separate cells only where nothing else does, since titles are full of them.
    for mark in dict.fromkeys([*usual, *_SEPARATORS]):
        if (mark != " " or usual[:1] == [" "]) and (line := find_header(split[mark], is_header)):
            # Titles are blanked, not parsed: a quotation mark in one must not swallow the table.
            rows = _rows(chain(["\n"] * (line - 1), head[line - 1 :], lines), mark, path)
            return Table(next(rows), rows, mark, len(head), clean)
    mark = usual[0] if usual else ","
    return Table(None, _rows(chain(head, lines), mark, path), mark, len(head), clean)


def make_row(line: int, record: Iterable[str]) -> Row:
    cells = list(map(str.strip, record))
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells)


def _mostly_split(rows: Iterable[list[str]]) -> bool:
    several = [len(cells) > 1 for cells in rows if not cells[0].startswith(COMMENT_MARKS)]
    return 2 * sum(several) > len(several)


def _split(head: list[str], separator: str) -> dict[int, list[str]]:
    """Return the cells of each filled line."""
    rows = {}
    for line, text in enumerate(head, 1):
        try:
            record = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # With the wrong separator, a wide row is one cell and too long.
            record = [text]
        if text.strip(_SEPARATORS + "\n") and (cells := make_row(line, record).cells):
            rows[line] = cells
    return rows


def _rows(lines: Iterable[str], separator: str, path: PathLike) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if (row := make_row(line, record)).cells:
                yield row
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
