"""The tasks of AKT-MIL's experiments: one target category, its sources, and a test set.

Each repeat takes 5 of 20 categories as targets and the rest as sources; four consecutive repeats
make every category a target once. No test image is seen by a scaler, a source or a bandwidth.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from akt_pmil import BagScaler, datasets, prepare_sources
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.experiments.runner import seed
from akt_pmil.transfer import PreparedSources

N_CATEGORIES, N_TARGETS = 20, 5
FULL_TRAINING_SIZE = 50  # images of each category at training ratio 1, where there are so many
_SOURCE_POSITIVES = 100
_TEST_POSITIVES = 250
_MAX_FEATURES = 25


@dataclass(frozen=True, eq=False)
class Photos:
    paths: list[Path]
    truth: Array
    names: list[str]


@dataclass(frozen=True, eq=False)
class Categories:
    """Images as bags of regions and as single vectors, with the categories that each shows."""

    regions: Bags
    whole: Bags
    truth: Array  # (n_images, n_categories)
    names: list[str]
    scaling: str = "reduced"  # standardised, then cut to 25 components; "standardised"; or "none"


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    sources: PreparedSources
    train: Bags
    y_train: Array
    test: Bags
    y_test: Array


def load_categories(dataset: str, download: bool = False) -> Categories:
    """Load "corel2000", or describe a collection's photos, which takes minutes the first time."""
    if dataset == "corel2000":
        data = datasets.load_corel2000()
        labels, regions = np.asarray(data.labels), check_bags(data.bags)
        names = list(dict.fromkeys(labels.tolist()))
        # No photos come with these features, so the mean region stands for the whole image.
        whole = Bags.singletons(regions.mean(regions.X))
        return Categories(regions, whole, labels[:, None] == np.array(names), names)
    photos = load_photos(dataset, download)
    return Categories(*_photo_features(photos.paths), photos.truth, photos.names)


def load_photos(dataset: str, download: bool = False, n_photos: int | None = None) -> Photos:
    """Load a collection, or a random sample of it, with its 20 commonest concepts."""
    load = {"nuswide_photos": datasets.load_nuswide_photos, "corel5k": datasets.load_corel5k}
    if dataset not in load:
        raise ValueError(f"unknown data set {dataset!r}: choose corel2000, {' or '.join(load)}")
    data: Any = load[dataset](download=download)
    rows = np.arange(len(data.paths))
    if n_photos:
        rows = np.random.default_rng(0).permutation(rows)[:n_photos]
    commonest = np.argsort(-data.truth.sum(axis=0), kind="stable")[:N_CATEGORIES]
    return Photos(
        [data.paths[row] for row in rows],
        data.truth[np.ix_(rows, commonest)],
        [data.concepts[column] for column in commonest],
    )


def make_task(
    data: Categories,
    repeat: int,
    target: int,
    n_train: int,
    *,
    view: str = "regions",
    sources: str = "real",
) -> Task:
    """Return the task of the repeat's ``target``-th category, with ``n_train`` positive images.

    There are four training negatives for each positive. ``view`` is "regions", "whole", or "both"
    for the whole image followed by its regions. ``sources`` is "real", "shuffled" (their labels
    are) or "noise" (their features are).
    """
    if not 2 <= n_train <= FULL_TRAINING_SIZE:
        raise ValueError(f"n_train must be between 2 and {FULL_TRAINING_SIZE}, not {n_train}")
    split = _split(data, repeat)
    category = split.targets[target]
    shows = data.truth[:, category]
    if data.truth.sum(axis=1).max() == 1:  # one category against the other four targets
        groups = [data.truth[:, other] for other in split.targets]
        train = np.concatenate([split.train[group[split.train]][:n_train] for group in groups])
        test = split.test
    else:  # keywords overlap, and a negative lacks the keyword
        train = _one_in_five(split.train, shows, n_train)
        test = _one_in_five(split.test, shows, _TEST_POSITIVES)
    bags = _standardized(data, repeat, view)
    return Task(
        data.names[category],
        _sources(data, repeat, view, sources),
        bags.take(train),
        shows[train].astype(int),
        bags.take(test),
        shows[test].astype(int),
    )


