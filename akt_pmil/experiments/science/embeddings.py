"""FewShotMIL on a pretrained network's features, beside linear probes.

The tasks are those of the transfer experiment, on each collection's 20 commonest concepts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

from akt_pmil import datasets
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.experiments.runner import Experiment, Row, grid, run, seed
from akt_pmil.experiments.science._choose import choose
from akt_pmil.experiments.science._transfer_tasks import (
    N_CATEGORIES,
    N_TARGETS,
    Categories,
    Task,
    make_task,
)
from akt_pmil.experiments.science._variants import find_variant
from akt_pmil.experiments.science.transfer import VARIANTS, tune
from akt_pmil.metrics import auc

__all__: list[str] = []

DATASETS = {"nuswide_photos": "NUS-WIDE photos", "corel5k": "Corel-5k (used in the design)"}
N_REPEATS = 4  # which make every concept a target once
N_SOURCES = N_CATEGORIES - N_TARGETS
CELLS = "3 × 3 cells"
#: The side of the photo in pixels, that of the grid, and the scaling.
FEATURES = {
    CELLS: (126, 3, "none"),
    "3 × 3 cells, standardised": (126, 3, "standardised"),
    "2 × 2 cells at 84 pixels": (84, 2, "none"),
    "class token": (126, None, "none"),
}
#: The values of C that cross-validation chooses among; the first wins a tie.
PROBES = {
    "Probe (class token)": [0.001, 0.0001, 0.01, 0.1],
    "Probe (class token and mean patch)": [1, 0.1, 10, 100],
}
_N_COREL_PHOTOS = 2000


@dataclass(frozen=True, eq=False)
class Photos:
    paths: list[Path]
    truth: Array
    names: list[str]


def scores(
    methods: Sequence[str] | str,
    n_train: Sequence[int] | int,
    datasets: Sequence[str] | str = tuple(DATASETS),
    n_repeats: int = N_REPEATS,
    features: Sequence[str] | str = CELLS,
    n_sources: Sequence[int] | int = N_SOURCES,
) -> pd.DataFrame:
    """Give the test AUC of each method on each task."""
    tasks = {"dataset": datasets, "features": features, "repeat": range(n_repeats)}
    cells = grid(
        **tasks, n_sources=n_sources, target=range(N_TARGETS), n_train=n_train, method=methods
    )
    return run(EMBEDDINGS, cells)


def load_photos(dataset: str, download: bool = False) -> Photos:
    """Load a collection, and describe its photos, which takes minutes the first time."""
    choose(DATASETS, dataset, "data set")
    if not (find_spec("torch") and find_spec("transformers")):
        raise datasets.DataNotAvailable("DINOv2 needs the deep extra: `pip install '.[deep]'`")
    load = datasets.load_corel5k if dataset == "corel5k" else datasets.load_nuswide_photos
    data = load(download=download)
    rows = np.arange(len(data.paths))
    if dataset == "corel5k":
        rows = np.random.default_rng(0).permutation(rows)[:_N_COREL_PHOTOS]
    commonest = np.argsort(-data.truth.sum(axis=0), kind="stable")[:N_CATEGORIES]
    photos = Photos(
        [data.paths[row] for row in rows],
        data.truth[np.ix_(rows, commonest)],
        [data.concepts[column] for column in commonest],
    )
    describe(photos, CELLS)  # before the workers start, so that they find the features cached
    return photos


@lru_cache(maxsize=1)
def describe(photos: Photos, features: str) -> Categories:
    """Give bags of DINOv2-small's patches; the whole photo is its class token and mean patch."""
    from akt_pmil.features import PretrainedFeatures

    size, side, scaling = choose(FEATURES, features, "features")
    tokens = np.asarray(PretrainedFeatures(size=126).transform(photos.paths))
    if side is None:
        bags = Bags.singletons(tokens)
    else:
        bags = check_bags(PretrainedFeatures(size=size, grid=side).transform(photos.paths))
    whole = Bags.singletons(np.hstack([tokens, bags.mean(bags.X)]))
    return Categories(bags, whole, photos.truth, photos.names, scaling)


def _probe(method: str, task: Task, random_state: int) -> Pipeline:
    """Tune logistic regression. Joined vectors are centred on the sources, and of unit length."""
    centre = task.sources.moments[0]

    def vectors(bags: Bags) -> Array:
        if method == "Probe (class token)":
            return np.hsplit(bags.X, 2)[0]
        return np.hstack([normalize(half) for half in np.hsplit(bags.X - centre, 2)])

    logistic = LogisticRegression(class_weight="balanced", max_iter=1000)
    model = Pipeline([("vectors", FunctionTransformer(vectors)), ("logistic", logistic)])
    return model.set_params(**tune(model, {"logistic__C": PROBES[method]}, task, random_state))


@lru_cache(maxsize=2)
def _some_sources(sources: Any, n_sources: int, repeat: int) -> Any:
    if not 1 <= n_sources <= N_SOURCES:
        raise ValueError(f"n_sources must be between 1 and {N_SOURCES}, not {n_sources}")
    items = list(sources.by_name.items())
    kept = np.random.default_rng(seed("some sources", repeat)).permutation(N_SOURCES)[:n_sources]
    return replace(sources, by_name=dict(items[index] for index in np.sort(kept)))


def _score(
    data: Photos,
    dataset: str,
    features: str,
    repeat: int,
    n_sources: int,
    target: int,
    n_train: int,
    method: str,
) -> list[Row]:
    view = "whole" if method in PROBES else "regions"
    task = make_task(describe(data, features), repeat, target, n_train, view=view)
    if method in PROBES:
        model = _probe(method, task, seed("folds", dataset, repeat, target, n_train))
    else:
        sources = _some_sources(task.sources, n_sources, repeat)
        model = find_variant(method, VARIANTS).build(sources=sources, random_state=0)
    model.fit(task.train, task.y_train)
    return [{"category": task.name, "auc": auc(task.y_test, model.decision_function(task.test))}]


# No cell is spot-checked, so that the default book needs no PyTorch.
EMBEDDINGS = Experiment(
    "embeddings", _score, load_photos, tolerance=0.01, together=("dataset", "features", "repeat")
)
