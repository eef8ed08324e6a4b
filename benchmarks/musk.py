"""sMIL, MILES and mi-SVM against their peers, on ten jittered copies of Musk1: 920 bags.

Copies of one molecule are too alike to test on, so accuracy is the AUC of four rounds of
five-fold cross-validation on the 92 real bags. Each contender is timed at its best setting there.
"""

import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import ParameterGrid, RepeatedStratifiedKFold
from sklearn.svm import SVC, LinearSVC

from akt_pmil import BagScaler
from akt_pmil.bags import Array, check_bags
from akt_pmil.baselines import MILES, InstanceMISVM, SparseMIL
from akt_pmil.datasets import load_benchmark
from akt_pmil.metrics import auc
from benchmarks.measure import Row, timed

COPIES, JITTER = 10, 0.1  # the noise is in standard deviations of each feature
GAMMA = 1 / (2 * 166)  # the mean squared distance of 166 standardised features is 2 · 166

Scorer = Callable[[list[Array]], Array]
Contender = tuple[Callable[..., Scorer], dict[str, list[Any]]]


def smil() -> list[Row]:
    costs = [10, 100, 1000, 10_000]
    return compare(
        "sMIL",
        {
            "akt-pmil": (partial(ours, SparseMIL), {"C": costs}),
            "sawmil": (sawmil_smil, {"C": costs, "normalizer": ["average", "featurespace"]}),
        },
    )


def miles() -> list[Row]:
    grid = {"C": [1, 3, 10], "gamma_scale": [1, 2, 4]}  # their losses differ, so the best γ may
    return compare("MILES", {"akt-pmil": (partial(ours, MILES), grid), "mil": (mil_miles, grid)})


def misvm() -> list[Row]:
    cost = {"C": [3]}  # one algorithm, so one setting
    return compare(
        "mi-SVM",
        {
            "akt-pmil": (partial(ours, InstanceMISVM), cost),
            "loop over SVC": (partial(svc_loop, precompute=False), cost),
            "loop over SVC, kernel kept": (partial(svc_loop, precompute=True), cost),
        },
    )


def compare(method: str, contenders: dict[str, Contender]) -> list[Row]:
    musk = load_benchmark("musk1")
    bags, y = BagScaler().fit_transform(musk.bags), np.asarray(musk.labels)
    rng = np.random.default_rng(0)
    copies = [bag + JITTER * rng.normal(size=bag.shape) for bag in bags * COPIES]
    rows = []
    for name, (fit, grid) in contenders.items():
        # The search is also the warm-up.
        trials = [(cross_validate(partial(fit, **x), bags, y), x) for x in ParameterGrid(grid)]
        score, settings = max(trials, key=lambda trial: trial[0])
        scorer, seconds = timed(partial(fit, **settings), copies, np.tile(y, COPIES))
        rows.append(
            {
                "method": method,
                "contender": name,
                "seconds": seconds,
                "auc": score,
                "training_auc": auc(y, scorer(bags)),
                "settings": ", ".join(f"{key}={value}" for key, value in settings.items()),
            }
        )
    return rows


def cross_validate(fit: Callable[..., Scorer], bags: list[Array], y: Array) -> float:
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=0)
    scores = [
        auc(y[test], fit([bags[i] for i in train], y[train])([bags[i] for i in test]))
        for train, test in folds.split(y, y)
    ]
    return float(np.mean(scores))


def ours(cls: type, bags: list[Array], y: Array, **settings: float) -> Scorer:
    return cls(gamma=GAMMA, **settings).fit(bags, y).decision_function


def sawmil_smil(bags: list[Array], y: Array, C: float, normalizer: str) -> Scorer:
    import sawmil

    # Gurobi needs a licence, and sawmil 0.2.1 fails with DAQP. The tolerance of OSQP is loosened
    # from 1e-8 to that of LIBSVM.
    model = sawmil.sMIL(
        C=C,
        kernel=sawmil.RBF(gamma=GAMMA),
        normalizer=normalizer,
        solver="osqp",
        solver_params={"eps_abs": 1e-3, "eps_rel": 1e-3, "polishing": False},
    )
    with redirect_stdout(None):
        return model.fit(bags, y).decision_function


def mil_miles(bags: list[Array], y: Array, C: float, gamma_scale: float) -> Scorer:
    from mil.bag_representation.mapping import MILESMapping

    mapping = MILESMapping(sigma2=1 / (gamma_scale * GAMMA))
    svm = LinearSVC(penalty="l1", C=C, dual=False, random_state=0)
    # LIBLINEAR stops at its default of 1,000 passes; more would only add to its time.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(mapping.fit_transform(bags), y)
    return lambda new: svm.decision_function(mapping.transform(new))


def svc_loop(bags: list[Array], y: Array, C: float, precompute: bool) -> Scorer:
    """Fit mi-SVM as Andrews et al. give it."""
    packed = check_bags(bags)
    svm = SVC(C=C, gamma=GAMMA, kernel="precomputed" if precompute else "rbf", cache_size=1000)

    def inputs(X: Array) -> Array:
        return rbf_kernel(X, packed.X, gamma=GAMMA) if precompute else X

    def scorer(new: list[Array]) -> Array:
        test = check_bags(new)
        return test.max(svm.decision_function(inputs(test.X)))

    X, free = inputs(packed.X), packed.spread(y == 1)
    positives, X_free, labels = packed.take(y == 1), X[free], free.copy()
    while True:
        scores = svm.fit(X, labels).decision_function(X_free)
        guess = scores > 0
        guess[positives.argmax(scores)] = True
        if np.array_equal(guess, labels[free]):
            return scorer
        labels[free] = guess


PARTS = {"smil": smil, "miles": miles, "misvm": misvm}
