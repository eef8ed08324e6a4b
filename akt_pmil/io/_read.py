"""One entry point for every kind of bag file."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from akt_pmil.bags import BagData
from akt_pmil.io._arff import read_arff
from akt_pmil.io._columns import Columns
from akt_pmil.io._delimited import read_delimited
from akt_pmil.io._grouping import group_rows
from akt_pmil.io._matlab import read_matlab
from akt_pmil.io._npz import read_npz
from akt_pmil.io._roles import ColumnOptions
from akt_pmil.io._svmlight import is_svmlight, read_svmlight
from akt_pmil.io._table import HEAD_ROWS, PathLike, read_lines

_NOT_READ = {
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "is a workbook: save the sheet as CSV UTF-8"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".xz", ".z"), "is compressed: unpack it first"),
}


def read_bags(
    source: PathLike | pd.DataFrame,
    *,
    bag_column: str | int | None = None,
    label_column: str | int | None = None,
    ignore_columns: Sequence[str | int] = (),
) -> BagData:
    """Read bags from a file or a data frame.

    A table has one row for each instance, and the rows of a bag need not be adjacent. The bag and
    label columns are found by their names or, without a header, by their values. The other columns
    of numbers are the features.

    Parameters
    ----------
    source : str, path or DataFrame
        A delimited table (CSV, TSV), a C4.5 ``.data`` file, a relational or flat ARFF file, an
        ``instance:bag:label`` svmlight file, a MATLAB ``.mat`` file, or an ``.npz`` file from
        :func:`~akt_pmil.io.write_bags`.
    bag_column : str or int, optional
        The name of the column of bag ids, or its position from 0.
    label_column : str, int or False, optional
        The same for the labels. False says that the table has none.
    ignore_columns : sequence of str or int, default=()
        Columns that are not features.

    Returns
    -------
    BagData
        The bags in the order of their first rows, with ids as written. Labels are numbers or
        booleans if all are written so, text otherwise, and None if there are none.

    Raises
    ------
    ValueError
        If the file is ambiguous or faulty. The message names the line or the bag.

    Examples
    --------
    >>> table = pd.DataFrame({"bag": ["a", "b", "a"], "label": [1, 0, 1], "size": [0.5, 2, 3]})
    >>> data = read_bags(table)
    >>> data.ids.tolist(), data.labels.tolist(), data.bags[0].tolist()
    (['a', 'b'], [1, 0], [[0.5], [3.0]])
    """
    ignore = [ignore_columns] if isinstance(ignore_columns, str | int) else ignore_columns
    choice = ColumnOptions(bag_column, label_column, tuple(ignore))
    if isinstance(source, pd.DataFrame):
        return group_rows(Columns.from_frame(source), choice)
    return read_file(Path(source), choice)


def files_read(path: Path, labels: Path | None = None) -> list[Path]:
    """List every file that reading ``path`` may open, so that no output replaces one."""
    found = [path, *filter(None, [labels])]
    if path.is_dir():
        return found + [file for file in path.rglob("*") if file.is_file()]
    if path.suffix.lower() in (".names", ".data"):
        found += [path.with_suffix(".names"), path.with_suffix(".data")]
    return found


def read_file(path: Path, choice: ColumnOptions, labels: Path | None = None) -> BagData:
    suffix = path.suffix.lower()
    if suffix in _NOT_READ and path.exists():
        raise ValueError(f"{path} {_NOT_READ[suffix]}")
    if suffix == ".npz":
        if not choice.lenient and (choice.bag is not None or choice.label or choice.ignore):
            raise ValueError(f"{path} has no columns to name: it says itself what it holds")
        return read_npz(path)
    if suffix == ".mat":
        return read_matlab(path, choice)
    if suffix == ".names":
        path = path.with_suffix(".data")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a stream, not a file")
    head = islice(read_lines(path), HEAD_ROWS)
    if suffix == ".arff" or any(line.lower().split()[:1] == ["@relation"] for line in head):
        return read_arff(path, choice)
    return (read_svmlight if is_svmlight(path) else read_delimited)(path, choice)
