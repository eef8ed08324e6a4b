"""The tags file with a place for each suggestion, from which the gallery makes its download.

The file is a list of pieces. Lines that no suggestion touches are their text. Any other row is a
dict: its text as ``typed``, which a new row lacks, and its ``cells``, with the line ends that come
``before`` and ``after`` them.

A cell that no suggestion touches is its text too. Any other is a dict: its ``items`` are the tags,
each with the ``mark`` before it and the number of the ``suggestion`` that removes or adds it, if
any. They stand between an ``opening`` and a ``closing``. ``drops`` says what to leave out if no
tag remains: the "row", the "cell" or nothing.
"""

import csv
from collections.abc import Sequence
from typing import Any

from akt_pmil._tags import TagList, cut_list, split_tags, tag_key
from akt_pmil.cli.photos._collection import Pair
from akt_pmil.io import TagTable, table_name

_STYLE_SAMPLE = 2000  # photos whose cells show how the table writes its lists


class CorrectedFile:
    """Marks each tag to remove, and adds each missing one in the way that the table writes tags."""

    def __init__(self, table: TagTable, names: Sequence[str], at_spaces: bool) -> None:
        self.table, self.names, self.at_spaces = table, names, at_spaces
        # The first piece is the byte order mark, if any. The others start as the lines.
        first = table.lines[0].removeprefix("\ufeff")
        self.pieces: list[Any] = [table.lines[0].removesuffix(first), first, *table.lines[1:]]
        sample = [own for own in table.places if own][:_STYLE_SAMPLE]
        lists = (self._list(*place) for own in sample for place in own)
        self.usual = max(lists, key=lambda cut: len(cut.items))
        self.empty = cut_list("[]" if self.usual.opening else "")
        # Without lists, a photo's further tags go in further cells, or in further rows.
        self.spread = None
        if not self.usual.marks and not self.usual.opening:
            if any(column >= table.width for own in sample for _, column in own):
                self.spread = "cell"
            elif len(table.tag_columns) == 1 and max(map(len, sample)) > 1:
                self.spread = "row"

    def suggest(self, number: int, pair: Pair) -> None:
        places = self.table.places[pair.photo]
        if pair.tagged:
            for place in places:
                for position, tag in enumerate(self._list(*place).tags):
                    if tag_key(tag) == tag_key(pair.tag):
                        self._cell(*place)["items"][position]["suggestion"] = number
        elif places and self.spread == "cell":
            self._row(places[-1][0]).append(self._new_cell(pair.tag, number, "cell"))
        elif not places or self.spread or not self._extend_list(places, pair.tag, number):
            self._add_row(pair, number)  # This is safe in any table: a photo may have several.

    def _list(self, row: int, column: int) -> TagList:
        return cut_list(self.table.rows[row][column], self.at_spaces)

    def _row(self, row: int) -> list[Any]:
        """Make a row editable, and return its cells."""
        start, cells = row + 1, self.table.rows[row]
        if isinstance(self.pieces[start], str):
            # A quoted cell may span several lines.
            lines = (self.pieces[index] for index in range(start, len(self.pieces)))
            reader = csv.reader(lines, delimiter=self.table.separator, skipinitialspace=True)
            as_typed = next(reader)[: len(cells)]
            own = slice(start, start + reader.line_num)
            text = "".join(self.pieces[own])
            # Other tables have one cell of tags, which may hold the separator without quotes.
            has_columns = self.table.header or self.spread == "cell"
            cells = as_typed + cells[len(as_typed) :] if has_columns else list(cells)
            piece = {"typed": text, "before": "", "cells": cells, "after": _line_end(text)}
            self.pieces[own] = [piece, *[""] * (reader.line_num - 1)]
        return self.pieces[start]["cells"]

    def _cell(self, row: int, column: int) -> dict[str, Any]:
        """Make a cell editable, and return it."""
        cells = self._row(row)
        if isinstance(cells[column], str):
            cut = self._list(row, column)
            drops = self.spread if cut.items and column >= self.table.tag_columns[-1] else None
            cell = _list_cell(cut if cut.items or cut.opening else self.empty)
            cells[column] = cell | {"typed": cells[column], "drops": drops}
        return cells[column]

    def _extend_list(self, places: list[tuple[int, int]], tag: str, number: int) -> bool:
        """Add the tag to an empty cell or else to the last, unless it would be misread there."""
        place = min(places[::-1], key=lambda place: bool(self.table.rows[place[0]][place[1]]))
        cut = self._list(*place)
        shows_style = cut.marks or (cut.opening and cut.items)
        item, cell = _new_item(tag, number, cut if shows_style else self.usual), self._cell(*place)
        inner = "".join(map(str.__add__, ["", *cut.marks], cut.items))
        text = cell["opening"] + inner + item["mark"] * bool(inner) + item["text"] + cell["closing"]
        expected = dict.fromkeys(filter(None, map(tag_key, [*cut.tags, tag])))
        if reads_back := [*map(tag_key, split_tags([text], self.at_spaces))] == [*expected]:
            cell["items"].append(item)
        return reads_back

    def _add_row(self, pair: Pair, number: int) -> None:
        table, places = self.table, self.table.places[pair.photo]
        cells: list[Any] = [""] * table.width
        as_typed = table.rows[places[0][0]][table.file_column] if places else None
        cells[table.file_column] = as_typed or table_name(self.names[pair.photo])
        cells[table.tag_columns[0]] = self._new_cell(pair.tag, number, "row")
        end = _line_end(table.lines[0]) or "\n"
        before, after = ("", end) if _line_end(table.lines[-1]) else (end, "")
        self.pieces.append({"typed": "", "before": before, "cells": cells, "after": after})

    def _new_cell(self, tag: str, number: int, drops: str) -> dict[str, Any]:
        items = [_new_item(tag, number, self.usual)]
        return _list_cell(self.empty) | {"items": items, "drops": drops}


def _list_cell(cut: TagList) -> dict[str, Any]:
    pairs = zip(["", *cut.marks], cut.items, strict=False)
    items = [{"mark": mark, "text": text, "suggestion": None} for mark, text in pairs]
    return {"opening": cut.opening, "items": items, "closing": cut.closing}


def _new_item(tag: str, number: int, style: TagList) -> dict[str, Any]:
    return {"mark": [*style.marks, ", "][0], "text": style.write(tag), "suggestion": number}


def _line_end(text: str) -> str:
    return text[len(text.rstrip("\r\n")) :]
