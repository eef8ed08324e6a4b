"""The one rule for intervals and p-values, which ``book/comparing.md`` states. Internal.

Repeats within a unit share images, so they are averaged first.
"""

import re
from collections.abc import Sequence
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd
from scipy import stats

from akt_pmil.bags import Array

Columns = str | Sequence[str]
LEVEL = 0.05  # of the tests, so that the intervals are at 95%
# The words in a score's name that say what values it can take, and which way is better.
_ERRORS = r"(?<![a-z])(mae|r?mse|error|loss|deviance|brier|seconds)(?![a-z])"
_TURNED = r"neg_|d2_|skill|gain|reduc|improv"  # with these, more is better after all
_SHARES = r"(?<![a-z])(auc|m?ap|accuracy|precision|recall|f1|jaccard|purity)(?![a-z])"
_AT_MOST_ONE = r"r2|d2_|explained_variance|matthews"


def is_error(score: str, values: pd.Series) -> bool:
    """Tell whether less is better. scikit-learn's scorers turn an error's sign, so that more is."""
    has_the_name = re.search(_ERRORS, score.lower()) and not re.search(_TURNED, score.lower())
    return bool(has_the_name) and not (values < 0).any()


def possible_range(score: str, values: pd.Series) -> tuple[float, float]:
    """Give the least and the greatest value of a score, if its name tells and its values agree."""
    low, high = -np.inf, np.inf
    if is_error(score, values):
        low = 0
    elif "neg_" in score:
        high = 0
    elif re.search(_SHARES, score.lower()):
        low, high = 0, 100 if values.max() > 1 else 1
    elif re.match(_AT_MOST_ONE, score):
        high = 1
    return (low, high) if values.dropna().between(low, high).all() else (-np.inf, np.inf)


def t_interval(mean: Any, error: Any, freedom: Any) -> dict[str, Any]:
    """Give ``mean``, ``low`` and ``high``, from a standard error and its degrees of freedom."""
    margin = error * stats.t.ppf(1 - LEVEL / 2, freedom)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def p_value(mean: Any, error: Any, freedom: Any) -> Array:
    """Give the two-sided p-value against a mean of zero. A tie in every unit gives 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(mean == 0, 0, np.divide(np.abs(mean), error))
    return np.where(np.isnan(error), np.nan, 2 * stats.t.sf(t, freedom))


def variance_factor(n_scores: Any, n_folds: Any = np.inf) -> Any:
    """Give the variance of a mean of scores, as a multiple of the variance of one score.

    For independent scores that is ``1 / n_scores``. For the folds of a cross-validation, repeated
    or not, Nadeau and Bengio add the number of test bags for each training bag.
    """
    return 1 / n_scores + 1 / (n_folds - 1)


def holm(p_values: Array) -> Array:
    """Adjust p-values for their number, by Holm's step-down method. A missing one stays missing."""
    p_values = np.asarray(p_values, dtype=float)
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    n_left = np.sum(~np.isnan(p_values)) - np.arange(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * n_left)
    return adjusted.clip(max=1)


def summarize(
    rows: pd.DataFrame, score: str, unit: Columns, by: Columns, n_folds: float | None = None
) -> pd.DataFrame:
    """Give the ``mean``, ``low`` and ``high`` of ``score`` for each group of ``by``.

    If ``by`` includes the method, only the units that all methods share are used. ``unit`` and
    ``n_folds`` are as for :class:`~akt_pmil.Comparison`.
    """
    by = as_list(by)
    if "method" in by:
        rows = shared_units(rows, score, unit, [key for key in by if key != "method"])
    table = pd.DataFrame(t_interval(*_mean_and_error(rows, score, unit, by, n_folds)))
    return table.clip(*possible_range(score, rows[score]))


