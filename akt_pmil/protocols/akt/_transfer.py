"""The experiment behind Table 1 and Figures 2 and 3 of AKT-MIL, for any method and data."""

import json
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from akt_pmil._runner import (
    Attached,
    Cell,
    Experiment,
    Folder,
    Row,
    attach,
    grid,
    run,
    score_check,
    seed,
)
from akt_pmil.bags import BagData
from akt_pmil.evaluation import Comparison
from akt_pmil.metrics import auc
from akt_pmil.protocols.akt._categories import N_TARGETS, Categories, load_categories
from akt_pmil.protocols.akt._methods import PAPER_METHODS, fit_own, fit_tuned, view_of
from akt_pmil.protocols.akt._tasks import split_images, target_task
from akt_pmil.protocols.akt._tuning import bag_scores
from akt_pmil.protocols.shared import (
    Grids,
    Methods,
    check_number,
    check_range,
    choose,
    method_entries,
)

DATASETS = {
    "corel2000": "COREL2000",
    "mirflickr": "MIRFLICKR (stand-in)",
    "nuswide_photos": "1,763 NUS-WIDE photos",
    "corel5k": "Corel-5k (stand-in)",
}
#: Positive training images at ratio 1. The rarest NUS-WIDE concepts have about 22.
FULL_SIZES = {"corel2000": 50, "mirflickr": 150, "nuswide_photos": 20, "corel5k": 50}


def transfer(
    methods: Methods,
    data: str | BagData = "corel2000",
    *,
    ratios: Sequence[float] | float = 1.0,
    n_repeats: int = 10,
    grids: Grids | None = None,
    n_jobs: int | None = None,
    resume: Folder | None = None,
) -> Comparison:
    """Compare methods as the AKT-MIL paper does: learn a category, with others as sources.

    Each repeat takes five categories as targets (a third, if there are under 15) and the rest as
    sources. A task is one target against the other targets, with half of their bags for training
    and half for testing. If a bag can have several categories, the bags are instead cut into thirds
    for the sources, training and testing. Features are standardised on the source bags.

    Parameters
    ----------
    methods : mapping of name to estimator, or list of str
        Your scikit-learn estimators on bags, or names of the library's methods. An estimator whose
        parameter ``sources`` is None gets a mapping of name to ``(bags, y)`` there. To mix the
        two, write ``{"mine": estimator, "AKT-MIL": "AKT-MIL"}``.
    data : str or BagData, default="corel2000"
        "corel2000", "mirflickr", "nuswide_photos" or "corel5k"; or your own bags, labelled with
        four or more categories.
    ratios : float or list of float, default=1.0
        The fractions of the training bags to use. At 1, each category gives 50 bags (150 on
        MIRFLICKR, 20 on the NUS-WIDE photos), or on your data as many as the smallest one can.
    n_repeats : int, default=10
        The number of random splits.
    grids : mapping of name to grid, optional
        Values to choose among, by five-fold cross-validation on each task's training bags, as in
        ``{"mine": {"C": [1, 10]}}``. Without one, the methods of the book's tables search for
        their parameters as they do there. So does your own ``AKTMIL``, with balanced classes, for
        each of ``alpha``, ``beta``, ``gamma`` and ``bandwidth`` that you left at its default. Any
        other estimator, or one with the grid ``{}``, is used as it is.
    n_jobs : int, optional
        The number of processes. By default, one for each core.
    resume : str or Path, optional
        A folder in which finished fits are saved, and from which an interrupted run resumes.

    Returns
    -------
    Comparison
        The test ``auc`` for each method, ``ratio``, ``repeat`` and ``category``, with a column
        ``param_NAME`` for each tuned parameter. Intervals are over the categories. On the book's
        data the paper's six methods are included: read where published, and otherwise computed.
        The column ``origin`` says which.

    Examples
    --------
    >>> from akt_pmil import protocols
    >>> result = protocols.transfer(["SetKernelSVM"], "corel2000", ratios=1.0)
    >>> result.methods
    ['SetKernelSVM', 'AKT-MIL', 'MILEAGE', 'MM-MIL', 'CCCL', 'DKT', 'MITL']
    """
    check_number("n_repeats", n_repeats, 1)
    if isinstance(data, str):
        dataset, full_size, n_targets = data, choose(FULL_SIZES, data, "data set"), N_TARGETS
    else:
        categories, full_size = _own_categories(data, n_repeats)
        dataset, n_targets = attach(categories), categories.n_targets
    check_range("ratios", ratios, 2 / full_size, 1)  # cross-validation needs two positive bags
    sizes = pd.DataFrame({"ratio": np.unique(np.array(ratios, float))})
    sizes["n_train"] = [round(ratio * full_size) for ratio in sizes["ratio"]]

    entries = method_entries(methods, grids, PAPER_METHODS if isinstance(data, str) else ())
    for entry in entries:
        if "estimator" not in entry:
            view_of(entry["method"])  # refuses an unknown name now, and not in a worker
    axes = tasks(dataset, n_repeats, n_targets) | {"n_train": sizes["n_train"].unique()}
    cells = [task | entry for task in grid(**axes, sources="real") for entry in entries]
    # A repeat's tasks share their sources, so they stay together unless cores would be idle.
    batch_by = ("repeat",) if n_repeats >= cpu_count() else ("repeat", "target")
    rows = run(replace(TRANSFER, batch_by=batch_by), cells, n_jobs=n_jobs, resume=resume)
    rows = sizes.merge(rows).drop(columns=["estimator", "sources"], errors="ignore")
    rows["dataset"] = data if isinstance(data, str) else "own"
    return Comparison(rows, score="auc", unit="category", by=["ratio"])


