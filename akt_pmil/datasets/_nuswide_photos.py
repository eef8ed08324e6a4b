"""Real photographs from NUS-WIDE, half of them with their Flickr tags."""

from dataclasses import dataclass
from pathlib import Path

from akt_pmil.bags import Array
from akt_pmil.datasets._fetch import fetch
from akt_pmil.datasets._nuswide import read_ground_truth
from akt_pmil.datasets._origins import checksums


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
    They are at most 240 pixels a side.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (47 MB).

    Returns
    -------
    NUSWidePhotos
        The photos of the published training and test folders together.

    Raises
    ------
    DataNotAvailable
        If files are missing and ``download`` is false.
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
    labels = read_ground_truth(fetch("nuswide/labels/", download, dataset="nuswide_photos"))
    labels.index = labels.index.str.rpartition("\\").get_level_values(2)
    labels = labels[~labels.index.duplicated()]
    return NUSWidePhotos(
        paths=[photos[name] for name in names],
        tags=[tags.get(name, ()) for name in names],
        concepts=tuple(labels.columns),
        truth=labels.loc[names].to_numpy(),
        categories=tuple(sorted({path.parent.name for path in photos.values()})),
    )
