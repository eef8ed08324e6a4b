"""The data sets of the re-ranking experiment."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler

from akt_pmil import datasets
from akt_pmil._runner import seed
from akt_pmil.bags import Array, check_instances
from akt_pmil.protocols.cpb._tagged_images import mirflickr_queries
from akt_pmil.protocols.networks import embed
from akt_pmil.retrieval import tag_rank_score

RERANKING_DATASETS = {
    "mirflickr": "MIRFLICKR (stand-in)",
    "div400": "Div400 (stand-in)",
    "cifar10n": "CIFAR-10N (stand-in)",
    "cifar10n_dinov2": "CIFAR-10N on DINOv2",
    "corel5k": "Corel-5k (simulated junk)",
    "digits": "Digits (simulated junk)",
}
_NOISY = 0.7  # A tag of MIRFLICKR is noisy if less than this fraction of its photos is relevant.
_MIRFLICKR_SIZE = 128  # pixels a side, so that its photos are described as they are
_CIFAR_IMAGES = 400  # of each class
_COREL_QUERIES = ("plane", "cars", "bear", "birds", "boats", "flowers", "snow")
_COREL_RELEVANT = 150  # and as many junk photos, the Google set's share


@dataclass(frozen=True, eq=False)
class SearchResults:
    """The images of all queries; each query's rows are in the search engine's order."""

    X: Array
    query: Array
    relevant: Array


def check_search_results(data: Any) -> SearchResults:
    """Check a user's ``(X, query, relevant)``."""
    if not isinstance(data, tuple | list) or len(data) != 3:
        raise ValueError("data must be a name, a folder, or the three arrays (X, query, relevant)")
    X, query, relevant = check_instances(data[0]), np.asarray(data[1]), np.asarray(data[2])
    if not query.shape == relevant.shape == (len(X),):
        raise ValueError(f"query and relevant need one value for each of the {len(X)} rows of X")
    if not np.isin(relevant, [0, 1]).all():
        raise ValueError("relevant must hold only 0 and 1")
    query, relevant = query.astype(str), relevant.astype(bool)
    if len(set(query)) < 2:
        raise ValueError("re-ranking needs two or more queries, which give each other's negatives")
    if hopeless := sorted(set(query) - set(query[relevant])):
        raise ValueError(f"the query {hopeless[0]} has no relevant result, so it has no recall")
    return SearchResults(X, query, relevant)


def load_search_results(dataset: str, download: bool = False) -> SearchResults:
    """Load one of ``RERANKING_DATASETS``, or a folder of results labelled good, ok or junk."""
    if dataset in ("cifar10n", "cifar10n_dinov2"):
        # A class's results are the images that carry its noisiest label, in a random order.
        X, given, true = _load_cifar(dataset, download)
        return SearchResults(X, given, given == true)
    if dataset == "div400":
        landmarks = datasets.load_div400(download=download)
        X = np.concatenate([item.X for item in landmarks.values()]).astype(float)
        labels = {name: item.relevant for name, item in landmarks.items()}
        return _joined(StandardScaler().fit_transform(X), labels)
    if dataset == "digits":  # scikit-learn's own; half of them get a random query
        (X, true), rng = load_digits(return_X_y=True), np.random.default_rng(seed("junk"))
        given = np.where(rng.random(len(X)) < 0.5, true, rng.permutation(true))
        return SearchResults(X, np.char.add("digit ", given.astype(str)), given == true)
    if dataset == "mirflickr":
        paths, labels = _search_by_tag(download)
    elif dataset == "corel5k":
        paths, labels = _simulate_junk(download)
    elif Path(dataset).is_dir():
        found = datasets.load_search_results(dataset, ok_is_relevant=True)  # as the paper does
        paths = [path for item in found.values() for path in item.paths]
        labels = {name: item.relevant for name, item in found.items()}
    else:
        names = ", ".join(RERANKING_DATASETS)
        raise ValueError(f"{dataset!r} is not {names} or the full path of a folder")
    files = tuple((path, path.stat().st_mtime) for path in paths)
    options = {"size": _MIRFLICKR_SIZE} if dataset == "mirflickr" else {}
    return _joined(_visual_words(files, **options), labels)


@cache
def _visual_words(files: tuple[tuple[Path, float], ...], **options: Any) -> Array:
    from akt_pmil.features import VisualWords

    # Re-ranking trains on the images that it ranks, so the codebooks see them all, unlabelled.
    words = VisualWords(random_state=0, verbose=True, **options)
    return words.fit_transform([path for path, _ in files])


def _search_by_tag(download: bool) -> tuple[list[Path], dict[str, Array]]:
    """Search MIRFLICKR for each concept's commonest noisy tag, with the results ranked by Eq. 7.

    A photo with two of these tags is left out, since it would be its own negative example.
    """
    photos = datasets.load_mirflickr(download, photos=True)
    noisy = mirflickr_queries(photos).query(f"right < {_NOISY}")
    queries = noisy.loc[noisy.groupby("concept")["n_tagged"].idxmax()]
    scores = np.array([tag_rank_score(photos.tags, tag) for tag in queries["tag"]])
    has_one = np.isfinite(scores).sum(axis=0) == 1
    ties, paths, labels = np.random.default_rng(seed("ties")).random(len(has_one)), [], {}
    for tag, concept, score in zip(queries["tag"], queries["concept"], scores, strict=True):
        rows = np.lexsort((ties, -score))
        rows = rows[has_one[rows] & np.isfinite(score[rows])]
        paths += [(photos.paths or [])[row] for row in rows]
        name = tag if tag == concept else f"{tag}, for {concept}"
        labels[name] = photos.truth[rows, photos.concepts.index(concept)]
    return paths, labels


@cache
def _load_cifar(dataset: str, download: bool) -> tuple[Array, Array, Array]:
    """Give 4,000 images' features, the class that the worst of three people gave, and the true."""
    from akt_pmil.features import EnergyPCA, GlobalFeatures

    data = datasets.load_cifar10n(download=download)
    given, classes = data.noisy_labels["worse"], np.array(data.classes)
    kept = np.flatnonzero(data.positions < _CIFAR_IMAGES)
    rows = np.random.default_rng(seed("results")).permutation(kept)
    rows = rows[np.argsort(given[rows], stable=True)]
    paths = [data.paths[row] for row in rows]
    if dataset == "cifar10n":  # 32 pixels are too few for the paper's visual words
        X = EnergyPCA().fit_transform(GlobalFeatures(size=64).transform(paths))
    else:
        X = embed(paths)
    return X, classes[given[rows]], classes[data.labels[rows]]


def _joined(X: Array, labels: dict[str, Array]) -> SearchResults:
    query = np.repeat(list(labels), [len(relevant) for relevant in labels.values()])
    return SearchResults(X, query, np.concatenate(list(labels.values())))


def _simulate_junk(download: bool) -> tuple[list[Path], dict[str, Array]]:
    """Mix each keyword's photos, in a random order, with as many that lack it."""
    photos, paths, labels = datasets.load_corel5k(download=download), [], {}
    for keyword in _COREL_QUERIES:
        rng = np.random.default_rng(seed("junk", keyword))
        shows = photos.truth[:, list(photos.concepts).index(keyword)]
        pools = np.flatnonzero(shows), np.flatnonzero(~shows)
        drawn = [rng.permutation(pool)[:_COREL_RELEVANT] for pool in pools]
        rows = rng.permutation(np.concatenate(drawn))
        paths += [photos.paths[row] for row in rows]
        labels[keyword] = shows[rows]
    return paths, labels
