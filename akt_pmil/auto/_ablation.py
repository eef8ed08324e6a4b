"""Scoring every subset of the families from one fit, for the book and the design search."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from akt_pmil.auto._estimators import AutoMIL, AutoMILRegressor
from akt_pmil.auto._views import FAMILIES
from akt_pmil.auto._weights import weigh
from akt_pmil.bags import Array, check_bag_list

#: The families that each variant keeps.
ABLATIONS = {f"only {family}": [family] for family in FAMILIES} | {
    f"without {family}": [other for other in FAMILIES if other != family] for family in FAMILIES
}


@dataclass(frozen=True, eq=False)
class ViewScores:
    """Every view's held-out and test scores for one target, each view in a column."""

    families: Array
    held_out: Array
    test: Array
    y: Array
    folds: Array
    is_regression: bool

    def blend(self, families: Collection[str] = FAMILIES) -> Array:
        """Score the test bags as a fit with ``views=families`` would."""
        keep = np.isin(self.families, list(families))
        _, coef, intercept = weigh(self.held_out[:, keep], self.y, self.folds, self.is_regression)
        return self.test[:, keep] @ coef + intercept


def fit_and_score_views(
    model: AutoMIL | AutoMILRegressor, bags: Any, y: Any, test_bags: Any, groups: Any = None
) -> ViewScores:
    """Fit the model, and score the test bags by all of its views, even those it drops."""
    data, views = model._fit_views(bags, y, groups)
    test_bags = check_bag_list(test_bags)
    return ViewScores(
        np.array([family for family, view in views for _ in view.names]),
        np.hstack([view.held_out[:, :, 0] for _, view in views]),
        np.hstack([view.model.score_bags(test_bags)[:, :, 0] for _, view in views]),
        data.Y[:, 0],
        data.folds(data.Y[:, 0]),
        data.is_regression,
    )
