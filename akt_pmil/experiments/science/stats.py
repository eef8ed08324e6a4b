"""Means, 95% intervals and paired comparisons over an experiment's independent unit.

Scores are first averaged within a unit (a category, concept or query), since its repeats share
images. The intervals are Student's t over the units, with no correction for multiple comparisons.
"""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

__all__: list[str] = []


def summarize(rows: pd.DataFrame, score: str, unit: str, by: str | Sequence[str]) -> pd.DataFrame:
    """Give the ``mean``, ``low`` and ``high`` of ``score`` for each group of ``by``."""
    keys = [by] if isinstance(by, str) else list(by)
    units = rows.groupby([*keys, unit], sort=False)[score].mean().groupby(keys, sort=False)
    mean, reach = units.mean(), units.sem() * stats.t.ppf(0.975, units.count() - 1)
    return pd.DataFrame({"mean": mean, "low": mean - reach, "high": mean + reach})


def paired(
    rows: pd.DataFrame,
    score: str,
    unit: str,
    method: str,
    others: Sequence[str] | None = None,
    by: Sequence[str] = (),
) -> pd.DataFrame:
    """Summarise ``method`` minus each of ``others`` (by default all), unit by unit."""
    keys = [*by, unit]
    means = rows.groupby([*keys, "method"], sort=False, as_index=False)[score].mean()
    names = [name for name in rows["method"].unique() if name != method]
    own = means[means["method"] == method]
    pairs = pd.concat(
        own.merge(means[means["method"] == name], on=keys, suffixes=("", "_other"))
        for name in (names if others is None else others) or [None]  # no others give no rows
    )
    pairs[score] -= pairs[f"{score}_other"]
    return summarize(pairs.assign(against=pairs["method_other"]), score, unit, [*by, "against"])


def chosen_on_the_others(
    rows: pd.DataFrame, score: str, unit: str, parameters: Sequence[str]
) -> pd.DataFrame:
    """Keep each method's rows for a unit in the setting that is best on all the other units.

    Examples
    --------
    >>> rows = pd.DataFrame({"query": [*"aabb"], "C": [1, 9, 1, 9], "ap": [5, 7, 4, 1]})
    >>> chosen_on_the_others(rows.assign(method="m"), "ap", "query", ["C"])["ap"].tolist()
    [5.0, 1.0]
    """
    keys = ["method", unit, *parameters]
    means = rows.groupby(keys, sort=False, dropna=False, as_index=False)[score].mean()
    totals = means.groupby(["method", *parameters], dropna=False)[score].transform("sum")
    on_the_others = (totals - means[score]).round(6)
    return means.loc[on_the_others.groupby([means["method"], means[unit]], sort=False).idxmax()]


def spell(summary: pd.DataFrame, spec: str = ".3f") -> pd.Series:
    """Write each row of a summary as ``mean [low, high]``."""
    texts = [
        f"{row.mean:{spec}} [{row.low:{spec}}, {row.high:{spec}}]"
        if row.low == row.low
        else f"{row.mean:{spec}}"
        for row in summary.itertuples()
    ]
    return pd.Series(texts, summary.index, dtype=str, name="mean [95% interval]")
