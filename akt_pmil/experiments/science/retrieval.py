"""The retrieval study beside ``protocols.retrieval``: its rows for the book, and the purity."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil._runner import Cell, Experiment, Row, grid, run
from akt_pmil.evaluation import format_intervals, paired
from akt_pmil.metrics import purity
from akt_pmil.protocols import cpb

DATASETS = ("mirflickr", "nuswide")
PURITY_BAG_COUNT, N_PURITY_DRAWS = 20, 2
_PURITY_SIZES = np.arange(50, 201, 25)  # the paper's, for bags of 15


def with_12_bags(dataset: str, table: str) -> pd.DataFrame:
    """Give the rows of the published methods and of σ = 1, for the untuned or tuned ``table``."""
    methods = cpb.PAPER_METHODS if dataset in DATASETS else ("SIL-SVM", "MIL-CPB")
    result = cpb.retrieval([*methods, cpb.UNCONSTRAINED], dataset, tuned=table == cpb.TUNED)
    return result.rows.assign(dataset=dataset, table=table)


def with_a_choice(rows: pd.DataFrame, n_images: int | None = None) -> pd.DataFrame:
    """Keep the queries that have more images than the bags hold, so that PMIL-CPB can choose.

    The bags hold ``n_images``, or by default 15 for each of a row's ``n_bags``.
    """
    return rows[rows["n_tagged"] > (n_images or rows["n_bags"] * cpb.BAG_SIZE)]


def lead(rows: pd.DataFrame, method: str, other: str, score: str = "ap") -> str:
    """Write how far a method is ahead of another, with its interval over the concepts or queries.

    One concept gives no interval. If either method has no score, the text is a dash.
    """
    if score not in rows or not {method, other} <= {*rows.dropna(subset=score)["method"]}:
        return "–"
    unit = "concept" if "concept" in rows else "query"
    return format_intervals(paired(rows, score, unit, method, [other]), "+z.1f").iloc[0]


def purities(
    dataset: str, n_concepts: int | None = None, n_draws: int = N_PURITY_DRAWS, **parameters: Any
) -> pd.DataFrame:
    """Give the purity of each query's first m training images, and of the initial ranking's.

    ``parameters`` may set ``C``, ``sigma``, ``gamma_scale`` and ``bag_size``. A tag is left out
    unless it is on more training images than the greatest m.
    """
    setting = cpb.RETRIEVAL_DEFAULTS | parameters
    axes = {"dataset": dataset, "query": range(n_concepts or cpb.count_concepts(dataset))}
    methods = {"n_bags": PURITY_BAG_COUNT, "method": ["MIL-CPB", "PMIL-CPB"]}
    initial = grid(**axes, method=cpb.INITIAL, bag_size=setting["bag_size"])
    rows = run(PURITY, initial + grid(**axes, draw=range(n_draws), **methods, **setting))
    return with_a_choice(rows, rows["m"].max())


def _purities(data: cpb.TaggedImages, cells: list[Cell]) -> list[list[Row]]:
    first, results = cells[0], [list[Row]() for _ in cells]
    sizes = np.unique(np.ceil(_PURITY_SIZES * first["bag_size"] / cpb.BAG_SIZE)).astype(int)
    for column in data.columns_of(first["query"]):
        ranked, truth = data.ranked[column], data.truth_train[:, column]
        labelled = [(ranked, np.ones(len(ranked)))]
        if first["method"] != cpb.INITIAL:
            fits = cpb.train_each(cpb.query_of(data, column, first["draw"]), cells)
            labelled = [(fit.positives, fit.model.instance_labels_) for fit in fits]
        query = {
            "concept": data.concepts[column],
            "tag": data.tags[column],
            "n_tagged": len(ranked),
        }
        for rows, (images, labels) in zip(results, labelled, strict=True):
            for m in sizes:
                share = purity(truth[images], labels[: len(images)], m)
                rows.append(query | {"m": m, "purity": round(100 * share, 2)})
    return results


PURITY = Experiment(
    "purity",
    cpb.Batch.rows,
    cpb.load_tagged_images,
    tolerance=0.5,
    spot_check=cpb.is_spot_checked,
    batch_by=("query", "draw"),
    prepare=partial(cpb.Batch, _purities),
)
