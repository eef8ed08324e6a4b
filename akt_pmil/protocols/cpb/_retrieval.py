"""PMIL-CPB's retrieval experiment: learn concepts from tags, and rank unseen images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil._runner import (
    Cell,
    Experiment,
    Folder,
    Row,
    attach,
    grid,
    is_published,
    run,
    run_options,
    seed,
)
from akt_pmil.bags import Array
from akt_pmil.evaluation import Comparison
from akt_pmil.protocols.cpb._scoring import score_models
from akt_pmil.protocols.cpb._tagged_images import (
    TaggedImages,
    check_tagged_images,
    count_concepts,
    hold_out_a_third,
    load_tagged_images,
)
from akt_pmil.protocols.cpb._training import BAG_SIZE, COST, IMAGE_SCORERS, SIGMA, Query, train_each
from akt_pmil.protocols.cpb._tuning import HELD_OUT, Setting, chosen_parameters, plan, tune
from akt_pmil.protocols.shared import Grids, Methods, check_range, method_entries

PAPER_METHODS = ("SIL-SVM", "mi-SVM", "MILES", "sMIL", "WsMIL", "MIL-CPB", "PMIL-CPB")
BAG_COUNTS = (5, 7, 10, 12, 15, 17, 20, 25)
FIXED_BAG_COUNT = 12  # fixed in advance: where the paper finds PMIL-CPB best
N_DRAWS, N_CURVE_DRAWS = 5, 1  # published with 12 bags, and with the other numbers of bags
_RESULTS = ("ap", "ap_full", "ap_unseen", "purity", "n_tagged")
RETRIEVAL_DEFAULTS = {"C": COST, "sigma": SIGMA, "gamma_scale": 1.0, "bag_size": BAG_SIZE}


def retrieval(
    methods: Methods = PAPER_METHODS,
    data: Any = "nuswide",
    n_bags: Sequence[int] | int = FIXED_BAG_COUNT,
    *,
    grids: Grids | None = None,
    tuned: bool | None = None,
    n_repeats: int | None = None,
    n_concepts: int | None = None,
    bag_size: int = BAG_SIZE,
    gamma_scale: float = 1.0,
    C: float = COST,
    sigma: float = SIGMA,
    n_jobs: int | None = None,
    resume: Folder | None = None,
) -> Comparison:
    """Learn concepts from noisy tags, and rank test images, as in Table 1 of the PMIL-CPB paper.

    A concept's positive bags are runs of its best-ranked tagged images, and its negative bags are
    random untagged images. Every method gets the same bags. The score is the average precision
    of the top 100 test images, in percent.

    Parameters
    ----------
    methods : mapping of name to estimator, or list of str
        Classifiers of bags, or names of the library's methods. An image is scored by
        ``score_instances``, or else as a bag of one. An estimator may also be fitted as
        :class:`~akt_pmil.PMILCPB` or :class:`~akt_pmil.TagRanker` is.
    data : str or tuple, default="nuswide"
        "nuswide", the folder of its official download, "mirflickr" with the paper's features,
        "mirflickr_picture" without the tags among them, or your own ``(X, tagged, truth)``, of
        which a random third is the test set. ``X`` has a row for each image, and is not scaled.
        ``tagged`` and ``truth`` have a 0/1 column for each tag; a data frame names them. To rank
        the tagged images, let ``tagged`` hold the scores of :func:`~akt_pmil.tag_rank_score`.
    n_bags : int or list of int, default=12
        The number of bags of each class. A concept with too few tagged images uses them all.
    grids : mapping of name to dict, optional
        The values to tune a method on, as in ``{"mine": {"C": [1, 10]}}``.
    tuned : bool, optional
        Whether to tune, which by default is done if there are ``grids``. A third of the training
        images is held out, and each method takes the setting with the best mean score on their
        true labels. A library's method without a grid searches its width, C and σ. So does your
        variant of one, such as ``MILCPB(kernel=f)``, for those that it leaves at their defaults.
    n_repeats : int, optional
        How often the negative images are drawn. The default is five times, but once on the
        book's data with other numbers of bags than 12, as for the published rows. Each draw also
        seeds an estimator whose ``random_state`` is None.
    n_concepts : int, optional
        Use only the first concepts, for a quick trial.
    bag_size : int, default=15
        The images in a bag.
    gamma_scale : float, default=1.0
        The RBF coefficient, times the mean squared distance between training images.
    C : float, default=1.0
        The cost of an error.
    sigma : float, default=0.6
        The least fraction of a positive bag that is relevant. Your own estimators keep their
        values of these three parameters, unless those are None.
    n_jobs, resume : optional
        The number of processes, and a folder to resume from, as in :func:`transfer`.

    Returns
    -------
    Comparison
        ``ap`` for each method, concept, tag, draw and number of bags, and what tuning chose.
        ``ap_full`` covers the whole list, if it has under 50,000 images. On "nuswide",
        ``ap_unseen`` covers the test images that the stand-in features never saw. ``purity`` is
        the percentage of the positive training images that is relevant. On "nuswide" and
        "mirflickr", the paper's methods stand beside your estimators. Their rows are published
        untuned for the paper's eight numbers of bags, and tuned for 12; others are computed.

    Examples
    --------
    >>> from akt_pmil import MILCPB, protocols
    >>> result = protocols.retrieval({"mine": MILCPB(sigma=0.4)})  # doctest: +SKIP
    >>> result.against("mine")  # doctest: +SKIP
    """
    check_range("n_bags", n_bags, 1)
    tuned = bool(grids) if tuned is None else tuned
    is_named = isinstance(data, str | Path)
    dataset: Any = str(data) if is_named else attach(check_tagged_images(data))
    n_available = count_concepts(dataset) if is_named else len({*dataset.value.concepts})
    n_concepts = n_available if n_concepts is None else n_concepts
    counts = list(dict.fromkeys(np.atleast_1d(n_bags).tolist()))
    parameters = {"C": C, "sigma": sigma, "gamma_scale": gamma_scale, "bag_size": bag_size}
    is_the_books = dataset in ("nuswide", "mirflickr")
    n_published = N_CURVE_DRAWS if is_the_books and counts != [FIXED_BAG_COUNT] else N_DRAWS
    n_repeats = n_published if n_repeats is None else n_repeats
    check_range("n_concepts", n_concepts, 1, n_available)
    check_range("n_repeats", n_repeats, 1)

    are_published = (
        parameters == RETRIEVAL_DEFAULTS
        and {*counts} <= ({FIXED_BAG_COUNT} if tuned else {*BAG_COUNTS})
        and n_repeats <= n_published
    )
    has_rivals = is_the_books and (are_published or isinstance(methods, Mapping))
    entries = method_entries(methods, grids, PAPER_METHODS if has_rivals else (), IMAGE_SCORERS)
    chosen = plan(entries, counts, parameters, tuned)
    places = grid(dataset=dataset, query=range(n_concepts), draw=range(n_repeats))
    with run_options(n_jobs, resume):
        if tuned:
            chosen = tune(chosen, partial(_held_out_scores, dataset, n_concepts))
        rows = run(RETRIEVAL, [place | setting for place in places for setting in chosen])
    rows = rows.filter(["method", "n_bags", "concept", "tag", "draw", *_RESULTS, "origin"])
    if tuned:
        keys = ["method", "n_bags"]
        rows = rows.merge(chosen_parameters(chosen, keys), how="left", on=keys)
    return Comparison(rows, score="ap", unit="concept", by=["n_bags"])


def _held_out_scores(dataset: Any, n_concepts: int, candidates: list[Setting]) -> Array:
    """Give each candidate's mean score on the held-out training images."""
    cells: list[Setting] = []
    for candidate in candidates:
        # A trial on a few concepts keeps the published tuning, which used all of them.
        cell = {"dataset": dataset, "n_concepts": count_concepts(dataset), "draw": 0, **candidate}
        cells.append(cell if is_published(RETRIEVAL, [cell]) else cell | {"n_concepts": n_concepts})
    # Cells of one width share their kernel, so they are made neighbours.
    order = np.argsort([cell.get("gamma_scale", 1) for cell in cells], stable=True)
    by_width = replace(RETRIEVAL, batch_by=("n_concepts", "gamma_scale"))
    return run(by_width, [cells[index] for index in order])["ap"].to_numpy()[np.argsort(order)]


