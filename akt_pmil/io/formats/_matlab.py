"""MATLAB files: a PRTools data set, a cell array of bags, or a matrix with bag ids."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io.matlab import MatlabOpaque, loadmat, matfile_version

from akt_pmil.bags import Array, check_instances
from akt_pmil.io.tables._columns import Columns
from akt_pmil.io.tables._grouping import labels_instances
from akt_pmil.io.tables._names import BAG_NAMES, LABEL_NAMES
from akt_pmil.io.tables._table import ContentError, name_key, naming_damage, warn

_FEATURE_NAMES = frozenset({"features", "x", "data", "instances"})


def read_matlab(path: Path) -> Columns:
    with path.open("rb") as file, naming_damage(path, "a MATLAB file"):
        if matfile_version(file)[0] == 2:
            raise ContentError(f"{path} is a MATLAB 7.3 file: save it again with -v7")
        stored = loadmat(file)
    variables = {name_key(name): value for name, value in stored.items() if name[:2] != "__"}
    cells = [cell for x in variables.values() if x.dtype == object for cell in x.flat]
    if any(isinstance(value, MatlabOpaque) for value in (*variables.values(), *cells)):
        raise ValueError(
            f"{path} holds a MATLAB object, such as a table, string or prdataset, which is not "
            "read: save the features, bag_ids and labels alone, as plain arrays"
        )
    try:
        return _to_table(str(path), variables)
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold bags in a known layout: {error}") from None


def _to_table(source: str, variables: dict[str, Any]) -> Columns:
    def find(*tiers: frozenset[str]) -> Any:
        return next((v for tier in tiers for name, v in variables.items() if name in tier), None)

    for value in variables.values():
        if {"data", "nlab", "ident"} <= set(value.dtype.names or ()):
            return _from_prtools(source, value.flat[0])
    labels = find(*LABEL_NAMES)
    for value in variables.values():
        is_cell_array = value.dtype == object and value.size
        if is_cell_array and value is not labels and _is_numeric(value.flat[0]):
            return _from_cells(source, value, labels)
    if (X := find(_FEATURE_NAMES)) is not None and (ids := find(*BAG_NAMES)) is not None:
        return _table(source, X, _vector(ids), None if labels is None else _vector(labels))
    if len(variables) == 1 and _is_numeric(matrix := next(iter(variables.values()))):
        X = check_instances(matrix)
        return Columns(source, None, list(X.T), np.arange(1, len(X) + 1), "row")
    raise ValueError(
        "expected a PRTools data set, a cell array of bags, or the variables features, bag_ids "
        f"and labels, but found {', '.join(variables) or 'nothing'}"
    )


def _from_prtools(source: str, dataset: Any) -> Columns:
    names = dataset["lablist"]
    if names.dtype == object:  # several lists of labels: the last row says which is in use
        current = int(names[-1, 1].item()) - 1
        names, codes = names[current, 0], dataset["nlab"][:, current]
    else:
        codes = dataset["nlab"][:, 0]
    names = _vector(names)
    if set(names.tolist()) <= {"negative", "positive"}:
        names = (names == "positive").astype(int)
    # Code 0 is an instance with no label.
    labels = np.array(["", *map(str, names.tolist())], object)[codes.astype(int)]
    return _table(source, dataset["data"], _vector(dataset["ident"].flat[0]["milbag"]), labels)


def _from_cells(source: str, cells: Array, labels: Any) -> Columns:
    if labels is None and cells.shape[1] == 2 and cells[0, 1].size in (1, len(cells[0, 0])):
        cells, labels = cells[:, 0], np.array([max(_vector(cell)) for cell in cells[:, 1]])
    bags = [bag.toarray() if sparse.issparse(bag) else bag for bag in cells.ravel()]
    for number, bag in enumerate(bags, 1):
        if bag.size == 0 or bag.shape[1:] != bags[0].shape[1:]:
            raise ValueError(f"bag {number} has shape {bag.shape}, and bag 1 {bags[0].shape}")
    ids = np.repeat(np.arange(1, len(bags) + 1), [len(bag) for bag in bags])
    labels = None if labels is None else _vector(labels)
    table = _table(source, np.concatenate(bags), ids, labels)
    # Some published collections append the instances' labels to the features.
    per_bag = labels if labels is not None and len(labels) == len(bags) else None
    if labels_instances(table.values[-1], ids - 1, per_bag):
        warn(f"{source}: the last column of each bag is read as its labels")
        return replace(table, names=[*(table.names or ())[:-1], "instance_label"])
    return table


def _table(source: str, features: Any, ids: Array, labels: Array | None) -> Columns:
    X = check_instances(features)
    if len(ids) != len(X):
        raise ValueError(f"there are {len(X)} rows of features, but {len(ids)} bag ids")
    columns = {"bag": ids}
    if labels is not None:
        distinct, codes = np.unique(ids, return_inverse=True)
        if len(labels) not in (len(X), len(distinct)):
            raise ValueError(f"there are {len(labels)} labels for {len(distinct)} bags")
        columns["label"] = labels if len(labels) == len(X) else labels[codes]
    names = [*columns, *[""] * X.shape[1]]
    return Columns(source, names, [*columns.values(), *X.T], np.arange(1, len(X) + 1), "row")


def _is_numeric(value: Any) -> bool:
    return value.dtype.kind in "biuf"


def _vector(value: Any) -> Array:
    """Flatten a row, a column, a character matrix or a cell array."""
    flat = (value.toarray() if sparse.issparse(value) else np.asarray(value)).ravel()
    if flat.dtype == object:
        flat = np.array([cell.item() for cell in flat])
    return np.strings.strip(flat).astype(object) if flat.dtype.kind == "U" else flat
