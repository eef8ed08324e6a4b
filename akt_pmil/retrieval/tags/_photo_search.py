"""Searching and checking one collection of photos, whose tags are untidy."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import compress
from typing import Annotated, Any, ClassVar, NamedTuple, Self
from warnings import warn

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _parameters as param
from akt_pmil._base import check_feature_names, record_feature_names
from akt_pmil._sklearn import StrOptions, check_parameters
from akt_pmil._tags import MIN_PHOTOS, STOP_WORDS, split_tags, tag_key
from akt_pmil.bags import Array, check_instances
from akt_pmil.retrieval._pmilcpb import PMILCPB, tag_rank_score
from akt_pmil.retrieval.tags._classes import exclusive_groups
from akt_pmil.retrieval.tags._doubt import WEAK_FEATURES, tag_doubts
from akt_pmil.retrieval.tags._evidence import is_learnable, picture_factor
from akt_pmil.retrieval.tags._tag_ranker import check_tags


class Match(NamedTuple):
    """How each photo's tags relate to a query.

    ``rank_score`` is Eq. 7 of PMIL-CPB. ``tags`` holds each photo's tags, with ``name`` for every
    spelling of the query. ``notes`` tell the user of similar tags, and of unknown spellings.
    """

    tagged: Array
    rank_score: Array
    name: str
    tags: list[list[str]]
    notes: list[str]


@param.estimator_class
class PhotoSearch(BaseEstimator):
    """Rank the photos of a collection, and find its wrong and missing tags.

    This is the model of :meth:`TagRanker.doubt`, ``akt-pmil search`` and ``akt-pmil audit``. It
    scores the photos that it was fitted on; :class:`TagRanker` scores new ones. A search for one
    tag and :meth:`doubt` give a photo the same chance of showing it.

    Parameters
    ----------
    method : {"tagranker", "pmil-cpb"}, default="tagranker"
        What learns a query from the pictures: kernel ridge regression as in :class:`TagRanker`, or
        :class:`PMILCPB` in five folds. :meth:`doubt` always uses the first.
    random_state : int, RandomState or None, default=0
        Seeds the landmarks, and the folds and bags of PMIL-CPB.

    Attributes
    ----------
    vocabulary_ : list of str
        The tags that at least five photos have and five lack, each in its commonest spelling.
    tagged_ : sparse array of bool of shape (n_photos, n_tags)
        Which photos have each of them.
    rare_tags_ : list of str
        The remaining tags, which cannot be checked.
    exclusive_ : list of list of str
        Groups of tags of which a photo has at most one, as it has one class.

    Examples
    --------
    >>> from akt_pmil.datasets import make_tagged
    >>> X, tagged, truth = make_tagged(400, precision=0.7, random_state=0)
    >>> photos = PhotoSearch().fit(X, [["bear"] if has_tag else [] for has_tag in tagged])
    >>> best = photos.search("bear").argsort()[-40:]
    >>> float(truth[tagged].mean().round(1)), bool(truth[best].mean() > 0.9)
    (0.7, True)
    >>> photos.vocabulary_, photos.doubt().shape
    (['bear'], (400, 1))
    """

    method: Annotated[str, StrOptions({"tagranker", "pmil-cpb"})] = "tagranker"
    random_state: param.Seed = 0

    _stored: ClassVar = ["_X_", "_factor_", "_tags_", "vocabulary_", "tagged_", "rare_tags_"]

    def fit(self, X: Any, tags: Any = None) -> Self:
        """Take in the collection, and do the work that all queries share.

        Parameters
        ----------
        X : array-like of shape (n_photos, n_features)
            The features, scaled so that distances between them make sense.
        tags : sequence of list of str, or matrix of shape (n_photos, n_tags), default=None
            Each photo's tags. A dense or sparse matrix says which photos have each tag, which is
            named by its column's number, or by its heading in a data frame.
        """
        check_parameters(self)
        table, X = X, check_instances(X)
        tags = _tag_lists(tags, len(X))
        tagged, names = tag_matrix(tags)
        learnable = is_learnable(tagged)
        self._factor_ = picture_factor(X, seed=self.random_state) if any(tags) else None
        self._X_, self._tags_, self.n_features_in_ = X.copy(), tags, X.shape[1]
        self.tagged_ = tagged[:, np.flatnonzero(learnable)]
        self.vocabulary_ = list(compress(names, learnable))
        self.rare_tags_ = list(compress(names, ~learnable))
        record_feature_names(self, [table])
        return self

    @property
    def exclusive_(self) -> list[list[str]]:
        groups = exclusive_groups(self.tagged_)
        return [[self.vocabulary_[column] for column in group] for group in groups]

    def search(self, query: str | None = None, *, like: Any = None, text: Any = None) -> Array:
        """Score every photo by a tag, by examples, by a text, or by any of them together.

        For a query alone, a score is the log odds that the photo matches. Examples and a text each
        add a score of mean 0 and variance 1, and then the result only ranks.

        Parameters
        ----------
        query : str, default=None
            A tag, or several for one thing with commas between them. Case and spacing are ignored.
            Five photos must have it, and five must not. One that matches nothing gives a warning.
        like : array-like of shape (n_examples, n_features), default=None
            The features of example photos, which need not be in the collection.
        text : array-like of shape (n_photos,), default=None
            Each photo's similarity to a description, on any scale, from a picture-and-text model.
        """
        check_is_fitted(self)
        if query is None and like is None and text is None:
            raise ValueError("give a query, example photos or similarities to a text")
        hints: Any = 0 if like is None else self._likeness(like)
        hints += 0 if text is None else self._text_fit(text)
        if query is None:
            return _standardise(hints)
        match = match_query(query, self._tags_)
        for note in match.notes:
            warn(note, stacklevel=2)
        return self._log_odds(match) + hints

    def doubt(self) -> Array:
        """Return the chance that each tag of ``tagged_`` is wrong, or wrongly missing.

        The result has the shape (n_photos, n_tags). Weak features give a warning.
        """
        doubt, _, are_features_weak = self._doubts()
        if are_features_weak:
            warn(WEAK_FEATURES, stacklevel=2)
        return doubt

    def _doubts(self) -> tuple[Array, Array, bool]:
        check_is_fitted(self)
        if self._factor_ is None or not self.vocabulary_:
            need = f"at least {MIN_PHOTOS} photos must have it, and {MIN_PHOTOS} must not"
            raise ValueError(f"there is no tag to check: {need}")
        return tag_doubts(self._factor_, self.tagged_)

    def _likeness(self, like: Any) -> Array:
        """Return the mean cosine with the examples, as seen from the centre of the collection."""
        check_feature_names(self, [like])
        centre = self._X_.mean(axis=0)
        examples = normalize(check_instances(like, self.n_features_in_) - centre)
        return _standardise(normalize(self._X_ - centre) @ examples.mean(axis=0))

    def _text_fit(self, text: Any) -> Array:
        if isinstance(text, str) or np.shape(text) != (len(self._X_),):
            raise ValueError(f"text must hold a similarity for each of the {len(self._X_)} photos")
        if not np.isfinite(similarity := np.asarray(text, dtype=float)).all():
            raise ValueError("text contains NaN or infinity")
        return _standardise(similarity)

    def _log_odds(self, match: Match) -> Array:
        assert self._factor_ is not None
        tagged, names = tag_matrix(match.tags)
        columns = np.flatnonzero(is_learnable(tagged))
        column = [tag_key(names[column]) for column in columns].index(tag_key(match.name))
        ranking = _standardise(self._pmilcpb_scores(match)) if self.method == "pmil-cpb" else None
        doubt, is_hidden, is_weak = tag_doubts(self._factor_, tagged[:, columns], column, ranking)
        if is_hidden[0]:
            warn(f"the pictures do not predict {match.name!r}, so it is not checked", stacklevel=3)
        elif is_weak:
            warn(WEAK_FEATURES, stacklevel=3)
        return np.where(match.tagged, -1, 1) * logit(doubt[:, 0].clip(1e-300, 1 - 1e-15))

    def _pmilcpb_scores(self, match: Match) -> Array:
        """Score each photo by a model that never saw its tag, and so cannot merely repeat it."""
        X, scores, rng = self._X_, np.empty(len(self._X_)), check_random_state(self.random_state)
        folds = StratifiedKFold(MIN_PHOTOS, shuffle=True, random_state=rng)
        for train, test in folds.split(X, match.tagged):
            rows = rng.permutation(train)  # so that ties do not go by file name
            tagged = match.tagged[rows]
            n_scarce = min(tagged.sum(), (~tagged).sum())
            bag_size = int(np.clip(n_scarce // 5, 2, 15))
            n_init = min(5, n_scarce // bag_size)
            model = PMILCPB(n_init=n_init, bag_size=bag_size, random_state=rng)
            model.fit(X[rows], tagged, match.rank_score[rows])
            scores[test] = model.decision_function(X[test])
        return scores


def _standardise(scores: Array) -> Array:
    centred = scores - scores.mean()
    return centred / centred.std() if np.ptp(scores) else np.zeros(len(scores))


def _tag_lists(tags: Any, n_photos: int) -> list[list[str]]:
    """Return a list of tags for each photo, given such lists, a matrix or None."""
    if tags is None:
        return [[] for _ in range(n_photos)]
    if getattr(tags, "ndim", 1) == 2:
        matrix, columns = check_tags(tags, n_photos)
        names = np.array([str(name) for name in getattr(tags, "columns", columns)])
        return [names[row].tolist() for row in matrix]
    if len(tags := list(tags)) != n_photos:
        raise ValueError(f"there are {n_photos} photos, but tags for {len(tags)}")
    for index, own in enumerate(tags):
        is_list = isinstance(own, Collection) and not isinstance(own, str)
        if not (is_list and all(isinstance(tag, str) for tag in own)):
            raise ValueError(f"the tags of photo {index} must be a list of strings, not {own!r}")
    return [list(map(str, own)) for own in tags]


def tag_matrix(tags: Sequence[Sequence[str]]) -> tuple[sparse.csr_array, list[str]]:
    """Return which photos have each tag, and each tag's commonest spelling, in sorted order."""
    spellings: dict[str, str] = {}
    for tag, _ in Counter(tag for own in tags for tag in own).most_common():
        spellings.setdefault(tag_key(tag), tag)
    # Padding puts numbers in numerical order.
    keys = sorted(spellings.keys() - {""}, key=lambda key: (key.zfill(20 * key.isdigit()), key))
    photos = (filter(None, map(tag_key, own)) for own in tags)
    matrix = MultiLabelBinarizer(classes=keys, sparse_output=True).fit_transform(photos)
    return sparse.csr_array(matrix, dtype=bool).sorted_indices(), [spellings[key] for key in keys]