def query_of(data: TaggedImages, column: int, draw: int) -> Query:
    """Give a query's training images, without the repeats that the authors' lists contain."""
    return Query(data.X_train, pd.unique(data.ranked[column]), seed("bags", column, draw))


def _score_cells(data: TaggedImages, cells: list[Cell]) -> list[list[Row]]:
    """Score cells on each tag of one concept, or for tuning on average over ``n_concepts``."""
    if cells[0]["table"] != HELD_OUT:
        return _score_concept(data, cells[0]["query"], cells)
    data = hold_out_a_third(data, seed(HELD_OUT))
    data = replace(data, unseen_test=np.ones(len(data.X_test), bool))
    concepts = [_score_concept(data, index, cells) for index in range(cells[0]["n_concepts"])]
    means = [
        [np.mean([row["ap"] for row in rows]) for rows in by_cell]
        for by_cell in concepts
        if by_cell[0]  # Holding out may leave a rare tag on no training image.
    ]
    return [[{"ap": round(mean, 3)}] for mean in np.mean(means, axis=0)]


def _score_concept(data: TaggedImages, concept: int, cells: list[Cell]) -> list[list[Row]]:
    results: list[list[Row]] = [[] for _ in cells]
    for column in data.columns_of(concept):
        query = query_of(data, column, cells[0]["draw"])
        if not len(query.ranked):
            continue
        fits = train_each(query, cells)
        scores = score_models(data, column, [fit.model for fit in fits])
        names = {"concept": data.concepts[column], "tag": data.tags[column]}
        for rows, fit, score in zip(results, fits, scores, strict=True):
            purity = round(100 * data.truth_train[fit.positives, column].mean(), 1)
            rows.append({**names, **score, "purity": purity, "n_tagged": len(query.ranked)})
    return results


@dataclass(frozen=True, eq=False)
class Batch:
    """Neighbouring cells, which ``compute`` does all at once when the first is asked for."""

    compute: Callable[[Any, list[Cell]], list[list[Row]]]
    data: Any
    cells: list[Cell]

    @cached_property
    def _rows(self) -> list[list[Row]]:
        return self.compute(self.data, self.cells)

    def rows(self, **cell: Any) -> list[Row]:
        return self._rows[self.cells.index(cell)]


def is_spot_checked(cell: Cell) -> bool:
    is_first = cell.get("query") == 3 and cell.get("draw", 0) == 0
    return is_first and cell.get("n_bags", 12) in (12, 20)


RETRIEVAL = Experiment(
    "retrieval",
    Batch.rows,
    load_tagged_images,
    tolerance={"ap": 0.5, "ap_full": 0.5, "ap_unseen": 0.5},
    spot_check=is_spot_checked,
    batch_by=("query", "draw"),
    prepare=partial(Batch, _score_cells),
)
