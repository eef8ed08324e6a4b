"""Training and test sets that keep each group whole, and warnings of those that leak."""

from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple
from warnings import catch_warnings, filterwarnings, warn

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

from akt_pmil.bags import Array
from akt_pmil.evaluation._task import LearningTask
from akt_pmil.io import listing, name_key, side_of

_EXCLUDED = {"exclude", "excluded", "ignore", "ignored", "unused", "dropped", "skip", "none"}
# A group with so many bags may be a site. It nearly determines the label if it explains this share
# of the label's variance, as when nine in ten of its bags share one of two classes. Not tuned.
_SITE_SIZE, _MOSTLY_EXPLAINED = 5, 0.6


class NamedSplit(NamedTuple):
    """The rows to train on, the rows to test on, and the name of that fold."""

    train: Array
    test: Array
    name: str


def make_splits(task: LearningTask, cv: Any, hold_out: Array | None = None) -> list[NamedSplit]:
    """Turn the ``cv`` of :func:`evaluate` into splits, and warn of what would flatter a method."""
    divided = task if hold_out is None else replace(task, groups=hold_out)
    bags = task.bags.to_numpy().tolist() if isinstance(task.bags, pd.DataFrame) else task.bags
    values = np.array([*map(_fingerprint, bags)])
    if isinstance(cv, Integral) and int(cv) >= 2:
        splits = _copies_together(divided, int(cv), values)
    elif hasattr(cv, "get_n_splits"):
        with catch_warnings():
            filterwarnings("ignore", "The groups parameter is ignored")  # We count them below.
            splits = _given_splits(task, cv.split(task.bags, task.y, divided.groups))
    elif hasattr(cv, "__iter__") and not isinstance(cv, str):
        splits = _given_splits(task, cv)
    else:
        raise ValueError(
            "cv must be a number of folds from 2, a scikit-learn splitter, or pairs of training "
            f"and test indices such as read_splits gives, not {cv!r}"
        )
    for name, groups in {"groups": task.groups, "groups of hold_out": hold_out}.items():
        if groups is not None:
            _warn_of_groups(task, splits, groups, name)
    _warn_of_repeated_bags(task, splits, values)
    return splits


def _copies_together(task: LearningTask, n_folds: int, values: Array) -> list[NamedSplit]:
    """Treat bags with equal values as one group, unless that leaves too few groups."""
    n, (_, first, copies) = len(task), np.unique(values, return_index=True, return_inverse=True)
    links = sparse.coo_array((np.ones(n), (task.units, task.units[first[copies]])), (n, n))
    groups = connected_components(links)[1][task.units]
    if len(np.unique(groups)) <= task.units.max():
        with suppress(ValueError):
            splits = random_splits(replace(task, groups=groups), n_folds)
            names = listing(task.ids[first[copies] != np.arange(n)].tolist())
            warn(f"bags with the values of another bag are kept in its fold: {names}", stacklevel=4)
            return splits
    return random_splits(task, n_folds)


