"""PMIL-CPB's final vector: reduced visual features joined with word counts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import field
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _parameters as param
from akt_pmil._base import check_feature_names, record_feature_names
from akt_pmil._sklearn import check_parameters
from akt_pmil._system import require
from akt_pmil._tags import STOP_WORDS
from akt_pmil.bags import Array, check_instances


@param.estimator_class
class EnergyPCA(TransformerMixin, BaseEstimator):
    """Standardise features, then keep the principal components that hold most of the energy.

    Parameters
    ----------
    energy : float, default=0.9
        The share of the variance to keep, above 0 and at most 1.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        The mean and standard deviation of each training feature; the scale of a constant is 1.
    components_ : ndarray of shape (n_components, n_features)
        The principal axes.

    Examples
    --------
    >>> EnergyPCA().fit_transform([[0, 0], [1, 10], [2, 20]]).round(2).ravel()
    array([-1.73,  0.  ,  1.73])
    """

    energy: param.Fraction = field(default=0.9, kw_only=False)

    _stored: ClassVar = ["mean_", "scale_", "components_"]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scaling and the axes.

        $takes_images
        y : ignored
        """
        check_parameters(self)
        record_feature_names(self, [X])
        X = check_instances(X)
        scaler = StandardScaler().fit(X)
        self.mean_, self.scale_, self.n_features_in_ = scaler.mean_, scaler.scale_, X.shape[1]
        standard = (X - self.mean_) / self.scale_
        variances, axes = np.linalg.eigh(standard.T @ standard)
        held = np.cumsum(variances[::-1].clip(0))
        axes = axes.T[::-1][: np.searchsorted(held, (self.energy - 1e-12) * held[-1]) + 1]
        # An axis has no sign of its own: fix one, so that every machine gives the same features.
        largest = axes[np.arange(len(axes)), np.abs(axes).round(9).argmax(axis=1)]
        self.components_ = axes * np.sign(largest)[:, None]
        return self

    def transform(self, X: Any) -> Array:
        """Return each photo's coordinates on the axes.

        $takes_images
        """
        check_is_fitted(self)
        check_feature_names(self, [X])
        X = check_instances(X, self.n_features_in_)
        return (X - self.mean_) / self.scale_ @ self.components_.T


@param.estimator_class
class TagCounts(TransformerMixin, BaseEstimator):
    """Count the most frequent words in each photo's tags.

    Tags are split into words and put in lower case. English stop words are dropped, and simplemma
    reduces the rest to their dictionary forms.

    Parameters
    ----------
    n_words : int, default=200
        The greatest size of the vocabulary.

    Attributes
    ----------
    vocabulary_ : list of str
        The word of each column, from the most frequent in training; ties go by the alphabet.

    Examples
    --------
    >>> counter = TagCounts().fit([["Dogs", "the beach"], ["dog"]])
    >>> counter.vocabulary_, counter.transform([["beaches", "Beach", "cat"]])
    (['dog', 'beach'], array([[0., 2.]]))
    """

    n_words: param.PositiveInt = field(default=200, kw_only=False)

    _stored: ClassVar = ["vocabulary_"]

    def fit(self, tags: Iterable[Sequence[str] | str], y: Any = None) -> Self:
        """Choose the vocabulary from the tags of each training photo.

        Parameters
        ----------
        tags : sequence of (list of str, or str)
        y : ignored
        """
        check_parameters(self)
        counts = Counter(word for words in _words_of_each(tags) for word in words)
        self.vocabulary_ = sorted(counts, key=lambda word: (-counts[word], word))[: self.n_words]
        return self

    def transform(self, tags: Iterable[Sequence[str] | str]) -> Array:
        """Return the counts, with a row for each photo and a column for each word.

        Parameters
        ----------
        tags : sequence of (list of str, or str)
        """
        check_is_fitted(self)
        columns = {word: column for column, word in enumerate(self.vocabulary_)}
        photos = _words_of_each(tags)
        counts = np.zeros((len(photos), len(columns)))
        for row, words in zip(counts, photos, strict=True):
            np.add.at(row, [columns[word] for word in words if word in columns], 1)
        return counts


@param.estimator_class
class PhotoTagFeatures(TransformerMixin, BaseEstimator):
    r"""Join visual features and tags as :math:`x = [\lambda v, t]`.

    Here :math:`v` comes from :class:`EnergyPCA` and :math:`t` from :class:`TagCounts`.

    Parameters
    ----------
    visual_weight : float, default=0.1
        The weight :math:`\lambda`.
    energy, n_words : optional
        As in :class:`EnergyPCA` and :class:`TagCounts`.

    Attributes
    ----------
    pca_ : EnergyPCA
        The fitted reduction.
    counter_ : TagCounts
        The fitted vocabulary.

    Examples
    --------
    >>> pairs = [([0, 0], ["sky"]), ([1, 10], ["sky", "sea"])]
    >>> PhotoTagFeatures().fit_transform(pairs).round(2)
    array([[-0.14,  1.  ,  0.  ],
           [ 0.14,  1.  ,  1.  ]])
    """

    visual_weight: float = field(default=0.1, kw_only=False)
    energy: float = field(default=0.9, kw_only=False)
    n_words: int = field(default=200, kw_only=False)

    _stored: ClassVar = ["pca_", "counter_"]

    def fit(self, pairs: Sequence[tuple[Any, Sequence[str] | str]], y: Any = None) -> Self:
        """Learn the reduction and the vocabulary.

        Parameters
        ----------
        pairs : sequence of (visual vector, tags)
            The training photos, with vectors such as those of :class:`GlobalFeatures`.
        y : ignored
        """
        visual, tags = zip(*pairs, strict=True)
        self.pca_ = EnergyPCA(self.energy).fit(visual)
        self.counter_ = TagCounts(self.n_words).fit(tags)
        return self

    def transform(self, pairs: Sequence[tuple[Any, Sequence[str] | str]]) -> Array:
        """Return each photo's joined vector, of length ``n_components + n_words``.

        Parameters
        ----------
        pairs : sequence of (visual vector, tags)
        """
        check_is_fitted(self)
        visual, tags = zip(*pairs, strict=True)
        reduced = self.visual_weight * self.pca_.transform(visual)
        return np.hstack([reduced, self.counter_.transform(tags)])


def _words_of_each(tags: Iterable[Sequence[str] | str]) -> list[list[str]]:
    if isinstance(tags, str):
        raise ValueError("expected the tags of several photos: use [tags] for one")
    photos = ([own] if isinstance(own, str) else own for own in tags)
    return [[word for tag in own for word in _words_of(tag)] for own in photos]


@lru_cache(maxsize=100_000)
def _words_of(tag: str) -> tuple[str, ...]:
    """Return the dictionary forms of a tag's words, without stop words."""
    text = re.sub(r"['’]s\b", "", unicodedata.normalize("NFKC", tag).casefold())
    words = (word for word in re.split(r"[\s!-/:-@\[-`{-~]+", text) if word)  # ASCII punctuation
    lemmatize = require("simplemma", "images").lemmatize
    return tuple(lemmatize(word, "en").casefold() for word in words if word not in STOP_WORDS)
