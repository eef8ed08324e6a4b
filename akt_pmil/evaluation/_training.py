"""One method on one split: tuning, training and testing. The command ``fit`` only trains."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

import akt_pmil.evaluation._scoring as scoring
from akt_pmil._base import BagClassifier, name_classes
from akt_pmil._sklearn import check_parameters
from akt_pmil.bags import Array
from akt_pmil.evaluation._methods import build_method
from akt_pmil.evaluation._metrics import HeldOutBags, metrics
from akt_pmil.evaluation._scoring import Answers, apply_scorer, ask, last_step, own_copy
from akt_pmil.evaluation._splits import NamedSplit, random_splits
from akt_pmil.evaluation._task import LearningTask, find_label
from akt_pmil.preprocessing import BagPipeline, BagScaler
from akt_pmil.solvers import fit_sigmoid
from akt_pmil.transfer import OneVsRestTransfer

_MANY_BAGS = 300  # from here on, three inner folds are precise enough


class Fitted(NamedTuple):
    """A fitted model and its scaler, with the values that tuning chose and their scores."""

    scaler: BagScaler | None
    model: Any
    chosen: dict[str, Any]
    held_out: Array | None = None

    def scale(self, task: LearningTask) -> LearningTask:
        return task if self.scaler is None else replace(task, bags=self.scaler.transform(task.bags))


class Fold(NamedTuple):
    """The model's answers, their rows of metrics, what tuning chose, and what was warned of."""

    answers: Answers
    rows: list[dict[str, Any]]
    chosen: dict[str, Any]
    warnings: tuple[tuple[str, type[Warning]], ...] = ()


@dataclass(frozen=True)
class Learner:
    """An estimator or the library's name for one, and the values to try for some parameters.

    Tuning goes by the first of the ``scorers``, or else by AUC or R². ``on_fit`` is called after
    each fit, for a progress bar. An estimator is fitted as it is. A named method gets standardised
    features if ``scale``; and if it could use sources but has none, it learns each of several
    classes with the others as its sources.
    """

    method: Any
    grid: Any
    scale: bool = True
    scorers: scoring.Scorers = field(default_factory=dict)
    on_fit: Callable[[], object] = lambda: None

    def test(self, task: LearningTask, split: NamedSplit, per_group: bool = False) -> Fold:
        """Train on one side of the split, and score the other."""
        start = process_time()
        fitted = self.train(task.take(split.train))
        about: dict[str, Any] = {"seconds": process_time() - start}
        model, tested = fitted.model, fitted.scale(task.take(split.test))
        answers = ask(model, tested, with_chances=bool(self.scorers))
        values = scoring.instance_auc(model, tested)
        if per_group:
            answers = scoring.average_groups(answers, tested)
            tested = tested.take(np.unique(tested.units, return_index=True)[1])
        for name, scorer in self.scorers.items():
            values[name] = apply_scorer(scorer, model, tested, answers, per_group)
        if task.has_text_classes and task.keeps_labels:
            about["positive_class"] = getattr(last_step(model), "positive_class_", None)
        rows = _rows(tested, answers, values)
        *_, final = _steps(model).values()
        chosen = getattr(final, "best_params_", {}) | fitted.chosen
        taken = {*scoring.RESERVED_COLUMNS, *rows[0], *about}
        about |= {f"param_{name}" if name in taken else name: x for name, x in chosen.items()}
        return Fold(answers, [row | about for row in rows], chosen)

    def train(self, task: LearningTask) -> Fitted:
        """Tune on inner folds of the task, if the grid offers a choice, and fit on all of it."""
        candidates = list(ParameterGrid(self.grid))
        if len(candidates) == 1:
            return self._fit(task, candidates[0])
        splits = _inner_splits(task, "tune")
        merits, scores = zip(*(self._try(task, splits, x) for x in candidates), strict=True)
        best = np.nanargmax(np.round(merits, 9))  # The first wins a tie, on every machine.
        return self._fit(task, candidates[best])._replace(held_out=scores[best])

    def calibrate(self, task: LearningTask, trained: Fitted) -> list[list[float]]:
        """Return a slope and an intercept for each column of scores, which give its log odds."""
        splits, scores = _inner_splits(task, "calibrate"), trained.held_out
        if scores is None:
            scores = self._try(task, splits, trained.chosen)[1]
        targets = HeldOutBags.of(task, splits).task.targets
        return [list(fit_sigmoid(*columns)) for columns in zip(targets.T, scores.T, strict=True)]

    def _try(self, task: LearningTask, splits: list[NamedSplit], params: Any) -> tuple[Any, Array]:
        """Give a setting's merit on the inner folds, and its held-out scores."""
        scorer, answers, merits = next(iter(self.scorers.values()), None), [], []
        for train, test, _ in splits:
            fitted = self._fit(task.take(train), params)
            tested = fitted.scale(task.take(test))
            answers.append(ask(fitted.model, tested, with_chances=scorer is not None))
            if scorer is not None:
                merits.append(apply_scorer(scorer, fitted.model, tested, answers[-1]))
        scores = np.concatenate([own.scores for own in answers])
        if scorer is not None:
            return np.nanmean(merits), scores
        main, *_ = HeldOutBags.of(task, splits).measure(scores).values()
        return main.value, scores

    def _fit(self, task: LearningTask, params: dict[str, Any]) -> Fitted:
        """Fit a copy of the model. One scaler serves the target bags and the sources."""
        model, scaler = clone(build_method(self.method, task.kind == "regression")), None
        model.set_params(**clone(params, safe=False))
        model.set_params(**dict.fromkeys(unset(model, "random_state"), task.seed))
        sources = task.sources if unset(model, "sources") else {}
        scales_itself = getattr(model, "_scales_features", False)
        if self.scale and isinstance(self.method, str) and not scales_itself:
            others = [bag for bags, _ in task.sources.values() for bag in bags]
            scaler = BagScaler().fit([*task.bags, *others])
            sources = {name: (scaler.transform(bags), y) for name, (bags, y) in sources.items()}
            task = replace(task, bags=scaler.transform(task.bags))
        if sources:
            model = BagPipeline(model.steps) if type(model) is Pipeline else model
            model.set_params(**dict.fromkeys(unset(model, "sources"), own_copy(model, sources)))
        model = self._fit_estimator(model, task)
        if isinstance(svm := last_step(model), SVC | NuSVC):
            svm.decision_function_shape = "ovr"  # a column for each class; it predicts the same
        self.on_fit()
        return Fitted(scaler, model, params)

    def _fit_estimator(self, model: Any, task: LearningTask) -> Any:
        classes, y, arguments = np.unique(task.labels), task.fitted_labels, {}
        if isinstance(model, BagClassifier) and task.labels.ndim == 1:
            if isinstance(weights := getattr(model, "class_weight", None), dict):
                # The weights name the user's labels, which ``y`` may have turned into 0 and 1.
                known = {find_label(label, classes): weight for label, weight in weights.items()}
                arguments["sample_weight"] = np.array([known.get(x, 1) for x in task.labels])
                model.set_params(class_weight=None)
            if unset(model, "sources") and len(classes) > 2 and isinstance(self.method, str):
                model = OneVsRestTransfer(model, positive=task.positive, random_state=task.seed)
                _fit_with_groups(model, task.bags, task.labels, task.groups, **arguments)
                if task.kind == "binary":
                    name_classes(model, np.array([0, 1]))
                return model
        if task.kind == "binary" and not task.keeps_labels:
            for part in (model, *model.get_params().values()):
                if isinstance(part, BagClassifier) and part.positive is not None:
                    part.positive = int(find_label(part.positive, classes) == task.positive)
        return _fit_with_groups(model, own_copy(model, task.bags), y, task.groups, **arguments)


