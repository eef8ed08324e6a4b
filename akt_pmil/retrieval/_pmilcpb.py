"""Progressive MIL-CPB, and the ranking of tagged images from which it starts."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from itertools import chain, repeat
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _base as base
from akt_pmil import _parameters as param
from akt_pmil._sklearn import check_parameters
from akt_pmil._tags import tag_key
from akt_pmil.bags import Array, check_instances
from akt_pmil.kernels import KernelChoice
from akt_pmil.retrieval._milcpb import MILCPB


@param.estimator_class
class PMILCPB(ClassifierMixin, BaseEstimator):
    """PMIL-CPB: learn a query from noisy tags, choosing ever more trustworthy bags.

    This is Algorithm 2 of the paper. The first positive bags are consecutive runs of the
    best-ranked tagged images, and the negative bags are random untagged ones. Each stage fits
    :class:`MILCPB` and adds bags of the remaining tagged images that it scores highest. If the
    tagged images run out, the last bag is smaller and the stages end early.

    Parameters
    ----------
    n_init : int, default=5
        The bags of each class at the first stage.
    n_bags : int, default=20
        The bags of each class at the last stage.
    bag_size : int, default=15
        The images in a bag.
    n_inc : int or sequence of int, default=(2, 3, 2, 3, 2, 3, 5)
        The bags of each class added at each stage; the last entry repeats. With 25 bags, the
        default gives the paper's 5, 7, 10, 12, 15, 17, 20 and 25.
    select : callable, optional
        ``select(scores, X, n)`` gives the positions of the ``n`` images to add, in order. It gets
        the last stage's scores and the features of the tagged images that are in no bag yet. The
        default is the paper's rule, ``np.argsort(-scores)[:n]``.
    sigma : float in (0, 1], default=0.6
        The least fraction of relevant images in a positive bag.
    $kernel
    gamma : "mean" or float, default="mean"
        The RBF coefficient. "mean" is 1 over the mean squared distance within a stage's bags.
    $gamma_scale
    $cutting_plane_parameters
    random_state : int or RandomState, optional
        Seeds the choice of negative images, and the order of tagged ones that have no ranking.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The rows of the positive bags, in the order in which they were added.
    instance_labels_ : ndarray of shape (n_selected,)
        Their soft labels at the last stage. The paper calls those above 0.5 positive.
    negatives_ : ndarray of shape (n_negatives,)
        The rows of the negative bags.
    stages_ : list of MILCPB
        The classifier of each stage.
    stage_n_bags_ : list of int
        The number of positive bags at each stage.
    n_iter_ : int
        The greatest number of iterations that a stage took.

    References
    ----------
    Li, Duan, Xu and Tsang (2011). Text-based image retrieval using progressive multi-instance
    learning. ICCV.

    Examples
    --------
    >>> import numpy as np
    >>> from akt_pmil import PMILCPB
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> model = PMILCPB(n_init=2, n_bags=4, bag_size=5, random_state=0).fit(X, X[:, 0] > 0.8)
    >>> len(model.selected_), model.predict([[0.1], [0.9]]).tolist()
    (20, [False, True])
    """

    n_init: param.PositiveInt = field(default=5, kw_only=False)
    n_bags: param.PositiveInt = field(default=20, kw_only=False)
    bag_size: param.PositiveInt = field(default=15, kw_only=False)
    n_inc: Annotated[int | Sequence[int], param.COUNT, "array-like"] = (2, 3, 2, 3, 2, 3, 5)
    select: Annotated[Callable[[Array, Array, int], Any] | None, callable, None] = None
    sigma: param.Fraction = 0.6
    C: param.PositiveFloat = 1.0
    kernel: KernelChoice = "rbf"
    gamma: param.Gamma = "mean"
    gamma_scale: param.PositiveFloat = 1.0
    tol: param.NonNegativeFloat = 0.01
    max_iter: param.PositiveInt = 100
    n_restarts: param.NonNegativeInt = 0
    solver: param.FastOrCVXPY = "fast"
    random_state: param.Seed = None

    _stored: ClassVar = [
        "stages_",
        "stage_n_bags_",
        "selected_",
        "instance_labels_",
        "negatives_",
        "n_iter_",
    ]

    def fit(self, X: Any, tagged: Any, rank_score: Any = None) -> Self:
        """Learn from tagged and untagged images, and return the estimator.

        $takes_images
        tagged : array-like of shape (n_images,)
            Whether each image carries the query's tag: two values, of which the greater is yes.
        rank_score : array-like of shape (n_images,), optional
            The initial ranking, such as :func:`tag_rank_score`; higher ranks first, and ties
            keep their order. Only the tagged rows are read. By default the order is random.
        """
        check_parameters(self)
        table, X = X, check_instances(X)
        base.check_tag_words(labels := base.check_labels(tagged, len(X), "image"))
        classes, problems = base.binary_problems(labels, "image")
        if len(problems) > 1:
            raise ValueError("tagged must hold two values: PMILCPB learns one query at a time")
        rng = check_random_state(self.random_state)
        # Step 1 of Algorithm 2: each stage takes its bags from the front of these two queues.
        untagged = rng.permutation(np.flatnonzero(problems[0] < 0))
        queue = _initial_order(problems[0] > 0, rank_score, rng)

        stages: list[MILCPB] = []
        stage_n_bags, n_taken = [], 0
        for n_bags in self._schedule():
            rest, n_new = queue[n_taken:], min(n_bags * self.bag_size, len(queue)) - n_taken
            if stages:
                # Step 2: the last classifier ranks the tagged images that are in no bag yet.
                chosen = self._select(stages[-1].score_instances(X[rest]), X[rest], n_new)
                queue[n_taken:] = np.concatenate([rest[chosen], np.delete(rest, chosen)])
            # Step 3: add bags of the best of them, and of random untagged images; then refit.
            n_taken += n_new
            bags, y = consecutive_bags(X[queue[:n_taken]], X[untagged[:n_taken]], self.bag_size)
            stage = self._new_stage()
            stage._only_ranks = True  # Do not warn about the classes that it gives its bags.
            stages.append(stage.fit(bags, y))
            stage_n_bags.append(int(y.sum()))
            if n_taken == len(queue):
                break
        self.classes_, self.n_features_in_ = classes, X.shape[1]
        base.record_feature_names(self, [table])
        self.__dict__.update(base.most_iterations(stages))
        self.stages_, self.stage_n_bags_ = stages, stage_n_bags
        self.selected_, self.negatives_ = queue[:n_taken].copy(), untagged[:n_taken].copy()
        self.instance_labels_ = stages[-1].instance_labels_[:n_taken]
        return self

    def decision_function(self, X: Any) -> Array:
        """Subtract the last stage's ``threshold_``, usually 0, from :meth:`score_instances`.

        $takes_images

        Returns
        -------
        ndarray of shape (n_images,)
            Greater scores are more relevant, and those above zero predict the tag.
        """
        return self.score_instances(X) - self.stages_[-1].threshold_

    def score_instances(self, X: Any) -> Array:
        """Score each image by Eq. 6, with the last stage's classifier.

        $takes_images
        """
        check_is_fitted(self)
        base.check_feature_names(self, [X])
        return self.stages_[-1].score_instances(check_instances(X))

    def predict(self, X: Any) -> Array:
        """Say whether each image is relevant, in values of the kind that ``tagged`` held.

        $takes_images
        """
        relevant = self.decision_function(X) > 0
        return self.classes_[relevant.astype(int)]

    def _new_stage(self) -> MILCPB:
        """Make an unfitted MIL-CPB with the parameters that the two estimators share."""
        shared = vars(self).keys() & MILCPB().get_params()
        return MILCPB(**{name: getattr(self, name) for name in shared})

    def _select(self, scores: Array, X: Array, n: int) -> Array:
        """Give the positions of the next ``n`` images among those that remain."""
        if self.select is None:
            return np.argsort(-scores, stable=True)[:n]
        try:
            inspect.signature(self.select).bind(scores, X, n)
        except TypeError:
            raise ValueError("select must take three arguments: (scores, X, n)") from None
        chosen = np.asarray(self.select(scores, X, n))
        are_positions = chosen.dtype.kind in "iu" and np.isin(chosen, np.arange(len(X))).all()
        if not (are_positions and chosen.shape == (n,) and len(set(chosen)) == n):
            raise ValueError(
                f"select must return {n} different whole numbers from 0 to {len(X) - 1}, not "
                f"{np.array2string(chosen, threshold=6)} of shape {chosen.shape}"
            )
        return chosen

    def _schedule(self) -> Iterator[int]:
        """Yield each stage's number of bags."""
        steps = np.atleast_1d(self.n_inc)
        if steps.ndim > 1 or not len(steps) or steps.dtype.kind not in "iu" or steps.min() < 1:
            raise ValueError(f"n_inc must be one or more positive integers, not {self.n_inc!r}")
        n_bags, increments = self.n_init, chain(steps.tolist(), repeat(int(steps[-1])))
        while n_bags < self.n_bags:
            yield n_bags
            n_bags += next(increments)
        yield self.n_bags

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


