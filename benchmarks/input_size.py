"""Choose DINOv2's input size and pooling for search and audit, on their design data alone."""

import time

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from akt_pmil.bags import Array
from akt_pmil.datasets import load_cifar10n, load_corel5k
from benchmarks.measure import Row

SIZES = (84, 126, 168, 224)
N_TIMED = 24


def held_out_precision(X: Array, truth: Array) -> float:
    """Return the mean average precision of ridge regression's leave-one-out predictions."""
    ridge = RidgeCV([X.shape[1] / 384], scoring="neg_mean_squared_error", store_cv_results=True)
    return average_precision_score(truth, ridge.fit(X, truth * 1.0).cv_results_[..., 0])


def input_size() -> list[Row]:
    from akt_pmil.features import PretrainedFeatures
    from akt_pmil.features._search_vectors import balance_halves

    corel, cifar = load_corel5k(download=True), load_cifar10n(download=True)
    # The first 1,000 photos of this permutation, and CIFAR's from position 300, are test data.
    rows = np.random.default_rng(0).permutation(len(corel.paths))[1000:1500]
    first = np.flatnonzero(cifar.positions < 50)
    designs = {
        "Corel-5k": ([corel.paths[row] for row in rows], corel.truth[rows, :20]),
        "CIFAR-10": ([cifar.paths[row] for row in first], np.eye(10)[cifar.labels[first]]),
    }
    table = []
    for size in SIZES:
        network = PretrainedFeatures(pooling="class+mean", size=size)
        row: Row = {"pixels": size}
        for name, (photos, truth) in designs.items():
            X = network.transform(photos)
            token = np.hsplit(X - X.mean(axis=0), 2)[0]
            row[f"{name}, class token"] = round(held_out_precision(normalize(token), truth), 3)
            row[f"{name}, with mean patch"] = round(held_out_precision(balance_halves(X), truth), 3)
        network.set_params(cache=False).transform(corel.paths[:1])
        with threadpool_limits(1):
            start = time.process_time()
            network.transform(corel.paths[:N_TIMED])
            milliseconds = 1000 * (time.process_time() - start) / N_TIMED
        table.append(row | {"CPU ms a photo": round(milliseconds)})
    return table


PARTS = {"input_size": input_size}