def match_query(query: str, tags: Sequence[Sequence[str]]) -> Match:
    """Find the photos that carry the query, or any of its comma-separated spellings.

    Raise a ValueError if too few photos have it, or too few lack it, to learn from.
    """
    spellings = split_tags([query])
    if not spellings:
        raise ValueError("the query is empty")
    if not any(tags):
        raise ValueError(f"the photos have no tags to match with {query!r}")
    keys = set(map(tag_key, spellings))
    if max(map(len, tags)) == 1:
        # No photo has a list, so spaces may be what separates the tags.
        split = [_split_at_spaces(own[0], keys) if own else own for own in tags]
        is_in_list = any(len(own) > 1 and keys & set(map(tag_key, own)) for own in split)
        is_alone = any(len(own) == 1 and tag_key(own[0]) in keys for own in split)
        tags = split if is_in_list or not is_alone else tags
    counts = Counter(tag for own in tags for tag in own)
    others = [tag for tag, _ in counts.most_common() if tag_key(tag) not in keys]
    words = {form for word in _words(query) for form in _singular_and_plural(word)}
    relatives = [tag for tag in others if words & _words(tag)]

    rank_scores = np.array([tag_rank_score(tags, spelling) for spelling in spellings])
    has_spelling = np.isfinite(rank_scores)
    tagged = has_spelling.any(axis=0)
    if not tagged.any():
        hint = _suggestion(spellings, others, relatives) or f"; common tags are {_listing(others)}"
        raise ValueError(f"no photo is tagged {query!r}{hint}")
    if min(tagged.sum(), (~tagged).sum()) < MIN_PHOTOS:
        raise ValueError(
            f"learning needs at least {MIN_PHOTOS} photos with the tag and {MIN_PHOTOS} without "
            f"it, but there are {tagged.sum()} with and {(~tagged).sum()} without"
        )

    notes = [
        f"no photo is tagged {spelling!r}, so that part of the query matched nothing"
        + _suggestion([spelling], others, [])
        for spelling in compress(spellings, ~has_spelling.any(axis=1))
    ]
    if relatives:
        advice = "to include one, add it to the query after a comma"
        notes.append(f"similar tags are not counted: {_listing(relatives)}; {advice}")
    merged = [[spellings[0] if tag_key(tag) in keys else tag for tag in own] for own in tags]
    return Match(tagged, rank_scores.max(axis=0), spellings[0], merged, notes)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"['’]s\b", "", text.casefold()))) - STOP_WORDS


