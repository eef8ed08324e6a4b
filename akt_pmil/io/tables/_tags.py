"""Tags of photos, from a table or from the folders that hold the photos."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from io import StringIO, TextIOWrapper
from itertools import product
from os.path import commonprefix
from pathlib import Path, PurePosixPath

from akt_pmil._tags import MIN_PHOTOS, split_tags
from akt_pmil.io.tables import _table
from akt_pmil.io.tables._names import drop_split_folders
from akt_pmil.io.tables._table import PathLike, listing, name_key

# In order of preference, for a table that has several.
_FILE_COLUMNS = (
    r"sourcefile|(file|image|photo|relative)?path",
    r"(image|photo)?file(name)?s?",
    r"(image|img|photo|picture)(name|id)?s?",
    r"name|id",
)
_TAG_COLUMNS = (
    r"(image|photo|user)?(tag|keyword)(s|name|list)?\d*",
    r"(label|subject)(s|name)?\d*",
)
_FILE_THEN_TAGS = re.compile(r"(.+?\.[A-Za-z]{3,4})([,;|])(.*)", re.DOTALL)
_SINGULAR_COLUMN = re.compile(r".*(tag|keyword|label)(name)?\d*")
_FORMULA_GUARD = re.compile(r"(^|[;\t\n])'(?=\s*[=+\-@])")  # the apostrophe that we write
_ABSENT = re.compile(r"0(\.0*)?")
_YES_OR_NO = {"0", "1", "-1", "0.0", "1.0", "true", "false", "yes", "no"}


@dataclass
class TagTable:
    """A table, and where each photo's tags are in it.

    ``lines`` are the file's, exactly as they were saved. ``rows`` has the cells of each row below
    the header, by the position of its first line. ``places`` holds that position and the column
    of each photo's cells of tags. ``problems`` has a sentence for each row that names no single
    photo, and for each ignored column of tags.
    """

    lines: list[str]
    header: list[str]
    rows: dict[int, list[str]]
    places: list[list[tuple[int, int]]]
    file_column: int = 0
    tag_columns: Sequence[int] = (1,)
    separator: str = ","
    problems: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.header) or 2

    def tags(self, at_spaces: bool = False) -> list[list[str]]:
        cells = ((self.rows[row][column] for row, column in own) for own in self.places)
        return [split_tags(own, at_spaces) for own in cells]

    def has_spaced_lists(self, tags: list[list[str]]) -> bool:
        """Tell "sky sea sand" from "golden retriever": names recur, and lists seldom do."""
        keys = map(name_key, self.header)
        if max(map(len, tags)) > 1 or any(map(_SINGULAR_COLUMN.fullmatch, keys)):
            return False
        counts = Counter(own[0] for own in tags if own and " " in own[0]).values()
        return 4 * sum(count for count in counts if count < MIN_PHOTOS) > sum(counts)


def make_tag_table(names: Sequence[str], tags: list[list[str]]) -> TagTable:
    """Put tags that came from no table into one."""
    # Where no photo has a list, the singular says that spaces do not separate tags.
    is_singular = max(map(len, tags)) == 1 and any(" " in own[0] for own in tags if own)
    header = ["file", "tag" if is_singular else "tags"]
    rows = [[table_name(name), ", ".join(own)] for name, own in zip(names, tags, strict=True)]
    lines = []
    for cells in header, *rows:
        _table.print_csv(line := StringIO(), cells, [])
        lines.append(line.getvalue())
    lines[0] = "\ufeff" + lines[0]  # Without the byte order mark, Excel would garble accents.
    places = [[(row + 1, 1)] for row in range(len(rows))]
    return TagTable(lines, header, dict(enumerate(rows, 1)), places)


def read_tag_table(path: PathLike, folder: Path, names: Sequence[str]) -> TagTable:
    """Read the tags of the photos that have these names inside the folder."""
    source = _table.read_table(
        path, lambda keys: bool(_columns(keys, _FILE_COLUMNS) and _columns(keys, _TAG_COLUMNS))
    )
    table = TagTable([], [], {}, [[] for _ in names], separator=source.separator)
    header = [name_key(cell) for cell in source.header.cells] if source.header else []
    if source.header:
        line, table.header = source.header
        table.file_column = _columns(header, _FILE_COLUMNS)[0]
        table.tag_columns = _columns(header, _TAG_COLUMNS)
        if (others := _columns(header, _TAG_COLUMNS[1:])) and others != table.tag_columns:
            ignored, used = listing([table.header[i] for i in others]), table.tag_columns[0]
            reason = f"since the tags are in {table.header[used]!r}"
            table.problems.append(f"line {line}: the column {ignored} is ignored, {reason}")
    finder = _PhotoFinder(folder, names)
    for line, cells in source.rows:
        # With no header, the mark between tags can pass for the one between columns.
        if not header and (joined := _FILE_THEN_TAGS.fullmatch(cells[0])):
            cells = [joined[1], source.separator.join([joined[3], *cells[1:]])]
            table.separator = joined[2]
        if header and len(cells) > len(header) and len(header) - 1 not in table.tag_columns:
            raise ValueError(
                f"{path}, line {line}: the row has {len(cells)} cells and the header "
                f"{len(header)}; put quotation marks around a list of tags"
            )
        cells = table.rows[line - 1] = cells + [""] * (table.width - len(cells))
        columns = [*table.tag_columns, *range(table.width, len(cells))]
        for column in columns:
            cells[column] = _FORMULA_GUARD.sub(r"\1", cells[column])
        name = cells[table.file_column]
        if len(found := finder.find(name)) == 1:
            table.places[found[0]] += [(line - 1, column) for column in columns]
        elif found:
            problem = f"{name} could be {len(found)} photos; give its path"
            table.problems.append(f"line {line}: {problem}")
        elif not header and _columns([name_key(name)], _FILE_COLUMNS):
            if len(cells) > 2:
                raise ValueError(
                    f"{path}, line {line}: no column is called tags; name the one that lists them "
                    "(a column of 0 and 1 for each tag cannot be read)"
                )
            table.problems.append(f"line {line}: no column is called tags, so the second is taken")
        elif [*map(name_key, cells)] != header:  # Joined tables repeat their header.
            table.problems.append(f"line {line}: {name or 'an empty name'} is not among the photos")
    _check_layout(table, path)
    if Path(path).is_file():  # A pipe cannot be read twice.
        with TextIOWrapper(_table.open_bytes(path), "utf-8", newline="") as file:
            table.lines = file.readlines()
    return table


def _check_layout(table: TagTable, path: PathLike) -> None:
    """Refuse a table that holds no tags, or that would pass absent tags off as present."""
    places = [place for own in table.places for place in own]
    filled = [cell for row, column in places if (cell := table.rows[row][column])]
    if not filled:
        example = f" ({table.problems[0]})" if table.problems else ""
        raise ValueError(
            f"{path} tags none of the photos{example}: it needs the columns file and tags, with "
            "files named as they are inside the photo folder"
        )
    for column in _columns([*map(name_key, table.header)], ["confidence"]):
        if any(_ABSENT.fullmatch(row[column]) for row in table.rows.values()):
            raise ValueError(
                f"{path} is laid out as Open Images is, where a confidence of 0 means that the "
                "photo does not show the tag: delete those rows"
            )
    has_titles = len(table.tag_columns) > 1 if table.header else min(places)[0] > min(table.rows)
    if has_titles and 2 * sum(cell.lower() in _YES_OR_NO for cell in filled) > len(filled):
        raise ValueError(
            f"{path} seems to have a column of 0 and 1 for each tag: give the columns file and "
            "tags instead, with the names of each photo's tags"
        )


def folder_tags(names: Sequence[str]) -> list[list[str]]:
    """Tag each photo with its outermost folder, apart from train, test and any that hold all."""
    folders = drop_split_folders([name.split("/")[:-1] for name in names])
    depth = len(commonprefix(folders))  # noqa: RUF071  # Of lists, so folder by folder.
    # A folder names one class, so marks that would separate tags become spaces.
    tags = [" ".join(split_tags(own[depth : depth + 1])) for own in folders]
    return [[tag] if tag else [] for tag in tags]


def table_name(name: str) -> str:
    """Write a photo's name so that a table gives it back, and a spreadsheet does not run it."""
    return _table._inert(f"./{name}" if name[0].isspace() or name[0] in "'#%" else name)


