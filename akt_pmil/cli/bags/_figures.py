"""ROC curves and heat maps. Needs matplotlib."""

import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from warnings import catch_warnings, filterwarnings

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from sklearn.metrics import roc_curve
from tqdm import tqdm

from akt_pmil.bags import Array, BagData
from akt_pmil.evaluation import HeldOutComparison

_RATES = np.linspace(0, 1, 501)  # the false positive rates at which ROC curves are averaged
_MOST_PANELS = 4
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def draw_roc(path: Path, result: HeldOutComparison) -> None:
    """Draw each method's mean curve over the folds and the classes."""
    folds, targets = result.tested.each_fold, result.tested.task.targets
    problems = [(x, k) for x in folds for k in np.flatnonzero(np.ptp(targets[x] * 1, axis=0))]
    with style.context("tableau-colorblind10"):
        figure = Figure(figsize=(5.5, 5.5), layout="constrained")
        axes = figure.subplots()
        for index, (name, mean) in enumerate(result.summary()["mean"].items()):
            own, label = result.held_out[name].scores, f"{name} (AUC {mean:.3f})"
            curves = [
                np.interp(_RATES, *roc_curve(targets[x, k], own[x, k])[:2]) for x, k in problems
            ]
            line = ["-", "--", "-."][index % 3]
            axes.plot([0, *_RATES], [0, *np.mean(curves, axis=0)], line, label=label)
        axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
        task = result.tested.task
        of = f" for {task.positive}" * task.has_text_classes
        axes.set(xlabel="False positive rate", aspect="equal")
        axes.set_ylabel(f"True positive rate{of}", parse_math=False)
        axes.set_title(f"Mean ROC curve over {len(folds)} folds" if len(folds) > 1 else "ROC curve")
        axes.legend(loc="lower right")
        figure.savefig(path, dpi=150)


def draw_heatmaps(
    folder: Path, data: BagData, names: Sequence[str], scores: Array, inside: list[Array]
) -> int:
    """Draw each bag that has coordinates, and return how many do. ``names`` has one a score.

    All maps share their colours, so that a bag with nothing in it looks cold.
    """
    coldest = np.quantile(np.concatenate(inside), 0.01, axis=0)
    hottest = np.max([own.max(axis=0) for own in inside], axis=0)
    coords, files = data.coords or [], file_names(data.ids)
    drawn = [row for row, places in enumerate(coords) if places is not None]
    for row in tqdm(drawn, unit="map", leave=False, disable=None):
        columns = np.argsort(-scores[row], kind="stable")[:_MOST_PANELS]
        figure = Figure(figsize=(6 * len(columns), 5), layout="compressed")
        panels = figure.subplots(1, len(columns), squeeze=False)[0]
        for axes, k in zip(panels, columns, strict=True):
            patches = _draw_patches(axes, coords[row], inside[row][:, k])
            patches.set_clim(coldest[k], hottest[k])
            figure.colorbar(patches, label="Score of the instance", extend="min")
            title = f"{data.ids[row][:60]}\n{names[k]} {scores[row, k]:.3g}"
            axes.set_title(title, parse_math=False, usetex=False)
        with catch_warnings():
            filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(folder / files[row], dpi=150, bbox_inches="tight")
    return len(drawn)


def file_names(ids: Sequence[str] | Array) -> list[str]:
    """Name a PNG after each id. One that no system could confuse or misread stays as it is."""
    counts, names = Counter(name.casefold() for name in ids), []
    for name in ids:
        safe = re.sub(r"[^\w.+-]|^[.-]", "_", name).encode()[:200].decode(errors="ignore")
        safe = f"_{safe}" if _WINDOWS_DEVICE.match(safe) else safe
        if safe != name or counts[name.casefold()] > 1:
            safe += "-" + sha256(name.encode(errors="replace")).hexdigest()[:8]
        names.append(f"{safe}.png")
    return names


def _draw_patches(axes: Axes, coords: Array, scores: Array) -> PolyCollection:
    """Draw a square at each corner, as wide as the usual gap between neighbours."""
    places = np.unique(coords, axis=0)
    gaps = KDTree(places).query(places, k=2, p=np.inf)[0][:, 1]
    side = np.median(gaps) if len(places) > 1 else 1
    order = np.argsort(scores, kind="stable")  # Where squares overlap, the highest is on top.
    squares = coords[order, None] + side * _CORNERS
    patches = PolyCollection(
        squares, array=scores[order], cmap="viridis", edgecolors="face", linewidths=0.3
    )
    axes.add_collection(patches)
    axes.autoscale_view()
    axes.set(xlabel="x", ylabel="y", aspect="equal")
    axes.invert_yaxis()  # as in the image
    return patches
