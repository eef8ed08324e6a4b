"""The only classes and functions that a model file can name, and what it must hold of each.

A file holds a class's bare name, so a class may move. One that is renamed leaves an alias behind.
An estimator lists its fitted attributes in ``_stored``, and a record is stored by its fields.
A class whose arrays index memory in compiled code checks them in ``_is_consistent()``.
"""

import sys
from dataclasses import fields, is_dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any

from sklearn.pipeline import Pipeline

import akt_pmil
from akt_pmil._base import BagClassifier
from akt_pmil._sklearn import is_checkable
from akt_pmil.methods import METHODS

_PACKAGES = ("akt_pmil.transfer", "akt_pmil.retrieval", "akt_pmil.features")
_HAVE_PARTS = ("auto", "bags", "baselines", "kernels", "retrieval", "solvers", "transfer")
_OF_EVERY_CLASSIFIER = ["classes_", "multilabel_", "n_features_in_", "positive_class_"]
_CLASSES = {
    "sklearn.compose": "ColumnTransformer make_column_selector",
    "sklearn.decomposition": "FactorAnalysis FastICA IncrementalPCA KernelPCA NMF PCA TruncatedSVD",
    "sklearn.feature_extraction.text": "CountVectorizer TfidfTransformer TfidfVectorizer",
    "sklearn.feature_selection": "SelectKBest SelectPercentile VarianceThreshold",
    "sklearn.impute": "KNNImputer MissingIndicator SimpleImputer",
    "sklearn.kernel_approximation": "Nystroem RBFSampler",
    "sklearn.pipeline": "FeatureUnion",
    "sklearn.preprocessing": (
        "Binarizer FunctionTransformer KBinsDiscretizer KernelCenterer MaxAbsScaler MinMaxScaler "
        "Normalizer OneHotEncoder OrdinalEncoder PolynomialFeatures PowerTransformer "
        "QuantileTransformer RobustScaler StandardScaler"
    ),
    "sklearn.random_projection": "GaussianRandomProjection SparseRandomProjection",
}
# What their parameters may refer to: pure functions of arrays, and types of values.
_CONSTANTS = {
    "builtins": "bool float int object str",
    "numpy": "arcsinh exp float32 float64 int32 int64 log log10 log1p log2 number sqrt square",
    "sklearn.feature_selection": "chi2 f_classif f_regression mutual_info_classif",
    "sklearn.metrics.pairwise": "cosine_similarity laplacian_kernel polynomial_kernel rbf_kernel",
}


@cache
def class_named(name: str) -> Any:
    """Find ``Pipeline``, or one of this package's classes that can be stored."""
    if name == "Pipeline":
        return Pipeline
    for method in METHODS.values():
        if method.class_name == name and is_storable(method.estimator):
            return method.estimator
    if name in dir(akt_pmil) and is_storable(found := getattr(akt_pmil, name)):
        return found
    # The parts of a model are in modules that its own class has imported.
    for module in [module for key, module in sys.modules.copy().items() if _is_ours(key)]:
        if is_storable(found := vars(module).get(name)):
            return found
    for package in _PACKAGES:  # imported last, as features needs an extra
        if is_storable(found := vars(import_module(package)).get(name)):
            return found
    raise ValueError(f"this release knows no class {name!r}")


def is_storable(item: object) -> bool:
    """Accept our estimators that declare what they store, and the records inside them."""
    if not isinstance(item, type) or not _is_ours(item.__module__):
        return False
    if is_record(item):
        return item.__module__.split(".")[1] in _HAVE_PARTS
    return hasattr(item, "_stored")


def is_record(item: object) -> bool:
    """Say whether this is a plain dataclass, or an object of one, and not an estimator."""
    return is_dataclass(item) and not is_checkable(item)


def _is_ours(module: str) -> bool:
    return module.startswith("akt_pmil.")


def _look_up(table: dict[str, str], name: Any) -> Any:
    modules = [module for module, names in table.items() if name in names.split()]
    return getattr(import_module(modules[0]), name) if modules else None


scikit_learn_class = partial(_look_up, _CLASSES)
constant = partial(_look_up, _CONSTANTS)


def declaration(item: Any) -> list[str]:
    """Name what must be stored of this object, besides an estimator's parameters."""
    if is_record(item):
        return [field.name for field in fields(item)]
    own = ["estimators_"] if holds_binary_models(type(item), vars(item)) else item._stored
    return [*_OF_EVERY_CLASSIFIER, *own] if isinstance(item, BagClassifier) else own


def holds_binary_models(cls: Any, state: dict[str, Any]) -> bool:
    """Say whether this is a classifier that leaves each class to a copy of itself."""
    is_classifier = issubclass(cls, BagClassifier)
    return is_classifier and "estimators_" in state and "estimators_" not in cls._stored


def check_stored(item: Any) -> None:
    """Raise a ValueError if a fitted object lacks an attribute, or has an index out of range."""
    if missing := [name for name in declaration(item) if not hasattr(item, name)]:
        raise ValueError(f"{type(item).__name__}.{missing[0]} is missing")
    if hasattr(item, "_is_consistent") and not item._is_consistent():
        raise ValueError(f"the values in {type(item).__name__} contradict each other")
