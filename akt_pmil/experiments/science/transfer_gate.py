"""A fair test of AKT-MIL's gate: sources that mislead on a recognisable half of the bags.

A last feature marks half of the target's bags at random, and on a marked bag every source's score
is simulated noise. The gate sees the mark, so it could learn to ignore the sources there. The
positive control does that by hand: it has a fixed weight, and scores of zero on the marked bags.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from akt_pmil import AKTMIL, prepare_sources
from akt_pmil._runner import Experiment, Row, grid, run, seed
from akt_pmil.bags import Array, Bags
from akt_pmil.experiments.science.transfer import N_STUDY_REPEATS
from akt_pmil.metrics import auc
from akt_pmil.protocols import akt
from akt_pmil.protocols.shared import OwnMethod
from akt_pmil.transfer import PreparedSources

GATES: dict[str, dict[str, float]] = {
    "The gate": {},
    "The gate, γ = 0.25": {"gamma": 0.25},
    "λ = 0.5": {"target_weight": 0.5},
    "λ = 1": {"target_weight": 1.0},
    "Control": {"target_weight": 0.5, "source_model__noise": 0.0},
}
N_TRAIN = 50
_MARK = 2.0  # the last feature of a marked bag, in standard deviations; the others have −2


def scores(datasets: Sequence[str] | str, n_repeats: int = N_STUDY_REPEATS) -> pd.DataFrame:
    """Give the AUC, also in ``points``, and the mean λ of the marked and the other test bags."""
    rows = run(GATE, grid(**akt.tasks(datasets, n_repeats), method=list(GATES)))
    return rows.assign(points=100 * rows["auc"])


def _with_marks(bags: Bags, marked: Array) -> Bags:
    marks = bags.spread(np.where(marked, _MARK, -_MARK))
    return Bags(np.column_stack([bags.X, marks]), bags.offsets)


class _Corrupted(BaseEstimator):
    """A source's classifier, whose score of a marked bag is normal with deviation ``noise``."""

    def __init__(self, noise: float = 2.0) -> None:
        self.noise = noise

    def fit(self, bags: list[Array], y: Any) -> Self:
        self.model_ = clone(akt.SOURCE_CLASSIFIER).fit([bag[:, :-1] for bag in bags], y)
        self.seed_ = seed(sum(map(len, bags)), len(bags[0]), len(bags[-1]))  # differs by source
        return self

    def decision_function(self, bags: list[Array]) -> Array:
        scores = self.model_.decision_function([bag[:, :-1] for bag in bags])
        noise = np.random.default_rng([self.seed_, len(bags)]).normal(0, self.noise, len(bags))
        return np.where([bag[0, -1] > 0 for bag in bags], noise, scores)


@lru_cache(maxsize=1)
def _unmarked(sources: PreparedSources) -> PreparedSources:
    items = sources.by_name.items()
    return prepare_sources(
        {name: (_with_marks(it.bags, np.zeros(len(it.y), bool)), it.y) for name, it in items}
    )


@lru_cache(maxsize=1)
def _marked(task: akt.TargetTask, random_state: int) -> akt.TargetTask:
    rng = np.random.default_rng(random_state)
    train, test = (_with_marks(it, rng.random(len(it)) < 0.5) for it in (task.train, task.test))
    return replace(task, sources=_unmarked(task.sources), train=train, test=test)


def _score(data: akt.Categories, dataset: str, repeat: int, target: int, method: str) -> list[Row]:
    task = _marked(akt.target_task(data, repeat, target, N_TRAIN), seed("marks", repeat, target))
    estimator = AKTMIL(source_model=_Corrupted()).set_params(**GATES[method])
    model, _ = akt.fit_own(OwnMethod(estimator), task, seed("folds", dataset, repeat, target))
    test_scores, gates = model._score_bags(task.test), model._gate(task.test)
    marked = task.test.max(task.test.X[:, -1]) > 0
    numbers = {
        "auc": auc(task.y_test, test_scores),
        "gate_marked": gates[marked].mean(),
        "gate_unmarked": gates[~marked].mean(),
    }
    return [{"category": task.name} | {name: round(value, 5) for name, value in numbers.items()}]


GATE = Experiment("transfer_gate", _score, akt.load_categories, {"auc": 0.01}, batch_by=("repeat",))
