"""Turning an experiment's scores into paired differences, and those into a verdict on a claim.

Scores are in points (AUC × 100, or percent), in rows of ``unit``, ``method``, ``at`` and ``score``.
``at`` is the position on a figure's axis, and an ``axis`` says that position in words, as in
``"with {} bags"``. Each experiment's first setting is its primary one.

A comparison is a column of differences, with a row for each independent unit. Its name is a phrase
that the scorecard completes: "The lead of MIL-CPB over SIL-SVM" and then "is 9.4 points". A claim
says that the differences lie within a range, by default above zero. Where there is no true
difference, "holds" and "does not hold" each have a chance of at most 2.5%.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from akt_pmil.evaluation.statistics import LEVEL, format_intervals, holm, p_value, t_interval

HOLDS, FAILS, INCONCLUSIVE, UNTESTED = "holds", "does not hold", "inconclusive", "not tested"
ScoresBySetting = dict[str, pd.DataFrame]
Lines = Iterator[dict[str, str]]
Names = Sequence[str] | str
Compare = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Evidence:
    """A verdict, and each comparison's ``mean``, ``low``, ``high`` and Holm's ``p`` against it."""

    verdict: str
    comparisons: pd.DataFrame
    primary: str
    # Whether the primary interval lies outside the claim's range, but Holm's correction spares it.
    is_borderline: bool = False

    @property
    def contradictions(self) -> pd.DataFrame:
        """The comparisons that refute the claim, the clearest first."""
        return self.comparisons[self.comparisons["p"] < LEVEL].sort_values("p", kind="stable")


def judge(
    rivals: pd.DataFrame,
    details: pd.DataFrame | None = None,
    within: tuple[float, float] = (0, np.inf),
) -> Evidence:
    """Judge a claim by its primary comparison, which is the least favourable of ``rivals``.

    The claim holds if that one's 95% interval lies ``within`` the range. It does not hold if any
    comparison, ``details`` included, lies outside the range after Holm's correction.
    """
    differences = pd.concat([rivals, details], axis=1)
    mean, error, freedom = differences.mean(), differences.sem(), differences.count() - 1
    # How many standard errors the mean lies inside the range; a tie in every unit is on its edge.
    inside = (np.minimum(mean - within[0], within[1] - mean) / error).fillna(0)
    # Only a mean outside the range is evidence against the claim.
    p_values = np.nan_to_num(p_value(inside.clip(upper=0), 1, freedom), nan=1)
    comparisons = pd.DataFrame(t_interval(mean, error, freedom)).assign(p=holm(p_values))
    primary = inside[rivals.columns].idxmin()
    low, high = comparisons.loc[primary, ["low", "high"]]
    if (comparisons["p"] < LEVEL).any():
        verdict = FAILS
    elif within[0] < low <= high < within[1]:
        verdict = HOLDS
    else:
        verdict = INCONCLUSIVE
    is_borderline = verdict == INCONCLUSIVE and (high < within[0] or low > within[1])
    return Evidence(verdict, comparisons, primary, is_borderline)


def judge_sometimes_negative(differences: pd.DataFrame) -> Evidence:
    """Take the opposite verdict of "always positive"."""
    always = judge(differences)
    verdict = {HOLDS: FAILS, FAILS: HOLDS}.get(always.verdict, INCONCLUSIVE)
    return Evidence(verdict, always.comparisons.assign(p=np.nan), always.primary)


def judge_claim(
    claim: str,
    settings: ScoresBySetting,
    rivals: Compare,
    details: Compare | None = None,
    rule: Callable[..., Evidence] = judge,
    spec: str = "+z.1f",
    unit: str = "points",
) -> Lines:
    """Judge a claim in each setting that has two or more units, and repeats no earlier one."""
    seen: list[pd.DataFrame] = []
    for setting, scores in settings.items():
        differences = rivals(scores)
        earlier = (other.reindex(columns=differences.columns) for other in seen)
        if len(differences.dropna(how="all")) < 2 or any(map(differences.equals, earlier)):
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
