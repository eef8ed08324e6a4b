"""Fitted objects as JSON that refers to plain arrays, and back.

JSON's own values stand for themselves. Anything else is an object with one key, its kind.
"""

import os
from collections import UserList
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from akt_pmil._sklearn import check_parameters, is_checkable
from akt_pmil.bags import Array
from akt_pmil.io.models import _classes
from akt_pmil.io.models._classes import check_stored, class_named, constant, declaration, is_record
from akt_pmil.io.models._migrations import from_format_1, newest_version, upgrade


class Encoder:
    """Turns values into JSON, and gathers their arrays, each once, in ``arrays``."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, str] = {}

    def __call__(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self(value.item())
            case None | bool() | int() | float() | str():
                return value
            case os.PathLike():
                return os.fspath(value)
            case list() | range() | UserList():
                return [self(item) for item in value]
            case tuple():
                return {"tuple": self(list(value))}
            case slice():
                return {"slice": self([value.start, value.stop, value.step])}
            case _ if sparse.issparse(value):
                matrix = sparse.csr_array(value)
                return {"sparse": self([(matrix.data, matrix.indices, matrix.indptr), value.shape])}
            case Mapping():
                return {"dict": [self(list(pair)) for pair in value.items()]}
            case pd.DataFrame():
                return {"frame": self([value.to_numpy(), list(value.columns)])}
            case pd.Series() | pd.Index():
                return self(value.to_numpy())
            case _ if value is pd.NA:
                return np.nan
            case np.ndarray() if value.dtype.hasobject:
                return {"objects": self([value.shape, list(value.flat)])}
            case np.ndarray():
                name = self._names.setdefault(id(value), f"array{len(self.arrays)}")
                self.arrays[name] = value
                return {"array": name}
            case np.dtype():
                return {"dtype": value.str}
            case np.random.RandomState():
                return {"random_state": self(value.get_state())}
            case _ if constant(getattr(value, "__name__", None)) is value:
                return {"constant": value.__name__}
            case _ if _classes.scikit_learn_class(type(value).__name__) is type(value):
                return {"scikit-learn": self([type(value).__name__, value.__getstate__()])}
        return {"object": self._object(value)}

    def _object(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        is_ours = cls is Pipeline or _classes.is_storable(cls)
        if not is_ours or class_named(cls.__name__) is not cls:
            raise cannot_save(value)
        state: dict[str, Any] = {}
        if isinstance(value, Pipeline):
            params = {"steps": value.steps}
        elif is_record(value):
            params = {name: getattr(value, name) for name in declaration(value)}
        else:
            params, state = value.get_params(deep=False), _fitted_state(value)
        if state or is_record(value):
            check_stored(value)  # so that no file is written which would be refused
        return {
            "class": cls.__name__,
            "version": newest_version(cls),
            "params": {key: self(item) for key, item in params.items()},
            "state": {key: self(item) for key, item in state.items()},
        }


def decode(node: Any, arrays: Mapping[str, Array]) -> Any:
    """Undo :class:`Encoder`, upgrading and checking each object. Only known classes are built."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "object":
        return _decode_object(content, arrays)
    content = decode(content, arrays)
    match kind:
        case "array":
            return arrays[content]
        case "tuple":
            return tuple(content)
        case "slice":
            return slice(*content)
        case "dict":
            return dict(content)
        case "sparse":
            matrix = sparse.csr_array(content[0], shape=content[1])
            matrix.check_format()
            return matrix
        case "frame":
            return pd.DataFrame(content[0], columns=content[1]).infer_objects()
        case "objects":
            return np.fromiter(content[1], dtype=object).reshape(content[0])
        case "dtype":
            return np.dtype(content)
        case "random_state":
            generator = np.random.RandomState()
            generator.set_state(content)
            return generator
        case "constant" if constant(content):
            return constant(content)
        case "scikit-learn" if cls := _classes.scikit_learn_class(content[0]):
            transformer = cls.__new__(cls)
            # This warns if another release of scikit-learn wrote the state.
            getattr(transformer, "__setstate__", vars(transformer).update)(content[1])
            return transformer
    raise ValueError(f"this release knows no such {kind!r} value")


def _decode_object(content: dict[str, Any], arrays: Mapping[str, Array]) -> Any:
    cls, fields = class_named(content["class"]), content["params"] | content["state"]
    stored = {key: decode(item, arrays) for key, item in fields.items()}
    if issubclass(cls, Pipeline):
        return cls(stored["steps"])
    upgrade(cls, stored, content.get("version", 1))
    if is_record(cls):
        check_stored(part := cls(**stored))
        return part
    state = {key: item for key, item in stored.items() if key.endswith("_")}
    if any(key.startswith("__") for key in state):
        raise ValueError("a fitted attribute cannot start with two underscores")
    # Parameters that a later release adds take their defaults.
    model = cls(**{key: item for key, item in stored.items() if key not in state})
    vars(model).update(state)
    if state:
        check_stored(model)
    if is_checkable(model):
        check_parameters(model)
    return model if "version" in content else from_format_1(model)


def cannot_save(value: Any) -> ValueError:
    is_function = callable(value) and hasattr(value, "__name__")
    what = f"the function {value.__name__}" if is_function else f"a {type(value).__name__}"
    search = "; save its best_estimator_" if hasattr(value, "best_estimator_") else ""
    return ValueError(
        f"cannot save {what}: a model file holds only akt-pmil's estimators, pipelines of them "
        f"and, inside those, scikit-learn's usual transformers{search}"
    )


def _fitted_state(model: Any) -> dict[str, Any]:
    """Return the declared attributes, and any public ones that the user has added."""
    declared = declaration(model)
    names = [name for name in vars(model) if name.endswith("_")]
    if private := [name for name in names if name.startswith("_") and name not in declared]:
        raise ValueError(
            f"cannot save {private[0]}, which is not in {type(model).__name__}._stored: "
            "declare it there, or delete it"
        )
    return {name: vars(model)[name] for name in names}
