"""AKT-MIL's experiments: tuned comparisons, convergence and source correlations."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid, StratifiedKFold

from akt_pmil import AKTMIL, FewShotMIL, baselines
from akt_pmil.experiments import Experiment, grid, run, seed
from akt_pmil.experiments.runner._cells import Row
from akt_pmil.experiments.science._choose import choose
from akt_pmil.experiments.science._transfer_tasks import (
    FULL_TRAINING_SIZE,
    N_TARGETS,
    Categories,
    Task,
    load_categories,
    make_task,
)
from akt_pmil.metrics import auc

__all__: list[str] = []

DATASETS = {"corel2000": "COREL2000", "corel5k": "Corel-5k (stand-in)"}
RATIOS = (0.2, 0.4, 0.6, 0.8, 1.0)
N_REPEATS = 10


@dataclass(frozen=True)
class Method:
    """An estimator, the values that cross-validation chooses among, and how it sees an image."""

    estimator: type
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    view: str = "regions"

    def build(self, task: Task, **params: Any) -> Any:
        model = self.estimator()
        given = {"sources": task.sources, "random_state": 0}
        known = {name: value for name, value in given.items() if hasattr(model, name)}
        return model.set_params(**{**known, **self.fixed, **params})


# The grids and fixed values were picked on repeats 100 to 107, which no published row uses. There
# equal class totals helped the linear methods and cost CCCL and SetKernelSVM a little in some
# settings. Every tuned method that can weigh the classes gets them.
_EVEN = {"class_weight": "balanced"}
_AKT: dict[str, list[float]] = {"alpha": [0.3, 3], "beta": [1, 10]}
METHODS = {
    "AKT-MIL": Method(AKTMIL, _AKT, {"gamma": 10, **_EVEN}),
    "AKT-MIL (λ = 0.5)": Method(AKTMIL, _AKT, {"target_weight": 0.5, **_EVEN}),
    "AKT-MIL (λ = 1)": Method(
        AKTMIL, {"alpha": [1, 0.1, 10, 0.01]}, {"target_weight": 1.0, **_EVEN}
    ),
    "AKT-MIL (defaults)": Method(AKTMIL),
    "AKT-MIL (defaults, λ = 1)": Method(AKTMIL, fixed={"target_weight": 1.0}),
    "AKT-MIL (defaults, Eq. 4 as printed)": Method(AKTMIL, fixed={"standardize_transfer": False}),
    "MILEAGE": Method(
        baselines.MILEAGE, {"C": [0.3, 3, 0.03, 30]}, {"global_vector": "first", **_EVEN}, "both"
    ),
    "MM-MIL": Method(baselines.MMMIL, {"C": [30, 3], "gamma_scale": [1, 3]}, _EVEN),
    "CCCL": Method(baselines.CCCL, {"C": [1, 10], "gamma_scale": [0.5, 2]}, _EVEN, "whole"),
    "DKT": Method(baselines.DKT, {"label_weight": [10, 1], "n_clusters": [30, 10]}, view="whole"),
    "MITL": Method(baselines.MITL, {"C": [0.1, 1], "rho": [1, 0.03]}, _EVEN),
    "MILES": Method(baselines.MILES, {"C": [1, 5], "gamma_scale": [1, 3]}, _EVEN),
    "SetKernelSVM": Method(baselines.SetKernelSVM, {"C": [1, 10], "gamma_scale": [2, 4]}, _EVEN),
    # FewShotMIL tunes itself by leave-one-out.
    "FewShotMIL": Method(FewShotMIL),
    "FewShotMIL (no sources)": Method(FewShotMIL, fixed={"sources": None}),
    "FewShotMIL (no map)": Method(FewShotMIL, fixed={"shrinkage": 1.0}),
    "FewShotMIL (no source classifiers)": Method(FewShotMIL, fixed={"classifier_weight": 0}),
    "FewShotMIL (full transfer)": Method(FewShotMIL, fixed={"transfer_weight": 1.0}),
}
FEW_SHOT_ABLATION = tuple(name for name in METHODS if name.startswith("FewShotMIL ("))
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
) -> pd.DataFrame:
    """Give the test AUC of each method on each task."""
    tasks = {"dataset": datasets, "repeat": range(n_repeats), "target": range(N_TARGETS)}
    return run(TRANSFER, grid(**tasks, sources=sources, n_train=n_train, method=methods))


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


def tune(method: Method, task: Task, random_state: int) -> dict[str, Any]:
    """Choose parameters by mean AUC over five folds of the training bags; the first wins a tie."""
    candidates = list(ParameterGrid(method.choices))
    if len(candidates) == 1:
        return candidates[0]
    bags, y = task.train, task.y_train
    folds = StratifiedKFold(min(5, y.sum()), shuffle=True, random_state=random_state)
    totals = np.zeros(len(candidates))
    for fit, held in folds.split(y, y):
        for index, params in enumerate(candidates):
            model = method.build(task, **params).fit(bags.take(fit), y[fit])
            totals[index] += auc(y[held], model.decision_function(bags.take(held)))
    return candidates[int(totals.round(9).argmax())]


def _score(
    data: Categories,
    dataset: str,
    repeat: int,
    target: int,
    sources: str,
    n_train: int,
    method: str,
) -> list[Row]:
    chosen = choose(METHODS, method, "method")
    task = make_task(data, repeat, target, n_train, view=chosen.view, sources=sources)
    params = tune(chosen, task, seed("folds", dataset, repeat, target, n_train))
    model = chosen.build(task, **params).fit(task.train, task.y_train)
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
    model = METHODS[method].build(task).fit(task.train, task.y_train)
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
