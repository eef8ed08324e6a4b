"""Methods by name: which are meant, how each is made, and whether they suit the task."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelBinarizer, StandardScaler
from sklearn.utils import get_tags

from akt_pmil.bags import Array, check_bag_list
from akt_pmil.io import name_key
from akt_pmil.methods import METHODS, names_of
from akt_pmil.solvers import fit_sigmoid, solve_factored_ridge_path

POOLED = "pooled"
BAG_SCORERS: tuple[str, ...] = ("decision_function", "predict_proba", "predict")
_PENALTIES = np.logspace(2, -3, 6)  # times the number of features; not tuned
_LEAST_SLOPE = 0.01  # keeps the ranking where the held-out scores show no signal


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


class PooledRidge(BaseEstimator):
    """The commands' baseline: ridge regression on each bag's mean, its maximum, or both.

    The pooling and the penalty are those with the least squared error on left-out bags or groups.
    """

    _scales_features = True

    def __init__(self, regression: bool = False) -> None:
        self.regression = regression

    def fit(self, bags: Any, y: Array, groups: Array | None = None) -> Self:
        self.binarizer_ = LabelBinarizer()
        Y = y[:, None] if self.regression else self.binarizer_.fit_transform(y)
        self.scaler_ = StandardScaler()
        X = self.scaler_.fit_transform(_pool(bags))
        if groups is not None and len(np.unique(groups)) == 1:
            groups = None
        half, least_error = X.shape[1] // 2, np.inf
        for columns in (slice(None), slice(half), slice(half, None)):
            penalties = X[:, columns].shape[1] * _PENALTIES
            path = solve_factored_ridge_path(X[:, columns], Y, np.ones(len(Y)), penalties, groups)
            errors = np.mean(path.left_out**2, axis=(1, 2))
            if errors[best := errors.argmin()] < least_error:
                least_error, held_out = errors[best], Y - path.left_out[best]
                self.columns_, self.coef_ = columns, path.coef[best]
                self.intercept_ = path.intercept[best]
        if not self.regression:
            self.classes_ = self.binarizer_.classes_
            # As log odds, since a strong penalty ranks well but puts the threshold out of place.
            pairs = zip(Y.T > 0, held_out.T, strict=True)
            slopes, shifts = np.transpose([fit_sigmoid(*pair, _LEAST_SLOPE) for pair in pairs])
            self.coef_, self.intercept_ = slopes * self.coef_, slopes * self.intercept_ + shifts
        return self

    def decision_function(self, bags: Any) -> Array:
        return self.scaler_.transform(_pool(bags))[:, self.columns_] @ self.coef_ + self.intercept_

    def predict(self, bags: Any) -> Array:
        scores = self.decision_function(bags)
        return scores if self.regression else self.binarizer_.inverse_transform(scores, 0)


def _pool(bags: Any) -> Array:
    return np.array([np.r_[bag.mean(0, dtype=float), bag.max(0)] for bag in check_bag_list(bags)])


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
