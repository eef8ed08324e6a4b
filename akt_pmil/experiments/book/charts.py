"""The kinds of figure that several chapters draw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from akt_pmil.experiments import plots

_WIDTH = 4.8  # inches: narrow enough for the text to stay legible on a phone


def curves(panels: Mapping[str, pd.DataFrame], xlabel: str, ylabel: str) -> Figure:
    """Draw summaries indexed by (method, x), one panel each, with their intervals as bars."""
    figure, axes = _stack([2.4] * len(panels), margin=1)
    handles = {}
    for ax, (title, summary) in zip(axes, panels.items(), strict=True):
        methods, positions = (summary.index.unique(level) for level in (0, 1))
        # Methods stand slightly apart, so that their bars do not hide each other.
        shifts = np.linspace(-0.5, 0.5, len(methods)) * 0.004 * len(methods) * np.ptp(positions)
        for method, shift in zip(methods, shifts, strict=True):
            line = summary.loc[method].sort_index()
            (handles[method],) = ax.plot(line.index + shift, line["mean"], **plots.style(method))
            if "low" in line:
                ends = line["low"], line["high"]
                ax.vlines(line.index + shift, *ends, color=plots.color(method), alpha=0.3, lw=1)
        handles[methods[0]].set_zorder(3)  # so that no other method hides the first
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel, xticks=positions)
    layout = {"ncols": 3 if max(map(len, handles)) < 13 else 2, "columnspacing": 1}
    figure.legend(handles.values(), handles, loc="outside lower center", **layout)
    return figure


def gains(panels: Mapping[str, pd.DataFrame], xlabel: str) -> Figure:
    """Draw paired differences, indexed by the method compared against, around a zero line."""
    heights = [0.6 + 0.24 * len(summary) for summary in panels.values()]
    figure, axes = _stack(heights, margin=0.4, sharex=True)
    for ax, (title, summary) in zip(axes, panels.items(), strict=True):
        ax.axvline(0, color="black", lw=0.8)
        for label, row in summary.iterrows():
            ax.plot(row[["low", "high"]], [label, label], color=plots.color(label))
            ax.plot([row["mean"]], [label], **plots.style(label))
        ax.set(title=title, ylim=(max(len(summary), 1) - 0.5, -0.5))
        ax.locator_params("x", nbins=5)
        ax.tick_params(labelbottom=True)
    axes[-1].set_xlabel(xlabel)
    return figure


def beside_the_papers(effects: pd.DataFrame) -> Figure:
    """Draw effects indexed by (task, label): ours with their intervals, and the papers'."""
    tasks = effects.groupby(level=0, sort=False)
    figure, axes = _stack([0.1 + 0.36 * len(part) for _, part in tasks], margin=0.9, sharex=True)
    ours, theirs = plots.COLORS["blue"], plots.COLORS["vermilion"]
    for ax, (task, part) in zip(axes, tasks, strict=True):
        y, margins = np.arange(len(part)), part["high"] - part["mean"]
        ax.axvline(0, color="#999999", lw=0.8)
        ax.errorbar(part["mean"], y, xerr=margins, fmt="o", color=ours, label="Here")
        ax.plot(part["paper"], y, "D", color=theirs, fillstyle="none", ms=7, label="The paper")
        for row, (_, label) in enumerate(part.index):
            ax.text(0.02, row - 0.28, label, transform=ax.get_yaxis_transform(), size="small")
            ax.axhspan(row - 0.7, row + 0.3, color="#00000010" if row % 2 else "none", lw=0)
        ax.set(ylabel=task, yticks=[], ylim=(len(part) - 0.7, -0.7))
    axes[-1].set_xlabel("the first method's lead, in points")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _stack(heights: list[float], margin: float, sharex: bool = False) -> tuple[Figure, list[Axes]]:
    size = (_WIDTH, sum(heights) + margin)
    figure, _ = plt.subplots(len(heights), figsize=size, height_ratios=heights, sharex=sharex)
    figure.set_layout_engine("constrained", hspace=0.05)
    return figure, figure.axes


def flowchart(
    boxes: Mapping[str, tuple[float, float, str, str]], arrows: Sequence[tuple[str, str]]
) -> Figure:
    """Draw boxes, each ``(column, row, text, colour)``, and arrows between them by name."""
    n_columns, n_rows = 1 + np.max([box[:2] for box in boxes.values()], axis=0)
    figure, ax = plt.subplots(figsize=(6.4, 1.15 * n_rows))
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.axis("off")
    patches = {}
    for name, (column, row, text, color) in boxes.items():
        shade = plots.COLORS[color]
        frame = {"boxstyle": "round,pad=0.5", "facecolor": f"{shade}22", "edgecolor": shade}
        label = ax.text(column, row, text, ha="center", va="center", bbox=frame)
        patches[name] = label.get_bbox_patch()
    for start, end in arrows:
        ends = {"patchA": patches[start], "patchB": patches[end], "shrinkA": 3, "shrinkB": 3}
        arrow = {"arrowstyle": "-|>", "color": "#444444", **ends}
        ax.annotate("", boxes[end][:2], boxes[start][:2], arrowprops=arrow)
    return figure
