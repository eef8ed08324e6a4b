"""A comparison's summary as a LaTeX table and as a figure."""

import re
import unicodedata
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil._system import require
from akt_pmil.evaluation.statistics import LEVEL, format_intervals, format_p, is_error

_TITLES = {
    **{"auc": "AUC", "roc_auc": "AUC", "instance_auc": "instance AUC", "ap": "AP", "f1": "F1"},
    **{"r2": "R²", "mae": "mean absolute error"},
    **{"dataset": "data set", "n_bags": "number of bags", "ratio": "training ratio"},
}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"−": "$-$", "≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "≠": r"$\ne$"},
    **{"∞": r"$\infty$", "ℓ": r"$\ell$", "ϕ": r"$\phi$", "µ": r"$\mu$", "\n": " "},
    **{high: f"$^{plain}$" for high, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)},
    **{low: f"$_{digit}$" for digit, low in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    # After a row's end, [ and * would be its options. TeX would curl " and turn !` upside down.
    **{"[": "{[}", "*": "{*}", '"': r'\texttt{"}', "`": "{}`"},
    # Greek letters, but for those that LaTeX writes as Latin ones.
    **{
        letter: f"$\\{name if letter.islower() else name.title()}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    },
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_HIGHLIGHT, _GREY = "#D55E00", "#555555"
_COLORS = ["#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#000000", "#999999"]
_MARKERS = "s^vDP<>Xph"


def score_title(score: str) -> str:
    return _TITLES.get(score, score.replace("_", " "))


def by_setting(values: pd.Series) -> pd.DataFrame:
    """Give a summary's column a row for each method and a column for each setting, in order."""
    methods, settings = values.index.unique("method"), values.index.droplevel("method").unique()
    return values.unstack(values.index.names[1:]).reindex(index=methods, columns=settings)


def lay_out(
    texts: pd.Series, score: str, spec: str, subject: str | None, leads: pd.DataFrame | None
) -> pd.DataFrame:
    """Give each setting a column of the summary's texts, or else add the leads of ``subject``."""
    table = by_setting(texts) if texts.index.nlevels > 1 else texts.to_frame(score_title(score))
    if leads is not None and texts.index.nlevels == 1:
        table[f"lead of {subject}"] = format_intervals(leads, f"+{spec}")
        table["p (Holm)"] = leads["p"].map(format_p)
    return table.fillna("").rename_axis(None)


def latex_table(
    summary: pd.DataFrame,
    score: str,
    digits: int,
    note: str,
    subject: str | None,
    leads: pd.DataFrame | None,
) -> str:
    """Write a row for each method. ``leads`` are those of ``subject`` over the other methods."""
    spec, settings, title = f"z.{digits}f", summary.index.names[1:], score_title(score)
    merits = summary["mean"].round(digits) * (-1 if is_error(score, summary["mean"]) else 1)
    rivals = merits.groupby(settings or np.zeros(len(merits)))
    is_best = (merits == rivals.transform("max")) & (rivals.transform("count") > 1)
    texts, notes = format_intervals(summary, spec), [f"Brackets: {note}"]
    texts = texts.mask(is_best, texts.str.replace(r"^\S+", r"\\mathbf{\g<0>}", regex=True))
    if settings and leads is not None:
        differs = leads["p"].reindex(texts.index) < LEVEL
        texts = texts.mask(differs, texts.str.replace(" ", "^{*} ", n=1))
        notes.append(f"* Differs from {subject} at p < {LEVEL}, with Holm's correction.")
    table = lay_out(texts, score, spec, subject, leads)
    table = table.rename(columns={f"lead of {subject}": f"Lead of {subject}"})
    header = [f"Method ({title})" if settings else "Method"]
    header += [_setting_name(settings, values) for values in table]
    # The columns stand closer than usual, so that five data sets fit the width of an article.
    lines = [r"\begin{tabular}{@{}l" + r"@{\hspace{7pt}}c" * table.shape[1] + "@{}}"]
    lines += [r"\hline", " & ".join(map(_escape, header)) + r" \\", r"\hline"]
    for name, *cells in table.itertuples():
        lines += _latex_row(name, [text.partition(" ")[::2] for text in cells], bool(settings))
    lines.append(r"\hline")
    for note in notes:
        lines.append(rf"\multicolumn{{{len(header)}}}{{@{{}}l}}{{\scriptsize {_escape(note)}}} \\")
    return "\n".join([*lines, "\\end{tabular}\n"])


def _latex_row(name: str, cells: list[tuple[str, str]], is_stacked: bool) -> list[str]:
    """Write each number with any interval beside it, or in a line that is drawn up below it."""
    if not is_stacked:
        cells = [(rf"{mean}\ {limits}" if limits else mean, "") for mean, limits in cells]
    line = " & ".join([_escape(name), *(f"${mean}$" if mean else "--" for mean, _ in cells)])
    below = "".join(rf" & {{\scriptsize ${limits}$}}" if limits else " &" for _, limits in cells)
    return [rf"{line} \\[-3pt]", rf"{below} \\[2pt]"] if is_stacked else [rf"{line} \\"]


def draw(summary: pd.DataFrame, score: str, highlight: str, ax: Any) -> Any:
    """Draw the methods against their settings, or without settings a row for each method."""
    has_settings = summary.index.nlevels > 1
    if ax is None:
        size = (7, 3.6) if has_settings else (5.4, 0.9 + 0.28 * len(summary))
        ax = require("matplotlib.pyplot", "book").subplots(figsize=size, layout="constrained")[1]
    if has_settings:
        _draw_settings(ax, summary, highlight)
    else:
        more_is_better = not is_error(score, summary["mean"])
        _draw_points(ax, summary.sort_values("mean", ascending=more_is_better), highlight)
    label = ax.set_ylabel if has_settings else ax.set_xlabel
    label(f"{score_title(score)}, with its 95% interval")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_points(ax: Any, summary: pd.DataFrame, highlight: str) -> None:
    colors, places = np.where(summary.index == highlight, _HIGHLIGHT, _GREY), range(len(summary))
    ax.hlines(places, summary["low"], summary["high"], colors=colors)
    ax.scatter(summary["mean"], places, c=colors, zorder=3)
    ax.set_yticks(places, summary.index, parse_math=False)
    for label, name in zip(ax.get_yticklabels(), summary.index, strict=True):
        label.set_fontweight("bold" if name == highlight else "normal")
    ax.set(ylabel="method", ylim=(-0.6, len(summary) - 0.4))


def _draw_settings(ax: Any, summary: pd.DataFrame, highlight: str) -> None:
    """Draw curves over a numeric setting, and otherwise the methods' points side by side."""
    means, lows, highs = (by_setting(summary[column]) for column in ("mean", "low", "high"))
    settings, styles, lines = summary.index.names[1:], zip(cycle(_COLORS), cycle(_MARKERS)), []
    is_curve = pd.api.types.is_numeric_dtype(means.columns)
    places = means.columns.to_numpy() if is_curve else np.arange(means.shape[1])
    order = np.argsort(places)
    for number, name in enumerate(means.index):
        is_chosen = name == highlight
        color, marker = (_HIGHLIGHT, "o") if is_chosen else next(styles)
        y, low, high = (table.loc[name].to_numpy()[order] for table in (means, lows, highs))
        x = places[order] + (0 if is_curve else 0.75 * ((number + 0.5) / len(means) - 0.5))
        size = {"lw": 2.4, "markersize": 6, "zorder": 3} if is_chosen else {"lw": 1, "ms": 4}
        lines += ax.plot(x, y, color=color, marker=marker, ls="-" if is_curve else "", **size)
        if not is_curve:
            ax.vlines(x, low, high, colors=color, lw=1)
        elif is_chosen:
            ax.fill_between(x, low, high, color=color, alpha=0.15, lw=0)
    legend = ax.legend(lines, means.index, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    labels = [f"{x:g}" if is_curve else _setting_name(settings, x) for x in means]
    ax.set_xticks(places, labels, parse_math=False)
    ax.set_xlabel(", ".join(map(score_title, settings)))


def _setting_name(settings: list[str], values: Any) -> str:
    if len(settings) > 1:
        return ", ".join(map(str, values))
    return values if isinstance(values, str) else f"{settings[0]} {values:g}"


def _escape(text: object) -> str:
    escaped = unicodedata.normalize("NFC", str(text)).translate(str.maketrans(_LATEX))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.
