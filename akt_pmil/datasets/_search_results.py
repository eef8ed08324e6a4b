"""Results of image searches, with judgements of their relevance."""

import os
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from akt_pmil.bags import Array
from akt_pmil.datasets._fetch import checksums, fetch
from akt_pmil.io import PHOTO_SUFFIXES, natural_order, walk

_DESCRIPTORS = ("CM3x3", "HOG", "LBP")
_JUDGEMENTS = ("good", "ok", "junk")


@dataclass(frozen=True, eq=False, repr=False)
class RankedResults:
    """One query's photos as features, in the search engine's order.

    Attributes
    ----------
    X : ndarray of shape (n_photos, n_features)
        The features, not standardised.
    relevant : ndarray of bool of shape (n_photos,)
        Whether each photo was judged relevant.
    rank : ndarray of int of shape (n_photos,)
        The search engine's rank; 1 is the best.
    """

    X: Array
    relevant: Array
    rank: Array


@dataclass(frozen=True, eq=False, repr=False)
class JudgedPhotos:
    """One query's photos as files, in the search engine's order.

    Attributes
    ----------
    paths : list of Path
        The photos.
    relevant : ndarray of bool of shape (n_photos,)
        Whether each photo counts as relevant.
    judgements : ndarray of str of shape (n_photos,)
        ``"good"``, ``"ok"`` or ``"junk"``.
    """

    paths: list[Path]
    relevant: Array
    judgements: Array


def load_div400(download: bool = False) -> dict[str, RankedResults]:
    """Load the 61 largest queries of Div400 (Ionescu et al. 2014): Flickr photos of landmarks.

    The 178 features are colour moments, HOG and LBP. The six photos that the judges could not
    decide on count as not relevant. A dict holds each query's :class:`RankedResults`, by name.

    Parameters
    ----------
    download : bool, default=False
        Whether to download missing files (46 MB). If not, they raise DataNotAvailable.
    """
    folder = fetch("div400/", download)
    listings = [folder / name for name in checksums("div400/") if name.endswith(".xml")]
    return {path.stem: _read_query(path) for path in sorted(listings, key=lambda path: path.stem)}


def _read_query(listing: Path) -> RankedResults:
    photos = ElementTree.parse(listing).iter("photo")
    rank = pd.Series({int(photo.attrib["id"]): int(photo.attrib["rank"]) for photo in photos})
    rank = rank.sort_values(kind="stable")

    def table(name: str) -> Array:
        rows = pd.read_csv(listing.parents[1] / name, header=None, index_col=0)
        return rows.loc[rank.index].to_numpy()

    X = np.hstack([table(f"descvis/img/{listing.stem} {name}.csv") for name in _DESCRIPTORS])
    return RankedResults(X, table(f"gt/rGT/{listing.stem} rGT.txt")[:, 0] > 0, rank.to_numpy())


def load_search_results(
    folder: str | os.PathLike[str], *, ok_is_relevant: bool = False
) -> dict[str, JudgedPhotos]:
    """List search results that are sorted into good, ok and junk, as in Fergus et al. (2005).

    The layout is ``folder/QUERY/{good,ok,junk}/PHOTO``, in any letter case. A query's photos are
    ordered by file name, with numbers read as numbers, so name them by their rank. A dict holds
    each query's :class:`JudgedPhotos`, in order of its name.

    Parameters
    ----------
    folder : path
        The folder that holds one folder for each query.
    ok_is_relevant : bool, default=False
        Whether the intermediate photos, such as drawings, count as relevant.
    """
    queries = {}
    for query in sorted(x for x in Path(folder).iterdir() if not x.name.startswith(".")):
        photos = [path for path in walk(query) if path.suffix.lower() in PHOTO_SUFFIXES]
        paths = sorted(photos, key=lambda path: (natural_order(path.name), path))
        judgements = np.array([path.relative_to(query).parts[0].lower() for path in paths])
        for path, judgement in zip(paths, judgements, strict=True):
            if judgement not in _JUDGEMENTS:
                raise ValueError(f"{path} is not in a folder QUERY/good, QUERY/ok or QUERY/junk")
        if paths:
            relevant = np.isin(judgements, ["good", "ok"] if ok_is_relevant else ["good"])
            queries[query.name] = JudgedPhotos(paths, relevant, judgements)
    if not queries:
        raise ValueError(f"{folder} has no photos laid out as QUERY/{{good,ok,junk}}/PHOTO")
    return queries
