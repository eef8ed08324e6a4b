"""Declaring an estimator's parameters, each once: its name, type, valid values and default."""

import inspect
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args, get_origin

from akt_pmil._docs import fill_docstring
from akt_pmil._sklearn import Interval, StrOptions, constrain

T = TypeVar("T")

POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="right")
ZERO_TO_ONE = Interval(Real, 0, 1, closed="both")
AUTO = StrOptions({"auto"})

PositiveFloat = Annotated[float, POSITIVE]
NonNegativeFloat = Annotated[float, NON_NEGATIVE]
PositiveInt = Annotated[int, COUNT]
NonNegativeInt = Annotated[int, Interval(Integral, 0, None, closed="left")]
Fraction = Annotated[float, FRACTION]
Gamma = Annotated[float | str, StrOptions({"mean"}), POSITIVE]
Rank = Annotated[int | None, COUNT, None]
SetRank = Annotated[int | str | None, AUTO, COUNT, None]  # see kernels.set_rank
ClassWeight = Annotated[Any, StrOptions({"balanced"}), dict, None]
Seed = Annotated[Any, "random_state"]
FastOrCVXPY = Annotated[str, StrOptions({"fast", "cvxpy"})]


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def estimator_class(cls: type[T]) -> type[T]:
    """Make a dataclass whose fields, with those of its bases, are its keyword parameters.

    A field of the type ``Annotated[type, *constraints]`` must meet one of these constraints of
    scikit-learn's when ``check_parameters`` is called. The docstrings of the class and its methods
    may hold lines ``$name``.
    """
    estimator: Any = dataclass(kw_only=True, eq=False, repr=False)(cls)
    members = vars(estimator).values()  # A method under `available_if` must be unwrapped.
    for item in estimator, *filter(inspect.isfunction, [*members, *map(inspect.unwrap, members)]):
        item.__doc__ = item.__doc__ and fill_docstring(item.__doc__)
    constraints = {}
    for parameter in fields(estimator):
        if get_origin(parameter.type) is Annotated:
            plain_type, *valid_values = get_args(parameter.type)
            constraints[parameter.name] = valid_values
            estimator.__init__.__annotations__[parameter.name] = plain_type  # for help()
    constrain(estimator, constraints)
    # scikit-learn asks for it in every get_params, which is much of the time of a small fit.
    estimator.__init__.__signature__ = inspect.signature(estimator.__init__)
    return estimator
