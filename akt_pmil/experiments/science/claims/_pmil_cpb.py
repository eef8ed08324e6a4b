"""The claims of the PMIL-CPB paper, and ours for TagRanker."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain

import pandas as pd

from akt_pmil.experiments.science import cpb_ladder, retrieval
from akt_pmil.experiments.science.claims._comparisons import (
    Compare,
    Lines,
    Names,
    ScoresBySetting,
    beats,
    beats_at,
    growth,
    judge,
    judge_claim,
    over_the_curve,
    tidy,
    untested,
)
from akt_pmil.experiments.science.published import published
from akt_pmil.protocols import cpb

_ALIKE = partial(judge, within=(-1, 1))  # points of MAP
_N, _BAGS, _IMAGES = cpb.FIXED_BAG_COUNT, "with {} bags", "among the first {} images"
_PLAIN, _SPARSE = ["SIL-SVM", "mi-SVM", "MILES"], ["sMIL", "WsMIL"]
_TABLES = {cpb.UNTUNED: "the paper's settings", cpb.TUNED: "every method tuned"}
#: The data set and the score of each setting of retrieval. The first has the paper's features.
_SETTINGS = {
    "MIRFLICKR": ("mirflickr", "ap"),
    "NUS-WIDE with stand-in features": ("nuswide", "ap"),
    "MIRFLICKR, by the whole list": ("mirflickr", "ap_full"),
    "NUS-WIDE, on the unseen images": ("nuswide", "ap_unseen"),
    "MIRFLICKR, picture alone": ("mirflickr_picture", "ap"),
}


@cache
def _rows(dataset: str, table: str) -> pd.DataFrame:
    """Give the rows with 12 bags, untuned or tuned, or for the ``table`` "curve" Figure 2's."""
    if table == "curve":
        return cpb.retrieval(data=dataset, n_bags=cpb.BAG_COUNTS).rows
    return retrieval.with_12_bags(dataset, table)


def _of_retrieval(*tables: str, progressive: bool = False) -> ScoresBySetting:
    """Give each setting's scores. ``progressive`` keeps the tags that leave PMIL-CPB a choice."""
    settings = {}
    for table in tables:
        for name, (dataset, score) in _SETTINGS.items():
            if dataset in retrieval.DATASETS or table != "curve":
                rows = _rows(dataset, table)
                rows = retrieval.with_a_choice(rows) if progressive else rows
                title = f"{name}, {_TABLES.get(table, _TABLES[cpb.UNTUNED])}"
                settings[title] = tidy(rows, "concept", "n_bags", score)
    return settings


def _of_purity() -> ScoresBySetting:
    return {
        name: tidy(retrieval.purities(dataset), "concept", "m", "purity")
        for name, (dataset, _) in list(_SETTINGS.items())[:2]
    }


@cache
def _of_reranking() -> ScoresBySetting:
    methods = [*cpb.RERANKING_METHODS, cpb.UNCONSTRAINED]
    runs = [("mirflickr", table) for table in _TABLES]
    settings = {}
    for dataset, table in [*runs, ("div400", cpb.UNTUNED), ("cifar10n", cpb.UNTUNED)]:
        rows = cpb.reranking(methods, dataset, tuned=table == cpb.TUNED).rows
        title = f"{cpb.RERANKING_DATASETS[dataset]}, {_TABLES[table]}"
        settings[title] = tidy(rows, "query", "n_bags", "precision")
    return settings


def _lead(winners: Names, losers: Names, at: int = _N) -> Compare:
    """Compare methods at one number of bags, in the settings that have them all."""

    def compare(scores: pd.DataFrame) -> pd.DataFrame:
        has_all = {*pd.Series(winners), *pd.Series(losers)} <= {*scores["method"]}
        return beats_at(at, winners, losers)(scores) if has_all else pd.DataFrame()

    return compare


def _only(settings: ScoresBySetting, condition: str) -> ScoresBySetting:
    return {name: scores.query(condition, engine="python") for name, scores in settings.items()}


def paper_claims() -> Lines:
    return chain(_retrieval_claims(), _purity_claims(), _reranking_claims())


def _retrieval_claims() -> Lines:
    untuned, tuned, curves = map(_of_retrieval, [*_TABLES, "curve"])
    methods, both = cpb.PAPER_METHODS, untuned | tuned
    claim, lead = "MIL-CPB beats the plain SVM", _lead("MIL-CPB", "SIL-SVM")
    yield from judge_claim(f"Untuned, {claim}", untuned, lead)
    yield from judge_claim(f"With every method tuned, {claim}", tuned, lead)
    yield from judge_claim("MIL-CPB beats mi-SVM and MILES", both, _lead("MIL-CPB", _PLAIN[1:]))
    yield from judge_claim("MIL-CPB beats sMIL and WsMIL", both, _lead("MIL-CPB", _SPARSE))
    claim = "The bag constraint helps: MIL-CPB beats the same model trusting every tag (σ = 1)"
    yield from judge_claim(claim, both, _lead("MIL-CPB", cpb.UNCONSTRAINED))
    choosing = _of_retrieval(*_TABLES, progressive=True)
    yield from judge_claim("PMIL-CPB beats MIL-CPB", choosing, _lead("PMIL-CPB", "MIL-CPB"))
    claim = "PMIL-CPB is the best method at every number of bags after its first stage (Figure 2)"
    choosing = _of_retrieval("curve", progressive=True)
    later = _only(choosing, "at > at.min()")
    yield from judge_claim(claim, later, *over_the_curve("PMIL-CPB", methods[:-1], _BAGS))
    claim = "sMIL and WsMIL beat SIL-SVM and mi-SVM"
    yield from judge_claim(claim, both, _lead(_SPARSE, _PLAIN[:2]))
    claim = "mi-SVM generally beats SIL-SVM, except with 12 bags"
    note = ", as a mean of the other numbers of bags,"
    elsewhere = partial(beats, winners="mi-SVM", losers="SIL-SVM", note=note)
    yield from judge_claim(claim, _only(curves, "at != 12"), elsewhere)
    others = [method for method in methods if method != "MILES"]
    yield from judge_claim("MILES is the worst method", both, _lead(others, "MILES"))
    claim = "WsMIL and sMIL score within a point of each other"
    yield from judge_claim(claim, both, _lead("WsMIL", "sMIL"), rule=_ALIKE)
    claim = "MI-SVM and mi-SVM score within a point of each other"
    rows = cpb.retrieval(["MI-SVM", "mi-SVM"], "nuswide", n_repeats=1).rows
    once = {"NUS-WIDE with stand-in features, one draw": tidy(rows, "concept", "n_bags", "ap")}
    yield from judge_claim(claim, once, _lead("MI-SVM", "mi-SVM"), rule=_ALIKE)

    along = partial(growth, axis=_BAGS, start=cpb.BAG_COUNTS[0], end=cpb.BAG_COUNTS[-1])
    yield from judge_claim("More bags help, on average over the methods", curves, along)
    own = _only(choosing, "method == 'PMIL-CPB'")
    yield from judge_claim("PMIL-CPB improves up to 12 bags", own, partial(along, end=12))
    claim = "Beyond 12 bags, PMIL-CPB changes by less than a point"
    yield from judge_claim(claim, own, partial(along, start=12), rule=_ALIKE)


