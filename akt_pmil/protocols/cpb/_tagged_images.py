"""The data sets of the retrieval experiment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from akt_pmil import datasets
from akt_pmil._runner import seed
from akt_pmil.bags import Array, check_instances
from akt_pmil.datasets import MIRFlickr, NUSWide
from akt_pmil.retrieval import tag_rank_score

RETRIEVAL_DATASETS = {
    "mirflickr": "MIRFLICKR, picture and tags",
    "mirflickr_picture": "MIRFLICKR, picture alone",
    "nuswide": "NUS-WIDE, stand-in features",
}
# The rule that chooses MIRFLICKR's queries; see `mirflickr_queries`. It was never tuned.
_LEAST_TAGGED, _LEAST_RIGHT, _LEAST_ENRICHMENT = 75, 0.3, 2


@dataclass(frozen=True, eq=False, repr=False)
class TaggedImages(NUSWide):
    """Images with a column for each query: a tag to learn from, and the concept that is sought.

    Several tags may stand for one concept. The test images are in a random order, so that tied
    scores gain nothing from the order of the data.
    """

    tags: tuple[str, ...]

    def columns_of(self, concept: int) -> list[int]:
        """List the queries of one concept, given its position among the different concepts."""
        name = list(dict.fromkeys(self.concepts))[concept]
        return [column for column, each in enumerate(self.concepts) if each == name]


def count_concepts(dataset: str) -> int:
    """Give the number of concepts of a named data set, which need not be at hand."""
    return 20 if dataset in ("mirflickr", "mirflickr_picture") else 81


def load_tagged_images(dataset: str, download: bool = False) -> TaggedImages:
    """Load one of ``RETRIEVAL_DATASETS``, or the folder of NUS-WIDE's official download."""
    if dataset in ("mirflickr", "mirflickr_picture"):
        photos = datasets.load_mirflickr(download, photos=True)
        return _describe(tuple(photos.paths or ()), with_tags=dataset == "mirflickr")
    if dataset == "nuswide":
        data = datasets.load_nuswide(download=download)
        scaler = StandardScaler().fit(data.X_train.astype(float))
        X_train, X_test = (scaler.transform(X.astype(float)) for X in (data.X_train, data.X_test))
        data = replace(data, X_train=X_train, X_test=X_test)
    elif Path(dataset).is_dir():
        data = datasets.load_nuswide_official(dataset, download=download)
    else:
        names = ", ".join(RETRIEVAL_DATASETS)
        raise ValueError(f"{dataset!r} is not {names} or the full path of a folder")
    order = np.random.default_rng(seed("ties")).permutation(len(data.X_test))
    shuffled = {
        name: getattr(data, name)[order] for name in ("X_test", "truth_test", "unseen_test")
    }
    return TaggedImages(**vars(data) | shuffled, tags=data.concepts)


def mirflickr_queries(photos: MIRFlickr) -> pd.DataFrame:
    """Choose each query's ``tag`` and ``concept``, from the training photos alone.

    A tag must fill five bags. A concept's own name stands for that concept. Any other tag stands
    for the concept that it enriches most, if at least 30% of its photos show that concept and that
    is twice the concept's share of all photos. ``right`` is the fraction that shows it.
    """
    rows = np.flatnonzero(~_is_held_out(len(photos.tags), seed("test images")))
    truth = pd.DataFrame(photos.truth[rows], columns=photos.concepts)
    tags = pd.Series([photos.tags[row] for row in rows]).explode()
    by_tag, base = truth.loc[tags.index].groupby(tags.to_numpy()), truth.mean()
    queries = []
    for tag, right in by_tag.mean()[by_tag.size() >= _LEAST_TAGGED].iterrows():
        concept = tag if tag in photos.concepts else (right / base).idxmax()
        if tag == concept or right[concept] >= max(_LEAST_RIGHT, _LEAST_ENRICHMENT * base[concept]):
            queries.append((concept, tag, by_tag.size()[tag], right[concept]))
    return pd.DataFrame(sorted(queries), columns=["concept", "tag", "n_tagged", "right"])


