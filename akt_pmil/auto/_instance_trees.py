"""Views of extra trees on instances that carry their bag's label, pooled by mean and maximum."""

from dataclasses import dataclass

import numpy as np

from akt_pmil.auto._blocks import Matrix, dense, largest_size, map_bags, pack, thin
from akt_pmil.auto._forest import Forest, fit_forest
from akt_pmil.auto._scaling import Columns
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.bags import Array, Bags


@dataclass(frozen=True, eq=False)
class InstanceTrees:
    columns: Columns
    bag_size: int
    forests: list[Forest]

    def score_bags(self, bags: list[Matrix]) -> Array:
        return np.concatenate([_pool(part) for part in map_bags(self._predict, thin(bags, self.bag_size))])

    def score_instances(self, X: Matrix) -> Array:
        return np.repeat(self._predict(X)[:, None], 3, axis=1)

    def _predict(self, X: Matrix) -> Array:
        table = dense(self.columns(X)).astype(np.float32)
        return np.column_stack([forest(table) for forest in self.forests])


def _pool(scores: Bags) -> Array:
    soft = np.log(scores.mean(np.exp(8 * scores.X))) / 8
    return np.stack([scores.mean(scores.X), scores.max(scores.X), soft], 1)


def fit_instance_trees(data: Training, leaf=2, n_trees=64) -> FittedViews:
    bag_size = largest_size(data.sizes, 4000 if data.is_large else 12_000)
    bags = pack(thin(data.bags, bag_size))
    table = dense(data.table_columns(bags.X).astype(np.float32))
    n_tried = int(np.ceil(np.sqrt(table.shape[1])))
    fits = [
        fit_forest(table, bags.spread(y), bags.spread(data.groups), data, n_trees, 0.6, bags.spread(bags.sizes**-0.5), max_features=n_tried, min_samples_leaf=leaf)
        for y in data.Y.T
    ]
    forests, held_out = zip(*fits, strict=True)
    model = InstanceTrees(data.table_columns, bag_size, list(forests))
    return FittedViews(model, [f"itrees{leaf} {k}" for k in ("mean", "max", "soft")], _pool(Bags(np.column_stack(held_out), bags.offsets)))