def consecutive_bags(positives: Array, negatives: Array, size: int) -> tuple[list[Array], Array]:
    """Cut both sets of rows into runs of ``size``, and label the bags 1 and 0."""
    runs = [np.split(rows, np.arange(size, len(rows), size)) for rows in (positives, negatives)]
    return [*runs[0], *runs[1]], np.repeat([1, 0], [len(runs[0]), len(runs[1])])


def _initial_order(tagged: Array, rank_score: Any, rng: np.random.RandomState) -> Array:
    """List the tagged rows, best first."""
    rows = np.flatnonzero(tagged)
    if rank_score is None:
        return rng.permutation(rows)
    scores = np.asarray(rank_score, dtype=float)
    if scores.shape != tagged.shape:
        raise ValueError(f"rank_score has shape {scores.shape}, but there are {len(tagged)} images")
    if len(missing := rows[np.isnan(scores[rows])]):
        raise ValueError(f"the rank_score of tagged image {missing[0]} is NaN")
    return rows[np.argsort(-scores[rows], stable=True)]


def tag_rank_score(tags: Iterable[Iterable[str]], query: str) -> Array:
    """Score images by Eq. 7 of the PMIL-CPB paper: ``−position + 1 / n_tags``.

    An image ranks high if the query comes early among few tags. Case and spacing are ignored.

    Parameters
    ----------
    tags : iterable of iterable of str
        Each image's tags, in the order in which they were written.
    query : str
        The tag searched for.

    Returns
    -------
    ndarray of shape (n_images,)
        The scores, with ``−inf`` for images that lack the tag.

    Examples
    --------
    >>> from akt_pmil import tag_rank_score
    >>> tag_rank_score([["Sky"], ["sea", "sky"], ["car"]], "sky").tolist()
    [0.0, -1.5, -inf]
    """
    wanted, scores = tag_key(query), []
    for index, written in enumerate(tags):
        if isinstance(written, str):
            raise ValueError(f"the tags of image {index} are one string: pass a list of tags")
        keys = [tag_key(tag) for tag in written]
        if wanted in keys:
            position = keys.index(wanted) + 1
            scores.append(-position + 1 / len(keys))
        else:
            scores.append(-np.inf)
    return np.array(scores)
