"""Methods by name: which are meant, and whether they suit the task."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from akt_pmil.evaluation._pooled import PooledRidge
from akt_pmil.io import name_key
from akt_pmil.methods import METHODS, names_of

POOLED = "pooled"
BAG_SCORERS: tuple[str, ...] = ("decision_function", "predict_proba", "predict")


def find_method(name: str) -> str:
    """Return the library's spelling of a method's name."""
    key = name_key(name)
    if key == "misvm":
        if titles := [t for t in ("mi-SVM", "MI-SVM") if re.fullmatch(f"{t[:2]}.?SVM", name)]:
            return titles[0]
        raise ValueError(
            f"{name!r} could be two methods: write mi-SVM (or InstanceMISVM), which labels every "
            "instance, or MI-SVM (or BagMISVM), which takes one instance from each bag"
        )
    if key == POOLED:
        return POOLED
    titles = names_of("classifier", "regressor")
    spellings = {
        name_key(spelling): title
        for title in titles
        for spelling in (title, title.removesuffix("SVM"), METHODS[title].class_name)
        if name_key(spelling) not in ("mi", "misvm")
    }
    if key not in spellings:
        close = get_close_matches(key, spellings, n=1)
        hint = f" Did you mean {spellings[close[0]]}?" if close else ""
        raise ValueError(
            f"{name!r} is not a method for bags.{hint} Choose from {', '.join(titles)}"
        )
    return spellings[key]


def named_methods(
    methods: Any,
    grids: Mapping[str, Any],
    find: Callable[[str], str] = find_method,
    published: Sequence[str] = (),
    scorers: Sequence[str] = BAG_SCORERS,
) -> dict[str, Any]:
    """Give each method's name its estimator, or the library's name for one, as ``find`` spells it.

    The ``published`` methods come last. An estimator needs one of the methods in ``scorers``.
    """
    if not isinstance(methods, Mapping):
        names = methods if isinstance(methods, list | tuple) else [methods]
        if not all(isinstance(name, str) for name in names):
            raise ValueError('methods needs a name for each estimator, as in {"mine": estimator}')
        methods = {find(name): name for name in names}
    named = {
        name: find(method) if isinstance(method, str) else check_estimator(name, method, scorers)
        for name, method in methods.items()
    }
    for name in published:
        if named.setdefault(name, name) != name:
            raise ValueError(f"{name} is a published method here: give yours another name")
    if not named:
        raise ValueError("methods is empty, so there are no methods to compare")
    for name in grids.keys() - named.keys():
        raise ValueError(
            f"grids has {name!r}, which is not among the methods: give each grid under its "
            'method\'s name, as in {"mine": {"C": [1, 10]}}'
        )
    return named


def build_method(method: Any, regression: bool = False) -> Any:
    """Turn a name into an estimator with its defaults. Training fills in the seed."""
    if not isinstance(method, str):
        return method
    if regression and method == "AutoMIL":
        method = "AutoMILRegressor"
    return PooledRidge(regression) if method == POOLED else METHODS[method].build(random_state=None)


def check_estimator(name: str, model: Any, scorers: Sequence[str] = BAG_SCORERS) -> Any:
    """Refuse what cannot be fitted, or has none of the methods named in ``scorers``."""
    if isinstance(model, type) or not (hasattr(model, "get_params") and hasattr(model, "fit")):
        raise ValueError(
            f"{name} must be a scikit-learn estimator, such as MILES(): an object whose class "
            "inherits from sklearn.base.BaseEstimator and has a method fit(bags, y)"
        )
    # The class is asked too, as a stack of estimators has its methods only once it is fitted.
    if not any(hasattr(owner, scorer) for owner in (model, type(model)) for scorer in scorers):
        raise ValueError(f"{name} needs a method {' or '.join(scorers)}")
    if step := _step_for_tables(model):
        raise ValueError(
            f"{name} gets bags, but {step} takes one table. Put a step before it "
            "that pools each bag, as in make_pipeline(FunctionTransformer(lambda bags: "
            "[bag.mean(axis=0) for bag in bags]), ...), or for a transformer use BagTransformer"
        )
    return model


def _step_for_tables(model: Any) -> str | None:
    """Name the first step if it is scikit-learn's, unless it has the user's kernel or parts."""
    if isinstance(model, Pipeline):
        return _step_for_tables(model.steps[0][1])
    if not type(model).__module__.startswith("sklearn."):
        return None
    if hasattr(model, "estimator"):
        return _step_for_tables(model.estimator)
    has_parts = any(callable(x) or isinstance(x, list) for x in model.get_params().values())
    if has_parts or get_tags(model).no_validation:
        return None
    return type(model).__name__ if get_tags(model).input_tags.two_d_array else None


def wants_regression(methods: Mapping[str, Any], regression: bool | None) -> bool | None:
    """Check that the methods suit the task that is asked for, or else let them decide it."""
    kinds = {name: kind for name, method in methods.items() if (kind := _kind(method))}
    if regression is None and kinds:
        regression = "regressor" in kinds.values()
    needed: Any = "regressor" if regression else "classifier"
    for name, kind in kinds.items():
        if kind != needed:
            task, able = "a number" if regression else "a class", ", ".join(names_of(needed))
            raise ValueError(f"{name} cannot predict {task}: choose from {able}")
    return regression


def _kind(method: Any) -> str | None:
    """Return "classifier" or "regressor", or None for a method that may be either."""
    if isinstance(method, str):
        return None if method in ("AutoMIL", POOLED) else METHODS[method].kind
    return get_tags(method).estimator_type if hasattr(method, "__sklearn_tags__") else None
