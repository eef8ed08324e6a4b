"""Searching and checking one collection of photos."""

from typing import Any, ClassVar, Self
from warnings import warn

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize, scale
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from akt_pmil._base import Constraints
from akt_pmil.bags import Array, check_instances
from akt_pmil.retrieval._pmilcpb import PMILCPB
from akt_pmil.retrieval._query import Match, match_query
from akt_pmil.retrieval._tag_matrix import MIN_PHOTOS, tag_matrix
from akt_pmil.retrieval._tag_noise import log_odds
from akt_pmil.retrieval._tag_ranker import TagRanker


class PhotoSearch(BaseEstimator):
    """Rank the photos of a collection, and find its wrong and missing tags.

    Parameters
    ----------
    method : {"tagranker", "pmil-cpb"}, default="tagranker"
        What learns a query from the pictures.
    random_state : int, RandomState or None, default=0
        The seed.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "method": [StrOptions({"tagranker", "pmil-cpb"})],
        "random_state": ["random_state"],
    }

    def __init__(self, *, method: str = "tagranker", random_state: Any = 0) -> None:
        self.method = method
        self.random_state = random_state

    def fit(self, X: Any, tags: Any = None) -> Self:
        """Take in the collection.

        Parameters
        ----------
        X : array-like of shape (n_photos, n_features)
            The features.
        tags : sequence of list of str, default=None
            Each photo's tags.
        """
        self._validate_params()
        self._X_ = check_instances(X)
        self._tags_ = [[] for _ in self._X_] if tags is None else [list(own) for own in tags]
        matrix, names = tag_matrix(self._tags_)
        counts = matrix.sum(axis=0)
        enough = np.minimum(counts, len(self._X_) - counts) >= MIN_PHOTOS
        self.tagged_ = matrix[:, np.flatnonzero(enough)]
        self.vocabulary_ = [name for name, kept in zip(names, enough, strict=True) if kept]
        self.rare_tags_ = [name for name, kept in zip(names, enough, strict=True) if not kept]
        self.exclusive_: list[list[str]] = []
        self.n_features_in_ = self._X_.shape[1]
        return self

    def search(self, query: str | None = None, *, like: Any = None, text: Any = None) -> Array:
        """Score every photo.

        Parameters
        ----------
        query : str, default=None
            A tag, or several spellings with commas between them.
        like : array-like of shape (n_examples, n_features), default=None
            The features of example photos.
        text : array-like of shape (n_photos,), default=None
            Each photo's similarity to a description.
        """
        check_is_fitted(self)
        evidence = [] if text is None else [scale(np.asarray(text, dtype=float))]
        if like is not None:
            mean = self._X_.mean(axis=0)
            examples = normalize(check_instances(like, self.n_features_in_) - mean)
            evidence.append(scale(normalize(self._X_ - mean) @ examples.mean(axis=0)))
        if query is None:
            if not evidence:
                raise ValueError("give a query, example photos or similarities to a text")
            return scale(sum(evidence))
        match = match_query(query, self._tags_)
        for note in match.notes:
            warn(note, stacklevel=2)
        evidence += [self._picture_evidence(match), self._context_evidence(match)]
        return log_odds(np.column_stack(evidence), match.tagged)

    def doubt(self) -> Array:
        """Estimate the chance that each tag is wrong, or wrongly missing."""
        check_is_fitted(self)
        return TagRanker(random_state=self.random_state).doubt(self._X_, self.tagged_)

    def _picture_evidence(self, match: Match) -> Array:
        X, seed = self._X_, self.random_state

        def fit(rows: Array) -> Any:
            tagged = match.tagged[rows]
            if self.method == "tagranker":
                return TagRanker(alpha=3, random_state=seed).fit(X[rows], tagged).decision_function
            n_scarce = min(tagged.sum(), (~tagged).sum())
            size = int(np.clip(n_scarce // 5, 2, 15))
            model = PMILCPB(n_init=min(5, n_scarce // size), bag_size=size, random_state=seed)
            rows = np.random.default_rng(seed).permutation(rows)  # Ties must not go by file name.
            return model.fit(X[rows], match.tagged[rows], match.rank_score[rows]).decision_function

        return self._held_out(fit, X, match.tagged)

    def _context_evidence(self, match: Match) -> Array:
        matrix, evidence = tag_matrix(match.context)[0], np.zeros(len(match.tagged))
        known = matrix.sum(axis=1) > 0
        y = match.tagged[known]
        if min(y.sum(), (~y).sum()) >= MIN_PHOTOS:
            common = np.argsort(-matrix.sum(axis=0), kind="stable")[:200]
            X = normalize(matrix[:, common].toarray()[known].astype(float))
            evidence[known] = self._held_out(lambda r: Ridge(10).fit(X[r], y[r]).predict, X, y)
        return evidence

    def _held_out(self, fit: Any, X: Array, tagged: Array) -> Array:
        scores = np.empty(len(X))
        folds = StratifiedKFold(5, shuffle=True, random_state=self.random_state)
        for train, test in folds.split(X, tagged):
            scores[test] = fit(train)(X[test])
        return scale(scores)
