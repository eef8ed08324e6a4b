"""Score AutoMIL's views, and ways to weigh them, on the design tasks.

    python -m benchmarks.design [FAMILY ...]

Each view's held-out and test scores are cached, so that another weighing costs no fit. Delete
``_build/design`` after a change to a view. Scores are 100 AUC, or 100 R² for regression.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

from akt_pmil.auto import (
    ABLATIONS,
    AutoMIL,
    AutoMILRegressor,
    ViewScores,
    _weights,
    fit_and_score_views,
)
from akt_pmil.bags import Array
from benchmarks.design.tasks import Task, all_tasks

CACHE = Path(__file__).parents[2] / "_build/design"
CONSTANTS = {"_TEMPERATURE": (0.0, 1.0, 2.5, 5.0), "_STACKING_PENALTY": (160.0, 1000.0)}


def fit_task(task: Task, is_regression: bool) -> tuple[ViewScores, Array, float]:
    """Return every view's scores, the test targets, and the average precision of the instances."""
    y = (task.y - task.y[task.train].mean()) / task.y[task.train].std() if is_regression else task.y
    groups = None if task.groups is None else task.groups[task.train]
    bags, test = ([task.bags[index] for index in part] for part in (task.train, task.test))
    model = AutoMILRegressor() if is_regression else AutoMIL()
    views = fit_and_score_views(model, bags, y[task.train], test, groups)
    if task.truth is None:
        return views, y[task.test], np.nan
    truth = np.concatenate([task.truth[index] for index in task.test])
    scores = np.concatenate([model.score_instances(bag) for bag in test])
    return views, y[task.test], average_precision_score(truth, scores)


def cached(family: str, name: str, make: Callable[[], Task]) -> tuple[ViewScores, Array, float]:
    path = CACHE / f"{family}.{name}.pickle"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(fit_task(make(), family.startswith("regress"))))
    return pickle.loads(path.read_bytes())


def compare(views: ViewScores, y: Array, precision: float) -> dict[str, float]:
    """Score the design, then each change to it."""
    metric = r2_score if views.is_regression else roc_auc_score
    row = {"AutoMIL": metric(y, views.blend()), "instance AP": precision}
    row |= {name: metric(y, views.blend(families)) for name, families in ABLATIONS.items()}
    for constant, values in CONSTANTS.items():
        for value in values:
            with patch.object(_weights, constant, value):
                row[f"{constant.lower()[1:]} {value:g}"] = metric(y, views.blend())
    return row


if __name__ == "__main__":
    prefixes = tuple(sys.argv[1:]) or ("",)
    tasks = [task for task in all_tasks() if task[0].startswith(prefixes)]
    table = pd.DataFrame([compare(*cached(*task)) for task in tasks], [task[0] for task in tasks])
    print((100 * table).groupby(level=0, sort=False).mean().round(1).to_csv())
