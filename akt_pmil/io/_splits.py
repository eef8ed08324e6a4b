"""Published splits into training and test bags, in the two forms that CLAM writes."""

from pathlib import Path
from stat import S_ISDIR

import numpy as np

from akt_pmil.bags import Array, BagData
from akt_pmil.io.formats._folders import walk
from akt_pmil.io.tables._labels import as_flags, is_flag, labelled_rows
from akt_pmil.io.tables._matching import BagFinder
from akt_pmil.io.tables._names import id_rank, natural_order, side_of
from akt_pmil.io.tables._table import PathLike, format_of, listing, stem_of, warn
from akt_pmil.io.tables._tabular import WORKBOOKS, read_columns


def read_splits(source: PathLike, data: BagData) -> list[tuple[Array, Array]]:
    """Read fixed splits into training and test bags, such as those that a paper publishes.

    A file holds one split, in columns called ``train``, ``test`` and perhaps ``val``, which list
    ids or mark them True or False. Warnings count the bags under ``val``, which are not used, the
    ids that have no bag, and the bags that no split lists.

    Parameters
    ----------
    source : str or path
        One file, or a folder of them, in which ``splits_2.csv`` comes before ``splits_10.csv``.
        The test sets of different files may overlap.
    data : BagData
        The bags that the ids refer to.

    Returns
    -------
    list of (ndarray, ndarray)
        The positions in ``data`` of each split's training and test bags, in ascending order.
        :func:`~akt_pmil.evaluate` and scikit-learn take the list as ``cv``.

    Raises
    ------
    ValueError
        If a file is in neither form, lists a bag on two sides, or leaves a side with no bag.

    Examples
    --------
    >>> import tempfile
    >>> data = BagData([np.eye(2)] * 3, np.array([1, 0, 1]), np.array(["a", "b", "c"]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "splits_0.csv").write_text("train,test\\nc,b\\na,\\n")
    ...     read_splits(folder, data)
    [(array([0, 2]), array([1]))]
    """
    finder = BagFinder([str(name) for name in data.ids])
    splits, unknown, listed, n_val = [], set(), set(), 0
    for path in _split_files(Path(source).expanduser()):
        ids = _ids_by_side(path)
        texts = sorted(set().union(*ids.values()))
        bag_of = dict(zip(texts, finder.find(texts).tolist(), strict=True))
        bags = {side: {bag_of[text] for text in own} - {-1} for side, own in ids.items()}
        train, test = bags["train"], bags["test"]
        if both := sorted(train & test):
            raise ValueError(f"{path} lists {listing(data.ids[both].tolist())} in train and test")
        for side in "train", "test":
            if not bags[side]:
                own, known = listing(sorted(set(ids[side])), 3) or "nothing", listing(finder.ids, 3)
                fault = f"it lists {own}, and the bags are {known}"
                raise ValueError(f"{path} names no bag under {side}: {fault}")
        splits.append((np.array(sorted(train)), np.array(sorted(test))))
        unknown |= {text for text in texts if bag_of[text] < 0}
        listed |= set(bag_of.values())
        n_val += len(bags.get("val", set()) - train - test)
    unlisted = [name for bag, name in enumerate(finder.ids) if bag not in listed]
    if unknown:
        warn(f"{source}: {len(unknown):,} listed ids have no bag: {listing(sorted(unknown), 3)}")
    if unlisted:
        warn(f"{source}: {len(unlisted):,} bags are in no split: {listing(unlisted, 3)}")
    if n_val:
        val = f"the bags under val (about {n_val / len(splits):,.0f} in a split)"
        warn(f"{source}: {val} are used for neither training nor testing")
    return splits


def _split_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if not S_ISDIR(source.stat().st_mode):
        raise ValueError(f"{source} is a stream, not a file or a folder: save it first")
    tables = [path for path in walk(source) if format_of(path) in (".csv", ".tsv", *WORKBOOKS)]
    if len({path.parent for path in tables}) > 1:
        folders = listing(sorted({str(path.parent) for path in tables}))
        raise ValueError(f"{source} has tables in several folders: give one of {folders}")
    # Beside splits_0.csv, CLAM writes the same split as splits_0_bool.csv, and counts of its
    # classes as splits_0_descriptor.csv.
    files: dict[str, Path] = {}
    for path in sorted(tables, key=lambda path: ("_bool." in path.name, path.name)):
        if not (name := stem_of(path)).endswith("_descriptor"):
            files.setdefault(name.removesuffix("_bool"), path)
    if not files:
        raise ValueError(f"{source} has no split files, such as splits_0.csv")
    return [files[name] for name in sorted(files, key=natural_order)]


def _ids_by_side(path: Path) -> dict[str, list[str]]:
    table = read_columns(path, lambda keys: {"train", "test"} <= set(map(side_of, keys)))
    sides = [side_of(name) for name in table.names or ()]
    if sides.count("train") != 1 or sides.count("test") != 1 or sides.count("val") > 1:
        raise ValueError(
            f"{path} is not a split file: it needs one column called train and one called "
            "test. For a single column of folds, use fold_column (--fold-column)"
        )
    columns = {side: column for column, side in enumerate(sides) if side}
    filled = {side: table.take(labelled_rows(table, [i])) for side, i in columns.items()}
    others = [column for column, side in enumerate(sides) if not side]
    if not others or not all(is_flag(filled[side], i) for side, i in columns.items()):
        return {side: filled[side].texts(i).tolist() for side, i in columns.items()}
    # The ids are in the column that is most like a bag's name; CLAM leaves it unnamed.
    key = min(others, key=lambda column: id_rank(table.name(column)))
    marks = {side: as_flags(filled[side].texts(i)) == 1 for side, i in columns.items()}
    return {side: filled[side].texts(key)[marks[side]].tolist() for side in columns}
