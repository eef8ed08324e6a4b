"""Training as ``fit`` does it, and as ``evaluate`` does it in each fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from akt_pmil.bags import Array
from akt_pmil.evaluation._calibration import fit_sigmoids
from akt_pmil.evaluation._metrics import best_candidate
from akt_pmil.evaluation._splits import Split, TooFewBagsError, inner_splits
from akt_pmil.evaluation._task import Task, find_label
from akt_pmil.preprocessing import BagScaler
from akt_pmil.transfer import OneVsRestTransfer


class Trained(NamedTuple):
    """A fitted pipeline, the values that tuning chose, and the held-out scores that chose them."""

    pipeline: Pipeline
    chosen: dict[str, Any]
    held_out: Array | None


@dataclass(frozen=True)
class Learner:
    """An estimator, the values to try for some of its parameters, and whether to standardise.

    ``on_fit`` is called after each fit, for a progress bar.
    """

    model: Any
    grid: dict[str, list[Any]] = field(default_factory=dict)
    scale: bool = True
    on_fit: Callable[[], object] = lambda: None

    def candidates(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, row, strict=True)) for row in product(*self.grid.values())]

    def train(self, task: Task) -> Trained:
        """Tune on inner folds of the task, if there is a grid, and fit on all of it."""
        if not self.grid:
            return Trained(self._fit(task, {}), {}, None)
        try:
            splits = inner_splits(task)
        except TooFewBagsError as error:
            raise ValueError(f"too few training bags to tune: {error}") from None
        candidates = self.candidates()
        scores = [self._held_out(task, splits, params) for params in candidates]
        best = best_candidate(task, scores, [split.test for split in splits])
        return Trained(self._fit(task, candidates[best]), candidates[best], scores[best])

    def calibrate(self, task: Task, trained: Trained) -> list[list[float]]:
        """Return the sigmoids that turn the trained model's scores into probabilities."""
        scores = trained.held_out
        if scores is None:
            scores = self._held_out(task, inner_splits(task), trained.chosen)
        return fit_sigmoids(task.targets, scores)

    def cross_validate(self, task: Task, splits: list[Split]) -> tuple[Array, list[dict[str, Any]]]:
        """Return every tested bag's held-out score, and the values that each fold chose."""
        scores, chosen = np.full(task.targets.shape, np.nan), []
        for train, test, _ in splits:
            trained = self.train(task.take(train))
            scores[test] = score_bags(trained.pipeline, task.take(test).bags)
            chosen.append(trained.chosen)
        return scores, chosen

    def _held_out(self, task: Task, splits: list[Split], params: dict[str, Any]) -> Array:
        fixed = replace(self, model=clone(self.model).set_params(**params), grid={})
        return fixed.cross_validate(task, splits)[0]

    def _fit(self, task: Task, params: dict[str, Any]) -> Pipeline:
        """Fit a copy of the model. One scaler serves the target bags and the sources."""
        model, steps = clone(self.model).set_params(**params), []
        sources = task.sources if _takes_sources(model) else {}
        if self.scale and not getattr(model, "_takes_unscaled_features", False):
            others = [bag for bags, _ in task.sources.values() for bag in bags]
            scaler = BagScaler().fit([*task.bags, *others])
            sources = {name: (scaler.transform(bags), y) for name, (bags, y) in sources.items()}
            task = replace(task, bags=scaler.transform(task.bags))
            steps.append(("scaler", scaler))
        fitted = _fit_estimator(model, replace(task, sources=sources))
        self.on_fit()
        return Pipeline([*steps, ("regressor" if is_regressor(model) else "classifier", fitted)])


def score_bags(model: Any, bags: list[Array]) -> Array:
    """Return a column of scores for each class or label, or one of predicted numbers."""
    scores = model.predict(bags) if is_regressor(model) else model.decision_function(bags)
    return np.reshape(scores, (len(bags), -1))


def _takes_sources(model: Any) -> bool:
    return "sources" in model.get_params(deep=False)


def _fit_estimator(model: Any, task: Task) -> Any:
    arguments = {}
    if task.groups is not None and has_fit_parameter(model, "groups"):
        arguments["groups"] = task.units
    weights = getattr(model, "class_weight", None)
    if isinstance(weights, dict) and task.labels.ndim == 1:
        # The weights name the user's labels, which ``y`` may have turned into booleans.
        classes = np.unique(task.labels)
        known = {find_label(label, classes): weight for label, weight in weights.items()}
        arguments["sample_weight"] = np.array([known.get(label, 1) for label in task.labels])
        model.set_params(class_weight=None)
    y = task.y
    if task.sources:
        model.set_params(sources=task.sources)
    elif _takes_sources(model) and task.labels.ndim == 1 and len(np.unique(task.labels)) > 2:
        model = OneVsRestTransfer(model, positive=task.positive, random_state=task.seed)
        y = task.labels
    model.fit(task.bags, y, **arguments)
    if task.kind != "regression":
        model.classes_ = task.classes
    return model
