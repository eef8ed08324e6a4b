"""The fitted views that earned a weight, as one model of bags and of instances."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from akt_pmil.auto._blocks import Matrix, map_rows
from akt_pmil.auto._distances import DistanceViews
from akt_pmil.auto._instance_trees import InstanceTrees
from akt_pmil.auto._landmarks import LandmarkViews
from akt_pmil.auto._pooled import PooledViews
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto._weights import evidence_weights, weigh
from akt_pmil.auto._witness import WitnessViews
from akt_pmil.bags import Array

Model = DistanceViews | PooledViews | InstanceTrees | LandmarkViews | WitnessViews
Term = tuple[Model, Array]  # a model, and a coefficient for each of its views and targets


@dataclass(frozen=True, eq=False)
class Blend:
    n_features: int
    intercept: Array
    bag_terms: list[Term]
    instance_terms: list[Term]

    _stored: ClassVar = {
        "n_features": int,
        "intercept": "n_targets",
        "bag_terms": [(Model, "n_views n_targets")],
        "instance_terms": [(InstanceTrees | WitnessViews, "n_views n_targets")],
    }

    def score_bags(self, bags: list[Matrix]) -> Array:
        terms = [_weighted(model.score_bags(bags), coef) for model, coef in self.bag_terms]
        return self.intercept + np.sum(terms, axis=0)

    def score_instances(self, X: Matrix) -> Array:
        if not self.instance_terms:  # none of the chosen families scores instances
            return self.score_bags([X[row : row + 1] for row in range(X.shape[0])])
        terms = [
            _weighted(map_rows(model.score_instances, X), coef)  # type: ignore[union-attr]
            for model, coef in self.instance_terms
        ]
        return np.sum(terms, axis=0)

    def _is_consistent(self) -> bool:
        """Score one instance, which fails unless the widths of all the parts fit together."""
        X = sparse.csr_array((1, self.n_features))
        try:
            shapes = self.score_bags([X]).shape, self.score_instances(X).shape
        except ValueError:
            return False
        return shapes == 2 * ((1, len(self.intercept)),)


def fit_blend(data: Training, views: list[FittedViews]) -> tuple[Blend, dict[str, float]]:
    """Return the blend, and each view's mean weight over the targets, from the greatest down."""
    weighings = [
        weigh(held_out, y, data.folds(y), data.is_regression)
        for held_out, y in zip(_held_out(views), data.Y.T, strict=True)
    ]
    weights, coef, intercept = (np.stack(field, axis=-1) for field in zip(*weighings, strict=True))
    blend = Blend(
        data.bags[0].shape[1], intercept, _terms(views, coef), _instance_terms(data, views)
    )
    names, means = [name for view in views for name in view.names], weights.mean(axis=1)
    return blend, {names[index]: float(means[index]) for index in np.argsort(-means, kind="stable")}


def _instance_terms(data: Training, views: list[FittedViews]) -> list[Term]:
    """Weigh the views that score instances, each in units of its deviation among them."""
    views = [view for view in views if hasattr(view.model, "score_instances")]
    if not views:
        return []
    pairs = zip(_held_out(views), data.Y.T, strict=True)
    weights = np.column_stack([evidence_weights(held_out, y) for held_out, y in pairs])
    scores = np.hstack([map_rows(view.model.score_instances, data.sample) for view in views])
    return _terms(views, (weights - 0.02).clip(0) / (scores.std(axis=0) + 1e-3))


def _held_out(views: list[FittedViews]) -> Array:
    """Return a table of bags by views for each target."""
    return np.ascontiguousarray(np.hstack([view.held_out for view in views]).transpose(2, 0, 1))


def _terms(views: list[FittedViews], coef: Array) -> list[Term]:
    parts = np.split(coef, np.cumsum([len(view.names) for view in views])[:-1])
    return [
        (view.model, part.copy()) for view, part in zip(views, parts, strict=True) if part.any()
    ]


def _weighted(scores: Array, coef: Array) -> Array:
    return np.einsum("ivt,vt->it", scores, coef)
