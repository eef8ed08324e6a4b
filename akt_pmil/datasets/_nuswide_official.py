"""NUS-WIDE from its official download, with the features of the PMIL-CPB paper."""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from akt_pmil._system import require
from akt_pmil.bags import Array
from akt_pmil.datasets._nuswide import NUSWide, authors_lists

_VISUAL_WIDTHS = {"CM55": 225, "WT": 128, "EDH": 73}


def load_nuswide_official(folder: str | os.PathLike[str], download: bool = False) -> NUSWide:
    """Load the official NUS-WIDE download, with the features of Li et al. (2011).

    An image is ``[0.1 v, t]``: ``v`` holds the principal components with 90% of the energy of its
    colour moments, wavelet texture and edge directions, and ``t`` counts the 200 most frequent
    words in its tags. Both are fitted on the training images. The paper has 319 features in all.
    No ground truth goes into them, so every image of the :class:`NUSWide` counts as unseen.

    These files are found by name, at any depth: ``Concepts81.txt``, ``All_Tags.txt``,
    ``{,Train,Test}Imagelist.txt``, ``{Train,Test}_Normalized_{CM55,WT,EDH}.dat`` and
    ``Labels_<concept>_{Train,Test}.txt``. Unsplit files, ``Normalized_{CM55,WT,EDH}.dat`` and
    ``Labels_<concept>.txt``, serve in place of the split ones.

    Parameters
    ----------
    folder : path
        The folder into which the archives were unpacked.
    download : bool, default=False
        Whether to download the authors' ranked lists (0.6 MB) if they are missing.
    """
    files = _Files(Path(folder))
    concepts = tuple(files.lines("Concepts81.txt"))
    images = files.lines("Imagelist.txt")
    # Flickr ids repeat, so images are joined on their paths.
    tags = dict(zip(images, files.lines("All_Tags.txt", len(images)), strict=True))
    row_of = {path: row for row, path in enumerate(images)}
    listed = {split: files.lines(f"{split}Imagelist.txt") for split in ("Train", "Test")}
    for split, paths in listed.items():
        if unknown := set(paths) - tags.keys():
            raise ValueError(f"{split}Imagelist.txt has {min(unknown)}, but Imagelist.txt does not")
    ranked = _authors_ranking(images, listed["Train"], len(concepts), download)

    transformer = require("akt_pmil.features", "images").PhotoTagFeatures()
    arrays = {}
    for split, paths in listed.items():
        read = partial(files.table, [row_of[path] for path in paths], len(images))
        visual = [
            read(f"{split}_Normalized_{kind}.dat", f"Normalized_{kind}.dat", width)
            for kind, width in _VISUAL_WIDTHS.items()
        ]
        truth = [
            read(f"Labels_{name}_{split}.txt", f"Labels_{name}.txt", 1) > 0 for name in concepts
        ]
        words = [tags[path].split()[1:] for path in paths]
        pairs = list(zip(np.hstack(visual), words, strict=True))
        if split == "Train":
            transformer.fit(pairs)
        arrays[f"X_{split.lower()}"] = transformer.transform(pairs).astype(np.float32)
        arrays[f"truth_{split.lower()}"] = np.hstack(truth)
        arrays[f"unseen_{split.lower()}"] = np.ones(len(paths), dtype=bool)
    return NUSWide(concepts=concepts, ranked=ranked, **arrays)


def _authors_ranking(
    images: list[str], train_images: list[str], n_concepts: int, download: bool
) -> tuple[Array, ...]:
    """Return the authors' ranked lists as rows of ``train_images``."""
    train, ranked = authors_lists(download)
    if len(ranked) != n_concepts:
        raise ValueError(f"Concepts81.txt names {n_concepts} concepts, not {len(ranked)}")
    row_of = {path: row for row, path in enumerate(train_images)}
    if train.max() >= len(images) or any(images[index] not in row_of for index in train):
        raise ValueError("Imagelist.txt and TrainImagelist.txt do not give the official split")
    rows = np.array([row_of[images[index]] for index in train])
    return tuple(rows[positions] for positions in ranked)


class _Files:
    """The files below a folder, by name in any letter case."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder} is not a folder")
        self.folder = folder
        self.by_name = defaultdict(list)
        for parent, _, names in os.walk(folder, followlinks=True):
            for name in names:
                self.by_name[name.lower()].append(Path(parent, name))

    def find(self, name: str) -> Path:
        paths = sorted(self.by_name[name.lower()])
        if not paths:
            raise FileNotFoundError(f"there is no {name} below {self.folder}")
        for other in paths[1:]:
            if other.read_bytes() != paths[0].read_bytes():
                raise ValueError(f"{paths[0]} and {other} differ: keep only one")
        return paths[0]

    def lines(self, name: str, n_lines: int | None = None) -> list[str]:
        path = self.find(name)
        with path.open(encoding="utf-8-sig", errors="replace") as file:  # some tags are not UTF-8
            lines = [line.strip() for line in file if line.strip()]
        if n_lines not in (None, len(lines)):
            raise ValueError(f"{path} has {len(lines)} lines, but there are {n_lines} images")
        return lines

    def table(self, rows: list[int], n_images: int, name: str, unsplit: str, width: int) -> Array:
        """Read one split's own file or, in a copy without it, its ``rows`` of the unsplit file."""
        is_split = bool(self.by_name[name.lower()] or not self.by_name[unsplit.lower()])
        path = self.find(name if is_split else unsplit)
        try:
            table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
        except ValueError as error:
            raise ValueError(f"{path} is not a table of numbers: {error}") from None
        if table.shape != (shape := (len(rows) if is_split else n_images, width)):
            raise ValueError(f"{path} has shape {table.shape}, not {shape}")
        return table if is_split else table[rows]
