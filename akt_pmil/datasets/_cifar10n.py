"""CIFAR-10 images with the labels that crowd workers gave them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from akt_pmil.bags import Array
from akt_pmil.datasets._fetch import fetch
from akt_pmil.datasets._origins import checksums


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

    The images (Krizhevsky 2009) are 32 pixels a side, saved as JPEG.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (14 MB, from an archive of all 60,000 images).

    Returns
    -------
    CIFAR10N
        10,000 images.

    Raises
    ------
    DataNotAvailable
        If files are missing and ``download`` is false.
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
