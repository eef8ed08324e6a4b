"""AutoMIL and AutoMILRegressor, and their scores with only some of the views."""

import warnings
from collections.abc import Collection, Iterator
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _base as base
from akt_pmil import _parameters as param
from akt_pmil._sklearn import check_parameters
from akt_pmil._system import few_threads
from akt_pmil.auto._blend import fit_blend, weigh
from akt_pmil.auto._blocks import Matrix
from akt_pmil.auto._training import Training
from akt_pmil.auto.views import DEFAULT_FAMILIES, FAMILIES, fit_views, heat_map_trees
from akt_pmil.bags import Array, check_bag_list, check_instances


@param.estimator_class
class _AutoEstimator(BaseEstimator):
    """The code that the classifier and the regressor share. Each defines ``_targets``.

    That method checks y, and returns ``Training.Y`` and the attributes that describe it.
    """

    views: Annotated[Collection[str] | str | None, str, list, tuple, None] = None
    random_state: param.Seed = 0

    _scales_features = True
    __metadata_request__fit: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any, groups: Any = None) -> Self:
        """Learn from dense or sparse bags, and their labels or targets.

        $takes_bags
        y : array-like of shape (n_bags,) or (n_bags, n_targets)
            Class labels, or 0/1 for several labels. For the regressor, the numbers to predict.
        groups : array-like of shape (n_bags,), optional
            The patient, scaffold or site of each bag. A group is held out as a whole, so that a
            view gains no weight by recognising it. If labels are correlated within groups, the
            bags of a large group count less in the views and their weights.
        """
        self._fit_views(bags, y, groups)
        return self

    def score_instances(self, X: Any) -> Array:
        """Score single instances, dense or sparse, for a ranking or a heat map.

        $takes_instances

        Returns
        -------
        ndarray of shape (n_instances,) or (n_instances, n_targets)
            Greater scores are stronger evidence for the class, or for a greater target. Their
            scale is arbitrary, and zero is no threshold.

        Warns
        -----
        UserWarning
            If no view that scores instances could tell held-out bags apart.
        """
        check_is_fitted(self)
        base.check_feature_names(self, [X])
        if sparse.issparse(X) or getattr(X, "dtype", None) == np.float32:
            (X,) = check_bag_list([X], self.n_features_in_)
        else:
            X = check_instances(X, self.n_features_in_)
        return _squeeze(self._blend_.score_instances(X))

    def _fit_views(self, given: Any, y: Any, groups: Any) -> tuple[Training, list[Any]]:
        """Fit, and return every view with its family, even those without a weight."""
        check_parameters(self)
        named = [self.views] if isinstance(self.views, str) else self.views
        families = DEFAULT_FAMILIES if named is None else named
        if not families or any(family not in FAMILIES for family in families):
            raise ValueError(f"views must name some of {', '.join(FAMILIES)}, not {self.views!r}")
        given = base.as_sequence(given)
        bags = check_bag_list(given)
        Y, state = self._targets(bags, y)  # type: ignore[attr-defined]
        codes = np.arange(len(bags)) if groups is None else base.check_groups(groups, len(bags))
        if codes.max() == 0:
            raise ValueError("the views are judged on held-out groups, so two or more are needed")
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        data = Training(bags, Y, codes, isinstance(self, RegressorMixin), seed)
        with few_threads(len(bags), 1):  # the products are many and small, even for big bags
            views = list(fit_views(data, families))
            trees = heat_map_trees(data, dict(views))
            self._blend_, self.view_weights_ = fit_blend(data, [view for _, view in views], trees)
        self.__dict__.update(state, n_features_in_=bags[0].shape[1])
        base.record_feature_names(self, given)
        if not (data.is_regression or np.ptp(data.summary, axis=0).any() or np.ptp(data.sizes)):
            warnings.warn(
                "AutoMIL gives every training bag the same class: their features do not differ",
                stacklevel=3,
            )
        return data, views

    def _scores(self, bags: Any) -> Array:
        check_is_fitted(self)
        bags = base.as_sequence(bags)
        base.check_feature_names(self, bags)
        checked = check_bag_list(bags, self.n_features_in_)
        with few_threads(len(checked), 1):
            return self._blend_.score_bags(checked)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags


