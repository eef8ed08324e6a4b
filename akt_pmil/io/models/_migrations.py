"""Every change that brings a model from an earlier release up to date.

``_UPGRADES`` holds a list of steps for each class whose stored form has changed. The k-th step
takes a dict of an object's parameters and state from version k to version k + 1.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from akt_pmil._base import BagClassifier, most_iterations, name_classes
from akt_pmil.io.models._classes import class_named, holds_binary_models, is_record
from akt_pmil.kernels import InstanceFunction
from akt_pmil.transfer import OneVsRestTransfer

State = dict[str, Any]


def _add(**defaults: Any) -> Callable[[State], None]:
    """Make a step that supplies the attributes which an object lacks."""
    return lambda stored: stored.update(defaults | stored)


def _count_iterations(stored: State) -> None:
    stored["n_iter_"] = len(stored["objective_path_"])


def _name_the_learners(stored: State) -> None:
    """Version 1 of CCCL kept tuples: ``(S, (images, gamma, weights))``."""
    learner = class_named("_Learner")
    stored["_learners_"] = [
        learner(S, source and InstanceFunction(source[2], 0.0, source[0], source[1]))
        for S, source in stored["_learners_"]
    ]


def _give_sources_their_gamma(stored: State) -> None:
    """Version 1 kept each source's prototypes, in place of the γ that had selected them."""
    gamma = 4 / stored["mean_squared_distance"]
    stored["by_name"] = {
        name: replace(source, gamma=gamma) for name, source in stored["by_name"].items()
    }


def _drop_unsafe_heat_map(stored: State) -> None:
    """On large data, release 0.1 had only the rare witness views, whose sign it never checked."""
    views = stored["view_weights_"]
    if "rare witness, standard" in views and "witness, standard" not in views:
        stored["_blend_"] = replace(stored["_blend_"], instance_terms=None)


def _split_own_kernels(stored: State) -> None:
    """Version 1 kept the wide set kernel too, which only the four ridges of release 0.1 need."""
    wide, stored["own"] = stored["own"]
    stored["own_wide"] = wide if len(stored["ridges"]) == 4 else None


def _name_the_statistics(stored: State) -> None:
    """Release 0.1 pooled for four models, and later releases for the first and third of them."""
    statistics = [slice(2, 3), slice(2), slice(3), slice(4)]
    stored["statistics"] = statistics if len(stored["models"]) == 4 else statistics[::2]


def _list_landmark_models(stored: State) -> None:
    """Release 0.1 also had a ridge, which read only the first half of the forest's table."""
    stored["models"] = [stored.pop("forest")]
    if ridge := stored.pop("ridge"):
        stored["models"].insert(0, replace(ridge, coef=np.vstack([ridge.coef, 0 * ridge.coef])))


_UPGRADES: dict[str, list[Callable[[State], object]]] = {
    "AKTMIL": [_add(_transformer_=None)],
    "AutoMIL": [_drop_unsafe_heat_map],
    "AutoMILRegressor": [_drop_unsafe_heat_map],
    "CCCL": [_name_the_learners],
    "DistanceViews": [_split_own_kernels],
    "FewShotMIL": [_add(n_components_=None, transfer_params_=None)],
    "GMISVM": [_add(threshold_=0.0)],
    "LandmarkViews": [_list_landmark_models],
    "MILCPB": [_add(threshold_=0.0)],
    "MILEAGE": [_count_iterations],
    "MITL": [_count_iterations],
    "MMMIL": [_add(n_iter_=None)],
    "PMILCPB": [lambda stored: stored.update(most_iterations(stored["stages_"]))],
    "PooledViews": [_name_the_statistics],
    "PreparedSources": [_give_sources_their_gamma],
    "SetKernelSVM": [_add(n_components_=None)],
    "Source": [lambda stored: stored.pop("prototypes")],
}


def newest_version(cls: type) -> int:
    return len(_UPGRADES.get(cls.__name__, ())) + 1


def upgrade(cls: Any, stored: State, version: int) -> None:
    """Change the parameters and state of an object from this version to the newest."""
    if not 1 <= version <= newest_version(cls):
        raise ValueError(f"this release knows no version {version} of {cls.__name__}")
    if issubclass(cls, BagClassifier) and "classes_" in stored:
        # Up to release 0.2, the positive class was always the last of two.
        classes = stored["classes_"].tolist()
        is_binary = len(classes) == 2 and not stored["multilabel_"]
        stored.setdefault("positive_class_", classes[1] if is_binary else None)
    if holds_binary_models(cls, stored):
        # A model of several classes copies any new parameters from its upgraded binary models.
        models = stored["estimators_"]
        stored.update(models[0].get_params(deep=False) | stored | most_iterations(models))
    elif is_record(cls) or any(name.endswith("_") for name in stored):
        for step in _UPGRADES.get(cls.__name__, [])[version - 1 :]:
            step(stored)


def sort_classes(model: Any) -> None:
    """Sort the classes of a model that stored its positive class last, out of order."""
    while isinstance(model, Pipeline):
        model = model[-1]
    if getattr(model, "positive_class_", None) is None:
        return
    first, last = model.classes_.tolist()
    if last < first:
        name_classes(model, model.classes_)
        warnings.warn(
            f"this model's classes_ are now sorted, as scikit-learn expects, so decision_function "
            f"and the last column of predict_proba are for {first!r}, and no longer for {last!r}. "
            "Its predictions and instance scores are unchanged",
            stacklevel=3,
        )


def from_format_1(model: Any) -> Any:
    """Recognise ``akt-pmil fit``'s transfer model of several classes, and return any other as is.

    It was stored as the transfer method, without sources, around binary models with sources.
    """
    models = getattr(model, "estimators_", None)
    if not models or getattr(model, "sources", True) or not models[0].sources:
        return model
    meta: Any = OneVsRestTransfer(clone(model))
    vars(meta).update({name: value for name, value in vars(model).items() if name.endswith("_")})
    return meta
