"""Training and test sets that keep each group whole."""

from collections import defaultdict
from hashlib import blake2b
from typing import NamedTuple
from warnings import catch_warnings, filterwarnings, warn

import numpy as np
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

from akt_pmil.bags import Array
from akt_pmil.evaluation._task import Task
from akt_pmil.io import listing, name_key

_TRAINING = ("train", "training")
_VALIDATION = ("val", "valid", "validation", "dev")
_MANY_BAGS = 300  # from here on, three inner folds are precise enough
_ROWS_COMPARED = 100  # two bags of one shape that agree in so many rows are the same


class Split(NamedTuple):
    """The rows to train on, the rows to test on, and the name of that fold."""

    train: Array
    test: Array
    name: str


class TooFewBagsError(ValueError):
    """The bags cannot be split so that every training set has every class."""


def random_splits(task: Task, n_folds: int) -> list[Split]:
    """Return stratified folds: ``n_folds``, or fewer if a class has fewer independent units."""
    units, unit = task.units, "bag" if task.groups is None else "group"
    if task.kind == "regression":
        if units.max() < 3:
            raise TooFewBagsError(f"cross-validation of a regression needs four {unit}s")
        n_folds = min(n_folds, units.max() + 1)
    for name, members in _class_members(task):
        n_folds = min(n_folds, len(np.unique(units[members])))
        if n_folds < 2:
            hint = "; if the label is a quantity, add --regression" * _could_be_quantity(task)
            raise TooFewBagsError(
                f"{name} has one {unit}, but cross-validation needs two of each class{hint}"
            )
    strata = _strata(task)
    n_folds = max(2, min(n_folds, np.bincount(strata).max()))
    with catch_warnings():
        filterwarnings("ignore", "The least populated class")  # a stratum of several labels
        if task.groups is not None:
            # The groups are shuffled here: before scikit-learn 1.8, its shuffle loses the strata.
            shuffled = np.random.RandomState(task.seed).permutation(units.max() + 1)[units]
            pairs = StratifiedGroupKFold(n_folds).split(strata, strata, shuffled)
        else:
            splitter = KFold if task.kind == "regression" else StratifiedKFold
            pairs = splitter(n_folds, shuffle=True, random_state=task.seed).split(strata, strata)
        filled = [(train, test) for train, test in pairs if len(test)]
    splits = [Split(*pair, str(number)) for number, pair in enumerate(filled, 1)]
    _check_classes(task, splits)
    return splits


def inner_splits(task: Task) -> list[Split]:
    """Return the folds on which a training set tunes and calibrates its model."""
    return random_splits(task, 5 if len(task) < _MANY_BAGS else 3)


def fixed_splits(task: Task, folds: Array) -> list[Split]:
    """Return the splits that a fold for each bag describes.

    If some folds are called train, there is one split: they and any validation bags against the
    rest. Otherwise each fold is tested in turn, except -1, as in scikit-learn's PredefinedSplit.
    """
    keys = np.array([name_key(fold) for fold in folds])
    if (training := np.isin(keys, _TRAINING)).any():
        rest = ~training & ~np.isin(keys, _VALIDATION)
        tested = {"test": rest if rest.any() else ~training}
    else:
        tested = {str(name): folds == name for name in np.unique(folds) if name != "-1"}
    if not tested or any(rows.all() or not rows.any() for rows in tested.values()):
        raise ValueError(f"every bag is in the fold {str(folds[0])!r}: a split needs two")
    splits = [Split(np.flatnonzero(~x), np.flatnonzero(x), name) for name, x in tested.items()]
    _check_classes(task, splits)
    targets = task.targets[np.concatenate([split.test for split in splits])]
    if (targets == targets[0]).all():
        raise ValueError("the test bags all have one label, which gives no AUC or R²: use predict")
    for split in splits if task.groups is not None else ():
        groups = np.asarray(task.groups)
        if len(shared := np.intersect1d(groups[split.train], groups[split.test])):
            raise ValueError(
                "the fixed split has bags of one group in both training and test, which would "
                f"flatter every method: {listing(shared.tolist())}"
            )
    return splits


def warn_of_repeated_bags(task: Task, splits: list[Split]) -> None:
    """Warn of test bags that training also sees: as a copy, as a source, or by their name."""
    seen = defaultdict(list)
    for row, (name, bag) in enumerate(zip(task.ids, task.bags, strict=True)):
        seen[_fingerprint(bag)].append(row)
        if not str(name).isdecimal():  # Two files may well both number their bags from 1.
            seen[name].append(row)
    in_sources = {_fingerprint(bag) for bags, _ in task.sources.values() for bag in bags}
    fold_of = np.full(len(task), -1)
    for number, split in enumerate(splits):
        fold_of[split.test] = number
    repeated = {
        row
        for key, rows in seen.items()
        if key in in_sources or np.ptp(fold_of[rows])
        for row in rows
        if fold_of[row] >= 0
    }
    if names := task.ids[sorted(repeated)].tolist():
        warn(
            f"{len(names):,} of the tested bags have the values or the id of a bag that is "
            f"trained on, which flatters every method: {listing(names)}",
            stacklevel=2,
        )


def _fingerprint(bag: Array) -> tuple[int, bytes]:
    return len(bag), blake2b(bag[:_ROWS_COMPARED].astype(np.float32).tobytes()).digest()


def _class_members(task: Task) -> list[tuple[str, Array]]:
    """Name each set of bags that a training set must not lack."""
    targets = task.targets
    if task.kind == "regression":
        return []
    if task.kind == "binary":
        targets = np.column_stack([~targets, targets])
    pairs = list(zip(task.classes, targets.T, strict=True))
    if task.kind == "multilabel":
        return [(f"{name} = {value}", has == value) for name, has in pairs for value in (1, 0)]
    return [(f"class {name}", members) for name, members in pairs]


def _check_classes(task: Task, splits: list[Split]) -> None:
    for name, members in _class_members(task):
        for split in splits:
            if not members[split.train].any():
                raise TooFewBagsError(
                    f"all bags of {name} are in the fold {split.name!r}: none is left to train on"
                )


def _strata(task: Task) -> Array:
    if task.kind == "regression":
        return np.zeros(len(task), dtype=int)
    if task.kind != "multilabel":
        return np.unique(task.y, return_inverse=True)[1]
    # A bag goes with its rarest value of any label, as that is the likeliest to be missed.
    sides = np.column_stack([task.targets, ~task.targets])
    return np.where(sides, sides.sum(axis=0), np.inf).argmin(axis=1)


def _could_be_quantity(task: Task) -> bool:
    return task.kind == "multiclass" and task.labels.dtype.kind in "iuf"