@param.estimator_class
class AutoMIL(_AutoEstimator, base.BagClassifier):
    r"""A bag classifier that needs no tuning and no scaling: cheap views, weighted by their fit.

    Each view :math:`f_v` makes a different assumption about what makes a bag positive, and scores
    every training bag from a fit without that bag's group. Those held-out scores set the
    weights :math:`w_v \ge 0` and the calibration in

    .. math:: \log \frac{P(y = 1)}{P(y = 0)} = a \sum_v w_v f_v(B) + b.

    ``decision_function`` gives these log-odds, of ``classes_[1]`` or of each against the rest.
    The time is linear in the instances, and the bags are read in blocks, never copied whole.
    Data with over 90% zeros is kept sparse, and only its 50,000 commonest features are used.

    Parameters
    ----------
    views : str or list of str, optional
        The families of views to fit. The default is "distances" between whole bags, "pooled"
        features, "rarity" for a bag's size and unusual instances, "landmarks", and "witness" for
        a bag's best instances. "instance_trees" scores bags only if it is named.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the trees and the landmarks.
    $positive

    Attributes
    ----------
    view_weights_ : dict of str to float
        Each view's weight, from the greatest down. They sum to 1. With several classes or
        labels, each has weights of its own, and this is their mean.
    classes_ : ndarray of shape (n_classes,)
        The labels.

    Examples
    --------
    >>> from akt_pmil.datasets import make_bags
    >>> train, test = make_bags(60, random_state=0), make_bags(60, random_state=1)
    >>> model = AutoMIL().fit(train.bags, train.labels)
    >>> model.score(test.bags, test.labels) > 0.9
    True
    >>> model.predict_proba(test.bags[:2]).round().tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """

    positive: Any = None

    _stored: ClassVar = ["view_weights_", "_blend_"]
    __metadata_request__predict_proba: ClassVar = {"bags": UNUSED}

    def _targets(self, bags: list[Matrix], y: Any) -> tuple[Array, dict[str, Any]]:
        labels = base.check_labels(y, len(bags))
        classes, signs, positive = base.pose_problems(bags, labels, self.positive)
        state = {"classes_": classes, "positive_class_": positive, "multilabel_": labels.ndim == 2}
        return (signs.T > 0).astype(float), state

    def decision_function(self, bags: Any) -> Array:
        return _squeeze(self._scores(bags)) * base.positive_sign(self)

    def predict_proba(self, bags: Any) -> Array:
        """Give probabilities, calibrated on the held-out scores of the training bags.

        There is a column for each of ``classes_``. Rows sum to 1, unless a bag has several labels.

        $takes_bags
        """
        return base.class_probabilities(self.decision_function(bags), self.multilabel_)


@param.estimator_class
class AutoMILRegressor(RegressorMixin, _AutoEstimator):
    """Predict a number for each bag, from the views of :class:`AutoMIL`.

    The views' held-out predictions are combined by non-negative ridge regression, so the target
    may follow a bag's mean, a fraction of its instances, its most extreme one, or a sum of those.

    Parameters
    ----------
    views, random_state : optional
        As in :class:`AutoMIL`.

    Attributes
    ----------
    view_weights_ : dict of str to float
        Each view's weight, from the greatest down. They sum to 1.

    Examples
    --------
    >>> import numpy as np
    >>> bags = np.random.default_rng(0).normal(size=(120, 10, 3))
    >>> y = (bags @ [1, -1, 0.5]).max(axis=1)
    >>> AutoMILRegressor().fit(bags[:60], y[:60]).score(bags[60:], y[60:]) > 0.95
    True
    """

    _stored: ClassVar = ["view_weights_", "_blend_", "_mean_", "_scale_"]
    __metadata_request__predict: ClassVar = {"bags": UNUSED}

    def _targets(self, bags: list[Matrix], y: Any) -> tuple[Array, dict[str, Any]]:
        if y is None:
            raise ValueError("fit needs the bags' targets, but y is None")
        try:
            Y = np.asarray(y, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must hold numbers ({error}); for classes, use AutoMIL") from None
        if Y.ndim not in (1, 2) or len(Y) != len(bags) or Y.size == 0:
            raise ValueError(f"there are {len(bags)} bags, but y has shape {Y.shape}")
        if len(bags) == 1:
            raise ValueError("a regression needs two or more bags")
        if len(wrong := np.argwhere(~(np.abs(Y) < 1e100))):
            raise ValueError(f"the target of bag {wrong[0, 0]} is NaN, infinite or beyond 1e100")
        Y = Y.reshape(len(bags), -1)
        mean, scale = Y.mean(axis=0), Y.std(axis=0)
        return (Y - mean) / np.where(scale > 0, scale, 1), {"_mean_": mean, "_scale_": scale}

    def predict(self, bags: Any) -> Array:
        """Predict each bag's target, or a row of them if there are several.

        $takes_bags
        """
        return _squeeze(self._scores(bags) * self._scale_ + self._mean_)


def fit_and_ablate(
    model: AutoMIL | AutoMILRegressor, bags: Any, y: Any, test_bags: Any, groups: Any = None
) -> Iterator[tuple[str, Array]]:
    """Fit the model to one target, and yield the name and the test scores of each variant.

    A variant is "only" a family, "without" a family, or "without the view" of some name, in both
    of its directions. Its weights and calibration are fitted afresh. A regressor's scores are
    in standard units.
    """
    data, views = model._fit_views(bags, y, groups)
    target, test_bags = data.Y[:, 0], check_bag_list(test_bags)
    held_out = np.hstack([view.held_out[:, :, 0] for _, view in views])
    test = np.hstack([view.model.score_bags(test_bags)[:, :, 0] for _, view in views])
    families, names = np.transpose(
        [(family, name.removesuffix(", reversed")) for family, view in views for name in view.names]
    )
    variants = (
        {f"only {family}": families == family for family in families}
        | {f"without {family}": families != family for family in families}
        | {f"without the view {name}": names != name for name in names}
    )
    for variant, kept in variants.items():
        if not kept.any():  # the model has one family only
            continue
        _, coef, intercept = weigh(
            held_out[:, kept], target, data.bag_weights, data.folds(target), data.is_regression
        )
        yield variant, test[:, kept] @ coef + intercept


def _squeeze(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores
