"""Transformers of the instances of bags: a scaler, and any of scikit-learn's."""

from dataclasses import field
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _base as base
from akt_pmil import _parameters as param
from akt_pmil._sklearn import HasMethods, check_parameters
from akt_pmil.bags import Array, Bags, check_bag_list, check_bags, list_bags, slices

_BIG = 10**7  # values, beyond which float32 is not widened
_BLOCK = 2**18  # values that are widened to float64 at a time
_Transformer = Annotated[Any, HasMethods(["fit", "transform"]), None]


@param.estimator_class
class _InstanceTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The public methods, around a subclass's ``_fit`` and ``_transform``."""

    __metadata_request__fit: ClassVar = {"bags": UNUSED}
    __metadata_request__transform: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any = None) -> Self:
        """Learn from the instances of all bags.

        $takes_bags
        y : array-like of shape (n_bags,), optional
            Their labels, which only a supervised transformer uses.
        """
        self._fit(bags := base.as_sequence(bags), y)
        base.record_feature_names(self, bags)
        return self

    def transform(self, bags: Any) -> list[Any]:
        """Return a list of the transformed bags, each with a row for each instance.

        $takes_bags
        """
        check_is_fitted(self)
        return self._transform(base.as_sequence(bags))


class BagScaler(OneToOneFeatureMixin, _InstanceTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give every feature mean 0 and variance 1 over the instances of all bags.

    The results are float64 copies. Bags of over ten million values in all stay float32 if they
    come so.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each feature.
    scale_ : ndarray of shape (n_features,)
        The standard deviation of each feature, or 1 where it is constant.

    Examples
    --------
    >>> from akt_pmil import BagScaler
    >>> BagScaler().fit_transform([[[0.0], [0.0]], [[4.0], [4.0]]])[1].ravel()
    array([1., 1.])
    """

    _stored: ClassVar = ["mean_", "scale_"]

    def _fit(self, bags: Any, y: Any) -> None:
        matrices, scaler = _dense(bags), StandardScaler()
        for block in base.instance_blocks(matrices, _BLOCK if _is_big(matrices) else _BIG):
            scaler.partial_fit(block)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        self.n_features_in_ = len(self.mean_)

    def _transform(self, bags: Any) -> list[Array]:
        base.check_feature_names(self, bags)
        matrices = _dense(bags, self.n_features_in_)
        X = np.concatenate(matrices, dtype=None if _is_big(matrices) else np.float64)
        for rows in slices(len(X), _BLOCK // X.shape[1]):
            X[rows] = (X[rows] - self.mean_) / self.scale_
        result = base.TransformedBags(Bags.from_sizes(X, list(map(len, matrices))))
        result.feature_names = base.feature_names(bags)
        result.moments_before = self.mean_, self.scale_**2
        return result


def _dense(bags: Any, n_features: int | None = None) -> list[Array]:
    """Check bags, and copy only those that are sparse or hold no floats."""
    matrices = check_bag_list(bags, n_features)
    return list(check_bags(matrices)) if any(map(sparse.issparse, matrices)) else matrices


def _is_big(matrices: list[Array]) -> bool:
    return sum(matrix.size for matrix in matrices) > _BIG


@param.estimator_class
class BagTransformer(_InstanceTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fit a scikit-learn transformer on the instances of all bags, and apply it to each bag.

    The bags may hold whatever the transformer takes: missing values, sparse matrices, or data
    frames with columns of text. A supervised transformer sees each instance with its bag's label.
    The results are arrays, sparse matrices or data frames: whichever the transformer gives.

    Parameters
    ----------
    transformer : transformer, optional
        Such as ``PCA(50)``, ``SimpleImputer()`` or a ``ColumnTransformer``. It must give one row
        for each row. By default the bags pass unchanged.

    Attributes
    ----------
    transformer_ : transformer
        The fitted copy.

    Examples
    --------
    >>> from sklearn.impute import SimpleImputer
    >>> bags = [[[1.0], [float("nan")]], [[3.0]]]
    >>> BagTransformer(SimpleImputer()).fit_transform(bags)[0].ravel()
    array([1., 2.])
    """

    transformer: _Transformer = field(default=None, kw_only=False)

    _stored: ClassVar = ["transformer_"]

    def _fit(self, bags: Any, y: Any) -> None:
        check_parameters(self)
        X, sizes = _stack(bags)
        if y is not None:
            y = np.asarray(y.toarray() if sparse.issparse(y) else y)
            if len(y) != len(sizes):
                raise ValueError(f"there are {len(sizes)} bags but {len(y)} labels")
            y = np.repeat(y, sizes, axis=0)
        transformer = FunctionTransformer() if self.transformer is None else self.transformer
        self.transformer_ = clone(transformer).fit(X, y)
        self.n_features_in_ = X.shape[1]

    def _transform(self, bags: Any) -> list[Any]:
        # scikit-learn's transformers check the names themselves, and some match columns by them.
        is_function = isinstance(self.transformer_, FunctionTransformer)
        if is_function or not hasattr(self.transformer_, "n_features_in_"):
            base.check_feature_names(self, bags)
        X, sizes = _stack(bags)
        # Measured first, since a transformer may overwrite X.
        moments = _moments_of_sample(X)
        rows = self.transformer_.transform(X)
        if rows.shape[0] != sum(sizes):
            raise ValueError(f"the transformer turned {sum(sizes)} rows into {rows.shape[0]}")
        rows = sparse.csr_array(rows) if sparse.issparse(rows) else getattr(rows, "iloc", rows)
        result = base.TransformedBags(rows[a:b] for a, b in pairwise(np.cumsum([0, *sizes])))
        if moments is not None and result[0].shape[1] == X.shape[1] and not sparse.issparse(rows):
            result.moments_before = moments
        result.feature_names = base.feature_names(result[:1])
        return result

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the transformer's names for the transformed features.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the features that go in.
        """
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(input_features)


def _stack(bags: Any) -> tuple[Any, list[int]]:
    """Copy the instances into one table of the bags' own kind, whatever their values."""
    tables: list[Any] = [x if hasattr(x, "shape") else _as_array(x) for x in list_bags(bags)]
    shapes = [table.shape for table in tables]
    for index, shape in enumerate(shapes):
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"bag {index} must have instances and features, not shape {shape}")
        if shape[1] != shapes[0][1]:
            raise ValueError(f"bag {index} has {shape[1]} features, but bag 0 has {shapes[0][1]}")
    sizes, names = [shape[0] for shape in shapes], base.feature_names(tables)
    if any(map(sparse.issparse, tables)):
        return sparse.vstack(list(map(sparse.csr_array, tables)), format="csr"), sizes
    if names is not None or all(isinstance(table, pd.DataFrame) for table in tables):
        columns = tables[0].columns if names is None else names
        frames = [pd.DataFrame(table).set_axis(columns, axis=1) for table in tables]
        return pd.concat(frames, ignore_index=True), sizes
    return np.concatenate(tables), sizes


def _as_array(rows: Any) -> Array:
    """Convert nested lists, without turning the numbers beside some text into text."""
    array = np.asarray(rows)
    return np.array(rows, dtype=object) if array.dtype.kind == "U" else array


def _moments_of_sample(X: Any) -> tuple[Array, Array] | None:
    """Measure about a thousand rows, if they are all finite numbers."""
    if sparse.issparse(X):
        return None
    sample = np.asarray(X[:: len(X) // 1000 + 1])
    usable = sample.dtype.kind in "fiu" and np.isfinite(sample).all()
    return base.feature_moments([sample]) if usable else None
