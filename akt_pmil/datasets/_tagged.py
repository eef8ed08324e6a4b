"""Photos with keywords, tags or noisy labels: Corel-5k, MIRFLICKR and CIFAR-10N."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from akt_pmil.bags import Array
from akt_pmil.datasets._fetch import checksums, fetch

_MIRFLICKR_CONCEPTS = (
    "animals baby bird car clouds dog female flower food indoor lake male night people "
    "plant_life portrait river sea sky structures sunset transport tree water"
)
_MIRFLICKR_PHOTOS = ("mirflickr/train/", "mirflickr/test/")


@dataclass(frozen=True, eq=False, repr=False)
class Corel5k:
    """The photos of Corel-5k and their keywords.

    Attributes
    ----------
    paths : list of Path
        The photos, in order of their Corel number.
    keywords : list of tuple of str
        The keywords of each photo. They are right, but incomplete.
    concepts : tuple of str
        Every keyword in use, the most frequent first.
    truth : ndarray of bool of shape (n_photos, n_concepts)
        The keywords as a matrix.
    """

    paths: list[Path]
    keywords: list[tuple[str, ...]]
    concepts: tuple[str, ...]
    truth: Array


@dataclass(frozen=True, eq=False, repr=False)
class MIRFlickr:
    """The tags and ground truth of MIRFLICKR.

    Attributes
    ----------
    tags : list of tuple of str
        The Flickr tags of each photo, cut to 1,386 common ones.
    concepts : tuple of str
        The 24 annotated concepts.
    truth : ndarray of bool of shape (n_photos, n_concepts)
        Which concepts each photo shows.
    numbers : ndarray of int of shape (n_photos,)
        Each photo's number in the collection, from 1 to 25,000.
    paths : list of Path or None
        The photos, if they were asked for.
    """

    tags: list[tuple[str, ...]]
    concepts: tuple[str, ...]
    truth: Array
    numbers: Array
    paths: list[Path] | None = None


def load_corel5k(download: bool = False) -> Corel5k:
    """Load Corel-5k (Duygulu et al. 2002): 4,999 small photographs with keywords.

    The :class:`Corel5k` joins the published training and test sets.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (31 MB). If not, they raise DataNotAvailable.
    """
    folder = fetch("corel5k/", download) / "corel5k"
    words = (folder / "labels/words").read_text("ascii").split()
    photos = []
    for split, labels in {"train": "training_label", "test": "test_label"}.items():
        for line in (folder / "labels" / labels).read_text("ascii").splitlines():
            number, *columns = map(int, line.split())
            path = folder / "db" / split / f"{number}.jpeg"
            photos.append((number, path, [column - 1 for column in columns]))
    photos.sort()
    truth = np.zeros((len(photos), len(words)), dtype=bool)
    for row, (_, _, columns) in enumerate(photos):
        truth[row, columns] = True
    order = np.argsort(-truth.sum(axis=0), kind="stable")[: truth.any(axis=0).sum()]
    return Corel5k(
        paths=[path for _, path, _ in photos],
        keywords=[tuple(words[column] for column in columns) for _, _, columns in photos],
        concepts=tuple(words[column] for column in order),
        truth=truth[:, order],
    )


def load_mirflickr(download: bool = False, *, photos: bool = False) -> MIRFlickr:
    """Load MIRFLICKR (Huiskes and Lew 2008): real Flickr tags, and the true concepts.

    The :class:`MIRFlickr` has the 20,015 photos with a common tag and a concept.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (2 MB, and an archive of 285 MB for the photos). If not,
        they raise DataNotAvailable.
    photos : bool, default=False
        Whether to keep the 15,677 whose pictures a third party copied, cropped square and resized
        to 128 pixels, and to load those. The copy lacks their authors' names, so do not show them.
    """
    folder = fetch("mirflickr/all_", download) / "mirflickr"
    names = [Path(line).name for line in (folder / "all_imgs.txt").read_text("ascii").split()]
    lines = (folder / "all_tags.txt").read_text("utf-8").splitlines()
    rows, paths = list(range(len(names))), None
    if photos:
        root = fetch(_MIRFLICKR_PHOTOS, download, "mirflickr_photos")
        by_name = {Path(file).name: root / file for file in checksums(_MIRFLICKR_PHOTOS)}
        rows = [row for row in rows if names[row] in by_name]
        paths = [by_name[names[row]] for row in rows]
    return MIRFlickr(
        tags=[tuple(lines[row].split(",")) for row in rows],
        concepts=tuple(_MIRFLICKR_CONCEPTS.split()),
        truth=np.loadtxt(folder / "all_labels.txt", dtype=int)[rows] > 0,
        numbers=np.array([int(Path(names[row]).stem.removeprefix("im")) for row in rows]),
        paths=paths,
    )


@dataclass(frozen=True, eq=False, repr=False)
class CIFAR10N:
    """Part of CIFAR-10, with right and noisy labels.

    Attributes
    ----------
    paths : list of Path
        The images, class by class, in their published order.
    classes : tuple of str
        The ten classes. A label is a position in this tuple.
    labels : ndarray of int of shape (n_images,)
        CIFAR-10's own labels.
    noisy_labels : dict of str to ndarray of int of shape (n_images,)
        The labels from three workers an image: "agg" is their majority (9% wrong), "random1" is
        one worker's (17%), and "worse" is a wrong one wherever there is one (40%).
    positions : ndarray of int of shape (n_images,)
        Each image's position in its class, from 0 to 999.
    """

    paths: list[Path]
    classes: tuple[str, ...]
    labels: Array
    noisy_labels: dict[str, Array]
    positions: Array


def load_cifar10n(download: bool = False) -> CIFAR10N:
    """Load CIFAR-10N (Wei et al. 2022) for the first 1,000 training images of each class.

    The :class:`CIFAR10N` has 10,000 images (Krizhevsky 2009), 32 pixels a side, saved as JPEG.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (14 MB, from an archive of all 60,000 images).
        If not, they raise DataNotAvailable.
    """
    folder = fetch("cifar10n/", download)
    paths = [folder / name for name in checksums("cifar10n/images/")]
    classes, labels = np.unique([path.parent.name for path in paths], return_inverse=True)
    # The images are numbered from 0, and the label files count from 1.
    keys = [f"cifar10/train/{path.parent.name}/{int(path.stem) + 1:04}.png" for path in paths]
    noisy_labels = {}
    for level in ("agg", "random1", "worse"):
        text = (folder / f"cifar10n/labels/train_cifar10n_{level}.txt").read_text("ascii")
        given = dict(line.split() for line in text.splitlines())
        noisy_labels[level] = np.array([int(given[key]) for key in keys])
    positions = np.array([int(path.stem) for path in paths])
    return CIFAR10N(paths, tuple(classes.tolist()), labels, noisy_labels, positions)
