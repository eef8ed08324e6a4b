"""Choosing a method's parameters by five-fold cross-validation on a task's training bags."""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, StratifiedKFold

from akt_pmil import AKTMIL
from akt_pmil._base import BagClassifier, weigh_classes
from akt_pmil._sklearn import check_parameters
from akt_pmil.bags import Array, Bags
from akt_pmil.baselines import CCCL, DKT, MILEAGE, MITL, MMMIL, SetKernelSVM
from akt_pmil.evaluation import ranking_scores
from akt_pmil.metrics import auc_along
from akt_pmil.protocols.akt._tasks import TargetTask
from akt_pmil.transfer import as_input, check_sources

Setting = dict[str, Any]

N_FOLDS = 5
_FACTOR = 4  # between neighbouring values of a parameter, as in LIBSVM's guide
# These two keep a search short. They were chosen for its cost, and never for its scores.
_LEAST_GAIN = 0.005  # in mean AUC; a search does not move for less
_FIRST_FOLDS = 2  # a setting gets more folds only while it leads on those so far
# While tuning, these are fitted without the input checks of `fit`, which cost as much as a small
# fit. The task's bags and sources are checked already.
_FITTED_UNCHECKED = (AKTMIL, CCCL, DKT, MILEAGE, MITL, MMMIL, SetKernelSVM)


class Tuner:
    """Scores the settings of one model on the training bags of one task.

    A setting holds parameters of the model. For AKT-MIL it may also hold ``width``, which is σ²
    over the mean squared distance between the source instances.
    """

    def __init__(self, model: Any, task: TargetTask, random_state: int) -> None:
        self.model, self.task, self.random_state = model, task, random_state
        self._target_bags: dict[Bags, tuple[Bags, Bags]] = {}  # of AKT-MIL, for each fold

    def parameters(self, setting: Setting) -> Setting:
        """Give a setting in the form that ``set_params`` takes."""
        parameters = dict(setting)
        if isinstance(self.model, AKTMIL) and "width" in setting:
            scale = self.task.sources.mean_squared_distance
            parameters["bandwidth"] = parameters.pop("width") * scale
        return parameters

    def fold_aucs(self, setting: Setting) -> Iterator[float]:
        """Yield the AUC on each fold in turn."""
        parameters = self.parameters(setting)
        for fold in _folds(self.task, self.random_state):
            scores = self._held_out_scores(parameters, fold)
            yield float(auc_along(self.task.y_train[fold.held_rows] > 0, scores))

    def auc(self, setting: Setting) -> float:
        return _mean(list(self.fold_aucs(setting)))

    def best_of(self, grid: Any) -> Setting:
        """Try every setting of a grid; the first wins a tie."""
        settings = list(ParameterGrid(grid))
        for setting in settings if isinstance(self.model, BagClassifier) else []:
            check_parameters(clone(self.model).set_params(**self.parameters(setting)))
        return settings[0] if len(settings) == 1 else max(settings, key=self.auc)

    def search(self, start: Setting) -> Setting:
        """Multiply or divide one parameter at a time by four, until no such step raises the AUC.

        The values have no bounds, so the result never lies on the edge of a grid.
        """
        best, best_aucs, tried = start, list(self.fold_aucs(start)), [start]
        previous = None
        while best != previous:
            previous = best
            for name, factor in product(start, (_FACTOR, 1 / _FACTOR)):
                while (setting := _step(best, name, factor)) not in tried:
                    tried.append(setting)
                    if aucs := self._if_better(setting, best_aucs):
                        best, best_aucs = setting, aucs
        return best

    def _if_better(self, setting: Setting, best_aucs: list[float]) -> list[float] | None:
        """Give a setting's AUCs if they beat the best. One that falls behind is dropped early."""
        to_beat, aucs = round(_mean(best_aucs) + _LEAST_GAIN, 9), []
        if to_beat >= 1:
            return None
        for auc in self.fold_aucs(setting):
            aucs.append(auc)
            if len(aucs) >= _FIRST_FOLDS and _mean(aucs) <= _mean(best_aucs[: len(aucs)]):
                return None
        return aucs if _mean(aucs) > to_beat else None

    def _held_out_scores(self, parameters: Setting, fold: "_Fold") -> Array:
        task, y = self.task, self.task.y_train[fold.train_rows]
        changes_a_part = any("__" in name or name == "target_transformer" for name in parameters)
        if type(self.model) not in _FITTED_UNCHECKED or changes_a_part:
            model = clone(self.model).set_params(**parameters)
            return bag_scores(fit(model, fold.train, y), fold.held)
        model, signs = copy(self.model), 2.0 * y - 1
        vars(model).update(parameters)
        weights = weigh_classes(getattr(model, "class_weight", None), y, signs, np.ones(len(y)))
        if not isinstance(model, AKTMIL):
            model._fit(fold.train, signs, weights)
            return model._score_bags(fold.held)
        # A bag's transfer features depend on the sources alone, so the folds share them.
        sources = check_sources(model.sources, task.train)
        t = model._transfer_function(sources, task.train.X.shape[1])(task.train)
        if fold.train not in self._target_bags:  # no setting changes them, so they are made once
            model._fit_transformer(fold.train, signs)
            self._target_bags[fold.train] = (
                model._target_bags(fold.train),
                model._target_bags(fold.held),
            )
        train, held = self._target_bags[fold.train]
        mixture = model._solve(train, t[fold.train_rows], signs, weights).model
        return mixture.scores(held, t[fold.held_rows])


def _mean(aucs: list[float]) -> float:
    return round(sum(aucs) / len(aucs), 9)  # so that rounding errors break no tie


def _step(setting: Setting, name: str, factor: float) -> Setting:
    value = setting[name] * factor
    return setting | {name: max(round(value), 1) if name.startswith("n_") else value}


class _Fold(NamedTuple):
    train_rows: Array
    held_rows: Array
    train: Bags
    held: Bags


# Estimators cache their work for each Bags object, so every setting must get the same objects.
@lru_cache(maxsize=4)
def _folds(task: TargetTask, random_state: int) -> list[_Fold]:
    bags, y = task.train, task.y_train
    n_folds = min(N_FOLDS, np.bincount(y).min())
    splits = StratifiedKFold(n_folds, shuffle=True, random_state=random_state).split(y, y)
    return [_Fold(train, held, bags.take(train), bags.take(held)) for train, held in splits]


def fit(model: Any, bags: Bags, y: Array) -> Any:
    return model.fit(as_input(model, bags), y.copy())


def bag_scores(model: Any, bags: Bags) -> Array:
    return ranking_scores(model, as_input(model, bags))
