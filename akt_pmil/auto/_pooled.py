"""Views of each feature's minimum, maximum and mean in a bag: ridge and extra trees."""

from dataclasses import dataclass

import numpy as np

from akt_pmil.auto._blocks import Matrix
from akt_pmil.auto._forest import Forest, fit_forest
from akt_pmil.auto._ridge import Affine, deviations, fit_ridge
from akt_pmil.auto._scaling import Columns, summarise
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array

def _table(kind, summary):
    low, high, mean, sd = summary
    return {"mean": lambda: mean, "rawmean": lambda: mean, "extremes": lambda: np.hstack([low, high]), "rawextremes": lambda: np.hstack([low, high]),
            "sqrtextremes": lambda: np.sqrt(np.abs(np.hstack([low, high]))),
            "all": lambda: np.hstack(summary), "three": lambda: np.hstack(summary[:3])}[kind]()


@dataclass(frozen=True, eq=False)
class PooledRidges:
    columns: Columns
    kinds: list[str]
    ridges: list[Affine]

    def score_bags(self, bags: list[Matrix]) -> Array:
        summary = summarise(bags, self.columns)
        return np.stack([f(_table(k, summary)) for f, k in zip(self.ridges, self.kinds, strict=True)], 1)


def fit_pooled_ridges(data: Training, kinds) -> FittedViews:
    fits = []
    for kind in kinds:
        table = _table(kind, data.summary)
        fits.append(fit_ridge(table, data, 1.0 if kind[:3] in ("raw", "sqr") else deviations(table)))
    ridges, held_out = zip(*fits, strict=True)
    return FittedViews(PooledRidges(data.table_columns, kinds, list(ridges)), [f"ridge {k}" for k in kinds], np.stack(held_out, 1))


@dataclass(frozen=True, eq=False)
class PooledTrees:
    columns: Columns
    kind: str
    forests: list[Forest]

    def score_bags(self, bags: list[Matrix]) -> Array:
        table = _table(self.kind, summarise(bags, self.columns)).astype(np.float32)
        return np.column_stack([forest(table) for forest in self.forests])[:, None]


def fit_pooled_trees(data: Training, kind, share_of_features, n_trees=128) -> FittedViews:
    table = _table(kind, data.summary).astype(np.float32)
    width = table.shape[1]
    n_tried = int(max(np.sqrt(width), min(share_of_features * width, 100)))
    fits = [fit_forest(table, y, data.groups, data, n_trees, 0.75, max_features=n_tried) for y in data.Y.T]
    forests, held_out = zip(*fits, strict=True)
    return FittedViews(PooledTrees(data.table_columns, kind, list(forests)), [f"trees {kind} {share_of_features}"], np.column_stack(held_out)[:, None])
