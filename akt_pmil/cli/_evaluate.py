"""``akt-pmil evaluate``."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold
from tqdm import tqdm
from typer import Option, echo

from akt_pmil._system import require
from akt_pmil.bags import Array
from akt_pmil.cli import _options as options
from akt_pmil.cli._inputs import Reader, choose_columns, photo_settings, reserve
from akt_pmil.cli._methods import METHODS, make_models
from akt_pmil.cli._training import Task, check_sources_are_used, make_task
from akt_pmil.io._table import write_csv
from akt_pmil.metrics import auc

_USUAL = ["SetKernelSVM", "MILES", "mi-SVM", "MI-SVM"]
_WITH_SOURCES = ["FewShotMIL", "AKT-MIL", "SetKernelSVM"]
_PLOT_FORMATS = (".png", ".pdf", ".svg", ".jpg")
_RATES = np.linspace(0, 1, 501)  # the false positive rates at which ROC curves are averaged


@dataclass(frozen=True, eq=False)
class _Fold:
    auc: float
    accuracy: float
    balanced_accuracy: float
    roc: Array


def evaluate(
    file: options.File,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            "-m",
            metavar="NAME",
            help=f"Repeat it, or list names with commas: {', '.join(METHODS)}. The default is "
            f"{', '.join(_USUAL)}; with --sources, {', '.join(_WITH_SOURCES)}.",
        ),
    ] = None,
    folds: Annotated[
        int, Option(min=2, metavar="N", help="Folds; fewer if a class has fewer bags.")
    ] = 5,
    roc: Annotated[
        Path | None,
        Option("--roc", "--plot", metavar="IMAGE", help="Draw the ROC curves: PNG, PDF or SVG."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", "--csv", metavar="CSV", help="Also save the table.")
    ] = None,
    sources: options.Sources = None,
    positive: options.Positive = None,
    settings: options.Settings = None,
    scale: options.Scale = True,
    seed: options.Seed = 0,
    bag_column: options.BagColumn = None,
    label_column: options.LabelColumn = None,
    ignore_columns: options.IgnoreColumns = None,
    features: options.Features = None,
    network: options.Network = None,
    jobs: options.Jobs = -1,
) -> None:
    """Compare methods by cross-validation over the bags.

    All methods share the same stratified folds, and scaling is learnt inside each. The table has
    means over the folds; with three or more classes, AUC is the mean of each against the rest.

    \b
    Examples:
      akt-pmil evaluate bags.csv
      akt-pmil evaluate musk1.arff -m mi-SVM -m MILES --folds 10 --roc roc.png
      akt-pmil evaluate few.csv --sources others.csv
      akt-pmil evaluate table.tsv --bag-column patient --label-column diagnosis
    """
    models = make_models(methods or (_WITH_SOURCES if sources else _USUAL), settings or (), seed)
    check_sources_are_used(models, sources)
    if roc:
        require("matplotlib", "book")
        if roc.suffix.lower() not in _PLOT_FORMATS:
            raise ValueError(f"cannot draw {roc}: its name must end in {', '.join(_PLOT_FORMATS)}")
    choice = choose_columns(bag_column, label_column, ignore_columns)
    reader = Reader(choice, photo_settings(file, features, network), jobs)
    with ExitStack() as stack:
        table_scratch, roc_scratch = reserve(stack, [file, *(sources or ())], out, roc)
        task = make_task(reader.read(file), positive, sources or (), reader, seed)
        splits = _split(task, folds)
        results: dict[str, list[_Fold]] = {title: [] for title in models}
        work = [(title, split) for title in models for split in splits]
        for title, (train, test) in tqdm(work, unit="fit", leave=False, disable=None):
            results[title].append(
                _score(task.take(train).fit(models[title], scale), task.take(test))
            )
        table = pd.DataFrame(_summarise(results)).sort_values("auc", ascending=False, kind="stable")
        if out:
            write_csv(table_scratch, list(table), table.round(6).itertuples(index=False))
        if roc:
            _draw(roc_scratch, results)
    echo(f"{task.describe()}\n{len(splits)}-fold cross-validation\n")
    echo(f"{'method':<14}{'AUC ± sd':>13}{'accuracy':>10}{'balanced':>10}")
    for row in table.itertuples(index=False):
        echo("{:<14}{:.3f} ± {:.3f}{:10.3f}{:10.3f}".format(*row))


def _split(task: Task, folds: int) -> list[tuple[Array, Array]]:
    classes, codes, counts = np.unique(task.y, return_inverse=True, return_counts=True)
    if counts.min() < 2:
        label = task.labels[task.y == classes[counts.argmin()]][0]
        raise ValueError(f"class {label} has one bag, but cross-validation needs two of each class")
    splitter = StratifiedKFold(min(folds, counts.min()), shuffle=True, random_state=task.seed)
    return list(splitter.split(codes, codes))


def _score(model: Any, test: Task) -> _Fold:
    scores = model.decision_function(test.bags).reshape(len(test.bags), -1)
    _, truth = np.unique(test.y, return_inverse=True)
    binary = scores.shape[1] == 1
    right = truth == (scores[:, 0] > 0 if binary else scores.argmax(axis=1))
    problems = [(truth == (1 if binary else k), column) for k, column in enumerate(scores.T)]
    return _Fold(
        float(np.mean([auc(*problem) for problem in problems])),
        right.mean(),
        float(np.mean(np.bincount(truth, right) / np.bincount(truth))),
        np.mean([np.interp(_RATES, *roc_curve(*problem)[:2]) for problem in problems], axis=0),
    )


def _summarise(results: dict[str, list[_Fold]]) -> Iterator[dict[str, Any]]:
    for title, folds in results.items():
        yield {
            "method": title,
            "auc": np.mean([fold.auc for fold in folds]),
            "auc_sd": np.std([fold.auc for fold in folds], ddof=1),
            "accuracy": np.mean([fold.accuracy for fold in folds]),
            "balanced_accuracy": np.mean([fold.balanced_accuracy for fold in folds]),
        }


def _draw(path: Path, results: dict[str, list[_Fold]]) -> None:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context("tableau-colorblind10"):
        figure = Figure(figsize=(5.5, 5.5), layout="constrained")
        axes = figure.subplots()
        for index, (title, folds) in enumerate(results.items()):
            curve = np.mean([fold.roc for fold in folds], axis=0)
            label = f"{title} (AUC {np.mean([fold.auc for fold in folds]):.3f})"
            axes.plot([0, *_RATES], [0, *curve], ["-", "--", "-."][index % 3], label=label)
        axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
        axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
        axes.set_title(f"Mean ROC curve over {len(folds)} folds")
        axes.legend(loc="lower right")
        figure.savefig(path, dpi=150)
