"""PMIL-CPB's re-ranking experiment: move the relevant ones of a query's results to the top."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil._runner import Cell, Experiment, Folder, Row, attach, grid, run, run_options, seed
from akt_pmil.bags import Array
from akt_pmil.evaluation import Comparison, own_copy
from akt_pmil.metrics import average_precision_at, precision_at_recall
from akt_pmil.protocols.cpb._search_results import (
    SearchResults,
    check_search_results,
    load_search_results,
)
from akt_pmil.protocols.cpb._training import (
    BAG_SIZE,
    COST,
    IMAGE_SCORERS,
    SIGMA,
    Query,
    build,
    needs_no_bags,
    score_images,
    train,
)
from akt_pmil.protocols.cpb._tuning import HELD_OUT, UNTUNED, Setting, chosen_parameters, plan, tune
from akt_pmil.protocols.shared import Grids, Methods, check_range, method_entries

INITIAL = "Initial ranking"
RERANKING_METHODS = ("SIL-SVM", "mi-SVM", "MILES", "MIL-CPB", "PMIL-CPB", "WsMIL", "Schroff")
RERANKING_BAG_COUNTS, RERANKING_BAG_COUNT = (5, 7, 10, 12, 15, 17, 20), 10
N_ROUNDS = 5
RERANKING_DEFAULTS = {"C": COST, "sigma": SIGMA, "gamma_scale": 0.25, "bag_size": BAG_SIZE}
WITHOUT_BAGS = (INITIAL, "Schroff", "TagRanker")
_RESULTS = ("precision", "ap", "n_tagged")
_MIN_TUNING_FITS = 10  # With fewer held-out queries, tuning draws their bags several times.


def reranking(
    methods: Methods = RERANKING_METHODS,
    data: Any = "div400",
    n_bags: Sequence[int] | int = RERANKING_BAG_COUNT,
    *,
    grids: Grids | None = None,
    tuned: bool | None = None,
    n_repeats: int = N_ROUNDS,
    score: str = "precision",
    bag_size: int = BAG_SIZE,
    gamma_scale: float = 0.25,
    C: float = COST,
    sigma: float = SIGMA,
    n_jobs: int | None = None,
    resume: Folder | None = None,
) -> Comparison:
    """Re-rank search results without labels, as in Tables 2 and 3 of the PMIL-CPB paper.

    A query's positive bags are random sets of its own results, and its negative bags come from
    the other queries. Every method gets the same bags, and then ranks all the query's results.

    Parameters
    ----------
    methods : mapping of name to estimator, or list of str
        As in :func:`retrieval`. "Initial ranking" is the search engine's order.
    data : str or tuple, default="div400"
        "mirflickr", "div400", "cifar10n", "cifar10n_dinov2", "corel5k" or "digits" (the last two
        with simulated junk), a folder of results labelled good, ok or junk, or your own
        ``(X, query, relevant)``, with two or more queries. Those have a row for each result, in
        the engine's order. ``X`` is not scaled.
    n_bags : int or list of int, default=10
        The number of bags of each class. A query with too few results uses them all.
    tuned : bool, optional
        Whether to tune, which by default is done if there are ``grids``. The queries are halved,
        and each half takes the setting that is best on the other. The search is that of
        :func:`retrieval`.
    n_repeats : int, default=5
        How often the bags are drawn. Each round also seeds an estimator whose ``random_state`` is
        None.
    score : {"precision", "ap"}, default="precision"
        The precision at 15% recall, or the average precision of the whole list, in percent.
    grids, bag_size, gamma_scale, C, sigma, n_jobs, resume : optional
        As in :func:`retrieval`, but the default ``gamma_scale`` is 0.25.

    Returns
    -------
    Comparison
        Both scores for each method, query, round and number of bags, and what tuning chose.
        ``n_tagged`` is the number of the query's results. On "mirflickr", "div400" and "cifar10n",
        the paper's methods stand beside your estimators. Their rows are published untuned for ten
        bags, and on "mirflickr" also for the paper's other numbers of bags and tuned for ten;
        others are computed.

    Examples
    --------
    >>> from akt_pmil import MILCPB, protocols
    >>> result = protocols.reranking({"mine": MILCPB(sigma=0.4)}, "cifar10n")  # doctest: +SKIP
    >>> result.against("mine")  # doctest: +SKIP
    """
    check_range("n_bags", n_bags, 1)
    check_range("n_repeats", n_repeats, 1)
    if score not in ("precision", "ap"):
        raise ValueError(f"score must be 'precision' or 'ap', not {score!r}")
    tuned = bool(grids) if tuned is None else tuned
    dataset: Any = str(data) if isinstance(data, str | Path) else attach(check_search_results(data))
    counts = list(dict.fromkeys(np.atleast_1d(n_bags).tolist()))
    parameters = {"C": C, "sigma": sigma, "gamma_scale": gamma_scale, "bag_size": bag_size}

    is_fixed = counts == [RERANKING_BAG_COUNT]
    if dataset != "mirflickr":
        has_rows = is_fixed and not tuned
    else:
        has_rows = (
            is_fixed and score == "precision" if tuned else {*counts} <= {*RERANKING_BAG_COUNTS}
        )
    are_published = has_rows and parameters == RERANKING_DEFAULTS and n_repeats <= N_ROUNDS
    is_the_books = dataset in ("mirflickr", "div400", "cifar10n")
    has_rivals = is_the_books and (are_published or isinstance(methods, Mapping))
    entries = method_entries(methods, grids, RERANKING_METHODS if has_rivals else (), IMAGE_SCORERS)

    # A method without bags is run once, and stands beside the others at every number of bags.
    once = [entry for entry in entries if len(entry) == 1 and entry["method"] in WITHOUT_BAGS]
    chosen = plan([entry for entry in entries if entry not in once], counts, parameters, tuned)
    unbagged = [{"table": UNTUNED, "n_bags": RERANKING_BAG_COUNT, **entry} for entry in once]
    places = grid(dataset=dataset, round=range(n_repeats))
    with run_options(n_jobs, resume):
        if tuned:
            starts = [{"half": half, **setting} for half in (0, 1) for setting in chosen]
            chosen = tune(starts, partial(_held_out_scores, dataset, score))
        rows = run(RERANKING, [place | each for place in places for each in [*chosen, *unbagged]])
    rows = rows.filter(["method", "n_bags", "half", "query", "round", *_RESULTS, "origin"])
    is_once = rows["method"].isin([entry["method"] for entry in once])
    repeated = [rows[is_once].assign(n_bags=count) for count in counts]
    rows = pd.concat([rows[~is_once], *repeated], ignore_index=True)
    if tuned and chosen:
        keys = ["method", "n_bags", "half"]
        rows = rows.merge(chosen_parameters(chosen, keys), how="left", on=keys).drop(columns="half")
    return Comparison(rows, score=score, unit="query", by=["n_bags"])


def _held_out_scores(dataset: str, score: str, candidates: list[Setting]) -> Array:
    return run(RERANKING, [{"dataset": dataset, **each} for each in candidates])[score].to_numpy()


def _rerank(data: SearchResults, **entries: Any) -> list[Row]:
    """Score all queries, or one ``half`` of them, or for tuning the mean of the other half."""
    cell: dict[str, Any] = RERANKING_DEFAULTS | entries
    queries = pd.unique(data.query)
    if cell["table"] != HELD_OUT:
        own = queries[cell["half"] :: 2] if "half" in cell else queries
        return _score_queries(data, own, cell["round"], cell)
    others = queries[1 - cell["half"] :: 2]
    rounds = range(int(np.ceil(_MIN_TUNING_FITS / len(others))))
    rows = [row for round in rounds for row in _score_queries(data, others, round, cell)]
    return [pd.DataFrame(rows)[["precision", "ap"]].mean().round(3).to_dict()]


def _score_queries(data: SearchResults, names: Array, round: int, cell: Cell) -> list[Row]:
    ranker = None if cell["method"] == INITIAL else build(cell, seed("ranker", round))
    queries, all_scores = pd.unique(data.query), None
    if ranker is not None and needs_no_bags(ranker):
        # Such a method takes each query as a tag on all its results, and learns them at once.
        ranker.fit(own_copy(ranker, data.X), data.query[:, None] == queries)
        all_scores = ranker.decision_function(own_copy(ranker, data.X))
    results = []
    for name in names:
        rows, random_state = np.flatnonzero(data.query == name), seed("bags", round, name)
        shuffle = np.random.default_rng(random_state).permutation(len(rows))
        if ranker is None:
            scores = -np.arange(len(rows))
        elif all_scores is not None:
            scores = all_scores[rows, list(queries).index(name)]
        else:
            # Schroff's ranker learns from the top of the engine's order.
            ranked = rows if cell["method"] == "Schroff" else rows[shuffle]
            model = train(Query(data.X, ranked, random_state), cell).model
            scores = score_images(model, data.X[rows])
        # Shuffled, so that a method with tied scores gains nothing from the engine's order.
        ranking = data.relevant[rows][shuffle], scores[shuffle]
        fractions = [precision_at_recall(*ranking), average_precision_at(*ranking, len(rows))]
        precision, ap = (100 * np.array(fractions)).round(3)
        results.append({"query": name, "precision": precision, "ap": ap, "n_tagged": len(rows)})
    return results


def _is_spot_checked(cell: Cell) -> bool:
    return {"dataset": "div400", "round": 0, "method": "SIL-SVM"}.items() <= cell.items()


RERANKING = Experiment(
    "reranking",
    _rerank,
    load_search_results,
    tolerance=0.5,
    spot_check=_is_spot_checked,
    batch_by=("round", "n_bags", "method", "gamma_scale", "candidate"),
)
