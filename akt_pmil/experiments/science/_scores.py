"""The experiments' scores in each setting that the scorecard judges, and their differences.

Scores are in points (AUC × 100, or percent), in rows of ``unit``, ``method``, ``at`` and ``score``.
``at`` is the position on a figure's axis. Each experiment's first setting is its primary one.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from akt_pmil.experiments.science import reranking, retrieval, transfer

ScoresBySetting = dict[str, pd.DataFrame]
BEST_C = "each method's best C"


def beats(
    scores: pd.DataFrame, winners: Sequence[str] | str, losers: Sequence[str] | str, note: str = ""
) -> pd.DataFrame:
    """Give each unit's mean difference, for those of the pairs of methods that have scores."""
    means = scores.groupby(["unit", "method"])["score"].mean().unstack()
    pairs = pd.MultiIndex.from_product([_listed(winners), _listed(losers)])
    return pd.DataFrame(
        {f"{a} − {b}{note}": means[a] - means[b] for a, b in pairs if a in means and b in means}
    )


def beats_at_each(
    scores: pd.DataFrame, winner: str, losers: Sequence[str] | str, axis: str
) -> pd.DataFrame:
    parts = scores.groupby("at")
    return pd.concat(
        [beats(part, winner, losers, f", {axis} {at:g}") for at, part in parts], axis=1
    )


def growth(scores: pd.DataFrame, axis: str, start: float, end: float) -> pd.DataFrame:
    """Compare two positions on a curve."""
    named = scores.assign(method=scores["at"].map(f"{axis} {{:g}}".format))
    return beats(named, f"{axis} {end:g}", f"{axis} {start:g}")


def of_transfer(methods: Sequence[str], n_train: Sequence[int], n_repeats: int) -> ScoresBySetting:
    rows = transfer.scores(methods, n_train, n_repeats=n_repeats)
    rows = rows.assign(
        points=100 * rows["auc"], ratio=rows["n_train"] / transfer.FULL_TRAINING_SIZE
    )
    return {
        transfer.DATASETS[dataset]: tidy(part, "category", "ratio", "points")
        for dataset, part in rows.groupby("dataset", sort=False)
    }


def of_retrieval(n_concepts: int) -> ScoresBySetting:
    def at_fixed_count(methods: Sequence[str] | str, **options: Any) -> pd.DataFrame:
        return retrieval.scores(
            methods, retrieval.FIXED_BAG_COUNT, n_concepts=n_concepts, **options
        )

    rows = pd.concat([retrieval.scores(n_concepts=n_concepts), at_fixed_count("MI-SVM")])
    settings = {
        "all test images": tidy(rows, "concept", "n_bags", "ap"),
        "unseen images": tidy(rows, "concept", "n_bags", "ap_unseen"),
    }
    costs = at_fixed_count(retrieval.METHODS_WITH_OTHER_COSTS, C=retrieval.COSTS)
    for name, part in _by_cost(costs, "ap").items():
        settings[name] = tidy(part, "concept", "n_bags", "ap")
    unconstrained = rows[rows["sigma"].isna() & (rows["n_bags"] == retrieval.FIXED_BAG_COUNT)]
    for sigma in (0.4, 0.8):
        part = pd.concat([unconstrained, at_fixed_count("MIL-CPB", sigma=sigma)])
        settings[f"σ = {sigma}"] = tidy(part, "concept", "n_bags", "ap")
    return settings


def of_purity(n_concepts: int) -> ScoresBySetting:
    return {
        "training images": tidy(retrieval.purities(n_concepts=n_concepts), "concept", "m", "purity")
    }


def of_reranking() -> ScoresBySetting:
    methods = [*reranking.TABLE_2_METHODS, "WsMIL", "Schroff"]
    rows, costs = reranking.scores(methods=methods), reranking.other_costs(reranking.COSTS)
    settings = {}
    for dataset, name in reranking.DATASETS.items():
        own, varied = (part[part["dataset"] == dataset] for part in (rows, costs))
        fixed = own[own["n_bags"] == reranking.FIXED_BAG_COUNT]
        settings[name] = fixed
        settings[f"{name}, N = 7"] = own[own["n_bags"] == 7]
        settings |= {f"{name}, {C}": part for C, part in _by_cost(varied, "precision").items()}
    return {name: tidy(part, "query", "n_bags", "precision") for name, part in settings.items()}


def tidy(rows: pd.DataFrame, unit: str, at: str, score: str) -> pd.DataFrame:
    return rows[[unit, "method", at, score]].set_axis(["unit", "method", "at", "score"], axis=1)


def _by_cost(rows: pd.DataFrame, score: str) -> dict[str, pd.DataFrame]:
    best = rows.groupby(["method", "C"])[score].mean().unstack().idxmax(axis=1)
    parts = {f"C = {C:g}": rows[rows["C"] == C] for C in (0.1, 10)}
    return parts | {BEST_C: rows[rows["C"] == rows["method"].map(best)]}


def _listed(names: Sequence[str] | str) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
