"""Retrieval that learns from every image and every tag at once."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.preprocessing import scale
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from akt_pmil._base import Constraints, check_labels
from akt_pmil._system import check_fits, compiled
from akt_pmil.bags import Array, check_instances
from akt_pmil.kernels import COUNT, POSITIVE, KernelMixin, resolve_gamma
from akt_pmil.metrics import auc
from akt_pmil.retrieval._tag_noise import log_odds
from akt_pmil.solvers import RidgeResult, solve_ridge

_BLOCK = 512  # rows whose distances to the centres are held at once
_LOCAL_LANDMARKS = 64
_LOCAL_GAMMA_SCALE = 1.5
_N_FOLDS = 5


class TagRanker(ClassifierMixin, BaseEstimator):
    """Rank images for many noisy tags at once, by a global kernel model with local corrections.

    With ``t_i`` 1 if image i has the tag and 0 if not, the global model f solves ::

        min_{f, b}  Σ_i (t_i − f(x_i) − b)² + α ‖f‖²

    over sums of Gaussian kernels on ``n_components`` landmarks. The images are then split into
    cells, by their nearest of some randomly drawn images, and each cell solves the same problem
    for the residuals ``t_i − f(x_i) − b``, with 64 landmarks of its own and 1.5 times ``gamma``.
    There are ``n_partitions`` such splits. The estimate is the mean of the global model and its
    corrected versions.

    It estimates the chance of being tagged. If tags are wrong or missing regardless of the
    features, that chance rises with the chance of showing the concept, so both rank alike. All
    tags share each factorisation, and time and memory grow linearly with the number of images.

    Parameters
    ----------
    alpha : "auto" or float, default="auto"
        The penalty α. With "auto", each tag takes a third of the value that maximises the global
        model's marginal likelihood.
    gamma : "mean" or float, default="mean"
        The kernel is ``exp(−gamma ‖x − z‖²)``; "mean" is one over the mean squared distance.
    n_components : "auto" or int, default="auto"
        The number of landmarks of the global model. "auto" is 500 for up to 40,000 images. With
        more, the cells supply the detail, and it falls in inverse proportion until it is 128.
    n_partitions : int, default=4
        The number of splits into cells. 0 leaves the global model alone.
    cell_size : int, default=2000
        The mean number of images in a cell. With too few for two cells, none is made.
    random_state : int, RandomState or None, default=0
        Seeds the landmarks and the cells.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_tags,)
        The penalty of each tag.
    classes_ : ndarray
        The two values of a single tag, or the column numbers of several.
    share_ : ndarray of shape (n_tags,)
        The share of the training images that have each tag.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from akt_pmil.datasets import make_tagged
    >>> X, tagged, truth = make_tagged(600, precision=0.6, random_state=0)
    >>> best = TagRanker().fit(X, tagged).decision_function(X).argsort()[-60:]
    >>> float(truth[tagged].mean()), bool(truth[best].mean() > 0.85)
    (0.6, True)
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "alpha": [StrOptions({"auto"}), POSITIVE],
        "gamma": KernelMixin._kernel_constraints["gamma"],
        "n_components": [StrOptions({"auto"}), COUNT],
        "n_partitions": [Interval(Integral, 0, None, closed="left")],
        "cell_size": [COUNT],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        gamma: float | str = "mean",
        n_components: int | str = "auto",
        n_partitions: int = 4,
        cell_size: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.n_components = n_components
        self.n_partitions = n_partitions
        self.cell_size = cell_size
        self.random_state = random_state

    def fit(self, X: Any, tagged: Any) -> Self:
        """Learn from tagged and untagged images.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The features.
        tagged : array-like or sparse matrix of shape (n_images,) or (n_images, n_tags)
            Which images have each tag: booleans, 0 and 1, or −1 and 1. A single tag may have any
            two values, of which the greater is yes.

        Returns
        -------
        self
            The fitted ranker.
        """
        self._validate_params()
        X = check_instances(X)
        tags, classes = _check_tags(tagged, len(X), least=1)
        targets, auto = tags.astype(float, order="C"), np.clip(500 * 40_000 // len(X), 128, 500)
        size = min(int(auto if self.n_components == "auto" else self.n_components), len(X))
        check_fits(6 * size**2, f"A model on {size:,} landmarks", "Lower n_components.")
        rng = check_random_state(self.random_state)
        alpha = None if self.alpha == "auto" else np.full(targets.shape[1], self.alpha)
        model = solve_ridge(X, targets, _draw(X, size, rng), resolve_gamma(self.gamma, X), alpha)
        share, partitions = tags.mean(axis=0), []
        if self.n_partitions and (n_cells := len(X) // self.cell_size) > 1:
            targets -= model(X)
            targets /= self.n_partitions + 1  # so that adding the corrections gives the mean
            partitions = [
                _fit_cells(X, targets, n_cells, model, rng) for _ in range(self.n_partitions)
            ]
        self._global_, self._partitions_ = model, partitions
        self._one_tag_ = np.ndim(tagged) == 1
        self.alpha_, self.share_ = model.alpha, share
        self.classes_, self.n_features_in_ = classes, X.shape[1]
        return self

    def decision_function(self, X: Any) -> Array:
        """Score images; greater scores rank first.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_images,) or (n_images, n_tags)
            The estimated chance of having each tag, minus ``share_``. The chance may stray
            outside [0, 1].
        """
        check_is_fitted(self)
        X = check_instances(X, self.n_features_in_)
        _check_size(len(X), len(self.alpha_))
        scores = self._global_(X)
        scores -= self.share_
        for centers, corrections in self._partitions_:
            for cell, rows in _cells(X, centers):
                _add_rows(scores, rows, corrections[cell](X.take(rows, axis=0)))
        return scores[:, 0] if self._one_tag_ else scores

    def predict(self, X: Any) -> Array:
        """Say whether each image is likelier than the average image to have each tag.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_images,) or (n_images, n_tags)
            For a single tag, values of the kind that ``tagged`` held; for several, 0 and 1.
        """
        above = (self.decision_function(X) > 0).astype(int)
        return self.classes_[above] if self._one_tag_ else above

    def score(self, X: Any, tagged: Any) -> float:
        """Return the mean AUC against the tags, which lets a grid search do without true labels.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The features of held-out images.
        tagged : array-like or sparse matrix of shape (n_images,) or (n_images, n_tags)
            Their tags.

        Returns
        -------
        float
            The mean over the tags.
        """
        scores = self.decision_function(X)
        tags, _ = _check_tags(tagged, len(scores), least=1)
        if tags.size != scores.size:
            raise ValueError(
                f"there are {tags.shape[1]} tags, but the model has {len(self.alpha_)}"
            )
        return float(np.mean(list(map(auc, tags.T, scores.reshape(tags.shape).T))))

    def doubt(self, X: Any, tagged: Any) -> Array:
        """Estimate the chance that each tag is wrong, or wrongly missing.

        Five copies of this ranker are fitted, so that each image is scored by one that never saw
        its tags; the ranker itself is neither used nor changed. The rates of wrong and of missing
        tags are then estimated by maximum likelihood, and Bayes' rule weighs score against tag.
        The order is more reliable than the level: on simulated tags, the chances that tags are
        wrong come out too low by a tenth to a third.

        Parameters
        ----------
        X : array-like of shape (n_images, n_features)
            The features.
        tagged : array-like or sparse matrix of shape (n_images,) or (n_images, n_tags)
            Which images have each tag. At least five must have it, and five must not.

        Returns
        -------
        ndarray of shape (n_images,) or (n_images, n_tags)
            Where an image has the tag, the chance that it does not show the concept; elsewhere,
            the chance that it does.
        """
        self._validate_params()
        X = check_instances(X)
        tags, _ = _check_tags(tagged, len(X), least=_N_FOLDS)
        folds = _deal_folds(tags, check_random_state(self.random_state))
        result = np.empty(tags.shape)
        for held_out in folds == np.arange(_N_FOLDS)[:, None]:
            model = clone(self).fit(X[~held_out], tags[~held_out])
            result[held_out] = model.decision_function(X[held_out])
        for column, has_tag in zip(result.T, tags.T, strict=True):
            odds = log_odds(scale(column[:, None]), has_tag)
            column[:] = expit(np.where(has_tag, -odds, odds))
        return result[:, 0] if np.ndim(tagged) == 1 else result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags


def _draw(X: Array, size: int, rng: np.random.RandomState) -> Array:
    return X[rng.permutation(len(X))[:size]]


@compiled()
def _add_rows(total: Array, rows: Array, values: Array) -> None:
    """Do ``total[rows] += values`` in one pass over the memory instead of three."""
    for index, row in enumerate(rows):
        for column in range(values.shape[1]):
            total[row, column] += values[index, column]


def _cells(X: Array, centers: Array) -> Iterator[tuple[int, Array]]:
    """Yield each centre that is the nearest to some rows, with those rows."""
    shifted = centers - centers[0]
    halves = np.einsum("ij,ij->i", shifted, shifted) / 2
    # Counts and repeated images tie. This handicap decides for the first centre, not rounding.
    halves += np.linspace(0, 1e-8 * np.median(halves), len(centers))
    nearest = np.empty(len(X), np.min_scalar_type(len(centers)))  # small integers sort by radix
    for start in range(0, len(X), _BLOCK):
        closeness = (X[start : start + _BLOCK] - centers[0]) @ shifted.T
        closeness -= halves
        nearest[start : start + _BLOCK] = closeness.argmax(axis=1)
    order = np.argsort(nearest, kind="stable")
    cells, starts = np.unique(nearest[order], return_index=True)
    return zip(cells, np.split(order, starts[1:]), strict=True)


def _fit_cells(
    X: Array, residuals: Array, n_cells: int, model: RidgeResult, rng: np.random.RandomState
) -> tuple[Array, list[RidgeResult]]:
    centers, gamma = _draw(X, n_cells, rng), _LOCAL_GAMMA_SCALE * model.gamma
    corrections = {}
    for cell, rows in _cells(X, centers):
        members, targets = X.take(rows, axis=0), residuals.take(rows, axis=0)
        landmarks = _draw(members, _LOCAL_LANDMARKS, rng)
        corrections[cell] = solve_ridge(members, targets, landmarks, gamma, model.alpha)
    return centers[list(corrections)], list(corrections.values())


def _deal_folds(tags: Array, rng: np.random.RandomState) -> Array:
    """Deal the images out in turn, grouped by their rarest tag, so that the folds share it."""
    by_rarity = tags[:, np.argsort(tags.sum(axis=0), kind="stable")]
    group = np.where(by_rarity.any(axis=1), by_rarity.argmax(axis=1), -1)
    return np.lexsort([rng.permutation(len(tags)), group]).argsort() % _N_FOLDS


def _check_size(n_images: int, n_tags: int) -> None:
    check_fits(
        2.5 * n_images * n_tags,
        f"Scoring {n_images:,} images for {n_tags:,} tags",
        "Take fewer tags at a time.",
    )


def _check_tags(tagged: Any, n_images: int, least: int) -> tuple[Array, Array]:
    """Return a boolean column for each tag, and the classes.

    ``least`` images must have each tag, and ``least`` must lack it.
    """
    shape = np.shape(tagged)
    if len(shape) not in (1, 2) or shape[0] != n_images or 0 in shape:
        raise ValueError(f"there are {n_images} images, but tagged has shape {shape}")
    _check_size(n_images, int(np.prod(shape[1:])))
    if len(shape) == 1:
        values = check_labels(tagged, n_images, "image")
        classes = np.unique(values)
        if len(classes) > 2:
            raise ValueError(
                f"tagged holds {len(classes)} different values: give two, or a column for each tag"
            )
        tags = (values == (classes[1] if len(classes) == 2 else 1))[:, None]
    else:
        values = np.asarray(tagged.toarray() if sparse.issparse(tagged) else tagged)
        tags, classes = values if values.dtype == bool else values == 1, np.arange(shape[1])
        if tags is not values and not any((tags | (values == no)).all() for no in (0, -1)):
            raise ValueError("a 2-d tagged must hold only booleans, 0 and 1, or -1 and 1")
    counts = tags.sum(axis=0)
    for column in np.flatnonzero(np.minimum(counts, n_images - counts) < least):
        raise ValueError(
            f"{'the tag' if len(shape) == 1 else f'tag {column}'} is on {counts[column]} of "
            f"{n_images} images, but at least {least} must have it and {least} must not"
        )
    return tags, classes
