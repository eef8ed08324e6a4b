"""Views that pool something over a bag's instances: features, rarity, or the scores of trees."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import row_norms

from akt_pmil.auto._blocks import BagList, Matrix, dense, largest_size, map_all, subsample
from akt_pmil.auto._scaling import Columns, Scaling, summarise
from akt_pmil.auto._training import FittedViews, Training
from akt_pmil.auto.views._forest import Forest, fit_forest
from akt_pmil.auto.views._ridge import Affine, deviations, fit_ridge
from akt_pmil.bags import Array, Bags

_TREE_NAMES = [f"instance trees, {pooling}" for pooling in ("mean", "maximum", "minimum")]
# The instance trees' ForestSize, and the most instances and values that they see; set by hand.
# The heat map's are smaller, since every fit pays for them.
_AS_VIEWS = (64, 0.6, 2000, 2), 12_000, 4_000_000
_FOR_HEAT_MAP = (32, 0.6, 1000, 5), 8000, 1_000_000


@dataclass(frozen=True, eq=False)
class PooledViews:
    """A ridge on each feature's mean in a bag, and extra trees on its extremes and mean."""

    columns: Columns
    models: list[Affine | Forest]
    statistics: list[slice]  # which of the four of ``summarise`` each model reads

    def score_bags(self, bags: BagList) -> Array:
        scores = []
        for summary in summarise(bags, self.columns):
            tables = [summary[:, own].reshape(len(summary), -1) for own in self.statistics]
            scores.append([model(table) for model, table in zip(self.models, tables, strict=True)])
        return np.concatenate(scores, axis=1).swapaxes(0, 1)


def fit_pooled(data: Training) -> FittedViews:
    statistics = [slice(2, 3), slice(3)]
    means, table = (data.summary[:, own].reshape(len(data.Y), -1) for own in statistics)
    ridge, by_ridge = fit_ridge(means, data, deviations(means))
    forest, by_forest = fit_forest(table, data, np.sqrt(table.shape[1]))
    model = PooledViews(data.table_columns, [ridge, forest], statistics)
    held_out = np.stack([by_ridge, by_forest], axis=1)
    return FittedViews(model, ["ridge on means", "pooled trees"], held_out)


@dataclass(frozen=True, eq=False)
class Rarity:
    """Says how unusual an instance is, without using any label.

    For dense features that is its squared distance from the mean. For sparse ones it is the sum,
    over its words, of their inverse document frequency, with a group of bags as the document.
    """

    scaling: Scaling
    counts: Array | None  # the groups in which each of the scaling's sparse features occurs
    n_groups: int

    def __call__(self, X: Matrix) -> Array:
        if self.counts is None:
            return np.log1p(row_norms(self.scaling(X), squared=True), dtype=float)
        # Each word adds log((n_groups + 1) / (count + 1)), where an unknown word has the count 0.
        n_words, is_known = (X != 0).sum(axis=1), self.scaling.columns(X) != 0
        return np.log1p(n_words * np.log1p(self.n_groups) - is_known @ np.log1p(self.counts))


@dataclass(frozen=True, eq=False)
class RarityView:
    """A ridge on how large a bag is, and on how unusual its instances are."""

    rarity: Rarity
    ridge: Affine

    def score_bags(self, bags: BagList) -> Array:
        return self.ridge(_rarity_table(map_all(self.rarity, bags)))[:, None]

    def score_instances(self, X: Matrix) -> Array:
        return np.tile(self.rarity(X)[:, None, None], len(self.ridge.intercept))


def fit_rarity(data: Training) -> FittedViews:
    scaling = data.scaling("standard")
    counts = data.group_counts[scaling.columns.indices] if data.is_sparse else None
    # A new bag's words are counted in other groups only, so a training bag's must be too.
    in_others = None if counts is None else (counts - 1).clip(0)
    rarities = map_all(Rarity(scaling, in_others, data.n_groups), data.bags)
    table = _rarity_table(rarities)
    ridge, held_out = fit_ridge(table, data, deviations(table))
    instances = Bags(np.tile(rarities.X[:, None, None], data.Y.shape[1]), rarities.offsets)
    model = RarityView(Rarity(scaling, counts, data.n_groups), ridge)
    return FittedViews(model, ["size and rarity"], held_out[:, None], instances)


def _rarity_table(rarities: Bags) -> Array:
    X = rarities.X
    return np.column_stack([np.log(rarities.sizes), rarities.max(X), rarities.mean(X)])


@dataclass(frozen=True, eq=False)
class InstanceTrees:
    """Extra trees on instances that take their bag's label, pooled in three ways."""

    columns: Columns
    bag_size: int  # to which larger bags are subsampled
    forest: Forest

    def score_bags(self, bags: BagList) -> Array:
        return _pool(map_all(self._predict, subsample(bags, self.bag_size)))

    def score_instances(self, X: Matrix) -> Array:
        return np.repeat(self._predict(X)[:, None], len(_TREE_NAMES), axis=1)

    def _predict(self, X: Matrix) -> Array:
        return self.forest(dense(self.columns(X)))


def fit_instance_trees(data: Training, for_heat_map: bool) -> FittedViews:
    size, n_instances, n_values = _FOR_HEAT_MAP if for_heat_map else _AS_VIEWS
    columns = data.table_columns
    width = len(columns.indices)
    bag_size = largest_size(data.sizes, min(n_instances, n_values // width))
    bags = map_all(lambda X: dense(columns(X)), subsample(data.bags, bag_size))
    forest, held_out = fit_forest(bags.X, data, np.sqrt(width), size, bags.sizes)
    model = InstanceTrees(columns, bag_size, forest)
    instances = Bags(np.repeat(held_out[:, None], len(_TREE_NAMES), axis=1), bags.offsets)
    return FittedViews(model, _TREE_NAMES, _pool(Bags(held_out, bags.offsets)), instances)


def _pool(scores: Bags) -> Array:
    return np.stack([scores.mean(scores.X), scores.max(scores.X), -scores.max(-scores.X)], axis=1)
