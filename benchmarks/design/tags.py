"""Score the audit on its design data. No image that the book scores is among them.

    python -m benchmarks.design.tags [classes] [keywords]

Run it before and after changing a constant, and weigh accuracy against believable probabilities
and few false alarms. Needs the deep extra.
"""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import kneighbors_graph

from akt_pmil.bags import Array
from akt_pmil.datasets import load_corel5k, load_mirflickr, load_nuswide
from akt_pmil.features import search_vectors
from akt_pmil.retrieval import PhotoSearch, TagRanker
from akt_pmil.retrieval.tags._photo_search import tag_matrix
from benchmarks.measure import Row
from benchmarks.real_noise import (
    MIN_TAGGED,
    both_features,
    count_mistakes,
    flag_scores,
    load_cifar,
)

_KEPT_BACK = 1000  # photos of Corel-5k, for testing


@cache
def corel(n_photos: int) -> tuple[list[Path], Array, tuple[str, ...]]:
    data = load_corel5k(download=True)
    rows = np.random.default_rng(0).permutation(len(data.paths))[_KEPT_BACK:][:n_photos]
    return [data.paths[row] for row in rows], data.truth[rows], data.concepts


def noisy_tags(truth: Array, wrong: float, missing: float, seed: int) -> Array:
    """Drop true tags at random, then add false ones at random."""
    rng = np.random.default_rng(seed)
    n_wrong = truth.sum(axis=0) * (1 - missing) * wrong / (1 - wrong)
    chance = np.where(truth, 1 - missing, n_wrong / (~truth).sum(axis=0))
    return rng.random(truth.shape) < chance


def classes() -> Iterator[Row]:
    """One class a photo: CIFAR's real noise, and simulated noise on CIFAR and on Corel's themes."""
    rng = np.random.default_rng(0)
    X, right, noisy = load_cifar(design=True)
    cases = {level: (X, y, right) for level, y in noisy.items()}
    next_class = np.where(rng.random(len(X)) < 0.25, (right + 1) % 10, right)
    cases["25% as the next class"] = X[::2], next_class[::2], right[::2]

    unequal = rng.random(len(X)) < np.geomspace(1, 0.04, 10)[right]
    paths, _, _ = corel(1500)
    _, themes = np.unique([int(path.stem) // 1000 for path in paths], return_inverse=True)
    some = themes % 2 == 0
    simulated = {
        "unequal classes": (X[unequal], right[unequal]),
        "25 themes, classical": (search_vectors(paths)[0][some], themes[some]),
    }
    for name, (features, y) in simulated.items():
        shuffled = np.where(rng.random(len(y)) < 0.15, rng.permutation(y), y)
        cases |= {f"{name}, no noise": (features, y, y), f"{name}, 15%": (features, shuffled, y)}
        centres = pd.DataFrame(features).groupby(y).mean()
        look_alike = pd.Series(centres.index[kneighbors_graph(centres, 1).indices], centres.index)
        swapped = np.where(rng.random(len(y)) < 0.25, look_alike[y], y)
        cases[f"{name}, 25% as a look-alike"] = features, swapped, y

    for name, (features, y, truth) in cases.items():
        given = y[:, None] == np.unique(y)
        yield {"case": name} | flag_scores(y != truth, TagRanker().doubt(features, given)[given])


def mirflickr(signal: float) -> tuple[Array, Array, Array]:
    """Return simulated pictures, the real tags with the concepts first, and the concepts' truth."""
    data, rng = load_mirflickr(download=True), np.random.default_rng(0)
    rows = rng.permutation(len(data.tags))[:2000]
    matrix, names = tag_matrix([data.tags[row] for row in rows])
    concepts = [concept for concept in data.concepts if concept in names]
    first = [names.index(concept) for concept in concepts]
    others = [column for column in np.argsort(-matrix.sum(axis=0))[:100] if column not in first]
    tagged, truth = matrix.toarray()[:, first + others], data.truth[rows]
    # A picture shows its concepts, and more faintly whatever its tags name.
    content = np.hstack([truth, 0.4 * tagged])
    X = signal * content @ rng.normal(size=(content.shape[1], 64)) + rng.normal(size=(2000, 64))
    return X, tagged, truth[:, [data.concepts.index(concept) for concept in concepts]]


def keywords() -> Iterator[Row]:
    """Many incomplete tags: real ones, simulated ones, and ones that are all right."""
    nuswide = load_nuswide(download=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(nuswide.unseen_train))[:3000]
    real = {
        "MIRFLICKR, clear simulated pictures": mirflickr(0.5),
        "MIRFLICKR, vague simulated pictures": mirflickr(0.25),
        "MIRFLICKR, very vague simulated pictures": mirflickr(0.15),
        "NUS-WIDE embedding": (
            nuswide.X_train[rows],
            nuswide.tagged[rows],
            nuswide.truth_train[rows],
        ),
    }
    cases = real | {f"{name}, right": (X, truth, truth) for name, (X, _, truth) in real.items()}
    paths, truth, _ = corel(1000)
    for kind, X in both_features(paths).items():
        cases[f"Corel-5k, {kind}, as given"] = X, truth, truth
        cases[f"Corel-5k, {kind}, 55% removed"] = X, noisy_tags(truth, 0.15, 0.55, 0), truth

    for name, (X, tagged, truth) in cases.items():
        model, doubt = PhotoSearch().fit(X, tagged), np.zeros(tagged.shape)
        doubt[:, np.array(model.vocabulary_, int)] = model.doubt()
        scored = np.flatnonzero(tagged.sum(axis=0)[: truth.shape[1]] >= MIN_TAGGED)
        for row in count_mistakes(tagged[:, scored], truth[:, scored], doubt[:, scored]):
            yield {"case": name} | row


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes, keywords)}
    for name in sys.argv[1:] or parts:
        print(pd.DataFrame(parts[name]()).to_csv(index=False, float_format="%.3f"))