def tasks(datasets: Any, n_repeats: int, n_targets: int = N_TARGETS) -> dict[str, Any]:
    """Give the axes of a grid that name every task."""
    return {"dataset": datasets, "repeat": range(n_repeats), "target": range(n_targets)}


def _own_categories(data: BagData, n_repeats: int) -> tuple[Categories, int]:
    """Check that the bags can be split. Give them, and the positive training bags at ratio 1."""
    if not isinstance(data, BagData):
        raise ValueError("data must be the name of a data set, or a BagData as from read_bags")
    if data.groups is not None and len(set(data.groups)) < len(data.groups):
        raise ValueError(
            "this protocol splits bags, so a group would lie on both sides: use evaluate, which "
            "holds out groups, or read the bags without their groups"
        )
    categories = Categories.from_bags(data)
    if len(categories.names) < 4:
        raise ValueError(
            f"transfer needs four categories, two as targets and two as sources, but the bags have "
            f"{len(categories.names)}: use evaluate to compare methods without transfer"
        )
    counts = categories.truth.sum(axis=0) // 2
    if categories.overlap:  # each category needs bags with and without it, in each random third
        splits = [split_images(categories, repeat) for repeat in range(n_repeats)]
        pools = [categories.truth[pool] for s in splits for pool in (s.source, s.train, s.test)]
        counts = np.min([[pool.sum(axis=0), (~pool).sum(axis=0)] for pool in pools], axis=(0, 1))
    if counts.min() < 2:
        raise ValueError(
            f"category {categories.names[counts.argmin()]!r} has too few bags, or lacks too few, "
            "to put two on each side of a split: leave it out"
        )
    return categories, int(counts.min())


def _score(
    data: Categories,
    dataset: str,
    repeat: int,
    target: int,
    n_train: int,
    sources: str,
    method: str,
    grid: str | None = None,
    estimator: Attached | None = None,
) -> list[Row]:
    view = "regions" if estimator else view_of(method)
    task = target_task(data, repeat, target, n_train, view=view, sources=sources)
    folds = seed("folds", dataset if dataset in DATASETS else "own", repeat, target, n_train)
    if estimator:
        model, setting = fit_own(estimator.value, task, folds, repeat)
    else:
        model, setting = fit_tuned(method, task, folds, repeat, grid and json.loads(grid))
    chosen = {
        f"param_{name}": value if isinstance(value, Real | str | None) else repr(value)
        for name, value in setting.items()
    }
    test_auc = round(auc(task.y_test, scores := bag_scores(model, task.test)), 5)
    return [{"category": task.name, "auc": test_auc, **chosen, **score_check(scores)}]


def _is_spot_checked(cell: Cell) -> bool:
    """Pick all of Table 1 on COREL2000, and its first task with ten positive images."""
    if cell["dataset"] != "corel2000":
        return False
    at_full_size = (cell["n_train"], cell["sources"]) == (FULL_SIZES["corel2000"], "real")
    is_first_task = (cell["repeat"], cell["target"], cell["n_train"]) == (0, 0, 10)
    return is_first_task or (at_full_size and cell["method"] in PAPER_METHODS)


TRANSFER = Experiment(
    "transfer", _score, load_categories, {"auc": 0.01}, _is_spot_checked, ("dataset", "repeat")
)
