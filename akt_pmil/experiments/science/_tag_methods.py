"""The methods of the PMIL-CPB paper's comparison, trained on the same bags of tagged images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from akt_pmil import MILCPB, PMILCPB, baselines
from akt_pmil.bags import Array
from akt_pmil.experiments.science._choose import choose
from akt_pmil.retrieval._pmilcpb import consecutive_bags

BAG_SIZE = 15

_ESTIMATORS: dict[str, Callable[..., Any]] = {
    "SIL-SVM": baselines.SILSVM,
    "mi-SVM": baselines.InstanceMISVM,
    "MI-SVM": baselines.BagMISVM,
    "MILES": baselines.MILES,
    "sMIL": baselines.SparseMIL,
    "WsMIL": baselines.WeightedSparseMIL,
    "MIL-CPB": MILCPB,
    "PMIL-CPB": partial(PMILCPB, bag_size=BAG_SIZE),
    "SetKernelSVM": baselines.SetKernelSVM,
    "Schroff": baselines.SchroffRanker,
}


def fit_on_tags(
    method: str,
    X: Array,
    ranked: Array,
    others: Array,
    n_bags: int,
    random_state: int,
    **params: Any,
) -> Any:
    """Fit on ``n_bags`` bags of the rows ``ranked`` and as many of random rows from ``others``.

    Every method gets the negatives that PMIL-CPB draws. Each takes those of ``params`` that it has.
    """
    model = choose(_ESTIMATORS, method, "method")()
    params |= {"n_bags": n_bags, "random_state": random_state}
    model.set_params(**{name: value for name, value in params.items() if hasattr(model, name)})
    if method == "PMIL-CPB":
        rows = np.concatenate([ranked, others])
        order = np.arange(len(rows))
        return model.fit(X[rows], order < len(ranked), rank_score=-order)
    positives = ranked[: n_bags * BAG_SIZE]
    negatives = np.random.RandomState(random_state).permutation(others)[: len(positives)]
    size = 1 if method == "Schroff" else BAG_SIZE
    return model.fit(*consecutive_bags(X[positives], X[negatives], size))
