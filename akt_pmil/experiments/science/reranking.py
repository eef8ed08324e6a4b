"""PMIL-CPB's re-ranking experiment: precision at 15% recall, in percent, on search results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from akt_pmil import datasets
from akt_pmil.bags import Array
from akt_pmil.experiments.runner import Experiment, Row, grid, run, seed
from akt_pmil.experiments.science._networks import embed
from akt_pmil.experiments.science._tag_methods import (
    chooses_its_bags,
    find_method,
    fit_on_tags,
    score_images,
)
from akt_pmil.experiments.science.stats import chosen_on_the_others
from akt_pmil.metrics import average_precision_at, precision_at_recall

__all__: list[str] = []

DATASETS = {
    "div400": "Div400 (stand-in)",
    "cifar10n": "CIFAR-10N (stand-in)",
    "cifar10n_dinov2": "CIFAR-10N on DINOv2",
    "corel5k": "Corel-5k (simulated junk)",
}
PAPER_DATASETS = ("div400", "cifar10n")
TABLE_2_METHODS = ("SIL-SVM", "mi-SVM", "MILES", "MIL-CPB", "PMIL-CPB")
INITIAL = "Initial ranking"
METHODS = (*TABLE_2_METHODS, "WsMIL", "SetKernelSVM", "Schroff", "TagRanker", INITIAL)
_FROM_THE_TOP = ("Schroff",)  # learns from the top of the engine's order, not from random bags
FIXED_BAG_COUNT = 10
COSTS, OTHER_SIGMAS = (0.1, 1, 10, 100), (0.4, 0.8, 1.0)
N_RESTARTS = 5
_DEFAULTS: dict[str, Any] = {"C": 1, "sigma": 0.6, "n_restarts": 0}  # which a cell leaves out
_CIFAR_IMAGES = 400  # of each class
_BAG_COUNTS = (5, 7, 10, 12, 15, 17, 20)
_COREL_QUERIES = ("plane", "cars", "bear", "birds", "boats", "flowers", "snow")
_COREL_RELEVANT = 150  # and as many junk photos, the Google set's share


@dataclass(frozen=True, eq=False)
class Results:
    """The images of all queries; each query's rows are in the search engine's order."""

    X: Array
    relevant: Array
    query: Array


def scores(
    datasets: Sequence[str] | str = PAPER_DATASETS,
    n_rounds: int = 5,
    methods: Sequence[str] = METHODS,
    n_bags: Sequence[int] | int | None = None,
) -> pd.DataFrame:
    """Give each query's precision in each round, by default at every number of bags."""
    without_bags = [method for method in methods if not _has_random_bags(method)]
    with_bags = [method for method in methods if method not in without_bags]
    cells = []
    for dataset in [datasets] if isinstance(datasets, str) else datasets:
        axes = {"dataset": dataset, "round": range(n_rounds)}
        counts = _BAG_COUNTS[:3] if dataset == "div400" else _BAG_COUNTS  # 150 photos at most
        cells += grid(**axes, n_bags=n_bags or counts, method=with_bags)
        cells += grid(**axes, n_bags=FIXED_BAG_COUNT, method=without_bags)
    return run(RERANKING, cells)


def other_settings(
    methods: Sequence[str] | str,
    datasets: Sequence[str] | str = PAPER_DATASETS,
    n_rounds: int = 5,
    **varied: Sequence[float],
) -> pd.DataFrame:
    """Give the same at ten bags, for each value of ``C``, ``sigma`` or ``n_restarts``."""
    axes = {"dataset": datasets, "round": range(n_rounds), "n_bags": FIXED_BAG_COUNT}
    named = {
        name: [None if value == _DEFAULTS[name] else value for value in values]
        for name, values in varied.items()
    }
    rows = run(RERANKING, grid(**axes, **named, method=methods))
    return rows.assign(
        **{name: rows[name].astype(float).fillna(_DEFAULTS[name]) for name in varied}
    )


def other_costs(
    costs: Sequence[float], datasets: Sequence[str] | str = PAPER_DATASETS, n_rounds: int = 5
) -> pd.DataFrame:
    return other_settings([*TABLE_2_METHODS, "WsMIL"], datasets, n_rounds, C=costs)


def tuned(dataset: str, score: str) -> pd.DataFrame:
    """Give each query the C, or the σ, that is best on the other queries."""
    sigmas = other_settings(["MIL-CPB", "PMIL-CPB"], dataset, sigma=OTHER_SIGMAS)
    varied = pd.concat([other_costs(COSTS, dataset), sigmas])
    return chosen_on_the_others(varied, score, "query", ["C", "sigma"])


