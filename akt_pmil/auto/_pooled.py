"""Views of each feature's minimum, maximum, mean and deviation in a bag: ridge and extra trees."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from akt_pmil.auto._blocks import Matrix
from akt_pmil.auto._forest import Forest, fit_forest
from akt_pmil.auto._ridge import Affine, deviations, fit_ridge
from akt_pmil.auto._scaling import Columns, summarise
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array

_NAMES = ["ridge on means", "ridge on extremes", "pooled trees", "selective pooled trees"]


@dataclass(frozen=True, eq=False)
class PooledViews:
    columns: Columns
    models: list[Affine | Forest]  # of the tables, in their order

    _stored: ClassVar = {"columns": Columns, "models": [Affine | Forest]}

    def score_bags(self, bags: list[Matrix]) -> Array:
        scores = []
        for start in range(0, len(bags), 1024):
            tables = _tables(summarise(bags[start : start + 1024], self.columns))
            pairs = zip(self.models, tables, strict=True)
            scores.append(np.stack([model(table) for model, table in pairs], axis=1))
        return np.concatenate(scores)


def fit_pooled(data: Training) -> FittedViews:
    means, extremes, three, four = _tables(data.summary)
    # Trying more features at a split finds the few that matter; trying fewer averages the many.
    many = max(np.sqrt(four.shape[1]), min(0.3 * four.shape[1], 100))
    fits: list[tuple[Affine | Forest, Array]] = [
        fit_ridge(means, data, deviations(means)),
        fit_ridge(extremes, data, deviations(extremes, pooling=1)),
        fit_forest(three, data, np.sqrt(three.shape[1])),
        fit_forest(four, data, many),
    ]
    models, held_out = zip(*fits, strict=True)
    return FittedViews(PooledViews(data.table_columns, list(models)), _NAMES, np.stack(held_out, 1))


def _tables(summary: Array) -> list[Array]:
    """Return the means; the extremes; both; and both with the deviations."""
    flat, width = summary.reshape(len(summary), -1), summary.shape[2]
    return [summary[:, 2], flat[:, : 2 * width], flat[:, : 3 * width], flat]