def _singular_and_plural(word: str) -> set[str]:
    """Return the forms that the word would have if it were a regular English noun."""
    plural = re.sub(r"(s|x|z|ch|sh|o)$", r"\1e", re.sub(r"(?<![aeou])y$", "ie", word)) + "s"
    singulars = (re.sub(*rule, word) for rule in [("ies$", "y"), ("(s|x|z|ch|sh|o)es$", r"\1")])
    return {word, word + "s", plural, word.removesuffix("s"), *singulars}


def _suggestion(spellings: list[str], tags: list[str], relatives: list[str]) -> str:
    lowered = [tag.lower() for tag in tags]
    near = [tag for spelling in spellings for tag in get_close_matches(spelling.lower(), lowered)]
    return f"; did you mean {_listing(near + relatives)}?" if near or relatives else ""


def _listing(tags: list[str]) -> str:
    distinct = list(dict.fromkeys(map(str.lower, tags)))
    return ", ".join(map(repr, distinct[:5]))


def _split_at_spaces(text: str, keys: set[str]) -> list[str]:
    """Split text into words, keeping together the first run of them that spells the query."""
    words, longest = text.split(), max(map(len, keys))
    for start in range(len(words)):
        for stop in range(start + 1, min(start + longest, len(words)) + 1):
            if tag_key(phrase := " ".join(words[start:stop])) in keys:
                return [*words[:start], phrase, *words[stop:]]
    return words
