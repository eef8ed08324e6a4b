"""The kinds of figure that several chapters draw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from akt_pmil.experiments import plots

__all__: list[str] = []


def curves(panels: Mapping[str, pd.DataFrame], xlabel: str, ylabel: str) -> Figure:
    """Draw summaries indexed by (method, x), one panel each, with their intervals as bars."""
    figure, axes = plt.subplots(1, len(panels), figsize=(7.5, 4.6), squeeze=False)
    handles = {}
    for ax, (title, summary) in zip(axes[0], panels.items(), strict=True):
        methods, positions = (summary.index.unique(level) for level in (0, 1))
        # Methods stand slightly apart, so that their bars do not hide each other.
        shifts = np.linspace(-0.5, 0.5, len(methods)) * 0.004 * len(methods) * np.ptp(positions)
        for method, shift in zip(methods, shifts, strict=True):
            line = summary.loc[method].sort_index()
            (handles[method],) = ax.plot(line.index + shift, line["mean"], **plots.style(method))
            if "low" in line:
                ends = line["low"], line["high"]
                ax.vlines(line.index + shift, *ends, color=plots.color(method), alpha=0.3, lw=1)
        ax.set(title=title, xlabel=xlabel, xticks=positions)
    axes[0, 0].set_ylabel(ylabel)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    return figure


def gains(panels: Mapping[str, pd.DataFrame], xlabel: str) -> Figure:
    """Draw paired differences, indexed by the method compared against, around a zero line."""
    labels = list(dict.fromkeys(label for summary in panels.values() for label in summary.index))
    size = (7.5, 1.2 + 0.32 * len(labels))
    figure, axes = plt.subplots(1, len(panels), figsize=size, sharey=True, squeeze=False)
    for ax, (title, summary) in zip(axes[0], panels.items(), strict=True):
        ax.axvline(0, color="black", lw=0.8)
        for label, row in summary.iterrows():
            ax.hlines(labels.index(label), row["low"], row["high"], color=plots.color(label))
            ax.plot(row["mean"], labels.index(label), **plots.style(label))
        ax.set(title=title, xlabel=xlabel)
        ax.locator_params("x", nbins=5)
    axes[0, 0].set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5))
    return figure


def heatmap(table: pd.DataFrame, label: str) -> Figure:
    """Draw signed values, with red above zero, blue below, and grey where there is none."""
    figure, ax = plt.subplots(figsize=(7.2, 6))
    reach = np.nanmax(np.abs(table))
    ax.set_facecolor("#BBBBBB")
    picture = ax.imshow(table, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.set_xticks(range(table.shape[1]), table.columns, rotation=90)
    ax.set_yticks(range(table.shape[0]), table.index)
    ax.set(xlabel=table.columns.name, ylabel=table.index.name)
    ax.grid(False)
    figure.colorbar(picture, label=label, shrink=0.7)
    return figure


def flowchart(
    boxes: Mapping[str, tuple[float, float, str, str]], arrows: Sequence[tuple[str, str]]
) -> Figure:
    """Draw boxes, each ``(column, row, text, colour)``, and arrows between them by name."""
    n_columns, n_rows = 1 + np.max([box[:2] for box in boxes.values()], axis=0)
    figure, ax = plt.subplots(figsize=(7.5, 1.25 * n_rows))
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.axis("off")
    patches = {name: _box(ax, *box) for name, box in boxes.items()}
    for start, end in arrows:
        ends = {"patchA": patches[start], "patchB": patches[end], "shrinkA": 3, "shrinkB": 3}
        arrow = {"arrowstyle": "-|>", "color": "#444444", **ends}
        ax.annotate("", boxes[end][:2], boxes[start][:2], arrowprops=arrow)
    return figure


def _box(ax: Axes, column: float, row: float, text: str, color: str) -> object:
    shade = plots.COLORS[color]
    frame = {"boxstyle": "round,pad=0.5", "facecolor": f"{shade}22", "edgecolor": shade}
    return ax.text(column, row, text, ha="center", va="center", bbox=frame).get_bbox_patch()
