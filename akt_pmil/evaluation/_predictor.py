"""Using a saved model on new bags."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from akt_pmil.bags import Array, BagData
from akt_pmil.evaluation._calibration import apply_sigmoids
from akt_pmil.evaluation._task import Kind, Task
from akt_pmil.evaluation._training import score_bags
from akt_pmil.preprocessing import BagPipeline

_BLOCK_VALUES = 2**23  # bags are transformed and scored about so many values at a time


class Predictor:
    """A fitted estimator or pipeline, with the notes that ``fit`` saved beside it."""

    def __init__(self, model: Any, notes: dict[str, Any], source: object) -> None:
        steps = model.steps if isinstance(model, Pipeline) else [("estimator", model)]
        self.pipeline = BagPipeline([x for x in steps if x[1] not in (None, "passthrough")])
        self.estimator, first = self.pipeline[-1], self.pipeline[0]
        if not hasattr(first, "n_features_in_") or not _predicts_bags(self.estimator):
            raise ValueError(f"{source} does not predict from bags: use load_model in Python")
        self.n_features = first.n_features_in_
        self._frame_columns = list(getattr(first, "feature_names_in_", ()))
        self.feature_names = notes.get("feature_names") or self._frame_columns
        self.sigmoids = notes.get("calibration")
        if self.sigmoids is not None:
            values = np.array(self.sigmoids, dtype=object)
            shape = 1 if self.kind == "binary" else len(self.classes), 2
            if values.shape != shape or not all(isinstance(x, float) for x in values.flat):
                raise ValueError(f"{source} is damaged: its calibration does not fit its classes")

    @property
    def classes(self) -> Array:
        return np.array([]) if is_regressor(self.estimator) else self.estimator.classes_

    @property
    def kind(self) -> Kind:
        if is_regressor(self.estimator):
            return "regression"
        if self.estimator.multilabel_:
            return "multilabel"
        return "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def gives_probabilities(self) -> bool:
        return self.sigmoids is not None or hasattr(self.estimator, "predict_proba")

    def scores(self, bags: list[Array]) -> Array:
        return np.concatenate([score_bags(self.pipeline, self._named(x)) for x in _blocks(bags)])

    def probabilities(self, bags: list[Array], scores: Array) -> Array:
        """Return a probability for each of the bags' scores."""
        if self.sigmoids is None:
            parts = [self.pipeline.predict_proba(self._named(block)) for block in _blocks(bags)]
            return np.concatenate(parts)[:, -scores.shape[1] :]
        return apply_sigmoids(self.sigmoids, scores, exclusive=self.kind == "multiclass")

    def instance_scores(self, bags: list[Array]) -> list[Array]:
        """Return a matrix for each bag, with a row for each instance."""
        tables = (self._named([np.concatenate(block)])[0] for block in _blocks(bags))
        scores = np.concatenate([self.pipeline.score_instances(table) for table in tables])
        return np.split(scores.reshape(len(scores), -1), np.cumsum([*map(len, bags)])[:-1])

    def task(self, data: BagData) -> Task:
        """Pose the model's task on labelled bags."""
        positive = self.classes[1] if self.kind == "binary" else None
        return Task([], np.array([]), np.array([]), self.kind, self.classes, positive).on(data)

    def _named(self, bags: list[Array]) -> list[Any]:
        """Give data frames to a model that was fitted on them."""
        if not self._frame_columns:
            return bags
        return [pd.DataFrame(bag, columns=self._frame_columns) for bag in bags]


def _predicts_bags(estimator: Any) -> bool:
    return hasattr(estimator, "predict") and get_tags(estimator).input_tags.three_d_array


def _blocks(bags: list[Array]) -> Iterator[list[Array]]:
    starts = np.cumsum([0, *(bag.size for bag in bags[:-1])]) // _BLOCK_VALUES
    for rows in np.split(np.arange(len(bags)), np.flatnonzero(np.diff(starts)) + 1):
        yield [bags[row] for row in rows]
