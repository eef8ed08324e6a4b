"""AKT-MIL's experiments: tuned comparisons, convergence and source correlations."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid, StratifiedKFold

from akt_pmil import AKTMIL
from akt_pmil.experiments.runner import Experiment, Row, grid, run, seed
from akt_pmil.experiments.science._transfer_tasks import (
    FULL_TRAINING_SIZE,
    N_TARGETS,
    Categories,
    Task,
    load_categories,
    make_task,
)
from akt_pmil.experiments.science._variants import Grids, Variant, find_variant, with_grids
from akt_pmil.metrics import auc

__all__: list[str] = []

DATASETS = {"corel2000": "COREL2000", "corel5k": "Corel-5k (stand-in)"}
RATIOS = (0.2, 0.4, 0.6, 0.8, 1.0)
N_REPEATS = 10


# The grids and fixed values were picked on repeats 100 to 107, which no published row uses. There
# equal class totals helped the linear methods and cost CCCL and SetKernelSVM a little in some
# settings. Every tuned method that can weigh the classes gets them.
GRIDS: Grids = {
    "AKT-MIL": {"alpha": [0.3, 3], "beta": [1, 10]},
    "AKT-MIL (λ = 0.5)": {"alpha": [0.3, 3], "beta": [1, 10]},
    "AKT-MIL (λ = 1)": {"alpha": [1, 0.1, 10, 0.01]},
    "MILEAGE": {"C": [0.3, 3, 0.03, 30]},
    "MM-MIL": {"C": [30, 3], "gamma_scale": [1, 3]},
    "CCCL": {"C": [1, 10], "gamma_scale": [0.5, 2]},
    "DKT": {"label_weight": [10, 1], "n_clusters": [30, 10]},
    "MITL": {"C": [0.1, 1], "rho": [1, 0.03]},
    "MILES": {"C": [1, 5], "gamma_scale": [1, 3]},
    "SetKernelSVM": {"C": [1, 10], "gamma_scale": [2, 4]},
}
_BALANCED = {"class_weight": "balanced"}
VARIANTS = {
    **{
        name: Variant(name, _BALANCED)
        for name in ("MM-MIL", "CCCL", "MITL", "MILES", "SetKernelSVM")
    },
    "MILEAGE": Variant("MILEAGE", {"global_vector": "first", **_BALANCED}),
    "AKT-MIL": Variant("AKT-MIL", {"gamma": 10, **_BALANCED}),
    "AKT-MIL (λ = 0.5)": Variant("AKT-MIL", {"target_weight": 0.5, **_BALANCED}),
    "AKT-MIL (λ = 1)": Variant("AKT-MIL", {"target_weight": 1.0, **_BALANCED}),
    "AKT-MIL (defaults)": Variant("AKT-MIL"),
    "AKT-MIL (defaults, λ = 1)": Variant("AKT-MIL", {"target_weight": 1.0}),
    "AKT-MIL (defaults, Eq. 4 as printed)": Variant("AKT-MIL", {"standardize_transfer": False}),
    "FewShotMIL (no sources)": Variant("FewShotMIL", {"sources": None}),
    "FewShotMIL (no map)": Variant("FewShotMIL", {"shrinkage": 1.0}),
    "FewShotMIL (no source classifiers)": Variant("FewShotMIL", {"classifier_weight": 0}),
    "FewShotMIL (fixed transfer)": Variant(
        "FewShotMIL", {"shrinkage": 0.1, "classifier_weight": 0.7}
    ),
    "FewShotMIL (full transfer)": Variant("FewShotMIL", {"transfer_weight": 1.0}),
}
# The methods that see more, or less, of an image than its regions.
_VIEWS = {"MILEAGE": "both", "CCCL": "whole", "DKT": "whole"}
FEW_SHOT_ABLATION = tuple(name for name, item in VARIANTS.items() if item.method == "FewShotMIL")
PAPER_METHODS = ("AKT-MIL", "MILEAGE", "MM-MIL", "CCCL", "DKT", "MITL")
FIXED_WEIGHTS = ("AKT-MIL (λ = 0.5)", "AKT-MIL (λ = 1)")


def training_sizes(ratios: Sequence[float] | float) -> list[int]:
    """Turn training ratios into images per category."""
    return [round(ratio * FULL_TRAINING_SIZE) for ratio in np.atleast_1d(ratios).tolist()]


def scores(
    methods: Sequence[str],
    n_train: Sequence[int] | int,
    datasets: Sequence[str] | str = tuple(DATASETS),
    n_repeats: int = N_REPEATS,
    sources: Sequence[str] | str = "real",
    grids: Grids | None = None,
) -> pd.DataFrame:
    """Give the test AUC of each method on each task. ``grids`` replace those of ``GRIDS``."""
    tasks = {"dataset": datasets, "repeat": range(n_repeats), "target": range(N_TARGETS)}
    cells = grid(**tasks, sources=sources, n_train=n_train, method=methods)
    return run(TRANSFER, with_grids(cells, grids, GRIDS))


def convergence(n_repeats: int = 4) -> pd.DataFrame:
    """Give the iteration counts of the corrected and the printed step on COREL2000."""
    tasks = {"dataset": "corel2000", "repeat": range(n_repeats), "target": range(N_TARGETS)}
    return run(CONVERGENCE, grid(**tasks, n_train=[10, 50], method=list(_STEPS)))


def correlations(
    datasets: Sequence[str] | str = tuple(DATASETS), n_repeats: int = 20
) -> pd.DataFrame:
    """Give the coefficient that default AKT-MIL learns for each source of each target."""
    tasks = {"dataset": datasets, "repeat": range(n_repeats), "target": range(N_TARGETS)}
    return run(CORRELATIONS, grid(**tasks, method="AKT-MIL (defaults)"))


def tune(model: Any, choices: Any, task: Task, random_state: int) -> dict[str, Any]:
    """Choose parameters by mean AUC over five folds of the training bags; the first wins a tie."""
    candidates = list(ParameterGrid(choices))
    if len(candidates) == 1:
        return candidates[0]
    bags, y = task.train, task.y_train
    folds = StratifiedKFold(min(5, y.sum()), shuffle=True, random_state=random_state)
    totals = np.zeros(len(candidates))
    for fit, held in folds.split(y, y):
        for index, params in enumerate(candidates):
            fitted = clone(model).set_params(**params).fit(bags.take(fit), y[fit])
            totals[index] += auc(y[held], fitted.decision_function(bags.take(held)))
    return candidates[int(totals.round(9).argmax())]


def _score(
    data: Categories,
    dataset: str,
    repeat: int,
    target: int,
    sources: str,
    n_train: int,
    method: str,
    grid: str | None = None,
) -> list[Row]:
    variant = find_variant(method, VARIANTS)
    view = _VIEWS.get(variant.method, "regions")
    task = make_task(data, repeat, target, n_train, view=view, sources=sources)
    model = variant.build(sources=task.sources, random_state=0)
    choices = json.loads(grid) if grid else GRIDS.get(method, {})
    params = tune(model, choices, task, seed("folds", dataset, repeat, target, n_train))
    model.set_params(**params).fit(task.train, task.y_train)
    return [{"category": task.name, "auc": auc(task.y_test, model.decision_function(task.test))}]


_STEPS = {"Corrected": "positive", "As printed": "all"}


def _converge(
    data: Categories, dataset: str, repeat: int, target: int, n_train: int, method: str
) -> list[Row]:
    task = make_task(data, repeat, target, n_train)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = AKTMIL(task.sources, linearize=_STEPS[method], max_iter=40)
        model.fit(task.train, task.y_train)
    return [
        {
            "category": task.name,
            "converged": int(not any(item.category is ConvergenceWarning for item in caught)),
            "rose": int((np.diff(model.objective_path_) > 0).any()),
            "rounds": model.n_iter_,
            "cccp_steps": np.mean([len(path) for path in model.cccp_paths_]),
            "objective": model.objective_path_[-1],
            "auc": auc(task.y_test, model.decision_function(task.test)),
        }
    ]


def _correlate(data: Categories, dataset: str, repeat: int, target: int, method: str) -> list[Row]:
    task = make_task(data, repeat, target, FULL_TRAINING_SIZE)
    model = VARIANTS[method].build(sources=task.sources).fit(task.train, task.y_train)
    return [
        {"category": task.name, "source": source, "correlation": value}
        for source, value in model.source_correlation_.items()
    ]


def _is_first_task(cell: Mapping[str, Any]) -> bool:
    return (cell["dataset"], cell["repeat"], cell["target"]) == ("corel2000", 0, 0)


TRANSFER = Experiment(
    "transfer",
    _score,
    load_categories,
    tolerance=0.01,
    spot_check=lambda cell: _is_first_task(cell) and cell["n_train"] == 10,
    together=("dataset", "repeat"),
)
CONVERGENCE = Experiment(
    "convergence",
    _converge,
    load_categories,
    tolerance={"auc": 0.01, "converged": 0, "rose": 0},
    # A cycling path magnifies rounding, so the printed step is not compared between machines.
    spot_check=lambda cell: _is_first_task(cell) and cell["method"] == "Corrected",
)
CORRELATIONS = Experiment("correlations", _correlate, load_categories, 0.05, _is_first_task)