def paired(
    rows: pd.DataFrame,
    score: str,
    unit: Columns,
    method: str,
    others: Sequence[str] | None = None,
    by: Columns = (),
    n_folds: float | None = None,
) -> pd.DataFrame:
    """Summarise ``method`` minus each of ``others`` (by default all), unit by unit.

    The columns are ``mean``, ``low``, ``high`` and ``p``, which has Holm's correction for all rows.
    """
    by = as_list(by)
    keys = [*by, *unit_columns(rows, unit, by)]
    means = rows.groupby([*keys, "method"], sort=False, as_index=False)[score].mean()
    if "n_folds" in rows and "n_folds" not in keys:
        means = means.merge(rows.groupby(keys, as_index=False)["n_folds"].min(), on=keys)
    names = [name for name in rows["method"].unique() if name != method]
    own = means[means["method"] == method]
    pairs = pd.concat(
        own.merge(means[means["method"] == name], on=keys, suffixes=("", "_other"))
        for name in (names if others is None else others) or [None]  # no others give no rows
    ).rename(columns={"method_other": "against"})
    pairs[score] -= pairs[f"{score}_other"]
    estimate = _mean_and_error(pairs, score, unit, [*by, "against"], n_folds)
    return differences(estimate, *possible_range(score, rows[score]))


def differences(estimate: tuple[Any, Any, Any], low: float, high: float) -> pd.DataFrame:
    """Test differences of a score within these limits, from the arguments of ``t_interval``."""
    table = pd.DataFrame(t_interval(*estimate)).clip(low - high, high - low)
    return table.assign(p=holm(p_value(*estimate)))


def shared_units(rows: pd.DataFrame, score: str, unit: Columns, by: list[str]) -> pd.DataFrame:
    """Keep the units that every method scored, within each group of ``by``. Warn of the rest."""
    units = unit_columns(rows, unit, by)
    scored = rows.assign(method=rows["method"].where(rows[score].notna()))
    in_group = scored.groupby(by or np.zeros(len(rows)))["method"].transform("nunique").to_numpy()
    in_unit = scored.groupby([*by, *units])["method"].transform("nunique").to_numpy()
    partial = (in_unit > 0) & (in_unit < in_group)
    if not partial.any():
        return rows
    kept, name = rows[~partial], " and ".join(units)
    if not set(kept["method"]) >= set(scored["method"].dropna()):
        raise ValueError(f"no {name} has a score of every method, so they cannot be compared")
    n_lost, n_all = (len(part[units].drop_duplicates()) for part in (rows[partial], rows))
    warn(
        f"{n_lost} of the {n_all} values of {name} lack the {score} of some method, and are left "
        "out for all methods",
        stacklevel=3,
    )
    return kept


def format_intervals(summary: pd.DataFrame, spec: str = ".3f") -> pd.Series:
    """Write each row of a summary as ``mean [low, high]``. What is missing stays blank."""
    texts = [
        f"{row.mean:{spec}} [{row.low:{spec}}, {row.high:{spec}}]"
        if pd.notna(row.low)
        else f"{row.mean:{spec}}" * pd.notna(row.mean)
        for row in summary.rename(columns={"difference": "mean"}).itertuples()
    ]
    return pd.Series(texts, summary.index, dtype=str, name="mean [95% interval]")


def format_p(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def as_list(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def unit_columns(rows: pd.DataFrame, unit: Columns, by: list[str]) -> list[str]:
    """Name the columns that identify a unit. Fold 1 of another shuffle is another fold."""
    units = as_list(unit)
    if units == ["fold"]:
        return [key for key in ("shuffle", "repeat") if key in rows and key not in by] + units
    return units


def _mean_and_error(
    rows: pd.DataFrame, score: str, unit: Columns, by: list[str], n_folds: float | None
) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Give each group's mean over its units, the standard error, and the degrees of freedom."""
    units = unit_columns(rows, unit, by)
    means = rows.groupby([*by, *units], sort=False)[score].mean().groupby(by, sort=False)
    folds: Any = n_folds or np.inf
    if n_folds is None and "fold" in units:
        settings = rows.groupby(by, sort=False)
        folds = settings["n_folds"].min() if "n_folds" in rows else settings["fold"].nunique()
    error = np.sqrt(means.var() * variance_factor(means.count(), folds))
    return means.mean(), error, means.count() - 1