def _purity_claims() -> Lines:
    def both_halves(scores: pd.DataFrame) -> pd.DataFrame:
        return growth(scores, _IMAGES, 50, 125).join(growth(scores, _IMAGES, 125, 200))

    settings = _of_purity()
    claim = "The images that PMIL-CPB calls positive are purer than the tags' ranking (Figure 3)"
    yield from judge_claim(claim, settings, *over_the_curve("PMIL-CPB", cpb.INITIAL, _IMAGES))
    claim = "Their purity grows with their number, from 50 to 125 images and again to 200"
    yield from judge_claim(claim, _only(settings, "method == 'PMIL-CPB'"), both_halves)


def _reranking_claims() -> Lines:
    settings, lead = _of_reranking(), partial(_lead, at=cpb.RERANKING_BAG_COUNT)
    claim = "In re-ranking, MIL-CPB beats SIL-SVM, mi-SVM and MILES (Table 2)"
    yield from judge_claim(claim, settings, lead("MIL-CPB", _PLAIN))
    claim = "In re-ranking, the bag constraint helps: MIL-CPB beats the same model with σ = 1"
    yield from judge_claim(claim, settings, lead("MIL-CPB", cpb.UNCONSTRAINED))
    # Ten bags hold all the photos of a Div400 query, so PMIL-CPB has nothing to choose there.
    choosing = {name: scores for name, scores in settings.items() if "Div400" not in name}
    claim = "In re-ranking, PMIL-CPB beats MIL-CPB (Table 2)"
    yield from judge_claim(claim, choosing, lead("PMIL-CPB", "MIL-CPB"))
    claim = "In re-ranking, PMIL-CPB beats WsMIL and Schroff's ranker (Table 3)"
    yield from judge_claim(claim, settings, lead("PMIL-CPB", ["WsMIL", "Schroff"]))
    yield untested(
        "The methods reach the scores printed in Tables 1 to 3",
        "That needs the official NUS-WIDE features and the Google set",
    )


def tag_ranker_claims() -> Lines:
    ladders = {dataset: cpb_ladder.scores(dataset) for dataset in cpb.RETRIEVAL_DATASETS}
    settings = {
        name: tidy(ladders[dataset], "concept", "n_bags", score)
        for name, (dataset, score) in _SETTINGS.items()
    }
    every, few = cpb_ladder.RANKER, cpb_ladder.FEW_IMAGES
    for claim, winner, loser in [
        ("TagRanker, learning from every image, beats tuned PMIL-CPB", every, "PMIL-CPB"),
        ("TagRanker beats an SVM that also gets every image", every, cpb_ladder.SVM),
        ("On MIL-CPB's few images, TagRanker beats tuned MIL-CPB", few, "MIL-CPB"),
    ]:
        yield from judge_claim(claim, settings, partial(beats, winners=winner, losers=loser))


def main_comparisons() -> Iterator[tuple[str, str, str, str, pd.DataFrame, pd.Series]]:
    """Give each main effect's task, setting, winner, loser and scores, and the paper's values."""
    maps = published("pmil-figure2").query(f"at == {_N}").set_index("method")["value"]
    purities = published("pmil-figure3").groupby("method")["value"].mean()
    precisions = published("pmil-table2").set_index("method")["value"]
    names = dict(zip(retrieval.DATASETS, ["MIRFLICKR", "NUS-WIDE"], strict=True))
    for winner, loser in [("MIL-CPB", "SIL-SVM"), ("PMIL-CPB", "MIL-CPB")]:
        for dataset, name in names.items():
            for table in _TABLES:
                rows = _rows(dataset, table)
                rows = retrieval.with_a_choice(rows) if winner == "PMIL-CPB" else rows
                scores = tidy(rows, "concept", "n_bags", "ap")
                yield f"Retrieval, {_N} bags", f"{name}, {table}", winner, loser, scores, maps
    for name, scores in zip(names.values(), _of_purity().values(), strict=True):
        yield "Purity", name, "PMIL-CPB", cpb.INITIAL, scores, purities
    for table, scores in zip(_TABLES, _of_reranking().values(), strict=False):
        yield "Re-ranking", f"MIRFLICKR, {table}", "MIL-CPB", "SIL-SVM", scores, precisions
