"""Transfer on a pretrained network's features, beside linear probes and zero-shot text search.

The tasks are those of the transfer experiment, on each collection's 20 commonest concepts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

from akt_pmil._runner import Experiment, Row, grid, run, seed
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.metrics import auc
from akt_pmil.protocols import akt
from akt_pmil.protocols.akt import Categories, target_task
from akt_pmil.protocols.networks import SIZE, fit_to_text, require_networks
from akt_pmil.protocols.shared import choose

N_SOURCES = akt.N_CATEGORIES - akt.N_TARGETS
CELLS = "3 × 3 cells"
STANDARDISED, REDUCED = f"{CELLS}, standardised", f"{CELLS}, 25 components"
TEXT = "SigLIP text search"
#: The side of the grid of cells, and the scaling.
FEATURES = {
    CELLS: (3, "none"),
    STANDARDISED: (3, "standardised"),
    REDUCED: (3, "reduced"),
    "class token": (None, "none"),
}
#: The values of C that cross-validation chooses among; the first wins a tie.
PROBES = {
    "Probe (class token)": [0.001, 0.0001, 0.01, 0.1],
    "Probe (class token and mean patch)": [1, 0.1, 10, 100],
}
_N_COREL_PHOTOS = 2000
# Eight settings each, around values picked on other splits of COREL2000 and Corel-5k. AKT-MIL's are
# the half of all combinations in which an even number of parameters take their second value.
_LEVELS = {"alpha": [0.3, 3.0], "beta": [1.0, 10.0], "gamma": [10.0, 1.0], "width": [0.25, 1.0]}
_GRIDS = {
    "AKT-MIL": [
        {name: [_LEVELS[name][level]] for name, level in zip(_LEVELS, levels, strict=True)}
        for levels in product((0, 1), repeat=4)
        if sum(levels) % 2 == 0
    ],
    "AKT-MIL (λ = 1)": {"alpha": [1, 0.3, 3, 0.1, 10, 0.03, 30, 0.01]},
}


def scores(
    methods: Sequence[str] | str,
    n_train: Sequence[int] | int,
    datasets: Sequence[str] | str,
    n_repeats: int,
    features: str = CELLS,
) -> pd.DataFrame:
    """Give the test AUC of each method on each task."""
    axes = {"features": features, **akt.tasks(datasets, n_repeats), "n_sources": N_SOURCES}
    cells = grid(**axes, n_train=n_train, method=methods)
    kinds = {TEXT if cell["method"] == TEXT else cell["features"] for cell in cells}
    return run(replace(EMBEDDINGS, load=partial(load, kinds=sorted(kinds))), cells)


def load(
    dataset: str, download: bool = False, kinds: Sequence[str] = (CELLS,)
) -> dict[str, Categories]:
    """Describe a collection's photos by each kind of features, which takes minutes the first time.

    The networks run here, before the workers start, or each worker would describe every photo.
    """
    require_networks()
    photos = akt.load_photos(dataset, download, _N_COREL_PHOTOS if dataset == "corel5k" else None)
    return {kind: _describe(photos, kind) for kind in kinds}


@lru_cache(maxsize=2)
def _describe(photos: akt.Photos, features: str) -> Categories:
    """Give bags of DINOv2-small's patches; the whole photo is its class token and mean patch.

    For ``TEXT``, give instead how well each category's name fits each photo.
    """
    from akt_pmil.features import PretrainedFeatures

    if features == TEXT:
        fits = Bags.singletons(fit_to_text(photos.paths, photos.names))
        return Categories(fits, fits, photos.truth, photos.names, "none")
    side, scaling = choose(FEATURES, features, "features")
    tokens = np.asarray(PretrainedFeatures(size=SIZE).transform(photos.paths))
    if side is None:
        bags = Bags.singletons(tokens)
    else:
        bags = check_bags(PretrainedFeatures(size=SIZE, grid=side).transform(photos.paths))
    whole = Bags.singletons(np.hstack([tokens, bags.mean(bags.X)]))
    return Categories(bags, whole, photos.truth, photos.names, scaling)


def _probe(method: str, task: akt.TargetTask, random_state: int) -> Pipeline:
    """Tune logistic regression. Joined vectors are centred on the sources, and of unit length."""
    centre = task.sources.moments[0]

    def vectors(bags: list[Array]) -> Array:
        X = np.vstack(list(bags))
        if method == "Probe (class token)":
            return np.hsplit(X, 2)[0]
        return np.hstack([normalize(half) for half in np.hsplit(X - centre, 2)])

    logistic = LogisticRegression(class_weight="balanced", max_iter=1000)
    model = Pipeline([("vectors", FunctionTransformer(vectors)), ("logistic", logistic)])
    setting = akt.Tuner(model, task, random_state).best_of({"logistic__C": PROBES[method]})
    return model.set_params(**setting)


def _score(
    data: dict[str, Categories],
    dataset: str,
    features: str,
    repeat: int,
    n_sources: int,  # a column of the rows, which is always N_SOURCES
    target: int,
    n_train: int,
    method: str,
) -> list[Row]:
    if method == TEXT:
        task = target_task(data[TEXT], repeat, target, n_train)
        fit = task.test.X[:, data[TEXT].names.index(task.name)]
        return [{"category": task.name, "auc": auc(task.y_test, fit)}]

    view = "whole" if method in PROBES else "regions"
    task = target_task(data[features], repeat, target, n_train, view=view)
    folds = seed("folds", dataset, repeat, target, n_train)
    if method in PROBES:
        model = _probe(method, task, folds).fit(task.train, task.y_train)
    else:
        model, _ = akt.fit_tuned(method, task, folds, grid=_GRIDS.get(method, {}))
    return [{"category": task.name, "auc": auc(task.y_test, model.decision_function(task.test))}]


# No cell is spot-checked, so that the default book needs no PyTorch.
EMBEDDINGS = Experiment(
    "embeddings", _score, load, tolerance=0.01, batch_by=("dataset", "features", "repeat")
)