def load(dataset: str, download: bool = False) -> Results:
    """Load one of ``DATASETS``, or a folder of results labelled good, ok or junk."""
    if dataset in ("cifar10n", "cifar10n_dinov2"):
        return _load_cifar(dataset, download)
    if dataset == "div400":
        landmarks = datasets.load_div400(download=download)
        X = np.concatenate([item.X for item in landmarks.values()]).astype(float)
        labels = {name: item.relevant for name, item in landmarks.items()}
        return _results(StandardScaler().fit_transform(X), labels)
    if dataset == "corel5k":
        paths, labels = _simulate_junk(download)
    elif Path(dataset).is_dir():
        found = datasets.load_search_results(dataset, ok_is_relevant=True)  # as the paper does
        paths = [path for item in found.values() for path in item.paths]
        labels = {name: item.relevant for name, item in found.items()}
    else:
        raise ValueError(f"{dataset!r} is not {', '.join(DATASETS)} or the full path of a folder")
    from akt_pmil.features import VisualWords

    # Re-ranking trains on the images that it ranks, so the codebooks see them all, unlabelled.
    return _results(VisualWords(random_state=0).fit_transform(paths), labels)


def _load_cifar(dataset: str, download: bool) -> Results:
    """Take as a class's results the images that carry its noisiest label, in a random order."""
    from akt_pmil.features import EnergyPCA, GlobalFeatures

    data = datasets.load_cifar10n(download=download)
    given = data.noisy_labels["worse"]
    rows = np.random.default_rng(seed("results")).permutation(
        np.flatnonzero(data.positions < _CIFAR_IMAGES)
    )
    rows = rows[np.argsort(given[rows], stable=True)]
    paths = [data.paths[row] for row in rows]
    if dataset == "cifar10n":  # 32 pixels are too few for the paper's visual words
        X = EnergyPCA().fit_transform(GlobalFeatures(size=64).transform(paths))
    else:
        X = embed(paths)
    return Results(X, (given == data.labels)[rows], np.array(data.classes)[given[rows]])


def _results(X: Array, labels: dict[str, Array]) -> Results:
    query = np.repeat(list(labels), [len(relevant) for relevant in labels.values()])
    return Results(X, np.concatenate(list(labels.values())), query)


def _simulate_junk(download: bool) -> tuple[list[Path], dict[str, Array]]:
    """Mix each keyword's photos, in a random order, with as many that lack it."""
    photos, paths, labels = datasets.load_corel5k(download=download), [], {}
    for keyword in _COREL_QUERIES:
        rng = np.random.default_rng(seed("junk", keyword))
        shows = photos.truth[:, list(photos.concepts).index(keyword)]
        drawn = [
            rng.permutation(np.flatnonzero(pool))[:_COREL_RELEVANT] for pool in (shows, ~shows)
        ]
        rows = rng.permutation(np.concatenate(drawn))
        paths += [photos.paths[row] for row in rows]
        labels[keyword] = shows[rows]
    return paths, labels


def _learns_all_queries(method: str) -> bool:
    """Say whether the method treats each query as a tag on all its results."""
    return (
        method != INITIAL and find_method(method).kind == "ranker" and not chooses_its_bags(method)
    )


def _has_random_bags(method: str) -> bool:
    return method not in (INITIAL, *_FROM_THE_TOP) and not _learns_all_queries(method)


def _rerank(
    data: Results, dataset: str, round: int, n_bags: int, method: str, **changed: Any
) -> list[Row]:
    params = _DEFAULTS | {name: value for name, value in changed.items() if value is not None}
    names = pd.unique(data.query)
    if _learns_all_queries(method):
        ranker = find_method(method).build(random_state=seed("ranker", round))
        together = ranker.fit(data.X, data.query[:, None] == names).decision_function(data.X)
    results = []
    for column, name in enumerate(names):
        rows, others = np.flatnonzero(data.query == name), np.flatnonzero(data.query != name)
        state = seed("bags", round, name)
        shuffle = np.random.default_rng(state).permutation(len(rows))
        if method == INITIAL:
            scores = -np.arange(len(rows))
        elif _learns_all_queries(method):
            scores = together[rows, column]
        else:
            ranked = rows if method in _FROM_THE_TOP else rows[shuffle]
            model = fit_on_tags(
                method, data.X, ranked, others, n_bags, state, gamma_scale=0.25, **params
            )
            scores = score_images(method, model, data.X[rows])
        # Shuffled, so that a method with tied scores gains nothing from the engine's order.
        ranking = data.relevant[rows][shuffle], scores[shuffle]
        precision, ap = precision_at_recall(*ranking), average_precision_at(*ranking, len(rows))
        results.append({"query": name, "precision": 100 * precision, "ap": 100 * ap})
    return results


def _is_sampled(cell: Mapping[str, Any]) -> bool:
    wanted = {"dataset": "div400", "round": 0, "n_bags": 5, "method": "MIL-CPB"}
    return wanted.items() <= cell.items()


RERANKING = Experiment(
    "reranking", _rerank, load, 0.5, _is_sampled, together=("round", "n_bags", "C", "sigma")
)
