"""The fast solvers of MIL-CPB and AKT-MIL against the same problems stated in CVXPY.

Both contenders have the default number of threads, and the times are on the clock.
"""

from typing import Any

import numpy as np
from sklearn.base import clone

from akt_pmil import AKTMIL, MILCPB, BagScaler, prepare_sources
from akt_pmil.bags import Array
from akt_pmil.datasets import load_corel2000
from akt_pmil.metrics import auc
from benchmarks.measure import Row, timed
from benchmarks.nuswide import load_scaled

Task = tuple[list[Array], Array, Any, Array]  # training bags and labels, then test ones
N_BAGS, BAG_SIZE, N_TASKS = 10, 15, 5


def tagged_tasks(concepts: Any, n_bags: int) -> list[Task]:
    """Make ``n_bags`` bags of 15 NUS-WIDE images with each concept's tag, and as many without."""
    data, X, X_test = load_scaled()
    rng, tasks = np.random.default_rng(0), []
    for concept in concepts:
        untagged = rng.permutation(np.flatnonzero(~data.tagged[:, concept]))
        rows = np.concatenate([x[: n_bags * BAG_SIZE] for x in (data.ranked[concept], untagged)])
        bags, y = list(X[rows.reshape(-1, BAG_SIZE)]), np.repeat([1, 0], n_bags)
        tasks.append((bags, y, X_test[:, None], data.truth_test[:, concept]))
    return tasks


def milcpb() -> list[Row]:
    """Fit 10 + 10 bags, for concepts spread over the alphabet."""
    return against_cvxpy("MIL-CPB", MILCPB(), tagged_tasks(range(0, 81, 20), N_BAGS))


def aktmil() -> list[Row]:
    """Fit 250 bags of five COREL2000 categories; the other fifteen are the prepared sources."""
    corel = load_corel2000()
    rng = np.random.default_rng(0)
    names, category = np.unique(np.asarray(corel.labels), return_inverse=True)
    is_source = category >= 5
    train = ~is_source & (np.arange(len(category)) % 2 == 0)
    test = ~is_source & ~train
    packed = np.fromiter(corel.bags, dtype=object)
    bags = np.fromiter(BagScaler().fit(packed[~test]).transform(packed), dtype=object)
    sources = {}
    for k in range(5, len(names)):
        own, others = np.flatnonzero(category == k), np.flatnonzero(is_source & (category != k))
        rows = np.concatenate([own, rng.permutation(others)[: len(own)]])
        sources[names[k]] = bags[rows], category[rows] == k
    tasks = [
        (list(bags[train]), category[train] == k, bags[test], category[test] == k)
        for k in range(N_TASKS)
    ]
    return against_cvxpy("AKT-MIL", AKTMIL(sources=prepare_sources(sources)), tasks)


def against_cvxpy(method: str, fast: Any, tasks: list[Task]) -> list[Row]:
    rows = []
    literal = clone(fast).set_params(solver="cvxpy")
    for name, model in {"akt-pmil": fast, 'solver="cvxpy"': literal}.items():
        bags, y = tasks[0][:2]
        few = [*np.flatnonzero(y)[:2], *np.flatnonzero(y == 0)[:2]]
        model.fit([bags[i] for i in few], y[few])  # the warm-up
        results = []
        for bags, y, test_bags, test_y in tasks:
            _, seconds = timed(model.fit, bags, y, default_threads=True)
            score = auc(test_y, model.decision_function(test_bags))
            results.append((seconds, score, model.objective_path_[-1]))
        means = dict(zip(("seconds", "auc", "objective"), np.mean(results, axis=0), strict=True))
        rows.append({"method": method, "contender": name, **means})
    return rows


PARTS = {"milcpb": milcpb, "aktmil": aktmil}