@cache
def _describe(paths: tuple[Path, ...], with_tags: bool) -> TaggedImages:
    """Give MIRFLICKR the paper's features. The axes and the words come from the training photos."""
    from akt_pmil.features import EnergyPCA, GlobalFeatures, PhotoTagFeatures

    photos = datasets.load_mirflickr(photos=True)
    inputs: Any = np.asarray(GlobalFeatures(verbose=True).transform(paths))
    reduction: Any = EnergyPCA()
    if with_tags:
        inputs, reduction = list(zip(inputs, photos.tags, strict=True)), PhotoTagFeatures()
    rows = np.flatnonzero(~_is_held_out(len(paths), seed("test images")))
    X = reduction.fit([inputs[row] for row in rows]).transform(inputs)
    queries = mirflickr_queries(photos)
    rank_scores = np.column_stack([tag_rank_score(photos.tags, tag) for tag in queries["tag"]])
    truth = photos.truth[:, [photos.concepts.index(concept) for concept in queries["concept"]]]
    return _split(X, rank_scores, truth, queries["concept"], queries["tag"])


def check_tagged_images(data: Any) -> TaggedImages:
    """Check a user's ``(X, tagged, truth)``, and split it."""
    if not isinstance(data, tuple | list) or len(data) != 3:
        raise ValueError("data must be a name, a folder, or the three arrays (X, tagged, truth)")
    X = check_instances(data[0])
    tables = [each.toarray() if hasattr(each, "toarray") else each for each in data[1:]]
    tagged, truth = (pd.DataFrame(table) for table in tables)
    if all(isinstance(table, pd.DataFrame) for table in tables):
        if missing := [name for name in tagged if name not in truth]:
            raise ValueError(f"truth has no column for the tag {missing[0]!r}")
        truth = truth[tagged.columns]
    if tagged.shape != truth.shape or len(tagged) != len(X):
        raise ValueError(
            f"tagged and truth need a row for each of the {len(X)} images, and the same columns, "
            f"but their shapes are {tagged.shape} and {truth.shape}"
        )
    scores = tagged.to_numpy(float)
    is_ranked = np.isneginf(scores).any() and not np.isnan(scores).any()
    binary = {"truth": truth} if is_ranked else {"tagged": tagged, "truth": truth}
    for name, table in binary.items():
        if not np.isin(table.to_numpy(float), [0, 1]).all():
            raise ValueError(f"{name} must hold only 0 and 1")
    if not is_ranked:
        scores = np.where(scores > 0, 0, -np.inf)
    names = tuple(map(str, tagged.columns))
    split = _split(X, scores, truth.to_numpy(bool), names, names)
    for name, ranked in zip(names, split.ranked, strict=True):
        if not 0 < len(ranked) < len(split.X_train):
            raise ValueError(
                f"the tag {name} is on {'every' if len(ranked) else 'no'} training image"
            )
    return split


def _split(
    X: Array, rank_scores: Array, truth: Array, concepts: Sequence[str], tags: Sequence[str]
) -> TaggedImages:
    """Make a random third of the images the test set. Untagged ones have a score of −inf."""
    ties = np.random.default_rng(seed("ties")).random(len(X))
    ranked = [np.lexsort((ties, -column))[: np.isfinite(column).sum()] for column in rank_scores.T]
    unseen = np.ones(len(X), bool)
    whole = TaggedImages(
        X, X[:0], truth, truth[:0], (*concepts,), (*ranked,), unseen, unseen[:0], (*tags,)
    )
    return hold_out_a_third(whole, seed("test images"))


def _is_held_out(n_images: int, random_state: int) -> Array:
    return np.random.default_rng(random_state).permutation(n_images) % 3 == 0


@lru_cache(maxsize=1)
def hold_out_a_third(data: TaggedImages, random_state: int) -> TaggedImages:
    """Make a random third of the training images the test images, and drop the real ones."""
    is_held = _is_held_out(len(data.X_train), random_state)
    held = np.random.default_rng(seed("ties")).permutation(np.flatnonzero(is_held))
    new_row = np.cumsum(~is_held) - 1
    parts: dict[str, Any] = {}
    for name in ("X", "truth", "unseen"):
        values = getattr(data, f"{name}_train")
        parts |= {f"{name}_train": values[~is_held], f"{name}_test": values[held]}
    ranked = tuple(new_row[rows[~is_held[rows]]] for rows in data.ranked)
    return replace(data, **parts, ranked=ranked)
