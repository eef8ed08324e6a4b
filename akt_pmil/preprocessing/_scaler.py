"""Standardising the features of bags."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from akt_pmil.bags import Array, check_bags


class BagScaler(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give every feature mean 0 and variance 1 over the instances of all bags.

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

    __metadata_request__fit: ClassVar = {"bags": UNUSED}
    __metadata_request__transform: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any = None) -> Self:
        """Measure the features.

        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The training bags.
        y : None
            Unused; pipelines pass it.

        Returns
        -------
        self
            The fitted scaler.
        """
        scaler = StandardScaler().fit(check_bags(bags).X)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        self.n_features_in_ = len(self.mean_)
        return self

    def transform(self, bags: Any) -> list[Array]:
        """Standardise bags.

        Parameters
        ----------
        bags : sequence of array-like of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, n_features)
            Standardised copies.
        """
        check_is_fitted(self)
        packed = check_bags(bags, self.n_features_in_)
        centred = packed.X - self.mean_
        return packed.split(np.divide(centred, self.scale_, out=centred))
