"""Logistic regression on each bag's mean: the simplest baseline, which ignores single instances."""

from typing import Annotated, Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import UNUSED

from akt_pmil import _parameters as param
from akt_pmil._base import GroupedBagClassifier, class_probabilities
from akt_pmil.bags import Array, Bags, check_bag_list
from akt_pmil.solvers import solve_logistic_path

# Customary values, not tuned.
_CS = np.logspace(-4, 2, 13)
_N_FOLDS = 5
_C_WITHOUT_FOLDS = 1.0


@param.estimator_class
class MeanLogistic(GroupedBagClassifier):
    """Logistic regression on the mean of each bag's instances.

    It standardises the means, so the features need no scaling, and minimises ::

        ½ ‖w‖² + C Σ_i log(1 + exp(−y_i (w' mean_i + b)))

    A bag's score is its log odds, and the mean of its instances' scores. With several classes,
    each is fitted against the rest.

    Parameters
    ----------
    C : "auto" or float, default="auto"
        The cost of each bag's loss. "auto" tries 13 values from 0.0001 to 100, and takes the one
        with the least log loss in five-fold cross-validation of the training bags. It takes 1 if a
        class has a single bag or group.
    $class_weight
    $positive

    Attributes
    ----------
    C_ : float
        The cost that was used.
    coef_ : ndarray of shape (n_features,)
        The weight of each feature, in the feature's own units.
    intercept_ : float
        The bias.

    $example_bags
    >>> MeanLogistic().fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    C: Annotated[float | str, param.AUTO, param.POSITIVE] = "auto"

    _stored: ClassVar = ["C_", "coef_", "intercept_"]
    _scales_features = True
    _only_ranks = True  # where the means say nothing, it is right to predict the larger class
    __metadata_request__predict_proba: ClassVar = {"bags": UNUSED}

    def predict_proba(self, bags: Any) -> Array:
        """Give each bag a row of class probabilities, which sums to 1 unless labels may overlap.

        $takes_bags
        """
        return class_probabilities(self.decision_function(bags), self.multilabel_)

    def _pack(self, bags: Any, n_features: int | None = None) -> Bags:
        """Replace each bag by one instance, its mean."""
        means = [_mean(bag) for bag in check_bag_list(bags, n_features)]
        return Bags.singletons(np.array(means))

    def _fit(self, bags: Bags, y: Array, weights: Array, groups: Array | None = None) -> None:
        scaler = StandardScaler()
        X, positive = scaler.fit_transform(bags.X), y > 0
        if isinstance(self.C, str):
            self.C_ = _best_C(X, positive, weights, np.arange(len(y)) if groups is None else groups)
        else:
            self.C_ = float(self.C)
        solution = solve_logistic_path(X, positive, weights, np.array([self.C_]))[0]
        self.coef_ = solution[:-1] / scaler.scale_
        self.intercept_ = float(solution[-1] - scaler.mean_ @ self.coef_)

    def _score_instances(self, X: Array) -> Array:
        return X @ self.coef_ + self.intercept_


def _mean(bag: Any) -> Array:
    total = bag.astype(float).sum(axis=0) if sparse.issparse(bag) else bag.sum(axis=0, dtype=float)
    return total / bag.shape[0]


def _best_C(X: Array, positive: Array, weights: Array, groups: Array) -> float:
    """Return the C with the least log loss on held-out groups."""
    if min(len(np.unique(groups[side])) for side in (positive, ~positive)) < 2:
        return _C_WITHOUT_FOLDS
    # Sort the groups by their share of positive bags and deal them out, which stratifies the folds.
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(np.bincount(codes, positive) / sizes, kind="stable")
    folds = (np.argsort(order) % _N_FOLDS)[codes]
    log_odds = np.empty((len(X), len(_CS)))
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        path = solve_logistic_path(X[train], positive[train], weights[train], _CS)
        log_odds[test] = X[test] @ path[:, :-1].T + path[:, -1]
    losses = -weights @ log_expit(np.where(positive[:, None], log_odds, -log_odds))
    return float(_CS[losses.argmin()])
