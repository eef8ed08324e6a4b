"""Turning an experiment's scores into the paired differences that a claim is judged on.

Scores are in points (AUC × 100, or percent), in rows of ``unit``, ``method``, ``at`` and ``score``.
``at`` is the position on a figure's axis, and an ``axis`` says that position in words, as in
``"with {} bags"``. Each experiment's first setting is its primary one.

A comparison is a column of differences, named by a phrase that the scorecard completes to a
sentence: "The lead of MIL-CPB over SIL-SVM with 12 bags" and then "is 9.4 points".
"""

from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from akt_pmil.evaluation import format_intervals
from akt_pmil.experiments.science.claims._rule import UNTESTED, Evidence, judge

ScoresBySetting = dict[str, pd.DataFrame]
Lines = Iterator[dict[str, str]]
Names = Sequence[str] | str
Compare = Callable[[pd.DataFrame], pd.DataFrame]


def judge_claim(
    claim: str,
    settings: ScoresBySetting,
    rivals: Compare,
    details: Compare | None = None,
    rule: Callable[..., Evidence] = judge,
    spec: str = "+z.1f",
    unit: str = "points",
) -> Lines:
    """Judge a claim in every setting that has the scores for it, and gives other ones."""
    seen: list[pd.DataFrame] = []
    for setting, scores in settings.items():
        differences = rivals(scores)
        earlier = (other.reindex(columns=differences.columns) for other in seen)
        if differences.empty or any(map(differences.equals, earlier)):
            continue
        seen.append(differences)
        evidence = rule(differences, details(scores)) if details else rule(differences)
        intervals, against = format_intervals(evidence.comparisons, spec), evidence.contradictions
        primary, note = evidence.primary, ""
        if not against.empty and (clearest := against.index[0]) != primary:
            phrase = f"{clearest[0].lower()}{clearest[1:]} is {intervals[clearest]}"
            note = f"The clearest evidence against the claim: {phrase}"
        elif evidence.is_borderline:
            worst = f"the worst of {len(intervals)} comparisons"
            note = f"That is against the claim, but as {worst} it could be chance"
        line = {"Claim": claim, "Setting": setting, "Verdict": evidence.verdict, "Note": note}
        yield line | {"Comparison": primary, "Points": intervals[primary], "Unit": unit}


def untested(claim: str, why: str, setting: str = "") -> dict[str, str]:
    """Give no verdict, on a claim or on one of its settings. ``why`` is a sentence."""
    return {"Claim": claim, "Setting": setting, "Verdict": UNTESTED, "Comparison": why}


def tidy(rows: pd.DataFrame, unit: str, at: str, score: str) -> pd.DataFrame:
    return rows[[unit, "method", at, score]].set_axis(["unit", "method", "at", "score"], axis=1)


def beats(scores: pd.DataFrame, winners: Names, losers: Names, note: str = "") -> pd.DataFrame:
    """Give each unit's mean difference, for those of the pairs of methods that have scores."""
    means = scores.groupby(["unit", "method"])["score"].mean().unstack()
    pairs = [(a, b) for a in pd.Series(winners) for b in pd.Series(losers)]
    pairs = [(a, b) for a, b in pairs if a in means and b in means]
    return pd.DataFrame({f"The lead of {a} over {b}{note}": means[a] - means[b] for a, b in pairs})


def beats_at(at: float, winners: Names, losers: Names, axis: str = "with {} bags") -> Compare:
    note = " " + axis.format(f"{at:g}")
    return lambda scores: beats(scores[scores["at"] == at], winners, losers, note)


def over_the_curve(winner: str, losers: Names, axis: str) -> tuple[Compare, Compare]:
    """Compare the means of whole curves, and in detail each of their points."""

    def means(scores: pd.DataFrame) -> pd.DataFrame:
        first, last = scores["at"].min(), scores["at"].max()
        span = f"{first:g}" if first == last else f"{first:g} to {last:g}"
        return beats(scores, winner, losers, f" {axis.format(span)}")

    def points(scores: pd.DataFrame) -> pd.DataFrame:
        each = [beats_at(at, winner, losers, axis)(scores) for at in sorted(set(scores["at"]))]
        return pd.concat(each, axis=1) if len(each) > 1 else pd.DataFrame()

    return means, points


def growth(scores: pd.DataFrame, axis: str, start: int, end: int) -> pd.DataFrame:
    """Compare two positions on a curve."""
    change = beats(scores.assign(method=scores["at"].map("{:g}".format)), str(end), str(start))
    name = f"The score {axis.format(end)}, minus that {axis.format(start)},"
    return change.rename(columns=lambda _: name)
