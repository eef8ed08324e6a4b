"""Training any method on the same tagged images, as the PMIL-CPB paper does."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from akt_pmil._runner import Cell
from akt_pmil.bags import Array, Bags
from akt_pmil.evaluation import BAG_SCORERS, own_copy, ranking_scores
from akt_pmil.methods import METHODS, names_of
from akt_pmil.protocols.shared import Variant, choose
from akt_pmil.retrieval import PMILCPB, consecutive_bags

#: The paper's values. It states no C, so that is from the authors' earlier paper.
BAG_SIZE, SIGMA, COST = 15, 0.6, 1.0
#: MIL-CPB without its constraint: it trusts every tag.
UNCONSTRAINED = "MIL-CPB (σ = 1)"
#: A user's estimator needs one of these methods, for `score_images` to call.
IMAGE_SCORERS = ("score_instances", *BAG_SCORERS)
_VARIANTS = {name: Variant(name) for name in names_of("classifier", "ranker")} | {
    UNCONSTRAINED: Variant("MIL-CPB", {"sigma": 1})
}


@dataclass(frozen=True, eq=False)
class Query:
    """What there is to learn one query from.

    ``ranked`` lists the rows of ``X`` that carry its tag, the most trusted first. ``random_state``
    draws the negatives from the other rows, and is the same for every method.
    """

    X: Array
    ranked: Array
    random_state: int

    @cached_property
    def negatives(self) -> Array:
        """The untagged rows, in the order in which PMILCPB draws them."""
        untagged = np.delete(np.arange(len(self.X)), self.ranked)
        return np.random.RandomState(self.random_state).permutation(untagged)

    @property
    def rank_score(self) -> Array:
        """The ranking as PMILCPB takes it: a score for each row, which is −inf without the tag."""
        scores = np.full(len(self.X), -np.inf)
        scores[self.ranked] = -np.arange(len(self.ranked))
        return scores


@dataclass(frozen=True, eq=False)
class QueryModel:
    """A fitted model, and the rows of the images that it took as positive, in order."""

    model: Any
    positives: Array


@cache
def parameters_of(method: str) -> frozenset[str]:
    """Name the parameters of a library's method that an experiment may set."""
    variant = choose(_VARIANTS, method, "method")
    return frozenset(inspect.signature(METHODS[variant.method].estimator).parameters) - {
        *variant.fixed
    }


def build(cell: Cell, random_state: int) -> Any:
    """Make a cell's estimator. The library's take those entries of the cell that they know."""
    if "estimator" in cell:
        own = cell["estimator"].value
        offered = {name: cell[name] for name in ("C", "sigma", "gamma_scale") if name in cell}
        model = own.build(**offered, random_state=random_state)
        return model.set_params(**ParameterGrid(own.grid or {})[cell.get("candidate", 0)])
    entries = {**cell, "random_state": random_state}
    params = {name: entries[name] for name in parameters_of(cell["method"]) & entries.keys()}
    variant = _VARIANTS[cell["method"]]
    model = METHODS[variant.method].estimator(**params, **variant.fixed)
    model._only_ranks = True  # Do not warn about its predicted classes, which are never used.
    return model


def chooses_its_images(model: Any) -> bool:
    """Say whether a model is fitted as PMILCPB is, on all images and their initial ranking."""
    return "rank_score" in _fit_arguments(model.__class__)


def needs_no_bags(model: Any) -> bool:
    """Say whether a model is fitted as TagRanker is, on a table of images and their tags."""
    return "tagged" in _fit_arguments(model.__class__) and not chooses_its_images(model)


@cache
def _fit_arguments(estimator: Any) -> Any:
    return inspect.signature(estimator.fit).parameters


def train(query: Query, cell: Cell) -> QueryModel:
    """Fit on ``n_bags`` bags of the first tagged images, and as many of random untagged ones."""
    X, model = query.X, build(cell, query.random_state)
    sizes = {"n_bags": cell["n_bags"], "bag_size": cell.get("bag_size", BAG_SIZE)}
    positives = query.ranked[: sizes["n_bags"] * sizes["bag_size"]]
    if chooses_its_images(model):
        model.set_params(**{name: sizes[name] for name in sizes.keys() & model.get_params()})
        model.fit(own_copy(model, X), np.isfinite(query.rank_score), rank_score=query.rank_score)
        return QueryModel(model, getattr(model, "selected_", positives))
    negatives = query.negatives[: len(positives)]
    if needs_no_bags(model):
        rows = np.concatenate([positives, negatives])
        model.fit(X[rows], np.arange(len(rows)) < len(positives))
    else:
        bag_size = 1 if cell["method"] == "Schroff" else sizes["bag_size"]  # It has no bags.
        model.fit(*consecutive_bags(X[positives], X[negatives], bag_size))
    return QueryModel(model, positives)


def train_each(query: Query, cells: Sequence[Cell]) -> list[QueryModel]:
    """Train every cell's method, with one fit for cells that would repeat it.

    Those ask for more bags than the tagged images fill, or for a stage of a longer PMIL-CPB.
    """
    fits: dict[frozenset[Any], dict[int, QueryModel]] = {}
    results = {}
    for index, cell in sorted(enumerate(cells), key=lambda item: -item[1]["n_bags"]):
        n_bags, bag_size = cell["n_bags"], cell.get("bag_size", BAG_SIZE)
        if "estimator" not in cell:  # A user's estimator may have another use for `n_bags`.
            n_bags = min(n_bags, math.ceil(len(query.ranked) / bag_size))
        setting = frozenset(item for item in cell.items() if item[0] != "n_bags")
        by_count = fits.setdefault(setting, {})
        if n_bags not in by_count:
            fit = by_count[n_bags] = train(query, cell)
            if type(fit.model) is PMILCPB:
                for count, stage in zip(fit.model.stage_n_bags_, fit.model.stages_, strict=True):
                    by_count[count] = QueryModel(stage, fit.positives[: count * bag_size])
        results[index] = by_count[n_bags]
    return [results[index] for index in range(len(cells))]


def score_images(model: Any, X: Array) -> Array:
    """Score each row. To a method that scores only bags, it is a bag of one."""
    images = X = own_copy(model, X)
    if hasattr(model, "score_instances"):
        return model.score_instances(X)
    if "tagged" not in _fit_arguments(model.__class__):
        is_ours = type(model).__module__.startswith("akt_pmil.baselines")
        images = Bags.singletons(X) if is_ours else list(X[:, None])
    return ranking_scores(model, images)
