"""From the plain SVM to TagRanker, one change at a time: what is method, and what is more data."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier

from akt_pmil import MILCPB, PMILCPB, TagRanker
from akt_pmil._runner import Experiment, Row, grid, run, seed
from akt_pmil.bags import Array
from akt_pmil.kernels import resolve_gamma
from akt_pmil.protocols import cpb
from akt_pmil.retrieval import consecutive_bags

MORE_NEGATIVES, ALL_TAGGED = "More negatives", "All the tagged photos"
SVM, RANKER = "SVM (all images)", "TagRanker (all images)"
RUNGS = ("SIL-SVM", "MIL-CPB", "PMIL-CPB", MORE_NEGATIVES, ALL_TAGGED, SVM, RANKER)
#: Beside the ladder: TagRanker on the images of the bags, and another choice for PMIL-CPB.
FEW_IMAGES, LESS_FAMILIAR = "TagRanker (the bags' images)", "PMIL-CPB (less familiar photos)"

_N_IMAGES = cpb.FIXED_BAG_COUNT * cpb.BAG_SIZE
_N_NEGATIVES = 5 * _N_IMAGES
# These limit the cost, and were never tuned.
_MOST_EXACT, _N_LANDMARKS = 1500, 200  # With more images, MIL-CPB approximates its kernel.
_SVM_COSTS, _TUNING_STEP = (0.1, 0.01, 1.0), 3  # The SVM is tuned on every third query.
_LARGE = 40_000  # training images


def scores(dataset: str) -> pd.DataFrame:
    """Give the rows of every rung, and of the two methods beside the ladder.

    The first three rungs are the tuned rows of Table 1. The next two take MIL-CPB's setting, as
    PMIL-CPB does. Those and the two methods beside the ladder get the first draw of negatives.
    """
    first = cpb.retrieval(RUNGS[:3], dataset, tuned=True).rows
    first = first[first["method"].isin(RUNGS)]
    setting = first[first["method"] == "MIL-CPB"].iloc[0][["C", "gamma_scale", "sigma"]]
    place = {"dataset": dataset, "table": cpb.TUNED}
    cells = grid(**place, method=[MORE_NEGATIVES, ALL_TAGGED, LESS_FAMILIAR], **setting)
    held_out = run(LADDER, grid(dataset=dataset, table=cpb.HELD_OUT, method=SVM, C=_SVM_COSTS))
    cells += grid(**place, method=SVM, C=_SVM_COSTS[held_out["ap"].argmax()])
    later = run(LADDER, cells + grid(**place, method=[RANKER, FEW_IMAGES]))
    return pd.concat([first, later.assign(draw=0)], ignore_index=True)


def _compute(
    data: cpb.TaggedImages, dataset: str, table: str, method: str, **setting: Any
) -> list[Row]:
    """Give each query's scores, or for tuning their mean."""
    columns = range(len(data.tags))
    if table == cpb.HELD_OUT:
        data, columns = cpb.hold_out_a_third(data, seed(cpb.HELD_OUT)), columns[::_TUNING_STEP]
    if method == RANKER:
        ranker = TagRanker().fit(data.X_train, data.tagged)
        rankings = ranker.decision_function(data.X_test).T
    elif method == SVM:
        rankings = _svm_on_all_images(data, columns, **setting)
    rows = []
    for position, column in enumerate(columns):
        if method in (RANKER, SVM):
            row = cpb.score_ranking(data, column, rankings[position])
        else:
            model = _fit(method, cpb.query_of(data, column, draw=0), setting)
            (row,) = cpb.score_models(data, column, [model])
        rows.append({"concept": data.concepts[column], "tag": data.tags[column], **row})
    mean = {"ap": round(np.mean([row["ap"] for row in rows]), 3)}
    return [mean] if table == cpb.HELD_OUT else rows


def _fit(method: str, query: cpb.Query, setting: dict[str, Any]) -> Any:
    """Fit a rung that learns one query from some of the images."""
    if method == FEW_IMAGES:
        return cpb.train(query, {"method": "TagRanker", "n_bags": cpb.FIXED_BAG_COUNT}).model
    positives, setting = query.ranked, setting | {"random_state": query.random_state}
    if method != ALL_TAGGED:
        select = _across_the_better_half if method == LESS_FAMILIAR else None
        model = PMILCPB(n_bags=cpb.FIXED_BAG_COUNT, select=select, **setting)
        model.fit(query.X, np.isfinite(query.rank_score), query.rank_score)
        if method == LESS_FAMILIAR:
            return model.stages_[-1]
        positives = model.selected_
    is_exact = len(positives) + _N_NEGATIVES <= _MOST_EXACT
    negatives = query.negatives[:_N_NEGATIVES]
    bags = consecutive_bags(query.X[positives], query.X[negatives], cpb.BAG_SIZE)
    n_components = None if is_exact else _N_LANDMARKS
    return MILCPB(**setting, n_components=n_components, class_weight="balanced").fit(*bags)


def _across_the_better_half(scores: Array, X: Array, n: int) -> Array:
    """Choose images at even steps through the better half of the ranking, and not at its top."""
    return np.argsort(-scores, stable=True)[np.arange(n) * max(len(scores) // 2, n) // n]


def _svm_on_all_images(data: cpb.TaggedImages, columns: range, C: float) -> Array:
    """Score the test images by a class-balanced SVM for each query: (n_queries, n_images).

    It has as many landmarks as TagRanker's global model. Averaged stochastic gradient descent
    trains it, which on NUS-WIDE takes a ninth of the time of an exact solver.
    """
    X, n_images = data.X_train, len(data.X_train)
    n_landmarks, n_epochs = (128, 3) if n_images > _LARGE else (500, 10)
    features = Nystroem(gamma=resolve_gamma("mean", X), n_components=n_landmarks, random_state=0)
    train, test = features.fit_transform(X), features.transform(data.X_test)
    options = {"class_weight": "balanced", "max_iter": n_epochs, "tol": None, "random_state": 0}
    svm = SGDClassifier(alpha=1 / (C * n_images), average=n_images, **options)
    return np.array(
        [svm.fit(train, data.tagged[:, each]).decision_function(test) for each in columns]
    )


LADDER = Experiment(
    "cpb_ladder",
    _compute,
    cpb.load_tagged_images,
    tolerance=0.5,
    spot_check=lambda cell: (cell["dataset"], cell["method"]) == ("nuswide", RANKER),
    batch_by=("method",),
)