def check_grid(model: Any, grid: Any) -> None:
    """Try each setting, so that a wrong name or value shows before any long work."""
    for params in ParameterGrid(grid):
        if isinstance(candidate := clone(model).set_params(**params), BagClassifier):
            check_parameters(candidate)


def unset(model: Any, parameter: str) -> list[str]:
    """List the parameters of that name that are None, in the model and in its parts."""
    params = model.get_params().items()
    return [key for key, value in params if value is None and key.split("__")[-1] == parameter]


def _inner_splits(task: LearningTask, purpose: str) -> list[NamedSplit]:
    try:
        return random_splits(task, 5 if len(task) < _MANY_BAGS else 3)
    except ValueError as error:
        raise ValueError(f"too few training bags to {purpose}: {error}") from None


def _rows(task: LearningTask, answers: Answers, values: dict[str, Any]) -> list[dict[str, Any]]:
    """Give one row, or one for each label and one for any scorers that judge all labels at once."""
    if task.kind != "multilabel":
        measured = metrics(task, answers.scores, answers.predicted)
        return [{name: metric.value for name, metric in measured.items()} | values]
    at_once = {name: value for name, value in values.items() if not isinstance(value, list)}
    rows = []
    for k, label in enumerate(task.classes):
        alone = replace(task, kind="binary", labels=task.labels[:, k], positive=1)
        own = {name: np.nan if name in at_once else value[k] for name, value in values.items()}
        rows += [{"label": label} | row for row in _rows(alone, answers.column(k), own)]
    return [*rows, {"label": "all"} | at_once] if at_once else rows


def _fit_with_groups(model: Any, bags: Any, y: Any, groups: Array | None, **arguments: Any) -> Any:
    """Fit, and give the groups to every ``fit`` that takes them, also in a pipeline or a search.

    Metadata routing changes how scikit-learn's functions take their arguments, so it is switched
    on only if the groups cannot be passed by name.
    """
    steps = _steps(model) if groups is not None else {}
    takers = [prefix for prefix, step in steps.items() if has_fit_parameter(step, "groups")]
    others = [step for prefix, step in steps.items() if prefix not in takers]
    must_route = get_config()["enable_metadata_routing"] and any(takers)
    if must_route or any(map(_route_groups, others)):
        _route_groups(model)
        with config_context(enable_metadata_routing=True):
            model.fit(bags, y, groups=groups, **arguments)
    else:
        model.fit(bags, y, **{f"{prefix}groups": groups for prefix in takers}, **arguments)
    return model


def _steps(model: Any, prefix: str = "") -> dict[str, Any]:
    """Give a pipeline's estimators by the prefix of their arguments."""
    if not isinstance(model, Pipeline):
        return {prefix: model} if hasattr(model, "fit") else {}
    inner = [_steps(step, f"{prefix}{name}__") for name, step in model.steps]
    return {key: step for steps in inner for key, step in steps.items()}


def _route_groups(model: Any) -> bool:
    """Ask for the groups in each part of a pipeline or search that takes them. Say if any does."""
    with config_context(enable_metadata_routing=True):
        for part in model.get_params().values():
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, "groups"):
                part.set_fit_request(groups=True)
        return bool(get_routing_for_object(model).consumes("fit", ["groups"]))
