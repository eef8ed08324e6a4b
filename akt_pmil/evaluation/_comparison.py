"""The scores of several methods on the same units, and what can be said of them."""

import math
from html import escape
from typing import Any

import pandas as pd

import akt_pmil.evaluation.statistics as statistics
from akt_pmil.evaluation._display import draw, latex_table, lay_out, score_title
from akt_pmil.evaluation.statistics import Columns, as_list, format_intervals, shared_units
from akt_pmil.io import listing


class Comparison:
    """The scores of several methods, with 95% intervals, paired tests, a table and a figure.

    :func:`evaluate` and the protocols return one. Scores are first averaged within each unit, and
    only the units that all methods share are compared. A higher score is better, unless it is
    positive and is named as an error, loss, mae, mse, rmse, deviance, brier or seconds.

    Parameters
    ----------
    rows : pandas.DataFrame
        Has a ``method`` column, and those that the other parameters name. The attribute ``rows``
        keeps them as they were given.
    score : str, default="auc"
        The column to compare.
    unit : str or list of str, default="category"
        The column that names the independent units, over which the intervals are taken. A unit
        called ``fold`` is a fold of one data set; a ``shuffle`` or ``repeat`` column then tells
        repeated cross-validations apart.
    by : str or list of str, default=()
        Columns of settings, such as a training ratio. The methods are compared at each setting.
    n_folds : float, optional
        Says that the units are folds of one data set, which each test ``1 / n_folds`` of the bags.
        They share training bags, so Nadeau and Bengio's correction widens the intervals. For a
        unit called ``fold``, the default is the column ``n_folds``, or else the number of folds.

    Examples
    --------
    >>> import pandas as pd
    >>> scores = {"mine": [0.91, 0.72, 0.83, 0.64], "theirs": [0.88, 0.70, 0.79, 0.61]}
    >>> rows = pd.DataFrame(scores).melt(var_name="method", value_name="auc", ignore_index=False)
    >>> result = Comparison(rows.reset_index(names="category"))
    >>> result.against("mine").loc["theirs"].round(3).to_dict()
    {'difference': 0.03, 'low': 0.017, 'high': 0.043, 'p': 0.005}
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        score: str = "auc",
        unit: Columns = "category",
        by: Columns = (),
        n_folds: float | None = None,
    ) -> None:
        for name in ["method", score, *as_list(unit), *as_list(by)]:
            _check_choice(name, list(rows.columns), "column")
        if rows.empty:
            raise ValueError("there are no rows to compare")
        if n_folds is not None and not n_folds > 1:
            raise ValueError(f"n_folds must be above 1, not {n_folds!r}")
        if unit in ("repeat", "shuffle") and "n_folds" in rows:
            raise ValueError("a cross-validation's repeats test the same bags: take the unit fold")
        self.rows, self.score, self.unit, self.n_folds = rows, score, unit, n_folds
        self.by = [name for name in as_list(by) if rows[name].nunique() > 1]
        for name in ["method", *as_list(unit), *self.by]:
            if n_rows := rows[name].isna().sum():
                raise ValueError(f"{n_rows:,} of the rows have no {name}: give one, or drop them")

    @property
    def methods(self) -> list[str]:
        """The methods' names, in the order of the rows."""
        return list(self.rows["method"].unique())

    def summary(self, score: str | None = None) -> pd.DataFrame:
        """Give each method's ``mean`` score, and its 95% interval from ``low`` to ``high``.

        The index is the method, and the setting if there are several.

        Parameters
        ----------
        score : str, optional
            Another column of the rows.
        """
        table = self._summarize(self._column(score))
        return table.loc[table.index.unique("method")]

    def against(self, method: str, score: str | None = None) -> pd.DataFrame:
        """Compare one method with each of the others, on the same units.

        The table is indexed like the summary, by the other methods. ``difference`` is the score of
        ``method`` minus theirs, and ``low`` and ``high`` are its 95% interval. ``p`` is two-sided,
        with Holm's correction for the number of rows; the interval has none.

        Parameters
        ----------
        method : str
            Its name in the rows.
        score : str, optional
            Another column of the rows.
        """
        _check_choice(method, self.methods, "method")
        return self._pair(method, self._column(score)).rename(columns={"mean": "difference"})

    def ranks(self, score: str | None = None) -> pd.Series:
        """Give each method's mean rank over the data sets, or other settings. The best is 1.

        Tied methods share their ranks. A method that lacks a score on some data set has no rank,
        and does not affect the others.

        Parameters
        ----------
        score : str, optional
            Another column of the rows.
        """
        merits = self._merits(self._column(score)).round(12)
        table = merits.unstack(self.by).dropna(axis=1, how="all") if self.by else merits.to_frame()
        ranks = table.dropna().rank(ascending=False).mean(axis=1)
        return ranks.reindex(merits.index.unique("method")).rename("mean rank")

    def to_latex(
        self, against: str | None = None, digits: int | None = None, score: str | None = None
    ) -> str:
        """Write the summary as a ``tabular`` that needs no package, with the best in bold.

        Names may hold Greek letters and the usual signs. Other scripts need XeLaTeX or a package.

        Parameters
        ----------
        against : str, optional
            A method whose lead over each other is shown, with its p-value. With several settings,
            a star marks the scores that differ from this method's at p < 0.05.
        digits : int, optional
            Decimals. The default gives a typical score three significant digits.
        score : str, optional
            Another column of the rows.
        """
        score = self._column(score)
        leads = None if against is None else self.against(against, score)
        digits = self._digits(score) if digits is None else digits
        return latex_table(self.summary(score), score, digits, self._note(score), against, leads)

    def plot(self, highlight: str | None = None, ax: Any = None, score: str | None = None) -> Any:
        """Draw each method's mean and interval, or its curve over the settings.

        It returns the axes, so ``result.plot().figure.savefig("figure.pdf")`` saves the figure.

        Parameters
        ----------
        highlight : str, optional
            The method that stands out. The default is the best.
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.
        score : str, optional
            Another column of the rows.
        """
        score = self._column(score)
        highlight = self._best(score) if highlight is None else highlight
        _check_choice(highlight, self.methods, "method")
        return draw(self.summary(score).dropna(subset="mean"), score, highlight, ax)

    def __repr__(self) -> str:
        return f"{self._table().to_string()}\n{self._caption()}"

    def _repr_html_(self) -> str:
        return f"{self._table().to_html(border=0)}\n<p>{escape(self._caption())}</p>"

    def _summarize(self, score: str) -> pd.DataFrame:
        return statistics.summarize(self.rows, score, self.unit, ["method", *self.by], self.n_folds)

    def _pair(self, method: str, score: str) -> pd.DataFrame:
        rows = shared_units(self.rows, score, self.unit, self.by)
        table = statistics.paired(rows, score, self.unit, method, by=self.by, n_folds=self.n_folds)
        table = table.reset_index().rename(columns={"against": "method"})
        return table.set_index(["method", *self.by])

    def _column(self, score: str | None) -> str:
        _check_choice(score or self.score, list(self.rows.columns), "column")
        return score or self.score

    def _digits(self, score: str) -> int:
        size = self.rows[score].abs().median()
        return max(1, 3 - math.ceil(math.log10(size))) if 0 < size < math.inf else 3

    def _merits(self, score: str) -> pd.Series:
        """Give the means, with their sign turned if less is better."""
        means = self.summary(score)["mean"]
        return -means if statistics.is_error(score, means) else means

    def _best(self, score: str) -> str:
        means = self._merits(score).groupby("method", sort=False).mean()
        return means.fillna(-float("inf")).idxmax()

    def _table(self) -> pd.DataFrame:
        """The summary as text: a column for each setting, or else the best method's leads."""
        summary, spec = self.summary(), f"z.{self._digits(self.score)}f"
        best = None if self.by or len(summary) == 1 else self._best(self.score)
        leads = None if best is None else self.against(best)
        return lay_out(format_intervals(summary, spec), self.score, spec, best, leads)

    def _basis(self, score: str) -> str:
        """Name the kind of interval, and count the units that it rests on."""
        rows = shared_units(self.rows, score, self.unit, self.by).dropna(subset=score)
        columns = [*self.by, *statistics.unit_columns(rows, self.unit, self.by)]
        units = rows[columns].drop_duplicates()
        counts = set(units.groupby(self.by).size()) if self.by else {len(units)}
        n = min(counts) if len(counts) == 1 else f"{min(counts)} to {max(counts)}"
        kind = "corrected t" if self.n_folds or "fold" in units else "t"
        return f"95% {kind} intervals over {' and '.join(as_list(self.unit))} (n = {n})"

    def _note(self, score: str) -> str:
        is_error = statistics.is_error(score, self.rows[score])
        return f"{self._basis(score)}." + " Less is better." * is_error

    def _caption(self) -> str:
        return f"Mean {score_title(self.score)}, with {self._note(self.score)}"


def _check_choice(name: str, known: list[str], kind: str) -> None:
    if name not in known:
        raise ValueError(f"there is no {kind} {name!r}: the {kind}s are {listing(known, 20)}")
