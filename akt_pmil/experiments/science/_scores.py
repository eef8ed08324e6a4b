"""The experiments' scores in each setting that the scorecard judges, and their differences.

Scores are in points (AUC × 100, or percent), in rows of ``unit``, ``method``, ``at`` and ``score``.
``at`` is the position on a figure's axis. Each experiment's first setting is its primary one.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from akt_pmil.experiments.science import (
    embeddings,
    photo_retrieval,
    reranking,
    retrieval,
    transfer,
)

ScoresBySetting = dict[str, pd.DataFrame]
TUNED = "tuned"
FEW_IMAGES = (2, 5, 10)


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


def of_transfer(
    methods: Sequence[str], n_repeats: int, ratios: Sequence[float] = transfer.RATIOS
) -> ScoresBySetting:
    rows = transfer.scores_by_ratio(methods, ratios, n_repeats=n_repeats)
    return {name: _in_points(part, "ratio") for name, part in rows.groupby("data", sort=False)}


def of_few_examples(methods: Sequence[str], n_repeats: int) -> ScoresBySetting:
    by_data = transfer.scores(methods, FEW_IMAGES, n_repeats=n_repeats).groupby("dataset")
    return {transfer.DATASETS[name]: _in_points(part, "n_train") for name, part in by_data}


def of_embeddings(methods: Sequence[str], features: Sequence[str]) -> ScoresBySetting:
    rows = embeddings.scores(methods, FEW_IMAGES, "nuswide_photos", features=features)
    return {
        f"NUS-WIDE photos on DINOv2, {name}": _in_points(part, "n_train")
        for name, part in rows.groupby("features", sort=False)
    }


def of_retrieval(n_concepts: int, draws: Sequence[int]) -> ScoresBySetting:
    def on_both(rows: pd.DataFrame, note: str) -> ScoresBySetting:
        columns = {"all test images": "ap", "unseen images": "ap_unseen"}
        return {name + note: tidy(rows, "concept", "n_bags", ap) for name, ap in columns.items()}

    options: dict[str, Any] = {"n_concepts": n_concepts, "draws": draws}
    extra = retrieval.scores(["MI-SVM", "TagRanker"], retrieval.FIXED_BAG_COUNT, **options)
    whole = retrieval.ranker_scores().head(n_concepts)
    whole = whole.assign(method=photo_retrieval.RANKER, n_bags=retrieval.FIXED_BAG_COUNT)
    tuned = retrieval.tuned_scores(retrieval.held_out_scores(n_concepts=n_concepts), draws=draws)
    settings = on_both(pd.concat([retrieval.scores(**options), extra, whole]), "")
    settings |= on_both(pd.concat([tuned, whole]), f", {TUNED}")
    for dataset, name in photo_retrieval.DATASETS.items():
        whole = photo_retrieval.untuned_without_bags([photo_retrieval.RANKER], dataset, draws)
        for note, rows in {
            "": photo_retrieval.scores(dataset=dataset, draws=draws),
            f", {TUNED}": photo_retrieval.tuned_scores(dataset=dataset, draws=draws),
        }.items():
            settings[name + note] = tidy(pd.concat([rows, whole]), "concept", "n_bags", "ap")
    return settings


def of_purity(n_concepts: int, draws: Sequence[int]) -> ScoresBySetting:
    settings = {}
    for n_bags in (retrieval.PURITY_BAG_COUNT, *retrieval.OTHER_PURITY_BAG_COUNTS):
        rows = retrieval.purities(
            n_concepts=n_concepts, draws=draws, n_bags=n_bags, methods="PMIL-CPB"
        )
        settings[f"N = {n_bags}"] = tidy(rows, "concept", "m", "purity")
    return settings


def of_reranking() -> ScoresBySetting:
    methods, n_bags = [*reranking.TABLE_2_METHODS, "WsMIL", "Schroff"], reranking.FIXED_BAG_COUNT
    settings: ScoresBySetting = {}
    for dataset in (*reranking.PAPER_DATASETS, "cifar10n_dinov2"):
        # On DINOv2 every method's precision at 15% recall is near 100.
        score, note = ("ap", ", by AP") if dataset == "cifar10n_dinov2" else ("precision", "")
        name, rows = (
            reranking.DATASETS[dataset] + note,
            reranking.scores(dataset, 5, methods, n_bags),
        )
        tuned = reranking.tuned(dataset, score).assign(n_bags=n_bags)
        parts = {
            name: rows,
            f"{name}, {TUNED}": pd.concat([tuned, rows[rows["method"] == "Schroff"]]),
        }
        if dataset == "div400":
            parts[f"{name}, N = 7"] = reranking.scores(dataset, 5, methods[:-1], 7)
        if dataset in reranking.PAPER_DATASETS:
            restarted = reranking.other_settings(
                "MIL-CPB", dataset, n_restarts=[reranking.N_RESTARTS]
            )
            plain = rows[rows["method"].isin(reranking.TABLE_2_METHODS[:3])]
            parts[f"{name}, with restarts"] = pd.concat([plain, restarted])
        settings |= {key: tidy(part, "query", "n_bags", score) for key, part in parts.items()}
    return settings


def tidy(rows: pd.DataFrame, unit: str, at: str, score: str) -> pd.DataFrame:
    return rows[[unit, "method", at, score]].set_axis(["unit", "method", "at", "score"], axis=1)


def _in_points(rows: pd.DataFrame, at: str) -> pd.DataFrame:
    return tidy(rows.assign(points=100 * rows["auc"]), "category", at, "points")


def _listed(names: Sequence[str] | str) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
