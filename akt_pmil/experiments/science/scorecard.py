"""A verdict on each claim of the two papers, and on ours, computed from the experiments' rows.

Each function gives a row for each claim in each setting, starting with the primary setting.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from akt_pmil.experiments.science import (
    _scores,
    embeddings,
    photo_retrieval,
    reranking,
    retrieval,
    tag_noise,
    thirteen_sets,
    transfer,
)
from akt_pmil.experiments.science._rule import (
    FAILS,
    HOLDS,
    UNTESTED,
    Evidence,
    judge,
    judge_sometimes_negative,
)
from akt_pmil.experiments.science._scores import ScoresBySetting, beats, beats_at_each, growth
from akt_pmil.experiments.science.published import published
from akt_pmil.experiments.science.stats import spell

__all__: list[str] = []

Lines = Iterator[dict[str, str]]
Compare = Callable[[pd.DataFrame], pd.DataFrame]

_ALIKE = partial(judge, within=(-1, 1))  # points of MAP
_USUALLY = partial(judge, within=(50, np.inf))  # percent of the fits
_FEWEST, _MOST = min(transfer.RATIOS), max(transfer.RATIOS)
_N = retrieval.FIXED_BAG_COUNT


def akt_mil(n_repeats: int = transfer.N_REPEATS) -> pd.DataFrame:
    """Judge the claims of Wang, Ruan and Si."""
    return _card(_transfer_claims(n_repeats), _convergence_claims())


def pmil_cpb(
    n_concepts: int = retrieval.N_CONCEPTS, draws: Sequence[int] = retrieval.DRAWS
) -> pd.DataFrame:
    """Judge the claims of Li, Duan, Xu and Tsang."""
    return _card(
        _retrieval_claims(_scores.of_retrieval(n_concepts, draws)),
        _purity_claims(_scores.of_purity(n_concepts, draws)),
        _reranking_claims(),
    )


def ours(
    n_repeats: int = transfer.N_REPEATS,
    n_concepts: int = retrieval.N_CONCEPTS,
    draws: Sequence[int] = retrieval.DRAWS,
) -> pd.DataFrame:
    """Judge what this project claims for its own methods."""
    return _card(
        _auto_mil_claims(),
        _few_shot_claims(n_repeats),
        _tag_ranker_claims(_scores.of_retrieval(n_concepts, draws)),
    )


def _card(*parts: Lines) -> pd.DataFrame:
    return pd.DataFrame([line for part in parts for line in part]).fillna("")


def _claim(
    claim: str,
    settings: ScoresBySetting,
    rivals: Compare,
    details: Compare | None = None,
    rule: Callable[..., Evidence] = judge,
    spec: str = "+z.1f",
) -> Lines:
    """Judge a claim in every setting that has the scores for it, and gives other ones."""
    seen: list[pd.DataFrame] = []
    for setting, scores in settings.items():
        differences = rivals(scores)
        if differences.empty or any(_repeats(differences, other) for other in seen):
            continue
        seen.append(differences)
        evidence = rule(differences, details(scores)) if details else rule(differences)
        intervals, against = spell(evidence.comparisons, spec), evidence.contradictions
        line = {
            "Claim": claim,
            "Setting": setting,
            "Verdict": evidence.verdict,
            "Comparison": evidence.primary,
            "Points": intervals[evidence.primary],
            "Contradicted by": f"{len(against)} of {len(intervals)}",
        }
        if not against.empty:
            clearest, p = against.index[0], against["p"].iloc[0]
            line["Contradicted by"] += ", p < 0.001" if p < 0.001 else f", p = {p:.3f}"
            if clearest != evidence.primary:
                line["Clearest"] = f"{clearest}: {intervals[clearest]}"
        if evidence.comparisons["p"].isna().all():
            del line["Contradicted by"]
        yield line


def _repeats(differences: pd.DataFrame, earlier: pd.DataFrame) -> bool:
    return differences.equals(earlier.reindex(columns=differences.columns))


def _untested(claim: str, why: str) -> dict[str, str]:
    return {"Claim": claim, "Verdict": UNTESTED, "Comparison": why}


def _beats_at(
    at: float, winners: Sequence[str] | str, losers: Sequence[str] | str, axis: str = "N ="
) -> Compare:
    return lambda scores: beats(scores[scores["at"] == at], winners, losers, f", {axis} {at:g}")


def _at_the_fixed_count(winners: Sequence[str] | str, losers: Sequence[str] | str) -> Compare:
    def compare(scores: pd.DataFrame) -> pd.DataFrame:
        at = _N if (scores["at"] == _N).any() else photo_retrieval.FIXED_BAG_COUNT
        return _beats_at(at, winners, losers)(scores)

    return compare


def _over_the_curve(winner: str, losers: Sequence[str] | str, axis: str) -> tuple[Compare, Compare]:
    """Compare the means of whole curves, and in detail each of their points."""

    def means(scores: pd.DataFrame) -> pd.DataFrame:
        first, last = scores["at"].min(), scores["at"].max()
        span = f"{first:g}" if first == last else f"{first:g} to {last:g}"
        return beats(scores, winner, losers, f", {axis} {span}")

    def points(scores: pd.DataFrame) -> pd.DataFrame:
        is_curve = scores["at"].nunique() > 1
        return beats_at_each(scores, winner, losers, axis) if is_curve else pd.DataFrame()

    return means, points


def _transfer_claims(n_repeats: int) -> Lines:
    akt, *rivals = transfer.PAPER_METHODS
    half, alone = transfer.FIXED_WEIGHTS
    tuned = _scores.of_transfer([akt, *rivals, half, alone], n_repeats)
    printed = {}
    for variant, name in zip(transfer.PRINTED, ["Eq. 4", "Eq. 4 and 11"], strict=True):
        ends = _scores.of_transfer([variant, *rivals, alone], n_repeats, [_FEWEST, _MOST])
        for data, scores in ends.items():
            printed[f"{data}, {name} as printed"] = scores.replace({"method": {variant: akt}})
    deep = _scores.of_embeddings([akt, alone], [embeddings.STANDARDISED, embeddings.REDUCED])

    def lead_with_few(groups: Mapping[str, Sequence[str]], scores: pd.DataFrame) -> pd.DataFrame:
        group_of = {method: name for name, methods in groups.items() for method in methods}
        grouped = scores.assign(method=scores["method"].map(group_of))
        few, many = (beats(grouped[grouped["at"] == at], *groups) for at in (_FEWEST, _MOST))
        return (few - many).add_suffix(f", at ratio {_FEWEST:g} less at ratio {_MOST:g}")

    claim = "Transfer beats the same model without it"
    yield from _claim(claim, tuned | printed, *_over_the_curve(akt, alone, "ratio"))
    yield from _claim(claim, deep, *_over_the_curve(akt, alone, "images"))
    claim = "AKT-MIL is the best of six methods (Table 1)"
    yield from _claim(claim, tuned | printed, _beats_at(_MOST, akt, rivals, "ratio"))
    claim = "AKT-MIL is best at every training ratio (Fig. 2)"
    yield from _claim(claim, tuned | printed, *_over_the_curve(akt, rivals, "ratio"))
    claim = "AKT-MIL's lead is largest with few examples"
    kinds = {akt: [akt], "its rivals": rivals}
    yield from _claim(claim, tuned | printed, partial(lead_with_few, kinds))
    claim = "Transfer methods lose less when examples are few"
    kinds = {"Transfer methods": [akt, "CCCL", "DKT", "MITL"], "the others": ["MILEAGE", "MM-MIL"]}
    yield from _claim(claim, tuned, partial(lead_with_few, kinds))
    claim = "The adaptive weight beats λ = 0.5 (Fig. 3)"
    yield from _claim(claim, tuned, *_over_the_curve(akt, half, "ratio"))
    claim = "λ = 0.5 is sometimes worse than no transfer"
    _, each_ratio = _over_the_curve(half, alone, "ratio")
    yield from _claim(claim, tuned, each_ratio, rule=judge_sometimes_negative)
    yield _untested("The AUC values of Table 1", "Its features are not public")


def _convergence_claims() -> Lines:
    fits = transfer.convergence()
    steps = {name.lower(): fits[fits["method"] == name] for name in ("As printed", "Corrected")}
    paper = published("akt-iterations").set_index("at")["value"].astype(int)
    most, fewest_steps, most_steps = paper[["most rounds", "fewest CCCP steps", "most CCCP steps"]]

    def share(condition: str) -> Compare:
        def by_category(rows: pd.DataFrame) -> pd.DataFrame:
            percent = 100 * rows.eval(condition).groupby(rows["category"]).mean()
            return percent.to_frame("Percentage of fits that do")

        return by_category

    def always(percent: pd.DataFrame) -> Evidence:
        evidence = judge(percent)
        verdict = HOLDS if (percent == 100).all(axis=None) else FAILS
        unbounded = evidence.comparisons.assign(low=np.nan, p=np.nan)
        return replace(evidence, verdict=verdict, comparisons=unbounded)

    claim = "Algorithm 1 always descends and converges"
    yield from _claim(claim, steps, share("converged == 1 and rose == 0"), rule=always, spec=".0f")
    claim = f"Algorithm 1 usually converges in under {most} rounds"
    quick = share(f"converged == 1 and rounds < {most}")
    yield from _claim(claim, steps, quick, rule=_USUALLY, spec=".0f")
    claim = f"CCCP usually takes {fewest_steps} to {most_steps} steps"
    in_range = share(f"{fewest_steps} <= cccp_steps <= {most_steps}")
    yield from _claim(claim, steps, in_range, rule=_USUALLY, spec=".0f")


def _retrieval_claims(settings: ScoresBySetting) -> Lines:
    curves = {name: scores for name, scores in settings.items() if scores["at"].nunique() > 1}
    methods, counts = retrieval.PAPER_METHODS, retrieval.BAG_COUNTS
    plain, sparse = ["SIL-SVM", "mi-SVM"], ["sMIL", "WsMIL"]

    def only(condition: str) -> ScoresBySetting:
        return {name: scores.query(condition, engine="python") for name, scores in curves.items()}

    claim = "MIL-CPB beats SIL-SVM, mi-SVM and MILES"
    yield from _claim(claim, settings, _at_the_fixed_count("MIL-CPB", [*plain, "MILES"]))
    claim = "MIL-CPB beats sMIL and WsMIL at 25 bags, the paper's best for all three"
    yield from _claim(claim, settings, _beats_at(25, "MIL-CPB", sparse))
    claim = "PMIL-CPB beats MIL-CPB"
    yield from _claim(claim, settings, _at_the_fixed_count("PMIL-CPB", "MIL-CPB"))
    claim = "PMIL-CPB is best at every number of bags but the first, where it is MIL-CPB (Fig. 2)"
    later = only("at > at.min()")
    yield from _claim(claim, later, *_over_the_curve("PMIL-CPB", methods[:-1], "N ="))
    claim = "sMIL and WsMIL beat SIL-SVM and mi-SVM"
    yield from _claim(claim, settings, _at_the_fixed_count(sparse, plain))
    claim = "mi-SVM generally beats SIL-SVM, except at 12 bags"
    elsewhere = partial(beats, winners="mi-SVM", losers="SIL-SVM", note=", every N but 12")
    yield from _claim(claim, only("at != 12"), elsewhere)
    others = [method for method in methods if method != "MILES"]
    yield from _claim("MILES is worst", settings, _at_the_fixed_count(others, "MILES"))
    for first, second in [("WsMIL", "sMIL"), ("MI-SVM", "mi-SVM")]:
        claim = f"{first} and {second} are alike"
        yield from _claim(claim, settings, _at_the_fixed_count(first, second), rule=_ALIKE)

    along = partial(growth, axis="N =", start=counts[0], end=counts[-1])
    yield from _claim(
        "More bags help, on average over the methods", only(f"method in {methods}"), along
    )
    own = only("method == 'PMIL-CPB'")
    yield from _claim("PMIL-CPB improves up to 12 bags", own, partial(along, end=12))
    yield from _claim(
        "PMIL-CPB is stable beyond 12 bags", own, partial(along, start=12), rule=_ALIKE
    )


def _purity_claims(settings: ScoresBySetting) -> Lines:
    claim = "PMIL-CPB's positives are purer than the initial ranking (Fig. 3)"
    yield from _claim(claim, settings, *_over_the_curve("PMIL-CPB", "Initial ranking", "m ="))
    own = {name: scores.query("method == 'PMIL-CPB'") for name, scores in settings.items()}
    along = partial(growth, axis="m =", start=50, end=200)
    yield from _claim("The purity of PMIL-CPB's positives grows with their number", own, along)

    _, *other_counts = settings
    observations = [
        compare.add_suffix(f", {count}")
        for count in other_counts
        for compare in (beats(settings[count], "PMIL-CPB", "Initial ranking"), along(own[count]))
    ]
    both = {"the other bag counts": pd.concat(observations, axis=1)}
    claim = "Purity behaves alike at other bag counts: it is above the initial ranking's, and grows"
    yield from _claim(claim, both, lambda differences: differences)


def _reranking_claims() -> Lines:
    settings = _scores.of_reranking()
    for claim, winner, losers in [
        (
            "MIL-CPB beats SIL-SVM, mi-SVM and MILES (Table 2)",
            "MIL-CPB",
            reranking.TABLE_2_METHODS[:3],
        ),
        ("PMIL-CPB beats MIL-CPB (Table 2)", "PMIL-CPB", ["MIL-CPB"]),
        ("PMIL-CPB beats WsMIL and Schroff's ranker (Table 3)", "PMIL-CPB", ["WsMIL", "Schroff"]),
    ]:
        yield from _claim(
            f"In re-ranking, {claim}", settings, *_over_the_curve(winner, losers, "N =")
        )
    yield _untested(
        "The values of Tables 1 to 3, and the gains on single queries",
        "They need the official NUS-WIDE features and the Google set",
    )


def _auto_mil_claims() -> Lines:
    auto, *others = thirteen_sets.METHODS
    rows = thirteen_sets.published_protocol()
    whole = rows[rows["views"].fillna("all") == "all"]
    scores = _scores.tidy(whole.assign(points=100 * whole["auc"]), "dataset", "fold", "points")
    tested = scores[scores["unit"].isin(thirteen_sets.TEST_SETS)]
    settings = {
        "the eight test sets": tested,
        "the test sets without text": tested[~tested["unit"].str.match("newsgroups|web")],
        "all thirteen sets": scores,
    }
    claim = "Untuned, AutoMIL beats our other defaults on a new data set"
    yield from _claim(claim, settings, partial(beats, winners=auto, losers=others))


def _few_shot_claims(n_repeats: int) -> Lines:
    for claim, winner, losers in [
        (
            "A plain set kernel beats the six methods of Table 1",
            "SetKernelSVM",
            transfer.PAPER_METHODS,
        ),
        (
            "FewShotMIL beats those six and the set kernel",
            "FewShotMIL",
            [*transfer.PAPER_METHODS, "SetKernelSVM"],
        ),
    ]:
        settings = _scores.of_transfer([winner, *losers], n_repeats)
        yield from _claim(claim, settings, *_over_the_curve(winner, losers, "ratio"))
    pair = ("FewShotMIL", "FewShotMIL (no sources)")
    settings = _scores.of_few_examples(pair, n_repeats)
    settings |= _scores.of_embeddings(pair, [embeddings.CELLS])
    claim = "FewShotMIL's sources help, with two to ten images"
    yield from _claim(claim, settings, *_over_the_curve(*pair, "images"))


def _tag_ranker_claims(settings: ScoresBySetting) -> Lines:
    whole = photo_retrieval.RANKER
    real_tags = {
        f"MIRFLICKR, query word {word}": _scores.tidy(part, "concept", "n_bags", "ap").replace(
            {"method": {"TagRanker": whole}}
        )
        for word, part in tag_noise.real(_N).groupby("query_word", sort=False)
    }
    claim = "TagRanker, learning from every image, beats PMIL-CPB"
    yield from _claim(claim, settings | real_tags, _at_the_fixed_count(whole, "PMIL-CPB"))
    claim = "On MIL-CPB's few images, TagRanker beats MIL-CPB"
    yield from _claim(claim, settings, _at_the_fixed_count("TagRanker", "MIL-CPB"))
