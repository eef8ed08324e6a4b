"""A folder with one feature file for each bag."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from akt_pmil._system import check_fits
from akt_pmil.bags import Array, BagData
from akt_pmil.io.formats import _arrays
from akt_pmil.io.formats._arrays import ARRAY_SUFFIXES, HOW_TO_SEPARATE
from akt_pmil.io.tables._columns import ColumnOptions, Columns
from akt_pmil.io.tables._grouping import Found, group_rows
from akt_pmil.io.tables._labels import HOW_TO_SKIP, read_labels, report_skipped
from akt_pmil.io.tables._matching import BagFinder, feature_order
from akt_pmil.io.tables._names import BAG_NAMES, PHOTO_SUFFIXES, drop_split_folders, tier_of
from akt_pmil.io.tables._table import EmptyFileError, format_of, listing, quote, stem_of, warn
from akt_pmil.io.tables._tabular import read_instance_columns, take_numeric_header

FEATURE_SUFFIXES = (*ARRAY_SUFFIXES, ".csv", ".tsv")  # in order of preference
_CHOOSE = "choose one, and give its folder"
_HIDDEN = (".", "__MACOSX", "@eaDir", "~$")
# CLAM and TRIDENT sort their files into these subfolders, which are not classes.
_CONTAINER = re.compile(r"(h5|pt)_files|(slide_)?features(_.+)?|[\d.]+x_\d+px(_.+)?")
_MAGNIFICATION = re.compile(r"[\d.]+x(_.+)?|x\d+|\d+px|(mag|level)_?\d+x?", re.IGNORECASE)
# torchmil keeps these subfolders beside features/, with a file for each bag in each.
_NOT_FEATURES = re.compile(r"((patch|inst|instance)_)?labels|coords")

_Place = tuple[str, ...]  # the subfolders of a bag's file, and its name


def walk(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Yield the files in a folder and its subfolders, except hidden ones, following links."""
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}
        visible = (name for name in folders if not name.startswith(_HIDDEN))
        folders[:] = [name for name in visible if (here / name).resolve() not in above]
        paths = (here / name for name in files if not name.startswith(_HIDDEN))
        # Keep broken links, so that a missing bag is reported. Skip pipes, which never end.
        yield from (path for path in paths if path.is_file() or not path.exists())


