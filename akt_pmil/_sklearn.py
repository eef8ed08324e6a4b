"""The private parts of scikit-learn that the library relies on, which any release may move."""

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

__all__ = ["HasMethods", "Interval", "StrOptions", "check_parameters", "constrain", "is_checkable"]


def constrain(cls: type[BaseEstimator], constraints: dict[str, list[object]]) -> None:
    """Declare the valid values of each parameter of an estimator class."""
    cls._parameter_constraints = constraints


def is_checkable(item: object) -> bool:
    """Say whether this is an estimator, or its class, that declares its valid parameters."""
    return hasattr(item, "_parameter_constraints")


def check_parameters(estimator: BaseEstimator) -> None:
    """Refuse a parameter that breaks the estimator's constraints."""
    estimator._validate_params()
