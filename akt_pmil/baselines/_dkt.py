"""DKT: transfer through a non-negative tri-factorisation that all categories share."""

from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from akt_pmil import _parameters as param
from akt_pmil._base import BagClassifier, balanced_cut
from akt_pmil._system import compiled
from akt_pmil.bags import Array, Bags
from akt_pmil.transfer import PreparedSources, SourcesMixin, check_sources, once_per_sources

_TINY = 1e-12  # keeps a denominator above zero
_INNER_UPDATES = 10  # F and S see the images only through two small matrices, so they are cheap


@param.estimator_class
class DKT(SourcesMixin, BagClassifier):
    """Dyadic knowledge transfer (Wang et al., 2011).

    This is a reconstruction from the paper's abstract and from memory. An image is its bag's mean,
    with features scaled to [0, 1] and then to unit length. The columns of X are the sources'
    positive images and the target's images. Y marks each one's class: its source, target positive
    or target negative. Multiplicative updates lower, over non-negative factors, ::

        ‖X − F S Gᵀ‖² + a ‖G − Y‖²

    The paper's test images take part in the factorisation. Here a new image gets its row of G by
    the same updates with F and S fixed, so that its score does not depend on the other images
    scored. The score is its positive membership, minus its negative one, minus ``threshold_``.

    Parameters
    ----------
    $sources
    n_clusters : int, default=30
        The number of feature clusters, the columns of F; at most the number of features.
    label_weight : float, default=10.0
        The a: how closely the memberships G must follow the classes Y.
    n_rounds : int, default=20
        Rounds of the factorisation. Each updates F and S ten times, and G once.
    n_score_rounds : int, default=200
        Updates of a new image's memberships, from uniform ones. Fewer give smoother scores.
    random_state : int or RandomState, optional
        Draws the first F and S.
    $positive

    Attributes
    ----------
    components_ : ndarray of shape (2 + n_sources, n_features)
        ``(F S)ᵀ``: the pattern of the positive class, the negative class and each source.
    memberships_ : ndarray of shape (n_bags, 2 + n_sources)
        The rows of G for the target's training images.
    threshold_ : float
        The cut with the best balanced accuracy on the training bags, scored as new ones.
    objective_path_ : ndarray of shape (n_rounds,)
        The objective after each round.

    Examples
    --------
    >>> bags = [[[3.0, 0.0]], [[4.0, 1.0]], [[0.0, 2.0]], [[1.0, 3.0]]]
    >>> DKT(random_state=0).fit(bags, [1, 1, 0, 0]).predict([[[3.0, 1.0]], [[0.5, 2.0]]])
    array([1, 0])
    """

    n_clusters: param.PositiveInt = 30
    label_weight: param.PositiveFloat = 10.0
    n_rounds: param.PositiveInt = 20
    n_score_rounds: param.PositiveInt = 200
    random_state: param.Seed = None

    _stored: ClassVar = [
        "components_",
        "memberships_",
        "threshold_",
        "objective_path_",
        "_low_",
        "_range_",
    ]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        groups = [bags.mean(bags.X)]
        classes = [(y < 0).astype(int)]
        if sources := check_sources(self.sources, bags):
            groups += _positive_images(sources)
            classes += [np.full(len(group), 2 + k) for k, group in enumerate(groups[1:])]
        images = np.concatenate(groups)
        self._low_, self._range_ = images.min(axis=0), np.ptp(images, axis=0)
        self._range_[self._range_ == 0] = np.inf
        X, Y = self._scale(images), np.eye(len(groups) + 1)[np.concatenate(classes)]

        rng, n_clusters = check_random_state(self.random_state), min(self.n_clusters, X.shape[1])
        F, S = rng.uniform(size=(X.shape[1], n_clusters)), rng.uniform(size=(n_clusters, len(Y.T)))
        a, G = self.label_weight, Y + 0.01  # a membership that starts at zero would stay there
        label_term, ridge = a * Y, a * np.eye(len(Y.T))
        XG, GG = X.T @ G, G.T @ G
        constant = np.vdot(X, X) + a * len(X)
        self.objective_path_ = np.empty(self.n_rounds)
        for index in range(self.n_rounds):
            _update_patterns(F, S, XG, GG)
            patterns = F @ S
            numerator, gram = X @ patterns + label_term, patterns.T @ patterns + ridge
            _update_memberships(G, numerator, gram, 1)
            XG, GG = X.T @ G, G.T @ G
            self.objective_path_[index] = constant - 2 * np.vdot(G, numerator) + np.vdot(GG, gram)
        self.components_, self.memberships_ = patterns.T.copy(), G[: len(bags)].copy()
        self.threshold_ = 0.0
        self.threshold_ = balanced_cut(self._score_bags(bags), y, weights)

    def _scale(self, images: Array) -> Array:
        scaled = np.maximum((images - self._low_) / self._range_, 0)
        return scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + _TINY)

    def _score_bags(self, bags: Bags) -> Array:
        numerator = self._scale(bags.mean(bags.X)) @ self.components_.T
        gram = self.components_ @ self.components_.T
        G = np.full(numerator.shape, 1 / len(gram))
        _update_memberships(G, numerator, gram, self.n_score_rounds)
        return G[:, 0] - G[:, 1] - self.threshold_


@compiled()
def _update_patterns(F: Array, S: Array, XG: Array, GG: Array) -> None:
    for _ in range(_INNER_UPDATES):
        _multiply_by_ratio(F, XG @ S.T, F @ (S @ GG @ S.T))
        _multiply_by_ratio(S, F.T @ XG, F.T @ F @ S @ GG)


@compiled()
def _update_memberships(G: Array, numerator: Array, gram: Array, n_updates: int) -> None:
    for _ in range(n_updates):
        _multiply_by_ratio(G, numerator, G @ gram)


@compiled(error_model="numpy")
def _multiply_by_ratio(factor: Array, numerator: Array, denominator: Array) -> None:
    """Take one multiplicative update, which keeps ``factor`` non-negative."""
    entries, above, below = factor.reshape(-1), numerator.reshape(-1), denominator.reshape(-1)
    for index in range(len(entries)):
        entries[index] *= above[index] / (below[index] + _TINY)


@once_per_sources
def _positive_images(sources: PreparedSources) -> list[Array]:
    return [source.bags.mean(source.bags.X)[source.y > 0] for source in sources.by_name.values()]
