"""NUS-WIDE from public files: ground truth, the authors' ranking, features and some photos."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from akt_pmil._system import atomic_path, cache_folder, require
from akt_pmil.bags import Array
from akt_pmil.datasets._fetch import checksums, fetch

_PREPARED = "nuswide-v1.npz"  # a change to what _prepare returns needs a new name
_AUTHORS_LISTS = "nuswide/Li_ICCV2011_NUS_WIDE_81Indices.rar"
# The header of the label files names these columns the wrong way round.
_SWAPPED = {"sun": "sunset", "sunset": "sun", "water": "waterfall", "waterfall": "water"}


@dataclass(frozen=True, eq=False)
class NUSWide:
    """NUS-WIDE (Chua et al. 2009), split and ranked as in Li et al. (2011).

    Attributes
    ----------
    X_train, X_test : ndarray of shape (n_images, n_features)
        The features.
    truth_train, truth_test : ndarray of bool of shape (n_images, n_concepts)
        Which concepts each image shows.
    concepts : tuple of str
        The name of each column.
    ranked : tuple of ndarray of int
        For each concept, the training rows that are tagged with it, in the authors' order
        (their Eq. 7, best first). The lists are as published, and name some images twice.
    unseen_train, unseen_test : ndarray of bool of shape (n_images,)
        The images whose ground truth played no part in making the features.
    """

    X_train: Array
    X_test: Array
    truth_train: Array
    truth_test: Array
    concepts: tuple[str, ...]
    ranked: tuple[Array, ...]
    unseen_train: Array
    unseen_test: Array

    @cached_property
    def tagged(self) -> Array:
        """The noisy tags of the training images, shaped like ``truth_train``."""
        tagged = np.zeros_like(self.truth_train)
        for column, rows in enumerate(self.ranked):
            tagged[rows, column] = True
        return tagged

    def __repr__(self) -> str:
        images = f"{len(self.X_train)} training and {len(self.X_test)} test images"
        return f"NUSWide({images}, {self.X_train.shape[1]} features, {len(self.concepts)} concepts)"


def load_nuswide(download: bool = False) -> NUSWide:
    """Load all of NUS-WIDE, with 30 stand-in features (float32, not standardised).

    The :class:`NUSWide` has 161,789 training and 107,859 test images, and 81 concepts. Its
    features are a public embedding that was trained with the tags and ground truth of 70% of the
    images. They compare methods with each other, not with published scores; ``unseen_test`` marks
    the test images outside that 70%. The first call prepares one file in the cache.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (37 MB). If not, they raise DataNotAvailable.
    """
    path = cache_folder() / _PREPARED
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
    except (FileNotFoundError, BadZipFile, EOFError, ValueError):  # absent or damaged
        arrays = _prepare(fetch("nuswide/", download))
        with suppress(OSError):  # a read-only cache only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(path) as scratch:
                np.savez(scratch, allow_pickle=False, **arrays)
    ranked = tuple(np.split(arrays.pop("ranked"), arrays.pop("ranked_ends")[:-1]))
    return NUSWide(concepts=tuple(arrays.pop("concepts").tolist()), ranked=ranked, **arrays)


def authors_lists(download: bool) -> tuple[Array, list[Array]]:
    """Return the training rows in the official order, and each concept's ranking within them."""
    path = fetch(_AUTHORS_LISTS, download) / _AUTHORS_LISTS
    archive = require("unrar.cffi.rarfile", "nuswide").RarFile(str(path))
    train = np.array(archive.read("train_index.txt").split(), dtype=int) - 1
    with require("h5py", "data").File(BytesIO(archive.read("pos_indices.mat"))) as file:
        return train, [file[cell][:, 0].astype(int) - 1 for cell in file["pos_indices"][:, 0]]


def _read_ground_truth(folder: Path) -> pd.DataFrame:
    r"""Return the concepts of every image, by paths such as ``actor\0001_2124494179.jpg``."""
    labels = pd.concat(
        pd.read_csv(folder / name, index_col=0) > 0 for name in checksums("nuswide/labels/")
    )
    return labels.rename(columns=_SWAPPED)[labels.columns]


def _prepare(folder: Path) -> dict[str, Array]:
    labels = _read_ground_truth(folder)
    # The embedding's rows are in order of (folder, file name).
    images = sorted(tuple(path.split("\\")) for path in labels.index)
    truth = labels.loc[["\\".join(image) for image in images]]
    X = np.concatenate([np.load(folder / name) for name in checksums("nuswide/embeddings/")])
    # The embedding's author held out the first 30% of this shuffle.
    unseen = np.zeros(len(X), dtype=bool)
    unseen[np.random.RandomState(21).permutation(len(X))[: int(0.3 * len(X))]] = True

    keys = [(place.upper(), int(name.split("_")[0])) for place, name in images]
    official = np.array(sorted(range(len(X)), key=keys.__getitem__))
    train, ranked = authors_lists(download=False)
    arrays = {
        "concepts": np.array(labels.columns, dtype=str),
        "ranked": np.concatenate(ranked),
        "ranked_ends": np.cumsum([len(rows) for rows in ranked]),
    }
    for split, rows in {"train": official[train], "test": np.delete(official, train)}.items():
        arrays[f"X_{split}"] = X[rows]
        arrays[f"truth_{split}"] = truth.to_numpy()[rows]
        arrays[f"unseen_{split}"] = unseen[rows]
    return arrays


@dataclass(frozen=True, eq=False, repr=False)
class NUSWidePhotos:
    """Photographs from NUS-WIDE, with their ground truth and their owners' tags.

    Attributes
    ----------
    paths : list of Path
        The photos, each once, in order of file name.
    tags : list of tuple of str
        Each photo's Flickr tags, in their published order. Empty where they were not published.
    concepts : tuple of str
        NUS-WIDE's 81 concepts.
    truth : ndarray of bool of shape (n_photos, n_concepts)
        Which concepts each photo shows.
    categories : tuple of str
        The 30 categories for which these photos were chosen; 26 of them are concepts.
    """

    paths: list[Path]
    tags: list[tuple[str, ...]]
    concepts: tuple[str, ...]
    truth: Array
    categories: tuple[str, ...]


def load_nuswide_photos(download: bool = False) -> NUSWidePhotos:
    """Load 1,763 photographs of NUS-WIDE (Chua et al. 2009), of which 889 have Flickr tags.

    A third party chose them, so they are cleaner and show more objects than NUS-WIDE as a whole.
    They are at most 240 pixels a side. :class:`NUSWidePhotos` joins the training and test folders.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (47 MB). If not, they raise DataNotAvailable.
    """
    folder = fetch("nuswide_photos/", download)
    files = [folder / name for name in checksums("nuswide_photos/")]
    # A photo that was chosen for two categories has one name in two folders.
    photos = {path.name: path for path in files if path.suffix == ".jpg"}
    tags = {}
    for path in (path for path in files if path.suffix == ".txt"):
        for line in path.read_bytes().split(b"\n"):
            if words := [word.decode(errors="replace") for word in line.split()]:
                tags[words[0]] = tuple(words[1:])
    names = sorted(photos)
    labels = _read_ground_truth(fetch("nuswide/labels/", download, dataset="nuswide_photos"))
    labels.index = labels.index.str.rpartition("\\").get_level_values(2)
    labels = labels[~labels.index.duplicated()]
    return NUSWidePhotos(
        paths=[photos[name] for name in names],
        tags=[tags.get(name, ()) for name in names],
        concepts=tuple(labels.columns),
        truth=labels.loc[names].to_numpy(),
        categories=tuple(sorted({path.parent.name for path in photos.values()})),
    )
