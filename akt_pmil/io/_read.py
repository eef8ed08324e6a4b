"""One entry point for every kind of bag file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG
from typing import TypeAlias

import pandas as pd

from akt_pmil.bags import BagData
from akt_pmil.io.formats._archive import read_npz
from akt_pmil.io.formats._arff import read_arff
from akt_pmil.io.formats._arrays import ARRAY_SUFFIXES, is_own_archive
from akt_pmil.io.formats._folders import FEATURE_SUFFIXES, read_feature_files, walk
from akt_pmil.io.formats._matlab import read_matlab
from akt_pmil.io.formats._svmlight import is_svmlight, read_svmlight
from akt_pmil.io.tables._columns import Column, ColumnOptions, Columns, as_columns
from akt_pmil.io.tables._grouping import Found, drop_numberings, group_rows
from akt_pmil.io.tables._join import join_labels
from akt_pmil.io.tables._names import PHOTO_SUFFIXES
from akt_pmil.io.tables._table import PathLike, format_of, read_head, read_lines
from akt_pmil.io.tables._tabular import PARQUET, WORKBOOKS, c45_companions, read_bag_columns

Source: TypeAlias = PathLike | pd.DataFrame
LabelsFiles: TypeAlias = Source | Sequence[Source] | None

_AS_TABLE = "save it as CSV or Parquet"
_NOT_READ = {
    ".xls .xlsb .ods .numbers": ("this kind of workbook", "save it as .xlsx or CSV UTF-8"),
    ".z .zst .7z .rar .tar .tgz": ("this kind of archive", "unpack it first"),
    ".rda .rdata .rds": ("an R data file", _AS_TABLE),
    ".pkl .pickle .joblib": ("a pickle", f"it could run code; {_AS_TABLE}"),
    ".feather .arrow .json .jsonl .h5ad .loom": ("this kind of table", _AS_TABLE),
    ".sav .dta .sas7bdat .db .sqlite": ("this kind of table", _AS_TABLE),
    ".safetensors": ("a safetensors file", "save it as .npz or .h5"),
    ".svs .ndpi .mrxs": ("a whole slide", "extract its features first"),
    " ".join(PHOTO_SUFFIXES): ("a photo", "give its folder to the commands"),
}


def read_bags(
    source: PathLike | pd.DataFrame,
    *,
    bag_column: str | int | None = None,
    label_column: str | int | Sequence[str | int] | None = None,
    ignore_columns: Sequence[str | int] = (),
    labels: LabelsFiles = None,
    group_column: str | int | None = None,
    fold_column: str | int | None = None,
    keep_columns: Sequence[str | int] = (),
    skip_unlabelled: bool = False,
) -> BagData:
    """Read bags from a file, a folder of feature files, or a data frame.

    A table has one row for each instance, and the rows of a bag need not be adjacent. The bag and
    label columns are found by their names or, without a header, by their values. The other columns
    of numbers are the features, except ids and columns that number the bags or their subjects.

    Parameters
    ----------
    source : str, path or DataFrame
        A table (CSV or TSV, perhaps compressed; Parquet; ``.xlsx``); a folder with an ``.h5``,
        ``.npy``, ``.npz``, ``.pt`` or ``.csv`` file for each bag; a C4.5, ARFF, svmlight or MATLAB
        file; or an ``.npz`` file from :func:`~akt_pmil.io.write_bags`.
    bag_column : str or int, optional
        The name of the column of bag ids, or its position from 0.
    label_column : str, int, sequence of these, or False, optional
        The same for the labels, or for each of several labels. False says that there are none.
    ignore_columns : sequence of str or int, default=()
        Columns that are not features.
    labels : str, path, DataFrame or a list of these, optional
        A table with a row for each bag, which names the bag by its id or its file name. It may
        hold the label, group and fold columns, and their positions then refer to it. Several
        tables, such as one of slides and one of patients, are joined on the id that they share.
    group_column : str, int or False, optional
        The column of patients, scaffolds or sites, whose bags belong in one fold. By default it is
        a column such as ``patient`` or ``case_id``. False says that the bags are independent.
    fold_column : str or int, optional
        The column that gives each bag its fold in a fixed split.
    keep_columns : sequence of str or int, default=()
        Columns that are features although they look like ids or labels. A column of ``labels``,
        such as the patient's age, is appended to each instance of the bag.
    skip_unlabelled : bool, default=False
        Whether to leave out, with a warning, the bags that have no label or an empty file.

    Returns
    -------
    BagData
        The bags in the order of their first rows or of their file names, with ids as written.
        Labels are numbers or booleans if all are written so, text otherwise, and None if there are
        none. Features are float64, but a folder of float32 files stays float32.

    Raises
    ------
    ValueError
        If the input is ambiguous or faulty. The message names the file, and the line or the bag.

    Examples
    --------
    >>> table = pd.DataFrame({"bag": ["a", "b", "a"], "label": [1, 0, 1], "size": [0.5, 2, 3]})
    >>> data = read_bags(table)
    >>> data.ids.tolist(), data.labels.tolist(), data.bags[0].tolist()
    (['a', 'b'], [1, 0], [[0.5], [3.0]])
    >>> slides = pd.DataFrame({"slide": ["b.svs", "a.svs"], "patient": "p1", "grade": [1.5, 3]})
    >>> data = read_bags(table[["bag", "size"]], labels=slides, group_column="patient")
    >>> data.labels.tolist(), data.groups.tolist()
    ([3.0, 1.5], ['p1', 'p1'])
    """
    ignore, keep = as_columns(ignore_columns), as_columns(keep_columns)
    choice = ColumnOptions(bag_column, label_column, ignore, keep, group_column, fold_column)
    return read_file(source, replace(choice, skip_unlabelled=skip_unlabelled), labels)


def files_read(path: Path) -> list[Path]:
    """List every file that reading ``path`` may open, so that no output replaces one."""
    path = path.expanduser()
    if path.is_dir():
        suffixes = {*FEATURE_SUFFIXES, *PHOTO_SUFFIXES, *WORKBOOKS, ".xmp"}
        return [path, *(file for file in walk(path) if format_of(file) in suffixes)]
    if path.suffix.lower() in (".names", ".data", ".test"):
        return [path, *c45_companions(path)]
    return [path]


def read_file(source: Source, choice: ColumnOptions, labels: LabelsFiles = None) -> BagData:
    """Read bags as :func:`read_bags` does."""
    source = _readable(source, may_be_folder=True)
    given = labels if isinstance(labels, Sequence) and not isinstance(labels, str) else [labels]
    tables = [_readable(table) for table in given if table is not None]
    own = choice
    if tables:  # Then the positions of the label, group and fold refer to the labels file.
        own = replace(choice.by_name("label", "group", "fold"), labels_file=True)
    data, table, unasked, load = _find_bags(source, own, [x for x in tables if isinstance(x, Path)])
    found = _columns_found(data, table, choice)
    if not (tables or table or choice.lenient) and (unknown := set(choice.named) - set(found)):
        raise ValueError(
            f"{source} has no columns to name, such as {min(map(repr, unknown))}: give a table of "
            "them as labels (--labels)"
        )
    data = join_labels(data, tables, choice, found, load) if tables else load(data)
    # Bags for a saved model, and sources, have the features that the training bags settled.
    if table and unasked and not (choice.features or choice.lenient):
        data = drop_numberings(data, table, unasked, choice)
    return replace(data, groups=None) if choice.group is False else data


def _readable(source: Source, may_be_folder: bool = False) -> Path | pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    path = Path(source).expanduser()
    if not (S_ISREG(path.stat().st_mode) or (may_be_folder and path.is_dir())):
        raise ValueError(f"{path} is a folder or a stream, not a file")
    for suffixes, (kind, remedy) in _NOT_READ.items():
        if format_of(path) in suffixes.split() and path.is_file():
            raise ValueError(f"{path} is {kind}, which is not read: {remedy}")
    return path


def _find_bags(source: Path | pd.DataFrame, choice: ColumnOptions, labels: list[Path]) -> Found:
    """Give the source to the reader of its format."""
    if isinstance(source, pd.DataFrame):
        return group_rows(Columns.from_frame(source, "the data frame"), choice)
    if source.suffix.lower() == ".npz" and is_own_archive(source):
        return Found(read_npz(source))
    if source.is_dir() or source.suffix.lower() in ARRAY_SUFFIXES:
        return read_feature_files(source, choice, labels)
    path = c45_companions(source)[1] if source.suffix.lower() == ".names" else source
    suffix = format_of(path)
    if suffix != path.suffix.lower() and suffix in (".mat", *ARRAY_SUFFIXES, *PARQUET, *WORKBOOKS):
        raise ValueError(f"{path} is compressed, and only text is read so: unpack it first")
    if suffix == ".mat":
        return group_rows(read_matlab(path), choice)
    head = [] if suffix in (*PARQUET, *WORKBOOKS) else read_head(read_lines(path))
    if suffix == ".arff" or any(line.lower().split()[:1] == ["@relation"] for line in head):
        return group_rows(*read_arff(path, choice))
    if is_svmlight(head):
        return group_rows(read_svmlight(path), choice)
    return group_rows(*read_bag_columns(path, choice))


def _columns_found(data: BagData, table: Columns | None, choice: ColumnOptions) -> list[Column]:
    """Return the named columns that the bags' own file has."""
    if table:
        named = [x for x in (*choice.named, *choice.features) if isinstance(x, str)]
        return [*filter(table.locate, named), *(x for x in choice.kept if not isinstance(x, str))]
    stored = (choice.group, data.groups), (choice.fold, data.folds)
    found = [column for column, values in stored if column is not None and values is not None]
    return found + [x for x in choice.kept if x in (data.feature_names or ())]
