"""Using a saved model on new bags, with the notes that ``fit`` saved beside it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from akt_pmil import io
from akt_pmil._base import positive_sign
from akt_pmil.bags import Array, BagData, slices
from akt_pmil.cli.bags._inputs import Reader
from akt_pmil.evaluation import LearningTask
from akt_pmil.preprocessing import BagPipeline

_BLOCK_VALUES = 2**23  # bags are transformed and scored about so many values at a time


def column_notes(choice: io.ColumnOptions) -> dict[str, Any]:
    """Remember the columns' names. Positions are not kept: a file without labels has others."""

    def named(columns: Any) -> Any:
        if isinstance(columns, list):
            return [column for column in columns if isinstance(column, str)]
        return columns if isinstance(columns, str) else None

    notes = {f"{role}_column": named(getattr(choice, role)) for role in ("bag", "label", "group")}
    return notes | {"ignore_columns": named(choice.ignore), "keep_columns": named(choice.keep)}


class Predictor:
    """A saved model that can do what is asked. Of two classes, it scores the positive one."""

    def __init__(self, path: Path, probabilities: bool, looks_inside: bool) -> None:
        self.model, self.notes = io.read_model(path)
        steps = self.model.steps if isinstance(self.model, Pipeline) else [("model", self.model)]
        self.pipeline = BagPipeline([x for x in steps if x[1] not in (None, "passthrough")])
        first, last = self.pipeline[0], self.pipeline[-1]
        predicts_bags = hasattr(last, "predict") and get_tags(last).input_tags.three_d_array
        if not hasattr(first, "n_features_in_") or not predicts_bags:
            raise ValueError(f"{path} does not predict from bags: use load_model in Python")
        self._frame_columns = list(getattr(first, "feature_names_in_", ()))
        self.task, name = _empty_task(last), type(getattr(last, "estimator", None) or last).__name__
        if looks_inside and not hasattr(last, "score_instances"):
            raise ValueError(f"{name} scores whole bags only: fit a method such as AutoMIL instead")
        if probabilities and self.task.kind == "regression":
            raise ValueError(f"{path} predicts a number, so it has no probabilities")
        if probabilities and not hasattr(self.model, "predict_proba"):
            raise ValueError(
                f"{path} was saved without a calibration, which needs the training bags: train it "
                f"again with `akt-pmil fit FILE --method {name}`, or leave out --probabilities"
            )

    def read(self, reader: Reader, file: Path, labels: list[Path] | None) -> BagData:
        """Read bags, and put their features in the order of the training bags."""
        names = self.notes.get("feature_names") or self._frame_columns
        kept, n_features = self.notes.get("keep_columns", []), self.pipeline[0].n_features_in_
        data = _read_as_noted(reader.choosing(features=[*names, *kept]), file, labels, self.notes)
        positions = io.match_names(kept, data.feature_names or ())
        missing = [name for name, position in zip(kept, positions, strict=True) if position is None]
        if 0 < n_features - data.bags[0].shape[1] <= len(missing):
            raise ValueError(
                f"{file} lacks features: the model was fitted with --keep-column "
                f"{io.listing(missing)}. Give a table of each bag's id and values with --labels; "
                "it needs no labels"
            )
        return io.align_features(data, file, names, n_features)

    def scores(self, bags: list[Array]) -> Array:
        model = self.pipeline
        score = model.predict if self.task.kind == "regression" else model.decision_function
        scores = np.concatenate([score(self._named(block)) for block in _blocks(bags)], dtype=float)
        return scores.reshape(len(bags), -1) * positive_sign(model[-1])

    def probabilities(self, bags: list[Array]) -> Array:
        """Return a probability for each of the bags' scores."""
        each = np.concatenate([self.model.predict_proba(self._named(x)) for x in _blocks(bags)])
        is_binary = self.task.kind == "binary"
        return each[:, self.pipeline[-1].classes_ == self.task.positive] if is_binary else each

    def instance_scores(self, bags: list[Array]) -> list[Array]:
        """Return a matrix for each bag, with a row for each instance."""
        tables = (self._named([np.concatenate(block)])[0] for block in _blocks(bags))
        scores = np.concatenate([self.pipeline.score_instances(table) for table in tables])
        return np.split(scores.reshape(len(scores), -1), np.cumsum([*map(len, bags)])[:-1])

    def _named(self, bags: list[Array]) -> list[Any]:
        """Give data frames to a model that was fitted on them."""
        columns = self._frame_columns
        return [pd.DataFrame(bag, columns=columns) for bag in bags] if columns else bags


def _read_as_noted(reader: Reader, file: Path, labels: Any, notes: dict[str, Any]) -> BagData:
    """Read the bags, looking for the columns that were named to ``fit`` unless others are now."""
    now, ignore = reader.choice, notes.get("ignore_columns", [])
    if now.bag is not None or now.label not in (None, False) or now.ignore or now.group:
        return reader.read(file, labels, labelled=False)
    label, group = notes.get("label_column") or None, notes.get("group_column")
    reader = reader.choosing(bag=notes.get("bag_column"), ignore=ignore, lenient=True)
    if now.label is None and (label or group):
        # Labels and groups serve only the metrics, so gaps in them must not stop the scoring.
        with suppress(ValueError):
            own = group if now.group is None else now.group
            return reader.choosing(label=label, group=own).read(file, labels, False)
    unused = filter(None, [*(label if isinstance(label, list) else [label]), group])
    return reader.choosing(ignore=[*ignore, *unused]).read(file, labels, labelled=False)


def _empty_task(estimator: Any) -> LearningTask:
    """Give the estimator's task without any bags. ``LearningTask.on`` poses it on new ones."""
    none = np.array([])
    if is_regressor(estimator):
        return LearningTask([], none, none)
    classes = estimator.classes_[:: positive_sign(estimator)]
    kind: Any = "multilabel" if estimator.multilabel_ else "multiclass"
    if len(classes) == 2 and not estimator.multilabel_:
        return LearningTask([], none, none, "binary", classes, positive=classes[1])
    return LearningTask([], none, none, kind, classes)


def _blocks(bags: list[Array]) -> Iterator[list[Array]]:
    return (bags[rows] for rows in slices(len(bags), _BLOCK_VALUES, [bag.size for bag in bags]))