@dataclass(frozen=True, eq=False)
class _Split:
    """Disjoint pools of images, each in a random order."""

    targets: Array
    source: Array
    train: Array
    test: Array


def _photo_features(paths: list[Path]) -> tuple[Bags, Bags]:
    from akt_pmil.features import RegionBags, WholePhotoFeatures

    regions = check_bags(RegionBags().transform(paths))
    return regions, Bags.singletons(np.asarray(WholePhotoFeatures().transform(paths), float))


def _one_in_five(pool: Array, shows: Array, n_positive: int) -> Array:
    positives = pool[shows[pool]][:n_positive]
    return np.concatenate([positives, pool[~shows[pool]][: 4 * len(positives)]])


@lru_cache(maxsize=4)
def _split(data: Categories, repeat: int) -> _Split:
    rotation, turn = divmod(repeat, N_CATEGORIES // N_TARGETS)
    order = np.random.default_rng(seed("targets", rotation)).permutation(N_CATEGORIES)
    targets = order[turn * N_TARGETS : (turn + 1) * N_TARGETS]
    images = np.random.default_rng(seed("images", repeat)).permutation(len(data.truth))
    if data.truth.sum(axis=1).max() > 1:
        return _Split(targets, *np.array_split(images, 3))
    halves = [np.array_split(images[data.truth[images, target]], 2) for target in targets]
    train, test = (np.concatenate(half) for half in zip(*halves, strict=True))
    return _Split(targets, images[~data.truth[images][:, targets].any(axis=1)], train, test)


@lru_cache(maxsize=6)
def _standardized(data: Categories, repeat: int, view: str) -> Bags:
    """Standardise on the source pool, and keep the leading components of long vectors."""
    if view == "both":
        pairs = zip(data.whole, data.regions, strict=True)
        bags = check_bags([np.vstack(pair) for pair in pairs])
    else:
        bags = {"regions": data.regions, "whole": data.whole}[view]
    if data.scaling == "none":
        return bags
    pool = _split(data, repeat).source
    bags = check_bags(BagScaler().fit(bags.take(pool)).transform(bags))
    if data.scaling == "standardised" or bags.X.shape[1] <= _MAX_FEATURES:
        return bags
    pca = PCA(_MAX_FEATURES, svd_solver="covariance_eigh").fit(bags.take(pool).X)
    return Bags(pca.transform(bags.X) / np.sqrt(pca.explained_variance_.mean()), bags.offsets)


@lru_cache(maxsize=8)
def _sources(data: Categories, repeat: int, view: str, kind: str) -> PreparedSources:
    """Set each source category against as many other images of the source pool."""
    if kind not in ("real", "shuffled", "noise"):
        raise ValueError(f"unknown sources {kind!r}: choose real, shuffled or noise")
    split, bags = _split(data, repeat), _standardized(data, repeat, view)
    rng = np.random.default_rng(seed("sources", repeat))
    harm = np.random.default_rng(seed("harm", repeat))
    if kind == "noise":
        bags = Bags(harm.standard_normal(bags.X.shape), bags.offsets)
    # Shuffling the images' labels also breaks up which images share a source.
    truth = data.truth.copy()
    if kind == "shuffled":
        truth[split.source] = truth[harm.permutation(split.source)]
    sources: dict[str, Any] = {}
    for category in np.setdiff1d(np.arange(N_CATEGORIES), split.targets):
        pool = rng.permutation(split.source)
        positives = pool[truth[pool, category]][:_SOURCE_POSITIVES]
        images = np.concatenate([positives, pool[~truth[pool, category]][: len(positives)]])
        sources[data.names[category]] = bags.take(images), truth[images, category]
    return prepare_sources(sources)
