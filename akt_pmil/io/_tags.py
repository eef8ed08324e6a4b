"""Tags of photos, from a table or from the keywords that the photos carry."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import ExifTags, IptcImagePlugin

from akt_pmil.features._photo import open_photo
from akt_pmil.io._table import PathLike, name_key, read_table
from akt_pmil.retrieval._tag_key import tag_key

# In order of preference, for a table that has several.
_FILE_COLUMNS = (
    r"sourcefile|(file|image|photo|relative)?path",
    r"(image|photo)?file(name)?s?",
    r"(image|img|photo|picture)(name|id)?s?",
    r"name|id",
)
_TAG_COLUMNS = (r"(image|photo|user)?(tag|keyword)(s|name|list)?\d*", r"(label|subject)s?\d*")
_BETWEEN_TAGS = re.compile(r"[,;|\t\n，、]|(?:^|\s)#")
_FILE_THEN_TAGS = re.compile(r"(.+?\.[A-Za-z]{3,4})[,;|](.*)", re.DOTALL)
_IPTC_KEYWORDS = (2, 25)


def split_tags(texts: Iterable[str]) -> list[str]:
    """Cut lists of tags apart, keeping the order and the first spelling of each tag."""
    tags: dict[str, str] = {}
    for text in texts:
        for part in _BETWEEN_TAGS.split(text):
            tag = " ".join(part.split()).strip("[]'\" ")
            if key := tag_key(tag):
                tags.setdefault(key, tag)
    return list(tags.values())


def read_tag_table(
    path: PathLike, folder: Path, photos: Sequence[Path]
) -> tuple[list[list[str]], list[str]]:
    """Return the tags of each photo, and a sentence for each row that names no single photo."""
    finder = _PhotoFinder(folder, photos)
    cells: list[list[str]] = [[] for _ in photos]
    problems = []
    for line, name, tags in _tag_rows(path):
        found = finder.find(name)
        if len(found) == 1:
            cells[found[0]] += tags
        elif found:
            problems.append(f"line {line}: {name} could be {len(found)} photos; give its path")
        else:
            problems.append(f"line {line}: {name or 'an empty name'} is not among the photos")
    if not any(cells):
        example = f" ({problems[0]})" if problems else ""
        raise ValueError(
            f"{path} tags none of the photos{example}: it needs the columns file and tags, with "
            "files named as they are inside the photo folder"
        )
    return [split_tags(own) for own in cells], problems


def _columns(keys: list[str], patterns: Sequence[str]) -> list[int]:
    for pattern in patterns:
        if found := [column for column, key in enumerate(keys) if re.fullmatch(pattern, key)]:
            return found
    return []


def _tag_rows(path: PathLike) -> Iterator[tuple[int, str, list[str]]]:
    table = read_table(
        path, lambda keys: bool(_columns(keys, _FILE_COLUMNS) and _columns(keys, _TAG_COLUMNS))
    )
    if table.header is None:
        for line, (name, *tags) in table.rows:
            # With no header, the mark between tags can pass for the one between columns.
            if joined := _FILE_THEN_TAGS.fullmatch(name):
                name, tags = joined[1], [joined[2], *tags]
            yield line, name, tags
        return
    keys = [name_key(cell) for cell in table.header.cells]
    file_column, tag_columns = _columns(keys, _FILE_COLUMNS)[0], _columns(keys, _TAG_COLUMNS)
    for line, cells in table.rows:
        if len(cells) > len(keys) and len(keys) - 1 not in tag_columns:
            raise ValueError(
                f"{path}, line {line}: the row has {len(cells)} cells and the header "
                f"{len(keys)}; put quotation marks around a list of tags"
            )
        if [name_key(cell) for cell in cells] != keys:  # Joined tables repeat their header.
            padded = cells + [""] * len(keys)
            tags = [padded[column] for column in tag_columns] + cells[len(keys) :]
            yield line, padded[file_column], [tag for tag in tags if tag]


class _PhotoFinder:
    """Finds the photos that a table's row may mean, from the exact path down to a bare name."""

    def __init__(self, folder: Path, photos: Sequence[Path]) -> None:
        self.paths = [_parts(photo.relative_to(folder).as_posix()) for photo in photos]
        self.subfolders = {part.casefold() for parts in self.paths for part in parts[:-1]}
        self.by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, parts in enumerate(self.paths):
            *folders, name = (part.casefold() for part in parts)
            for start, last in product(range(len(parts)), {name, PurePosixPath(name).stem}):
                self.by_ending[*folders[start:], last].append(index)
        self.root = _parts(folder.resolve().as_posix())[-1].casefold()

    def find(self, name: str) -> list[int]:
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


def read_keywords(photo: Path) -> list[str]:
    """Return a photo's XMP keywords, or else its IPTC ones, or else those that Windows writes."""
    with open_photo(photo) as image:
        if subjects := list(_xmp_subjects(image.getxmp())):
            return split_tags(subjects)
        if iptc := (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS):
            words = iptc if isinstance(iptc, list) else [iptc]
            return split_tags(word.decode(errors="replace") for word in words if word)
        if image.format == "PNG" and "exif" not in image.info:
            return []  # To look further, Pillow would decode the whole picture.
        windows = bytes(image.getexif().get(ExifTags.Base.XPKeywords, b""))
        return split_tags([windows.decode("utf-16-le", errors="replace").rstrip("\0")])


def _xmp_subjects(node: Any, is_subject: bool = False) -> Iterator[str]:
    if isinstance(node, dict):
        for name, child in node.items():
            if name != "lang":
                yield from _xmp_subjects(child, is_subject or name == "subject")
    elif isinstance(node, list):
        for child in node:
            yield from _xmp_subjects(child, is_subject)
    elif is_subject and node:
        yield node
