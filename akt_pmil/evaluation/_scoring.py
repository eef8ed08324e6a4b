"""What a fitted model says of test bags, and what scikit-learn's scorers make of it."""

import re
from collections.abc import Mapping
from copy import deepcopy
from inspect import isfunction
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from akt_pmil.bags import Array
from akt_pmil.evaluation._task import Kind, LearningTask
from akt_pmil.metrics import auc
from akt_pmil.preprocessing import BagPipeline

Scorers = dict[str, Any]  # a column's name, and a scorer or scikit-learn's name for one
RESERVED_COLUMNS = ("method", "fold", "repeat", "n_folds", "label", "seconds")
# The scorers that are a mean over several labels, so that each label can have its own value.
_MEANS_OVER_LABELS = ("roc_auc", "average_precision", "f1_macro", "precision_macro", "recall_macro")


class Answers(NamedTuple):
    """A model's scores, predictions and probabilities, each in the shape of the task's targets."""

    scores: Array
    predicted: Array
    chances: Array | None = None

    def column(self, k: int) -> "Answers":
        chances = None if self.chances is None else self.chances[:, [k]]
        return Answers(self.scores[:, [k]], self.predicted[:, [k]], chances)


def named_scorers(scoring: Any) -> Scorers:
    """Read ``scoring`` as scikit-learn's ``cross_validate`` takes it."""
    if not isinstance(scoring, Mapping):
        given = scoring if isinstance(scoring, list | tuple) else [scoring] * (scoring is not None)
        scoring = {x if isinstance(x, str) else getattr(x, "__name__", "score"): x for x in given}
        if len(scoring) < len(given):
            raise ValueError('scoring needs a name for each scorer, as in {"f2": scorer}')
    for name, scorer in scoring.items():
        if name in RESERVED_COLUMNS:
            raise ValueError(f"the rows have a column {name} already: give the scorer another name")
        if isfunction(get_scorer(scorer)) and scorer.__module__.startswith("sklearn.metrics"):
            raise ValueError(f"{name} is a metric: pass sklearn.metrics.make_scorer({name})")
    return dict(scoring)


def own_copy(model: Any, bags: Any) -> Any:
    """Copy the bags, unless every part of the model is ours and so leaves them unchanged."""
    parts = [model, *(part for part in model.get_params().values() if hasattr(part, "fit"))]
    are_ours = all(type(part).__module__.startswith("akt_pmil.") for part in parts)
    return bags if are_ours else deepcopy(bags)


def last_step(model: Any) -> Any:
    """Find the estimator that a fitted pipeline or search predicts with."""
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else last_step(inner)


def ranking_scores(model: Any, bags: Any) -> Array:
    """Score bags for the greater of two classes. Probabilities become log odds."""
    if hasattr(model, "decision_function"):
        return _columns(model.decision_function(bags))[:, 0]
    if hasattr(model, "predict_proba"):
        return _log_odds(_chances(model, bags, "binary"))[:, 0]
    return np.where(model.predict(bags) == model.classes_[-1], 1.0, -1.0)


def predictions_from(scores: Array, kind: Kind) -> Array:
    """Predict by the scores alone: the class with the greatest, or every one above zero."""
    if kind == "multiclass":
        return np.eye(scores.shape[1], dtype=bool)[scores.argmax(axis=1)]
    return scores if kind == "regression" else scores > 0


def ask(model: Any, task: LearningTask, with_chances: bool = False) -> Answers:
    """Get the model's answers for the task's bags. Two classes have a column for the positive."""
    kind, shape, predicted, chances = task.kind, task.targets.shape, None, None
    if hasattr(model, "predict"):
        labels = model.predict(own_copy(model, task.bags))
        predicted = task.as_targets(labels.toarray() if sparse.issparse(labels) else labels)
    has_scores = kind != "regression" and hasattr(model, "decision_function")
    # Of several classes, scikit-learn takes the AUC from the probabilities.
    by_chances = kind != "regression" and (kind == "multiclass" or not has_scores)
    if hasattr(model, "predict_proba") and (by_chances or with_chances):
        chances = _chances(model, own_copy(model, task.bags), kind)
    if chances is not None and by_chances:
        scores = _log_odds(chances)
    elif has_scores:
        scores = _columns(model.decision_function(own_copy(model, task.bags)))
        if kind == "multiclass" and predicted is not None and not _agree(scores, predicted):
            warn("it has no AUC, as decision_function gives no column for each class", stacklevel=1)
            return Answers(np.full(shape, np.nan), predicted)
    elif predicted is None:
        raise ValueError("it needs a method decision_function, predict_proba or predict")
    elif kind == "regression":
        scores = predicted
    else:
        warn("it has predict alone, so its AUC is that of a ranking with ties", stacklevel=1)
        scores = np.where(predicted != task.positive_is_lesser, 1.0, -1.0)  # for the greater label
    if scores.shape != shape or not np.isfinite(scores).all():
        raise ValueError(
            f"expected finite scores of shape {shape}, but got the shape {scores.shape}, with "
            f"{np.sum(~np.isfinite(scores)):,} that are NaN or infinite"
        )
    if task.positive_is_lesser:
        scores, chances = -scores, None if chances is None else 1 - chances
    predicted = predictions_from(scores, kind) if predicted is None else predicted
    return Answers(scores, predicted, chances)


