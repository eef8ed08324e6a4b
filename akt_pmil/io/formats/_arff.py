"""Weka's ARFF files: relational, one bag a row, or flat, one instance a row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from akt_pmil.io.tables._columns import ColumnOptions, Columns, as_columns
from akt_pmil.io.tables._names import BAG_NAMES, FOLD_NAMES, LABEL_NAMES, unit_of
from akt_pmil.io.tables._numbers import as_number
from akt_pmil.io.tables._table import Row, quote, read_lines, warn

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
# A quoted value, a comment, a weight, unquoted text, or a stray quotation mark or brace.
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|\{{[^{{}}]*\}}|[^,\t'"%{{]+|['"{{]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_Attribute = tuple[str, bool]  # its name, and whether it is nominal


def read_arff(path: Path, choice: ColumnOptions) -> tuple[Columns, ColumnOptions]:
    """Return the long table, and the options with the bag and labels that Weka would take."""
    stripped = enumerate(map(str.strip, read_lines(path)), 1)
    lines = ((line, text) for line, text in stripped if text and not text.startswith("%"))
    outer, inner, position = _read_header(path, lines)
    rows = (Row(line, _values(path, line, text, len(outer))) for line, text in lines)
    attributes = outer
    if position is not None:
        attributes = outer[:position] + inner + outer[position + 1 :]
        rows = (new for row in rows for new in _instances(path, row, position, len(inner)))
    titles, nominal = zip(*attributes, strict=True)
    table = Columns.from_rows(str(path), titles, rows, len(titles))
    if position is None and BAG_NAMES[0] & set(table.keys):
        return table, choice

    # The bag id is the first attribute, and the labels are the last.
    after_bag = None if position is None else position + len(inner)
    labels = _last_labels(table, nominal, after_bag, choice)
    # In a flat file that is said to have no labels, the last attribute is a feature.
    if (as_columns(choice.label) or choice.label is False) and (after_bag or len(labels) > 1):
        asked = table.locate([*as_columns(choice.label), *choice.kept])
        choice = replace(choice, ignore=[*choice.ignore, *sorted(set(labels) - set(asked))])
    return table, choice.with_defaults(0, labels)


def _last_labels(
    table: Columns, nominal: Sequence[bool], after_bag: int | None, choice: ColumnOptions
) -> list[int]:
    """Return the labels' columns, or nothing if a name such as ``class`` shows the label."""
    taken = table.locate([*as_columns(choice.group), *as_columns(choice.fold), *choice.ignore])
    free = [i for i in range(after_bag or 1, table.width) if i not in taken]
    columns = [i for i in free if not unit_of(table.name(i)) and table.keys[i] not in FOLD_NAMES]
    if not columns or any(table.keys[i] in LABEL_NAMES[0] | LABEL_NAMES[1] for i in columns):
        return []
    if after_bag:  # Numbers before a nominal class describe the whole bag.
        return [i for i in columns if nominal[i] or not nominal[columns[-1]]]
    bags, ids = table.distinct(0)
    labels = [columns.pop()]
    if nominal[labels[0]] and 2 * len(ids) <= len(bags):  # Then constant values mean something.
        while len(columns) > 1 and nominal[columns[-1]] and table.is_constant(columns[-1], bags):
            labels.insert(0, columns.pop())
    return labels


def _read_header(
    path: Path, lines: Iterator[tuple[int, str]]
) -> tuple[list[_Attribute], list[_Attribute], int | None]:
    """Return the attributes, those inside the relational one, and its position."""
    outer: list[_Attribute] = []
    inner: list[_Attribute] = []
    current, position = outer, None
    for line, text in lines:
        keyword = text.split()[0].lower()
        if keyword == "@data" and len(outer) > 1:
            return outer, inner, position
        if attribute := _ATTRIBUTE.match(text):
            current.append((_unquote(attribute[1]), attribute[2].startswith("{")))
            if attribute[2].lower().startswith("relational"):
                if position is not None or len(outer) == 1:
                    raise ValueError(
                        f"{path}, line {line}: expected the bag id, then one relational attribute"
                    )
                current, position = inner, len(outer) - 1
        elif keyword == "@end":
            current = outer
        elif keyword != "@relation":
            raise ValueError(f"{path}, line {line}: expected an ARFF @attribute, not {quote(text)}")
    raise ValueError(f"{path} has no @data section")


def _instances(path: Path, row: Row, position: int, width: int) -> Iterator[Row]:
    line, cells = row
    if cells[position].strip() in ("", "?"):
        raise ValueError(f"{path}, line {line}: bag {quote(cells[0])} has no instances")
    for text in filter(None, map(str.strip, cells[position].split("\n"))):
        yield Row(line, cells[:position] + _values(path, line, text, width) + cells[position + 1 :])


def _values(path: Path, line: int, text: str, width: int) -> list[str]:
    where = f"{path}, line {line}"
    if text.startswith("{"):
        raise ValueError(f"{where}: sparse ARFF is not read; apply Weka's SparseToNonSparse filter")
    if re.search(r"""['"%\t{]""", text) is None:
        cells = list(map(str.strip, text.split(",")))
    else:
        tokens = map(str.strip, _TOKEN.findall(text))
        cells = [token for token in tokens if token and not token.startswith("%")]
        if not {"'", '"', "{"}.isdisjoint(cells):
            raise ValueError(f"{where}: a quotation mark or a brace is misplaced or not closed")
        if cells and cells[-1].startswith("{") and as_number(cells.pop()[1:-1]) != 1:
            warn(f"{path}: the weights in braces are not used")
    if len(cells) != width:  # To Weka, a space separates values as a comma does.
        cells = [x for cell in cells for x in ([cell] if cell[:1] in ("'", '"') else cell.split())]
    if len(cells) != width:
        raise ValueError(f"{where}: expected {width} values but found {len(cells)}")
    return list(map(_unquote, cells))


def _unquote(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])