def _columns(keys: list[str], patterns: Sequence[str]) -> list[int]:
    for pattern in patterns:
        if found := [column for column, key in enumerate(keys) if re.fullmatch(pattern, key)]:
            return found
    return []


class _PhotoFinder:
    """Finds the photos that a table's row may mean, from the exact path down to a bare name."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.names = names
        self.root = _parts(folder.resolve().as_posix())[-1].casefold()
        self.exact = {table_name(name): index for index, name in enumerate(names)}

    # Most tables give exact names, and never need the three that follow.
    @cached_property
    def paths(self) -> list[tuple[str, ...]]:
        return [_parts(name) for name in self.names]

    @cached_property
    def subfolders(self) -> set[str]:
        return {part.casefold() for parts in self.paths for part in parts[:-1]}

    @cached_property
    def by_ending(self) -> dict[tuple[str, ...], list[int]]:
        photos = defaultdict(list)
        for index, parts in enumerate(self.paths):
            *folders, name = (part.casefold() for part in parts)
            for start, last in product(range(len(parts)), {name, PurePosixPath(name).stem}):
                photos[*folders[start:], last].append(index)
        return photos

    def find(self, name: str) -> list[int]:
        if name in self.exact:
            return [self.exact[name]]
        # An apostrophe may have been put before a name to keep it from being a formula.
        return self._search(name) or self._search(re.sub(r"(^|[;\t\n])'", r"\1", name))

    def _search(self, name: str) -> list[int]:
        parts = _parts(name)
        folded = tuple(part.casefold() for part in parts)
        for start in range(len(parts)):
            found = self.by_ending.get(folded[start:], [])
            whole = [index for index in found if len(self.paths[index]) == len(parts) - start]
            # Folders may come before a photo's whole path, unless they lead inside the collection.
            if start and folded[start - 1] != self.root:
                found = whole = [] if folded[start - 1] in self.subfolders else whole
            exact = [index for index in whole if self.paths[index] == parts[start:]]
            if found:
                return exact or whole or found
        return []


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).parts