def average_groups(answers: Answers, task: LearningTask) -> Answers:
    """Give each group its bags' mean score. If the scores do not decide, its bags vote."""

    def means(values: Array | None) -> Any:
        return None if values is None else pd.DataFrame(values).groupby(task.units).mean().values

    scores, votes, chances = map(means, answers)
    by_scores = np.array_equal(predictions_from(answers.scores, task.kind), answers.predicted)
    predicted = predictions_from(scores if by_scores else votes - 0.5, task.kind)
    return Answers(scores, predicted, chances)


def apply_scorer(
    scorer: Any, model: Any, task: LearningTask, answers: Answers, of_groups: bool = False
) -> Any:
    """Give a scorer's value, or a list with its value for each of several labels."""
    if task.kind == "multilabel" and scorer in _MEANS_OVER_LABELS:
        scorer, columns = get_scorer(scorer.removesuffix("_macro")), range(len(task.classes))
        return [_replay(scorer, "binary", answers.column(k), task.targets[:, [k]]) for k in columns]
    scorer = get_scorer(scorer)
    # The likelihood ratios would take the greater label for the positive one, without a word.
    if of_groups or (task.has_text_classes and "likelihood_ratio" in repr(scorer)):
        return _replay(scorer, task.kind, answers, task.targets)
    try:
        return float(scorer(model, own_copy(model, task.bags), task.fitted_labels))
    except AttributeError as error:  # as for a scorer that needs predict_proba
        raise ValueError(f"the scorer cannot score it: {error}") from error
    except ValueError as error:
        # A scorer that needs a positive class, and finds no label 1, gets the task's.
        if task.kind != "binary" or not re.search("pos_label(=1 | is not specified)", str(error)):
            raise
        return _replay(scorer, task.kind, answers, task.targets)


def instance_auc(model: Any, task: LearningTask) -> dict[str, Any]:
    """Give the AUC over the test instances that have a label, if the model scores instances."""
    model = getattr(model, "best_estimator_", model)
    model = BagPipeline(model.steps) if isinstance(model, Pipeline) else model
    if task.instance_targets is None or not hasattr(model, "score_instances"):
        return {}
    scores = np.concatenate([model.score_instances(bag) for bag in own_copy(model, task.bags)])
    truths, aucs = np.concatenate(task.instance_targets), []
    for truth, own in zip(truths.T, scores.reshape(truths.shape).T, strict=True):
        known = ~np.isnan(truth)
        aucs.append(auc(truth[known], own[known]) if len(np.unique(truth[known])) == 2 else np.nan)
    return {"instance_auc": aucs if task.kind == "multilabel" else pd.Series(aucs).mean()}


def _chances(model: Any, bags: Any, kind: Kind) -> Array:
    chances = model.predict_proba(bags)
    if isinstance(chances, list) and kind == "multilabel" and np.ndim(chances) == 3:
        return np.array(chances)[:, :, -1].T  # A forest gives two columns for each label.
    return _columns(chances)[:, -1:] if kind == "binary" else _columns(chances)


def _columns(values: Any) -> Array:
    return np.asarray(values, float).reshape(len(values), -1)


def _log_odds(chances: Array) -> Array:
    tiny = np.finfo(float).tiny
    return np.log(chances + tiny) - np.log(np.maximum(1 - chances, 0) + tiny)


def _agree(scores: Array, predicted: Array) -> bool:
    """Tell whether most predictions have the greatest score, unlike those of pairs of classes."""
    has_columns = scores.shape == predicted.shape
    return has_columns and np.mean(scores[predicted] < scores.max(axis=1)) <= 0.5


class _Replay(ClassifierMixin, BaseEstimator):
    """Stands for a model before a scorer, and gives it answers that are known already."""

    def __init__(self, answers: Answers, kind: Kind) -> None:
        self.answers, self.kind = answers, kind
        self.classes_ = np.arange(max(2, answers.scores.shape[1]))

    def predict(self, bags: Any) -> Array:
        return _as_labels(self.answers.predicted, self.kind)

    def decision_function(self, bags: Any) -> Array:
        return self.answers.scores[:, 0] if self.kind == "binary" else self.answers.scores

    @available_if(lambda self: self.answers.chances is not None)
    def predict_proba(self, bags: Any) -> Any:
        chances: Any = self.answers.chances
        return np.hstack([1 - chances, chances]) if self.kind == "binary" else chances


def _replay(scorer: Any, kind: Kind, answers: Answers, targets: Array) -> float:
    return float(scorer(_Replay(answers, kind), targets, _as_labels(targets, kind)))


def _as_labels(targets: Array, kind: Kind) -> Array:
    if kind == "multiclass":
        return targets.argmax(axis=1)
    return targets * 1 if kind == "multilabel" else targets[:, 0] * 1