def _raise(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise error


def is_feature_folder(path: Path) -> bool:
    """Tell a folder of feature files from a folder of photos, or from a file."""
    files = list(walk(path)) if path.is_dir() else []
    photos = [file.stem for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
    features = [file for file in files if format_of(file) in FEATURE_SUFFIXES]
    slides = {file.stem for file in features if format_of(file) in (".h5", ".pt")}
    # A folder of photos may hold a table or two. One of slides may hold a thumbnail of each.
    return len(features) > len(photos) or not slides.isdisjoint(photos)


def read_feature_files(source: Path, choice: ColumnOptions, labels: Sequence[Path]) -> Found:
    """Read a folder of tables, or list the bags of a folder of arrays or of one such file."""
    paths = _find_files(source, labels) if source.is_dir() else [source]
    tables, empty = _read_tables(paths, choice)
    paths = [path for path in paths if path in tables or format_of(path) in ARRAY_SUFFIXES]
    _skip_empty(source, empty, len(paths) + len(empty), choice)
    if not paths:
        raise ValueError(
            f"{source} has no feature files ({', '.join(FEATURE_SUFFIXES)}); for photos, "
            "`akt-pmil features` makes a bag file"
        )
    places = _one_file_each(paths, source if source.is_dir() else source.parent)
    stems = [place[-1] for place in places]
    ids = stems if len(set(stems)) == len(stems) else [*map("/".join, places)]
    classes = _folder_labels(source, list(places), choice.labels_file)
    tables = {path: tables[path] for path in places.values() if path in tables}
    if len(tables) == len(ids):
        found = group_rows(_stack(source, tables, ids), replace(choice, bag=None))
        has_labels = found.data.labels is not None
        return found if has_labels else found._replace(data=replace(found.data, labels=classes))
    if tables:
        names = listing([path.name for path in tables])
        raise ValueError(f"{source} holds both arrays and tables, {names}: {HOW_TO_SEPARATE}")
    path_of = dict(zip(ids, places.values(), strict=True))

    def load(data: BagData) -> BagData:
        paths = [path_of[name] for name in data.ids]
        bags, coords, empty = _arrays.read_arrays(paths)
        _skip_empty(source, empty, len(paths), choice)
        data = data[np.array([path not in empty for path in paths])]
        any_coords = any(own is not None for own in coords)
        return replace(data, bags=list(bags), coords=coords if any_coords else None)

    return Found(BagData([np.empty((0, 0))] * len(ids), classes, np.array(ids)), load=load)


def _skip_empty(source: Path, empty: list[Path], n_files: int, choice: ColumnOptions) -> None:
    names = [path.name for path in empty]
    if empty and not choice.skip_unlabelled:
        others = f", nor do {listing(names[1:])}" if names[1:] else ""
        raise ValueError(f"{empty[0]} holds no instances{others}; {HOW_TO_SKIP}")
    report_skipped(str(source), names, n_files, "no instances")


def _find_files(folder: Path, labels: Sequence[Path]) -> list[Path]:
    paths = sorted(path for path in walk(folder, _raise) if format_of(path) in FEATURE_SUFFIXES)
    paths = [path for path in paths if not any(map(path.samefile, labels))]
    if own := {x for x in paths if format_of(x) == ".npz" and _arrays.is_own_archive(x)}:
        names = listing(sorted(path.name for path in own))
        warn(f"{folder}: skipped akt-pmil's own bag files and models: {names}")
    paths = [path for path in paths if path not in own]
    # Bare coordinates are no bags: CLAM and TRIDENT keep them in patches/, Slideflow in an index.
    outside = [path for path in paths if (path.parent.name, path.suffix) != ("patches", ".h5")]
    return [path for path in outside if not path.name.endswith(_arrays.INDEX_SUFFIX)] or paths


def _read_tables(
    paths: list[Path], choice: ColumnOptions
) -> tuple[dict[Path, Columns], list[Path]]:
    """Return the tables that hold a bag, and the empty files. Pass over tables that list bags."""
    candidates = [path for path in paths if format_of(path) not in ARRAY_SUFFIXES]
    finder = BagFinder(sorted({_text(stem_of(path)) for path in paths}))
    mostly_arrays = 2 * len(candidates) < len(paths)
    tables, empty, n_values = {}, [], 0
    for path in candidates:
        try:
            table = read_instance_columns(path, choice)
            lists_bags = _lists_bags(table, finder)
            if all(map(table.holds_text, range(table.width))) and not lists_bags:
                raise ValueError(f"{path} has no column of numbers to use as a feature")
        except ValueError as error:
            if mostly_arrays:
                warn(f"skipped a file: {error}")
            elif isinstance(error, EmptyFileError):
                empty.append(path)
            else:
                raise
            continue
        if not lists_bags:
            tables[path] = table
            n_values += table.width * len(table.lines)
            check_fits(4 * n_values, f"Reading {path.parent}", "Save the bags as .npy or .h5.")
        elif not choice.labels_file:
            advice = "if it has their labels, give it as labels (--labels)"
            warn(f"skipped {path}, which lists bags; {advice}")
    return tables, empty


def _lists_bags(table: Columns, finder: BagFinder) -> bool:
    for column in range(min(table.width, 20)):
        named = table.names and tier_of(table.keys[column], BAG_NAMES[:2]) is not None
        if named or table.holds_text(column):
            texts = [table.name(column), *table.distinct(column)[1]]
            if len(set(finder.find(texts)) - {-1}) > 1:
                return True
    return False


def _text(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _one_file_each(paths: list[Path], folder: Path) -> dict[_Place, Path]:
    """Return each bag's file, by its subfolders and name, in the order of those."""
    places: dict[_Place, Path] = {}
    copies = []
    for path in sorted(paths, key=lambda path: FEATURE_SUFFIXES.index(format_of(path))):
        parents = [x for x in path.relative_to(folder).parts[:-1] if not _CONTAINER.fullmatch(x)]
        place = tuple(map(_text, [*parents, stem_of(path)]))
        if (chosen := places.setdefault(place, path)) == path:
            continue
        if format_of(chosen) == format_of(path):
            raise ValueError(f"{chosen} and {path} are both bag {quote(place[-1])}: {_CHOOSE}")
        if path.parent.name != "pt_files":
            copies.append(path.name)
    if copies:
        warn(f"{folder}: skipped second files of the same bags: {listing(copies)}")
    beside = {name for place in places for name in place[:-1] if _NOT_FEATURES.fullmatch(name)}
    if beside and len({place[:-1] for place in places}) > 1:
        fault = f"the files in {listing(sorted(beside))} do not look like features"
        raise ValueError(f"{folder}: {fault}; {HOW_TO_SEPARATE}")
    return dict(sorted(places.items()))


def _folder_labels(folder: Path, places: list[_Place], has_labels_file: bool) -> Array | None:
    """Return the name of each bag's subfolder, at the first level that has several."""
    parents = drop_split_folders([place[:-1] for place in places])
    stems = [place[-1] for place in places]
    for level in zip(*parents, strict=False):
        if len(set(level)) > 1:
            _check_not_copies(folder, level, stems)
            names = np.array(level, object)
            table = Columns(str(folder), ["subfolder"], [names], np.arange(len(names)) + 1, "file")
            labels = read_labels(table, 0, np.arange(len(stems)), stems)
            return None if labels is None else labels[table.distinct(0)[0]]
    depths = Counter(map(len, parents))
    if len(depths) > 1 and not has_labels_file:
        loose = [stem for stem, own in zip(stems, parents, strict=True) if len(own) == min(depths)]
        warn(f"{folder}: subfolders are not classes, as {listing(loose)} lies outside")
    return None


def _check_not_copies(folder: Path, classes: Sequence[str], stems: list[str]) -> None:
    """Catch subfolders that hold the same bags, processed in several ways."""
    n_folders = Counter(stem for _, stem in set(zip(classes, stems, strict=True)))
    titles = listing(sorted(set(classes)))
    message = f"{folder}: the subfolders {titles} hold files of the same names"
    if max(n_folders.values()) > 1 and all(map(_MAGNIFICATION.fullmatch, classes)):
        raise ValueError(f"{message}, at several magnifications: {_CHOOSE}")
    if min(n_folders.values()) > 1:
        warn(f"{message}, and are read as classes; if these are the same bags, {_CHOOSE}")


def _stack(folder: Path, tables: dict[Path, Columns], ids: Sequence[str]) -> Columns:
    """Join the files into one long table, whose last column is the bag."""
    paths, parts = list(tables), take_numeric_header(folder, list(tables.values()))
    _arrays.check_widths({path: table.width for path, table in tables.items()}, "columns")
    names = Counter(part.names and tuple(part.names) for part in parts).most_common(1)[0][0]
    values = []
    for path, part in zip(paths, parts, strict=True):
        order = feature_order(path, part.names, names, "the other files")
        values.append(part.values if order is None else [part.values[i] for i in order])
    sizes = [len(part.lines) for part in parts]
    columns = [np.concatenate(column) for column in zip(*values, strict=True)]
    columns.append(np.repeat(np.array(ids, object), sizes))
    lines, files = np.concatenate([part.lines for part in parts]), np.repeat(np.array(paths), sizes)
    return Columns(str(folder), [*names, "bag"] if names else None, columns, lines, files=files)
