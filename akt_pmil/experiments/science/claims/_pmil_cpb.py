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


def _of_retrieval(*tables: str, keep: Compare = pd.DataFrame.copy) -> ScoresBySetting:
    """Give each setting's scores, on the rows that ``keep`` leaves."""
    settings = {}
    for table in tables:
        for name, (dataset, score) in _SETTINGS.items():
            if dataset in retrieval.DATASETS or table != "curve":
                title = f"{name}, {_TABLES.get(table, _TABLES[cpb.UNTUNED])}"
                settings[title] = tidy(keep(_rows(dataset, table)), "concept", "n_bags", score)
    return settings


def _of_purity() -> ScoresBySetting:
    return {
        name: tidy(retrieval.purities(dataset), "concept", "m", "purity")
        for name, (dataset, _) in list(_SETTINGS.items())[:2]
    }


@cache
def _reranked(dataset: str, table: str) -> pd.DataFrame:
    methods = [*cpb.RERANKING_METHODS, cpb.UNCONSTRAINED]
    return cpb.reranking(methods, dataset, tuned=table == cpb.TUNED).rows


def _of_reranking(keep: Compare = pd.DataFrame.copy) -> ScoresBySetting:
    settings = {}
    for dataset in ("mirflickr", "div400", "cifar10n"):
        for table in _TABLES if dataset == "mirflickr" else [cpb.UNTUNED]:
            title = f"{cpb.RERANKING_DATASETS[dataset]}, {_TABLES[table]}"
            settings[title] = tidy(keep(_reranked(dataset, table)), "query", "n_bags", "precision")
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
    choosing = _of_retrieval(*_TABLES, keep=retrieval.with_a_choice)
    yield from judge_claim("PMIL-CPB beats MIL-CPB", choosing, _lead("PMIL-CPB", "MIL-CPB"))
    claim = "PMIL-CPB is the best method at every number of bags after its first stage (Figure 2)"
    later = _only(_of_retrieval("curve", keep=retrieval.with_a_choice), "at > at.min()")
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

    fewest, most = cpb.BAG_COUNTS[0], cpb.BAG_COUNTS[-1]
    along = partial(growth, axis=_BAGS, start=fewest, end=most)
    yield from judge_claim("More bags help, on average over the methods", curves, along)
    for claim, start, end, rule in (
        ("PMIL-CPB improves up to 12 bags", fewest, 12, judge),
        ("Beyond 12 bags, PMIL-CPB changes by less than a point", 12, most, _ALIKE),
    ):
        to_the_end = partial(retrieval.with_a_choice, n_images=end * cpb.BAG_SIZE)
        own = _only(_of_retrieval("curve", keep=to_the_end), "method == 'PMIL-CPB'")
        yield from judge_claim(claim, own, partial(along, start=start, end=end), rule=rule)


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
    choosing = _of_reranking(keep=retrieval.with_a_choice)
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
