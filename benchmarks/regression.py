"""AutoMILRegressor beside ridge on each bag's mean, on simulated targets that it has not seen."""

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from akt_pmil import AutoMILRegressor
from benchmarks.design.simulations import amounts
from benchmarks.measure import Row

N_TRAIN, N_TEST = 150, 300
WIDTHS, SEEDS = (5, 20), range(1000, 1004)


def beside_ridge() -> list[Row]:
    rules = ("maximum", "fraction", "mean")
    return [_compare(rule, width, seed) for rule in rules for width in WIDTHS for seed in SEEDS]


def _compare(rule: str, n_features: int, seed: int) -> Row:
    bags, y, _ = amounts(rule, N_TRAIN + N_TEST, (5, 25), n_features, seed)
    means, y_test = np.array([bag.mean(axis=0) for bag in bags]), y[N_TRAIN:]
    ours = AutoMILRegressor().fit(bags[:N_TRAIN], y[:N_TRAIN]).predict(bags[N_TRAIN:])
    ridge = RidgeCV(np.logspace(-4, 4, 17)).fit(means[:N_TRAIN], y[:N_TRAIN])
    theirs = ridge.predict(means[N_TRAIN:])
    return {
        "target": rule,
        "features": n_features,
        "seed": seed,
        "r2": r2_score(y_test, ours),
        "ridge_r2": r2_score(y_test, theirs),
        "mae_ratio": mean_absolute_error(y_test, ours) / mean_absolute_error(y_test, theirs),
        "rmse_ratio": root_mean_squared_error(y_test, ours)
        / root_mean_squared_error(y_test, theirs),
    }


PARTS = {"regression": beside_ridge}
