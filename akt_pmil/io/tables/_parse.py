"""Parsing the rows of a text table with pandas, once its separator and header are known."""

import re
from collections import deque
from contextlib import suppress
from itertools import islice
from unicodedata import normalize
from warnings import catch_warnings

import numpy as np
import pandas as pd

from akt_pmil._system import check_fits
from akt_pmil.bags import Array
from akt_pmil.io.tables._columns import ColumnOptions, Columns, first_rows
from akt_pmil.io.tables._names import BAG_NAMES, may_have_role
from akt_pmil.io.tables._numbers import find_marks
from akt_pmil.io.tables._table import Table, open_text, read_lines


def parse_table(table: Table, head: Columns, choice: ColumnOptions | None) -> Columns:
    """Return all rows from the ``head`` on, with a spare column that shows any that is too long.

    With a ``choice``, the head shows which columns pandas can convert to numbers. If a later cell
    contradicts it, or without a ``choice``, all columns are text.
    """
    if choice:
        decimal, _ = find_marks(np.concatenate(head.values))
        as_text = _text_columns(head, decimal, choice)
        # pandas copies short cells as bytes far faster than it makes strings of them, but it must
        # be told their size. Ids may grow by six bytes after the head, as counters do.
        longest = {i: max(len(cell.encode()) for cell in head.values[i]) for i in as_text}
        sizes = {i: f"S{8 * ((n + 14) // 8)}" if n < 64 else "O" for i, n in longest.items()}
        with suppress(pd.errors.ParserError, TypeError):
            with suppress(OverflowError):
                return _parse(table, head, head.width + 1, sizes, decimal)
            return _parse(table, head, head.width + 1, dict.fromkeys(as_text, "O"), decimal)
    mark = None if table.separator == " " else table.separator
    most = max(head.width, *(len(line.split(mark)) + 1 for line in read_lines(head.source)))
    try:
        return _parse(table, head, most, dict.fromkeys(range(most), "O"))
    except pd.errors.ParserError as error:
        deque(table.rows, 0)  # This names the line, which pandas does not.
        raise ValueError(f"{head.source} cannot be read as a table ({error})") from None


def _text_columns(head: Columns, decimal: str, choice: ColumnOptions) -> list[int]:
    """Return the columns to keep as written: text, and ids or labels such as 007 and 1.10."""
    cells = [column[0] for column in head.values]
    number = re.compile(rf"[-+]?\d*[{decimal}]?\d+([eE][-+]?\d+)?")
    found = {i for i, cell in enumerate(cells) if not number.fullmatch(cell)}
    found |= {i for i, name in enumerate(head.names or ()) if may_have_role(name)}
    if BAG_NAMES[0].isdisjoint(head.keys):  # Then the bag and its label may be found by position.
        n_outer = 3 + len(choice.named)
        outer = (i for i in range(len(cells)) if i < n_outer or i > len(cells) - n_outer)
        found |= {i for i in outer if not cells[i].partition(decimal)[2].strip("0")}
    return sorted(found.union(head.locate(choice.named)))


def _parse(
    table: Table, head: Columns, width: int, as_text: dict[int, str], decimal: str = "."
) -> Columns:
    """Parse the columns in ``as_text`` as text, and the rest as numbers or raise a TypeError."""
    # Numbers are appended to buffers, so that the memory of each chunk is used again.
    numbers = {column: bytearray() for column in range(width) if column not in as_text}
    chunks: dict[int, list[Array]] = {column: [] for column in as_text}
    with open_text(head.source, table.clean) as file, catch_warnings(action="ignore"):
        deque(islice(file, head.lines[0] - 1), 0)
        for chunk in pd.read_csv(
            file,
            sep=table.separator,
            decimal=decimal,
            names=range(width),
            index_col=False,
            dtype=as_text,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=table.separator == " " or not numbers,
            skip_blank_lines=False,  # so that the rows count the lines
            chunksize=min(50_000, 1 + 5_000_000 // width),
        ):
            n_words = (3 * len(numbers) + 12 * len(as_text)) * (chunk.index[-1] + 1)
            check_fits(n_words, f"Reading {head.source}", "Split the file.")
            for column, cells in chunk.items():
                if column in as_text:
                    chunks[column].append(np.asarray(cells, as_text[column]))
                else:
                    numbers[column] += (
                        cells.to_numpy().astype(float, casting="safe", copy=False).data
                    )
    values = {column: np.frombuffer(buffer) for column, buffer in numbers.items()}
    distinct, lines = {}, np.arange(chunk.index[-1] + 1) + head.lines[0]
    for column in as_text:
        codes, texts = _factorize(np.concatenate(chunks.pop(column)))
        joined = "\n".join(texts)
        if numbers and _needs_all_text(joined, head.name(column), decimal):
            raise TypeError
        if joined.count("\n") >= len(texts):  # A cell spans lines, perhaps after a stray quote.
            deque(table.rows, 0)
            lines[1:] += np.array([text.count("\n") for text in texts])[codes[:-1]].cumsum()
        composed = texts if joined.isascii() else (normalize("NFC", text) for text in texts)
        if (tidy := list(map(str.strip, composed))) == texts:
            distinct[column] = codes, texts
        values[column] = np.fromiter(tidy, object)[codes]
    columns = Columns(head.source, head.names, [values[i] for i in range(width)], lines)
    columns.known_distinct.update(distinct)
    return columns


def _factorize(cells: Array) -> tuple[Array, list[str]]:
    """Return a code for each cell and the text of each code. OverflowError if bytes were cut."""
    if cells.dtype == object:
        codes, found = pd.factorize(cells, use_na_sentinel=False)
        return codes, np.where(pd.isna(found), "", found).tolist()
    if cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any():
        raise OverflowError
    # Compare the cells eight bytes at a time, and only the first of each run of equal ones.
    words = cells.view(np.uint64).reshape(len(cells), -1).T
    starts = np.flatnonzero(np.append(True, np.any([x[1:] != x[:-1] for x in words], axis=0)))
    codes = pd.factorize(words[0][starts])[0]
    for word in words[1:]:
        codes = pd.factorize(codes * len(starts) + pd.factorize(word[starts])[0])[0]
    texts = list(map(bytes.decode, cells[starts[first_rows(codes)]].tolist()))
    return np.repeat(codes, np.diff(starts, append=len(cells))), texts


def _needs_all_text(cells: str, title: str, decimal: str) -> bool:
    """Spot a quote after a space, the header of a second file, or the other decimal mark."""
    mark = "," if decimal == "." else "."
    in_other_notation = rf"\n *[-+−(]?[\d., \u00a0\u202f]*\d[{mark}]\d[\d.,]*[)-]? *\n"
    if mark in cells and re.search(in_other_notation, f"\n{cells}\n"):
        return True
    return '"' in cells or bool(title and re.search(rf"\n *{re.escape(title)} *\n", f"\n{cells}\n"))
