"""What the protocols share: how they name methods, and how they check their arguments. Internal."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from akt_pmil import evaluation
from akt_pmil._runner import Attached, attach
from akt_pmil.methods import METHODS, Kind, names_of

T = TypeVar("T")

#: For each method, the values that cross-validation chooses among, as scikit-learn's ParameterGrid.
Grids = Mapping[str, Any]
#: Estimators by name, or the names of the library's methods.
Methods = Mapping[str, Any] | Sequence[str] | str


@dataclass(frozen=True)
class Variant:
    """A method of the library, with the parameters that a protocol fixes."""

    method: str
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def build(self, **offered: Any) -> Any:
        """Make the estimator, with those of the ``offered`` parameters that it takes."""
        return METHODS[self.method].build(**offered).set_params(**self.fixed)


@dataclass(frozen=True)
class OwnMethod:
    """A user's estimator, and the grid of parameters to tune it on, if it has one."""

    estimator: Any
    grid: Any = None

    def build(self, **offered: Any) -> Any:
        """Copy the estimator, and fill in the ``offered`` parameters that are None in any part."""
        model = clone(self.estimator)
        values = {key: offered[name] for name in offered for key in evaluation.unset(model, name)}
        return model.set_params(**values)


def method_entries(
    methods: Methods,
    grids: Grids | None,
    published: Sequence[str] = (),
    scorers: Sequence[str] = evaluation.BAG_SCORERS,
) -> list[dict[str, Any]]:
    """List the entries that name each method in a cell: the user's, then the ``published`` ones.

    An estimator travels in the entry ``estimator``, whose ``value`` is an :class:`OwnMethod`. A
    method of the library is only named, and a grid for it is written as JSON in the entry ``grid``.
    An estimator needs one of the methods named in ``scorers``.
    """
    grids, entries = grids or {}, []
    # Names stay as they are, since each protocol has its own variants of the methods.
    for name, method in evaluation.named_methods(methods, grids, str, published, scorers).items():
        entry: dict[str, Any] = {"method": name}
        if method != name:
            is_named = isinstance(method, str)  # a method of the library, with its defaults
            estimator = choose(METHODS, method, "method").build() if is_named else clone(method)
            evaluation.check_grid(estimator, grids.get(name) or {})
            entry["estimator"] = attach_method(OwnMethod(estimator, grids.get(name)))
        elif name in grids:
            entry["grid"] = json.dumps(grids[name], sort_keys=True, default=_as_list)
        entries.append(entry)
    return entries


def attach_method(method: Any) -> Attached:
    """Describe a method without its functions' addresses, which change with each restart."""
    return attach(method, re.sub(r" at 0x\w+", "", repr(method)))


def find_variant(name: str, variants: Mapping[str, Variant], kind: Kind = "classifier") -> Variant:
    """Give a protocol's variant of that name, or else the library's method with its defaults."""
    options = {method: Variant(method) for method in names_of(kind)} | dict(variants)
    if name in METHODS and name not in options:
        raise ValueError(f"{name} is a {METHODS[name].kind}, and this experiment needs a {kind}")
    return choose(options, name, "method")


def _as_list(values: Any) -> Any:
    return np.asarray(values).tolist()


def choose(options: Mapping[str, T], name: str, what: str) -> T:
    """Look up an option, or refuse its name with a list of the valid ones."""
    if not isinstance(name, str) or name not in options:
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(options)}")
    return options[name]


def check_names(name: str, values: Any, options: Collection[str] | None = None) -> None:
    """Refuse a parameter unless it is a list of one or more names, each among the ``options``."""
    is_list = isinstance(values, list | tuple) and all(isinstance(each, str) for each in values)
    if not is_list or not values:
        raise ValueError(f"{name} must be a list of one or more names in quotes, not {values!r}")
    if options is not None and (unknown := [each for each in values if each not in options]):
        raise ValueError(f"{name} cannot hold {unknown[0]!r}: choose from {', '.join(options)}")


def check_number(name: str, value: Any, low: float, high: float = np.inf) -> None:
    """Refuse a parameter unless it is one number that :func:`check_range` accepts."""
    if isinstance(value, list | tuple | range | np.ndarray):
        raise ValueError(f"{name} must be one number, not {value!r}")
    check_range(name, value, low, high)


def check_range(name: str, values: Any, low: float, high: float = np.inf) -> None:
    """Refuse a parameter unless its value, or each value of its list, is from low to high.

    If ``low`` is an ``int``, the values must be whole numbers too.
    """
    is_list = isinstance(values, list | tuple | range | np.ndarray)
    kind, noun = (Integral, "whole number") if isinstance(low, int) else (Real, "number")
    bounds = f"of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
    wanted = f"hold {noun}s" if is_list else f"be a {noun}"
    if is_list and not len(values):
        raise ValueError(f"{name} must {wanted} {bounds}, not nothing")
    for value in values if is_list else [values]:
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            shown = f"the text {value!r}" if isinstance(value, str) else value
            raise ValueError(f"{name} must {wanted} {bounds}, not {shown}")
