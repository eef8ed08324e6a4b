"""Simulated bags that differ in what makes a label, in their features and in their sizes."""

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

from akt_pmil.bags import Array

Simulated = tuple[list, Array, list[Array] | None]  # bags, targets, and which instances matter


def clusters(
    rule: str, n_bags: int, size: tuple[int, int], n_features: int, units: str, seed: int
) -> Simulated:
    """Draw from twelve Gaussian clusters, of which the first two are the concepts."""
    rng = np.random.default_rng(seed)
    n_informative = min(n_features, 5 if units == "noisy" else 20)
    centres = np.zeros((12, n_features))
    centres[:, :n_informative] = rng.normal(size=(12, n_informative)) * 3.5 / n_informative**0.5
    scales, offsets = 10 ** rng.uniform(-2, 3, n_features), rng.normal(0, 100, n_features)
    bags, truth, y = [], [], np.arange(n_bags) % 2
    if rule == "rare":
        y = (np.arange(n_bags) % 8 == 0).astype(int)
    for label in y:
        n_rows = rng.integers(size[0], size[1] + 1)
        kinds = rng.choice(np.arange(2, 12), n_rows, p=rng.dirichlet(np.full(10, 2.0)))
        if rule in ("witness", "rare") and label:
            kinds[: rng.integers(1, 3)] = 0
        elif rule == "absence" and not label:
            kinds[:2] = 0
        elif rule == "together":
            kinds[:4] = [0, 0, 1, 1] if label else rng.integers(2)
        elif rule == "majority":
            kinds[: round(n_rows * (0.5 * label + rng.uniform(0.1, 0.45)))] = 0
        elif rule == "count":
            kinds[: rng.integers(3, 6) if label else rng.integers(3)] = 0
        spread = 1 + 0.12 * label * (rule == "spread")
        X = centres[kinds] + spread * rng.normal(size=(n_rows, n_features))
        X += 0.12 * label * (rule == "shift") * np.sign(centres[0])
        bags.append({"mixed": X * scales + offsets, "skewed": np.exp(X)}.get(units, X))
        truth.append(label * (kinds == 0))
    return bags, y, truth if rule in ("witness", "rare", "majority") else None


def digits(n_bags: int, size: int, wanted: tuple[int, ...], seed: int) -> Simulated:
    """A bag of handwritten digits is positive if it has all the wanted ones."""
    rng, (pixels, labels) = np.random.default_rng(seed), load_digits(return_X_y=True)
    bags, truth, y = [], [], np.arange(n_bags) % 2
    for label in y:
        rows = rng.choice(np.flatnonzero(~np.isin(labels, wanted)), size)
        for place, digit in enumerate(rng.permutation(wanted)[1 - label :]):
            rows[place] = rng.choice(np.flatnonzero(labels == digit))
        bags.append(pixels[rows] + rng.normal(0, 2, (size, 64)))
        truth.append(np.isin(labels[rows], wanted))
    return bags, y, truth if len(wanted) == 1 else None


def text(n_bags: int, size: int, n_words: int, share: float, tfidf: bool, seed: int) -> Simulated:
    """Posts mix common words with those of one topic; a share in positive bags has topic 0."""
    rng = np.random.default_rng(seed)
    common = np.cumsum(1 / np.arange(1, n_words + 1))
    topics = rng.integers(20, n_words, (20, 100))
    bags, truth, y = [], [], np.arange(n_bags) % 2
    for label in y:
        kinds = rng.integers(1, 20, size)
        kinds[: label * int(np.ceil(share * size))] = 0
        rows = np.repeat(np.arange(size), rng.lognormal(3.5, 0.6, size).astype(int) + 1)
        words = np.searchsorted(common, rng.uniform(0, common[-1], len(rows)))
        topical = topics[kinds[rows], (100 * rng.random(len(rows)) ** 2).astype(int)]
        words = np.where(rng.random(len(rows)) < 0.15, topical, words)
        values = np.log(2 + words) / np.bincount(rows)[rows] if tfidf else np.ones(len(rows))
        bags.append(sparse.csr_array((values, (rows, words)), (size, n_words)))
        truth.append(kinds == 0)
    return bags, y, truth


def amounts(rule: str, n_bags: int, size: tuple[int, int], n_features: int, seed: int) -> Simulated:
    """The target is the maximum or mean of a linear score, or a fraction, with 10% of noise."""
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=n_features)
    direction /= np.linalg.norm(direction)
    bags, targets = [], []
    for n_rows in rng.integers(size[0], size[1] + 1, n_bags):
        X, moved = rng.normal(size=(n_rows, n_features)), rng.random(n_rows) < rng.random()
        if rule == "fraction":
            X[moved] += 3 * direction
        scores = X @ direction
        bags.append(X)
        targets.append(
            {"maximum": scores.max(), "mean": scores.mean(), "fraction": moved.mean()}[rule]
        )
    return bags, targets + rng.normal(0, 0.1 * np.std(targets), n_bags), None
