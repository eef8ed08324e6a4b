"""Retrieval that learns from every image and every tag at once."""

from typing import Annotated, Any, ClassVar, Self
from warnings import warn

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _parameters as param
from akt_pmil._base import check_feature_names, check_labels, check_tag_words, record_feature_names
from akt_pmil._sklearn import check_parameters
from akt_pmil._system import check_fits
from akt_pmil._tags import MIN_PHOTOS
from akt_pmil.bags import Array, check_instances
from akt_pmil.kernels import resolve_gamma
from akt_pmil.metrics import auc
from akt_pmil.retrieval.tags._doubt import WEAK_FEATURES, tag_doubts
from akt_pmil.retrieval.tags._evidence import draw_rows, is_learnable, picture_factor, voronoi_cells
from akt_pmil.solvers import RidgeResult, solve_streamed_ridge

# The local models' settings were chosen on a held-out part of NUS-WIDE's training images.
_LOCAL_LANDMARKS = 64
_LOCAL_GAMMA_SCALE = 1.5


@param.estimator_class
class TagRanker(ClassifierMixin, BaseEstimator):
    """Rank images for many noisy tags at once, by a global kernel model with local corrections.

    With ``t_i`` 1 if image i has the tag and 0 if not, the global model f solves ::

        min_{f, b}  Σ_i (t_i − f(x_i) − b)² + α ‖f‖²

    over sums of Gaussian kernels on ``n_components`` landmarks. The images are then split into
    Voronoi cells, by their nearest of some randomly drawn images. Each cell solves the same problem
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
        The fraction of the training images that have each tag.

    Examples
    --------
    >>> from akt_pmil.datasets import make_tagged
    >>> X, tagged, truth = make_tagged(600, precision=0.6, random_state=0)
    >>> best = TagRanker().fit(X, tagged).decision_function(X).argsort()[-60:]
    >>> float(truth[tagged].mean()), bool(truth[best].mean() > 0.85)
    (0.6, True)
    """

    alpha: Annotated[float | str, param.AUTO, param.POSITIVE] = "auto"
    gamma: param.Gamma = "mean"
    n_components: Annotated[int | str, param.AUTO, param.COUNT] = "auto"
    n_partitions: param.NonNegativeInt = 4
    cell_size: param.PositiveInt = 2000
    random_state: param.Seed = 0

    _stored: ClassVar = ["alpha_", "share_", "_one_tag_", "_global_", "_partitions_"]

    def fit(self, X: Any, tagged: Any) -> Self:
        """Learn from tagged and untagged images.

        $takes_images
        tagged : array-like or sparse matrix of shape (n_images,) or (n_images, n_tags)
            Which images have each tag: booleans, 0 and 1, or −1 and 1. A single tag may have any
            two values, of which the greater is yes.
        """
        check_parameters(self)
        table, X = X, check_instances(X)
        tags, classes = check_tags(tagged, len(X))
        _check_learnable(tags, 1)
        targets = tags.astype(float, order="C")
        auto = np.clip(500 * 40_000 // len(X), 128, 500)
        size = min(int(auto if self.n_components == "auto" else self.n_components), len(X))
        check_fits(6 * size**2, f"A model on {size:,} landmarks", "Lower n_components.")
        rng = check_random_state(self.random_state)
        alpha = None if self.alpha == "auto" else np.full(targets.shape[1], self.alpha)
        gamma = resolve_gamma(self.gamma, X)
        model = solve_streamed_ridge(X, targets, draw_rows(X, size, rng), gamma, alpha)
        n_cells = len(X) // self.cell_size
        n_splits = self.n_partitions if n_cells > 1 else 0
        if n_splits:
            targets -= model(X)
            targets /= n_splits + 1  # so that adding the corrections gives the mean
        self._partitions_ = [_fit_cells(X, targets, n_cells, model, rng) for _ in range(n_splits)]
        self._global_, self._one_tag_ = model, np.ndim(tagged) == 1
        self.alpha_, self.share_ = model.alpha, tags.mean(axis=0)
        self.classes_, self.n_features_in_ = classes, X.shape[1]
        record_feature_names(self, [table])
        return self

    def decision_function(self, X: Any) -> Array:
        """Return each image's estimated chance of having each tag, minus ``share_``.

        The shape is (n_images,) or (n_images, n_tags), as ``tagged`` was. Greater scores rank
        first. The chance may stray outside [0, 1].

        $takes_images
        """
        check_is_fitted(self)
        check_feature_names(self, [X])
        X = check_instances(X, self.n_features_in_)
        _check_size(len(X), len(self.alpha_))
        scores = self._global_(X)
        scores -= self.share_
        for centers, corrections in self._partitions_:
            for cell, rows in voronoi_cells(X, centers):
                scores[rows] += corrections[cell](X.take(rows, axis=0))
        return scores[:, 0] if self._one_tag_ else scores

    def predict(self, X: Any) -> Array:
        """Say whether each image is likelier than the average image to have each tag.

        A single tag gets values of the kind that ``tagged`` held, and several get 0 and 1.

        $takes_images
        """
        above = (self.decision_function(X) > 0).astype(int)
        return self.classes_[above] if self._one_tag_ else above

    def score(self, X: Any, tagged: Any) -> float:
        """Return the mean AUC against the tags, which lets a grid search do without true labels.

        $takes_images
        tagged : array-like or sparse matrix of shape (n_images,) or (n_images, n_tags)
            The tags of these images, which should be held out from the fit.
        """
        scores = self.decision_function(X)
        tags, _ = check_tags(tagged, len(scores))
        _check_learnable(tags, 1)
        if tags.shape[1] != (n_tags := len(self.alpha_)):
            raise ValueError(f"there are {tags.shape[1]} tags, but the model has {n_tags}")
        return float(np.mean(list(map(auc, tags.T, scores.reshape(tags.shape).T))))

    def doubt(self, X: Any, tagged: Any) -> Array:
        """Return the chance that each tag is wrong, or wrongly missing, shaped as ``tagged`` is.

        Bayes' rule weighs each tag against what the picture and the other tags predict. The doubts
        of a tag that the pictures do not predict stay below one half. Tags that exclude each other,
        as classes do, are judged together. Weak features give a warning.

        The ranker need not be fitted, and is not changed. The pictures' model is the global one
        alone, for which "auto" means ``alpha=3`` and ``n_components=1000``.

        $takes_images
        tagged : array-like or sparse matrix of shape (n_images,) or (n_images, n_tags)
            Which images have each tag. Some tag must be on five images and absent from five.
        """
        check_parameters(self)
        X = check_instances(X)
        tags, _ = check_tags(tagged, len(X))
        if not is_learnable(tags).any():
            _check_learnable(tags, MIN_PHOTOS)
        factor = picture_factor(X, self.n_components, self.gamma, self.alpha, self.random_state)
        doubt, _, are_features_weak = tag_doubts(factor, sparse.csr_array(tags))
        if are_features_weak:
            warn(WEAK_FEATURES, stacklevel=2)
        return doubt[:, 0] if np.ndim(tagged) == 1 else doubt

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags


def _fit_cells(
    X: Array, residuals: Array, n_cells: int, model: RidgeResult, rng: np.random.RandomState
) -> tuple[Array, list[RidgeResult]]:
    centers, gamma = draw_rows(X, n_cells, rng), _LOCAL_GAMMA_SCALE * model.gamma
    corrections = {}
    for cell, rows in voronoi_cells(X, centers):
        members, targets = X.take(rows, axis=0), residuals.take(rows, axis=0)
        landmarks = draw_rows(members, _LOCAL_LANDMARKS, rng)
        corrections[cell] = solve_streamed_ridge(members, targets, landmarks, gamma, model.alpha)
    return centers[list(corrections)], list(corrections.values())


def _check_size(n_images: int, n_tags: int) -> None:
    task = f"Scoring {n_images:,} images for {n_tags:,} tags"
    check_fits(2.5 * n_images * n_tags, task, "Take fewer tags at a time.")


def check_tags(tagged: Any, n_images: int) -> tuple[Array, Array]:
    """Return a boolean column for each tag, and the classes."""
    shape = np.shape(tagged)
    if len(shape) not in (1, 2) or shape[0] != n_images or 0 in shape:
        raise ValueError(f"there are {n_images} images, but tagged has shape {shape}")
    _check_size(n_images, int(np.prod(shape[1:])))
    if len(shape) == 2:
        values = np.asarray(tagged.toarray() if sparse.issparse(tagged) else tagged)
        tags = values if values.dtype == bool else values == 1
        if tags is not values and not any((tags | (values == no)).all() for no in (0, -1)):
            raise ValueError("a 2-d tagged must hold only booleans, 0 and 1, or -1 and 1")
        return tags, np.arange(shape[1])
    check_tag_words(values := check_labels(tagged, n_images, "image"))
    classes = np.unique(values)
    if len(classes) > 2:
        advice = "give two, or a column for each tag"
        raise ValueError(f"tagged holds {len(classes)} different values: {advice}")
    return (values == (classes[1] if len(classes) == 2 else 1))[:, None], classes


def _check_learnable(tags: Array, min_photos: int) -> None:
    """Raise for the first tag that too few images have, or too few lack."""
    learnable = is_learnable(tags, min_photos)
    if not learnable.all():
        column = learnable.argmin()
        name, count = "the tag" if len(learnable) == 1 else f"tag {column}", tags[:, column].sum()
        need = f"at least {min_photos} must have it and {min_photos} must not"
        raise ValueError(f"{name} is on {count} of {len(tags)} images, but {need}")