def random_splits(task: LearningTask, n_folds: int) -> list[NamedSplit]:
    """Return stratified folds: ``n_folds``, or fewer if a class has fewer independent units."""
    units, unit = task.units, "bag" if task.groups is None else "group"
    if task.kind == "regression":
        if units.max() < 3:
            raise ValueError(f"cross-validation of a regression needs four {unit}s")
        n_folds = min(n_folds, units.max() + 1)
    for name, members in _class_members(task).items():
        n_folds = min(n_folds, len(np.unique(units[members])))
        if n_folds < 2:
            are_numbers = task.kind == "multiclass" and task.labels.dtype.kind in "iuf"
            hint = "; if the label is a quantity, add --regression" * are_numbers
            raise ValueError(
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
    splits = [NamedSplit(*pair, str(number)) for number, pair in enumerate(filled, 1)]
    _check_classes(task, splits)
    return splits


def repeats_of(splits: list[NamedSplit]) -> list[int]:
    """Number the repeats of a cross-validation. A new one begins when a bag is tested again."""
    repeats, tested = [0], set(splits[0].test)
    for split in splits[1:]:
        is_new = not tested.isdisjoint(split.test)
        tested = set(split.test) if is_new else tested | set(split.test)
        repeats.append(repeats[-1] + is_new)
    return repeats


def fixed_splits(task: LearningTask, folds: Array) -> list[NamedSplit]:
    """Return the splits that a fold for each bag describes.

    If some folds are called train, there is one split: they and any validation bags against the
    rest. Otherwise each fold is tested in turn, except -1, as in scikit-learn's PredefinedSplit.
    The bags of a fold such as "excluded" are on neither side.
    """
    used = np.array([name_key(fold) not in _EXCLUDED for fold in folds])
    # Beside train and dev, eval is the test set.
    sides = np.array(["test" if name_key(fold) == "eval" else side_of(fold) for fold in folds])
    if (training := sides == "train").any():
        rest = used & ~training & (sides != "val")
        if len(names := np.unique(folds[rest]).tolist()) > 1:
            raise ValueError(
                f"the folds {listing(names)} could each be the test set: call the bags to test "
                "'test', and any to leave out 'excluded'"
            )
        tested = {"test": rest if rest.any() else sides == "val"}
    else:
        tested = {str(name): folds == name for name in np.unique(folds[used]) if name != "-1"}
    if not tested or any(rows[used].all() or not rows.any() for rows in tested.values()):
        raise ValueError(f"every bag is in the fold {str(folds[0])!r}: a split needs two")
    splits = [
        NamedSplit(np.flatnonzero(used & ~rows), np.flatnonzero(rows), name)
        for name, rows in tested.items()
    ]
    if task.groups is not None and (shared := _shared_groups(task.groups, splits)):
        raise ValueError(
            "the fixed split has bags of one group in both training and test, which would "
            f"flatter every method: {listing(shared)}. To allow it, pass --group-column none"
        )
    return splits


def _given_splits(task: LearningTask, pairs: Any) -> list[NamedSplit]:
    splits, rows = [], np.arange(len(task))
    for number, pair in enumerate(pairs, 1):
        sides, name = (pair[:2], pair.name) if isinstance(pair, NamedSplit) else (pair, str(number))
        try:
            train, test = (rows[np.asarray(side)] for side in sides)
            usable = len(train) and len(test)
        except (IndexError, TypeError, ValueError):
            usable = False
        if not usable:
            raise ValueError(
                f"split {number} must be a pair of training and test indices, each a list of "
                f"one or more of the {len(task):,} bags"
            )
        if both := task.ids[np.intersect1d(train, test)].tolist():
            raise ValueError(f"split {name} both trains and tests on {listing(both)}")
        splits.append(NamedSplit(train, test, name))
    if not splits:
        raise ValueError("cv gives no splits")
    _check_classes(task, splits)
    targets = task.targets[np.concatenate([split.test for split in splits])]
    if (targets == targets[0]).all():
        raise ValueError("the test bags all have one label, which gives no AUC or R²: use predict")
    return splits


def _shared_groups(groups: Array, splits: list[NamedSplit]) -> list[Any]:
    shared = [np.intersect1d(groups[split.train], groups[split.test]) for split in splits]
    return np.unique(np.concatenate(shared)).tolist()


def _warn_of_groups(task: LearningTask, splits: list[NamedSplit], groups: Array, name: str) -> None:
    """Warn of groups that a split divides, and of large groups that give the label away."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if shared := _shared_groups(groups, splits):
        warn(
            f"{len(shared):,} of the {len(sizes):,} {name} have bags in both the training and the "
            f"test set of a split, which may flatter every method: {listing(shared)}",
            stacklevel=4,
        )
    if sizes.mean() < _SITE_SIZE:
        return
    targets = task.targets.astype(float)
    means = np.column_stack([np.bincount(codes, column) / sizes for column in targets.T])
    within = np.sum((targets - means[codes]) ** 2) / (len(task) - len(sizes))
    if (explained := 1 - within / targets.var(axis=0, ddof=1).sum()) >= _MOSTLY_EXPLAINED:
        warn(
            f"the group nearly determines the label: the {len(sizes):,} {name} explain "
            f"{explained:.0%} of its variance. If they are hospitals or batches, a method can "
            "score well by recognising them, so trust only splits that keep them whole",
            stacklevel=4,
        )


def _warn_of_repeated_bags(task: LearningTask, splits: list[NamedSplit], values: Array) -> None:
    """Warn of test bags that training also sees: as a copy, as a source, or by their name."""
    ids = task.ids.astype(str)
    in_sources = [_fingerprint(bag) for bags, _ in task.sources.values() for bag in bags]
    is_named = ~np.char.isdecimal(ids)  # Two files may well both number their bags from 1.
    repeated = np.zeros(len(task), dtype=bool)
    for train, test, _ in splits:
        repeated[test] |= np.isin(values[test], [*values[train], *in_sources])
        repeated[test] |= np.isin(ids[test], ids[train]) & is_named[test]
    if names := ids[repeated].tolist():
        warn(
            f"{len(names):,} of the tested bags have the values or the id of a bag that is "
            f"trained on, which flatters every method: {listing(names)}",
            stacklevel=4,
        )


def _fingerprint(bag: Any) -> str:
    """Digest a bag's values, whatever the order of its instances."""
    try:
        matrix: Any = sparse.csr_array(bag, copy=True) if sparse.issparse(bag) else np.asarray(bag)
        matrix = matrix.astype(np.float32, copy=False)
        # Sums of the values' bits are exact, so they do not depend on the order of the terms.
        if sparse.issparse(matrix):
            matrix.data = matrix.data.view(np.uint32)
        bits = matrix if sparse.issparse(matrix) else matrix.view(np.uint32)
        sums = np.r_[np.sort(bits.sum(axis=1, dtype=np.uint64)), bits.sum(axis=0, dtype=np.uint64)]
        return blake2b(sums.tobytes(), digest_size=16).hexdigest()
    except (TypeError, ValueError):  # Anything but a table of numbers.
        rows = bag.to_numpy().tolist() if isinstance(bag, pd.DataFrame) else bag
        return joblib.hash(sorted(map(repr, rows)) if isinstance(rows, list) else rows)


def _class_members(task: LearningTask) -> dict[str, Array]:
    """Name each set of bags that a training set must not lack."""
    if task.kind == "multilabel":
        pairs = zip(task.classes, task.targets.T, strict=True)
        return {f"{name} = {value}": has == value for name, has in pairs for value in (1, 0)}
    members = np.c_[~task.y, task.y] if task.kind == "binary" else task.targets
    return {f"class {name}": members[:, k] for k, name in enumerate(task.classes)}


def _check_classes(task: LearningTask, splits: list[NamedSplit]) -> None:
    for (name, members), (train, _, fold) in product(_class_members(task).items(), splits):
        if not members[train].any():
            raise ValueError(f"the fold {fold!r} has all bags of {name}: none is left to train on")


def _strata(task: LearningTask) -> Array:
    if task.kind == "regression":
        return np.zeros(len(task), dtype=int)
    if task.kind != "multilabel":
        return np.unique(task.y, return_inverse=True)[1]
    # A bag goes with its rarest value of any label, as that is the likeliest to be missed.
    sides = np.column_stack([task.targets, ~task.targets])
    return np.where(sides, sides.sum(axis=0), np.inf).argmin(axis=1)
