"""Cross-validation on the public benchmarks, beside the book's rows for the library's methods."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from warnings import catch_warnings, warn

import numpy as np
import pandas as pd
from sklearn.base import clone

from akt_pmil import _runner as runner
from akt_pmil import datasets, evaluation
from akt_pmil._runner import Cell, Experiment, Folder, Row, is_published
from akt_pmil.bags import BagData
from akt_pmil.evaluation import Comparison, Fold, Learner, LearningTask, NamedSplit
from akt_pmil.protocols.shared import Grids, Methods, attach_method, check_number

Partition = tuple[LearningTask, list[NamedSplit]]
CLASSIC_SETS = ["musk1", "musk2", "fox", "tiger", "elephant"]
DEFAULTS = ["AutoMIL", "SetKernelSVM", "FewShotMIL", "MILES", "MI-SVM", "mi-SVM", "MeanLogistic"]
_RBF = {"C": [1, 10], "gamma_scale": [1, 2, 4]}
_LINEAR = {"C": [0.01, 0.1, 1], "kernel": ["linear"]}
GRIDS: Grids = {
    "mi-SVM": [_RBF, _LINEAR],
    "MI-SVM": [_RBF, _LINEAR],
    "MILES": _RBF | {"C": [2.5, 25]},
    "sMIL": _RBF | {"C": [100, 1000]},
    "MILEAGE": {"C": [0.001, 0.01, 0.1, 1]},
    **dict.fromkeys(["SetKernelSVM", "SIL-SVM", "IS-MIL", "MM-MIL"], _RBF),
}
TUNED = {f"{name} (tuned)": name for name in GRIDS}


def classic(
    methods: Methods,
    data: str | Sequence[str] | BagData = "musk1",
    *,
    grids: Grids | None = None,
    scoring: Any = None,
    n_folds: int | None = None,
    n_repeats: int = 1,
    positive: Any = None,
    n_jobs: int | None = None,
    resume: Folder | None = None,
) -> Comparison:
    """Cross-validate methods on public benchmarks, beside the book's rows for the same folds.

    Repeat ``r`` gives the rows of ``evaluate(data, methods, n_folds, random_state=r)``.

    Parameters
    ----------
    methods : dict of name to estimator, or list of str
        As in :func:`~akt_pmil.evaluate`. Your estimator is fitted as it is, so put a ``BagScaler``
        before one that needs it. A name such as "MILES (tuned)" adds the book's grid.
    data : str, list of str or BagData, default="musk1"
        Any sets of :func:`~akt_pmil.datasets.load_benchmark`, "corel1000", or your own bags.
    grids, scoring, positive : optional
        As in :func:`~akt_pmil.evaluate`. The book has no rows for a ``scoring``, so name every
        method that you want. ``positive`` is for your own bags.
    n_folds : int, optional
        The default is 10 for Musk1, Musk2, Fox, Tiger, Elephant and your own bags, and otherwise 5.
    n_repeats : int, default=1
        The number of random partitions. The book has two of the five sets above, and else one.
    n_jobs, resume : optional
        The number of processes, and a folder to resume from, as in :func:`transfer`.

    Returns
    -------
    Comparison
        Of AUC, for each data set. It has the book's methods at their defaults wherever they were
        run, and the tuned ones if they were run on every set. Its rows hold no bag's score, so the
        intervals are over folds. On your own bags they are those of :func:`~akt_pmil.evaluate`.

    Examples
    --------
    >>> result = classic("MILES", ["musk1", "musk2"], n_jobs=1)
    >>> result.summary("accuracy").loc["MILES", "mean"].round(2).to_dict()
    {'musk1': 0.91, 'musk2': 0.91}
    """
    check_number("n_repeats", n_repeats, 1)
    check_number("n_folds", 2 if n_folds is None else n_folds, 2)
    grids, scorers, entries = grids or {}, evaluation.named_scorers(scoring), {}
    methods = evaluation.named_methods(methods, grids, _find)
    sets: list[str]
    if isinstance(data, BagData):
        partitions = [_partition(data, n_folds or 10, r, positive) for r in range(n_repeats)]
        sets, entries = [runner.attach(data)], {"positive": positive, "keeps_answers": True}
    elif positive is not None:
        raise ValueError("positive is for your own bags: the benchmarks' positive label is 1")
    else:
        sets = [*map(str.lower, np.atleast_1d(data))]

    cells: list[Cell] = []
    absent = {}
    for name, method in methods.items():
        learner = _named(method) if isinstance(method, str) else Learner(clone(method), {})
        learner = replace(learner, grid=grids.get(name, learner.grid), scorers=scorers)
        evaluation.wants_regression({name: learner.method}, regression=False)
        evaluation.check_grid(evaluation.build_method(learner.method), learner.grid)
        is_plain = name not in grids and learner == _named(name)
        own = {} if is_plain else {"estimator": attach_method(learner)}
        cells += [{**x, **entries, **own} for x in cells_of([name], sets, n_folds, n_repeats)]
    for name in [name for name in [*DEFAULTS, *TUNED] if name not in methods]:
        for part in [sets] if name in TUNED else [[dataset] for dataset in sets]:
            wanted = cells_of([name], part, n_folds, n_repeats)
            if not scorers and is_published(CLASSIC, wanted):
                cells += wanted
            elif is_published(CLASSIC, cells_of([name], part)):
                absent[name] = name
    if absent:
        warn(
            f"the book has no rows of {', '.join(absent)} for these folds, repeats and scorers. "
            f"To compute one, add it to the methods, as in {dict([absent.popitem()])}",
            stacklevel=2,
        )
    # The check of stored rows must also notice an edit to a scorer, or to a model's threshold.
    tolerance = _TOLERANCE | dict.fromkeys([*scorers, "accuracy"], 0.01)
    rows = runner.run(replace(CLASSIC, tolerance=tolerance), cells, n_jobs=n_jobs, resume=resume)
    if not isinstance(data, BagData):
        return Comparison(rows, next(iter(scorers), "auc"), "fold", "dataset")
    rows = rows.drop(columns=["dataset", "estimator", *entries], errors="ignore")
    folds = {name: _folds(its_rows) for name, its_rows in rows.groupby("method", sort=False)}
    splits = [split for _, splits in partitions for split in splits]
    return evaluation.HeldOutComparison(partitions[0][0], splits, folds, list(scorers))


def cells_of(
    methods: Sequence[str], sets: Sequence[str], n_folds: int | None = None, n_repeats: int = 1
) -> list[Cell]:
    cells: list[Cell] = []
    for name in sets:
        n = n_folds or (10 if name in CLASSIC_SETS or isinstance(name, runner.Attached) else 5)
        folds = {"n_folds": n, "repeat": range(n_repeats), "fold": range(1, n + 1)}
        cells += runner.grid(dataset=name, method=methods, **folds)
    return cells


def _partition(data: BagData, n_folds: int, repeat: int, positive: Any) -> Partition:
    task = evaluation.define_task(data, positive, regression=False, seed=repeat)
    splits = evaluation.make_splits(task, n_folds)
    if len(splits) < n_folds:
        raise ValueError(f"n_folds is {n_folds}, but the smallest class allows only {len(splits)}")
    return task, splits


def _folds(rows: pd.DataFrame) -> list[Fold]:
    """Turn one method's cells back into what its tests gave."""
    folds = []
    for _, cell in rows.groupby(["repeat", "fold"]):
        answers = evaluation.Answers(*map(np.array, json.loads(cell["answers"].iloc[0])))
        folds.append(Fold(answers, cell.drop(columns=["answers", "fold"]).to_dict("records"), {}))
    return folds


