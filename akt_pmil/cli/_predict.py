"""``akt-pmil predict``."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from sklearn.pipeline import Pipeline
from typer import Argument, Option, echo

from akt_pmil._base import BagClassifier
from akt_pmil.bags import Array, BagData, check_bags
from akt_pmil.cli import _options as options
from akt_pmil.cli._fit import MODEL_FILE
from akt_pmil.cli._inputs import Reader, align, choose_columns, reserve
from akt_pmil.io._models import read_model
from akt_pmil.io._roles import ColumnOptions
from akt_pmil.io._table import print_csv, write_csv
from akt_pmil.preprocessing import BagScaler


def predict(
    file: Annotated[Path, Argument(metavar="FILE", help="A bag file, or a folder of photos.")],
    model: Annotated[
        Path, Option("--model", "-m", metavar="MODEL", help="A model from fit or save_model.")
    ] = MODEL_FILE,
    out: Annotated[
        Path | None,
        Option("--out", "-o", "--csv", metavar="CSV", help="Write here instead of printing."),
    ] = None,
    instances: Annotated[
        Path | None, Option(metavar="CSV", help="Also write a score for each instance.")
    ] = None,
    draw: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For photos: draw each one's deciding region here."),
    ] = None,
    bag_column: options.BagColumn = None,
    label_column: options.LabelColumn = None,
    no_labels: Annotated[bool, Option("--no-labels", help="The table has no labels.")] = False,
    ignore_columns: options.IgnoreColumns = None,
    jobs: options.Jobs = -1,
) -> None:
    """Score bags with a saved model, as CSV with the columns bag, score and prediction.

    A score above zero predicts the positive class. With three or more classes, each has its own
    column of scores. The file needs no labels.

    \b
    Examples:
      akt-pmil predict new.csv
      akt-pmil predict new.csv --model miles.npz --out scores.csv --instances instances.csv
      akt-pmil predict new-photos/ --draw regions/
    """
    choice = choose_columns(bag_column, label_column, ignore_columns)
    choice = replace(choice, label=False) if no_labels else choice
    if draw and not file.is_dir():
        raise ValueError(f"--draw is for a folder of photos, and {file} is not one")
    with ExitStack() as stack:
        bags_scratch, instances_scratch = reserve(stack, [file, model], out, instances)
        scalers, classifier, notes = _load(model)
        if (instances or draw) and not hasattr(classifier, "score_instances"):
            name = type(classifier).__name__
            raise ValueError(f"{name} scores whole bags only: fit a method such as mi-SVM instead")
        reader = Reader(_as_in_training(choice, notes), notes.get("photos"), jobs)
        data = reader.read(file, labelled=False)
        data = align(data, file, notes.get("feature_names"), classifier.n_features_in_)
        bags = data.bags
        for scaler in scalers:
            bags = scaler.transform(bags)
        packed = check_bags(bags)
        scores = classifier.decision_function(packed)
        names = ["score"] if scores.ndim == 1 else [f"score_{c}" for c in classifier.classes_]
        if instances or draw:
            inside = packed.split(classifier.score_instances(packed.X))
        if instances:
            write_csv(instances_scratch, ["bag", "instance", *names], _instance_rows(data, inside))
        if draw:
            from akt_pmil.cli._photo_folders import draw_deciding_regions

            if scores.ndim == 2:
                inside = [own[:, best] for own, best in zip(inside, scores.argmax(1), strict=True)]
            draw_deciding_regions(file, notes["photos"], data.ids, inside, draw)
        header = ["bag", *names, "prediction"]
        cells = zip(data.ids, _rounded(scores), _predictions(classifier, scores), strict=True)
        rows = ([name, *values, label] for name, values, label in cells)
        if out:
            write_csv(bags_scratch, header, rows)
    if out:
        echo(f"Wrote the scores of {len(packed):,} bags to {out}")
    else:
        print_csv(sys.stdout, header, rows)


def _load(path: Path) -> tuple[list[BagScaler], Any, dict[str, Any]]:
    model, notes = read_model(path)
    *scalers, classifier = dict(model.steps).values() if isinstance(model, Pipeline) else [model]
    if not isinstance(classifier, BagClassifier) or {*map(type, scalers)} - {BagScaler}:
        raise ValueError(
            f"{path} is not a bag classifier, alone or after a BagScaler: use load_model in Python"
        )
    return scalers, classifier, notes


def _as_in_training(choice: ColumnOptions, notes: dict[str, Any]) -> ColumnOptions:
    """Look for the columns that were named to ``fit``, unless others are named now."""
    choice = replace(choice, features=notes.get("feature_names") or ())
    if choice.bag is not None or choice.label or choice.ignore:
        return choice
    ignore = [*filter(None, [notes.get("label_column")]), *notes.get("ignore_columns", ())]
    return replace(choice, bag=notes.get("bag_column"), ignore=ignore, lenient=True)


def _predictions(classifier: Any, scores: Array) -> list[Any]:
    if classifier.multilabel_:
        return [" ".join(map(str, classifier.classes_[row > 0])) for row in scores]
    chosen = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
    return classifier.classes_[chosen].tolist()


def _rounded(scores: Array) -> list[list[float]]:
    return [[float(f"{x:.8g}") for x in row] for row in np.reshape(scores, (len(scores), -1))]


def _instance_rows(data: BagData, scores: list[Array]) -> Iterator[list[Any]]:
    for name, own in zip(data.ids, scores, strict=True):
        yield from ([name, number, *row] for number, row in enumerate(_rounded(own), 1))