def _find(name: str) -> str:
    return name if name in TUNED else evaluation.find_method(name)


def _named(name: str) -> Learner:
    return Learner(TUNED[name], GRIDS[TUNED[name]]) if name in TUNED else Learner(name, {})


def _load(dataset: str, download: bool = False) -> BagData:
    if dataset == "corel1000":
        return datasets.load_corel2000()[:1000]
    return datasets.load_benchmark(dataset, download)


def _prepare(data: BagData, cells: list[Cell]) -> dict[tuple[int, int], Partition]:
    """Check the data, and make its folds, once for each number of folds and each repeat."""
    wanted = {(cell["n_folds"], cell["repeat"]): cell.get("positive") for cell in cells}
    with catch_warnings(action="ignore"):  # ``classic`` has warned of what a user's bags hold.
        return {key: _partition(data, *key, positive) for key, positive in wanted.items()}


def _score(partitions: dict[tuple[int, int], Partition], **cell: Any) -> list[Row]:
    task, splits = partitions[cell["n_folds"], cell["repeat"]]
    learner = cell["estimator"].value if "estimator" in cell else _named(cell["method"])
    fold, rows = learner.test(task, splits[cell["fold"] - 1]), []
    for row in fold.rows:
        # A tuned parameter may have the name of one of the cell's entries.
        row = {f"param_{name}" if name in cell else name: x for name, x in row.items()}
        row = {name: x for name, x in row.items() if x is not None or name in fold.chosen}
        row = {name: x if np.isscalar(x) else repr(x) for name, x in row.items()}
        row |= runner.score_check(fold.answers.scores)
        rows.append(row | {"seconds": round(row["seconds"], 2)})
    if "keeps_answers" in cell:
        rows[0]["answers"] = json.dumps([values.tolist() for values in fold.answers[:2]])
    return rows


def _is_spot_checked(cell: Cell) -> bool:
    is_first = (cell["dataset"], cell["repeat"], cell["fold"]) == ("musk1", 0, 1)
    return is_first and cell["method"] in [*DEFAULTS, "MILES (tuned)"]


# One swapped pair of bags moves the AUC of a fold of Musk1 by 0.04. Times are not compared.
_TOLERANCE = {"auc": 0.05, "instance_auc": 0.02}
CLASSIC = Experiment("classic", _score, _load, _TOLERANCE, _is_spot_checked, prepare=_prepare)
