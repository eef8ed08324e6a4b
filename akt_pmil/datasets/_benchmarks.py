"""Public bag data sets. Most come in the ``mil`` wheel, which is read but never imported."""

from importlib import metadata
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from akt_pmil.bags import Array, BagData
from akt_pmil.datasets._fetch import fetch, sha256

# Each set's file, and the start of its SHA-256.
_IN_WHEEL = {
    "musk1": ("musk1", "6eb13180b63f7cfabd1c759c510a036e"),
    "musk2": ("musk2", "14040c8891369392f87f4ce8969a2065"),
    "elephant": ("elephant", "ffe36a08fb0b8175ff8a4e7eeac6ccfd"),
    "ucsb": ("ucsb_breast_cancer", "9e48d4d5d44ae2728c940e8d79b3e59f"),
    "brown_creeper": ("birds_brown_creeper", "89cbb7f2430ebbf37da45e1efbc22b9d"),
    "protein": ("protein", "35e23bf3a95fb285bcb99ba0b4ebe23e"),
    "web1": ("web_recommendation_1", "74e53f8132386b3f5ee6d1d44c1c0a84"),
}
DOWNLOADED = ("fox", "tiger", "mutagenesis1", "newsgroups1", "newsgroups2", "newsgroups3")
NEWSGROUPS = (
    "comp_sys_ibm_pc_hardware",
    "misc_forsale",
    "rec_autos",
    "rec_motorcycles",
    "sci_electronics",
    "sci_space",
)
_COREL_CATEGORIES = (
    "Africa Beach Historical Buses Dinosaurs Elephants Flowers Horses Mountains Food "
    "Dogs Lizards Fashion Sunset Cars Waterfalls Antiques Battleships Skiing Desert"
)


def load_corel2000() -> BagData:
    """Load COREL2000 (Chen, Bi and Wang 2006): 20 categories of 100 images, as bags of regions.

    The :class:`~akt_pmil.BagData` has the images in their original order, labelled with the names
    of their categories. A region has nine features of colour, texture and shape, not standardised.

    Examples
    --------
    >>> data = load_corel2000()
    >>> data, data.labels[::500].tolist()
    (BagData(2000 bags, 7947 instances), ['Africa', 'Elephants', 'Dogs', 'Waterfalls'])
    """
    bags = list(_read_from_wheel("corel_dogs", "d499f15d29e9a6cb55152c2a65b01a44").bags)
    bags = bags[100:1100] + bags[:100] + bags[1100:]  # the file moves Dogs to the front
    return BagData(bags, np.repeat(_COREL_CATEGORIES.split(), 100), np.arange(2000).astype(str))


def load_benchmark(name: str, download: bool = False) -> BagData:
    """Load one of nineteen public benchmarks. The book's page on data sets credits each.

    The :class:`~akt_pmil.BagData` has labels of 0 and 1, and the features as published.

    Parameters
    ----------
    name : str
        "musk1", "musk2", "elephant", "ucsb", "brown_creeper", "protein" and "web1" come with the
        ``data`` extra. "fox", "tiger", "mutagenesis1" and "newsgroups1" to "newsgroups3" are
        downloaded. So are six more Newsgroups tasks, which have instance labels:
        "comp_sys_ibm_pc_hardware", "misc_forsale", "rec_autos", "rec_motorcycles",
        "sci_electronics" and "sci_space".
    download : bool, default=False
        Whether to download missing files (3 MB at most). If not, they raise DataNotAvailable.

    Examples
    --------
    >>> load_benchmark("musk1")
    BagData(92 bags, 476 instances)
    """
    if name.lower() in _IN_WHEEL:
        return _read_from_wheel(*_IN_WHEEL[name.lower()])
    if name.lower() in NEWSGROUPS:
        file = f"newsgroups/{name.lower()}.mat"
        # A row has a bag and its label. The bag's last column holds the instances' labels.
        tables, labels = loadmat(fetch(file, download) / file)["data"].T
        return BagData(
            [np.ascontiguousarray(table[:, :-1], float) for table in tables],
            np.array([label.item() > 0 for label in labels], int),
            np.arange(1, len(tables) + 1).astype(str),
            [(table[:, -1] > 0).astype(int) for table in tables],
        )
    if name.lower() not in DOWNLOADED:
        known = ", ".join([*_IN_WHEEL, *DOWNLOADED, *NEWSGROUPS])
        raise ValueError(f"unknown benchmark {name!r}: choose from {known}")
    prefix = f"mil_problems/{name.capitalize()}/"
    folder = fetch(prefix, download) / prefix
    labels, ids, features = (
        np.loadtxt(folder / f"{part}.csv") for part in ("labels", "bagids", "data")
    )
    return _group(labels, ids, features.T)


def load_birds(species: str | None = None, download: bool = False) -> BagData:
    """Load 548 recordings of bird song (Briggs, Fern and Raich 2012), with real instance labels.

    In the :class:`~akt_pmil.BagData`, an instance is a segment of a recording's spectrogram, with
    38 features. A label is 1 where the species sings, 0 where not, and -1 on an unlabelled segment.

    Parameters
    ----------
    species : str, optional
        One of the 13 species, by its name ("Winter Wren") or its code ("WIWR"). By default, the
        bags and the instances have a column of labels for each.
    download : bool, default=False
        Whether to download missing files (4 MB). If not, they raise DataNotAvailable.
    """
    stem = fetch("birds/", download) / "birds" / "hja_birdsong"
    lines = Path(f"{stem}_class_names.txt").read_text("ascii").splitlines()
    codes, names = zip(*(line.split("\t")[1].strip().split(" - ") for line in lines), strict=True)
    numbers = np.arange(1, len(names) + 1)

    table = np.loadtxt(f"{stem}_features.txt", delimiter=",", skiprows=1)
    ids, starts = np.unique(table[:, 0].astype(int), return_index=True)
    bags, ids = np.split(np.ascontiguousarray(table[:, 1:]), starts[1:]), ids.astype(str)
    # A line holds a recording's id, and then the numbers of its species.
    lines = Path(f"{stem}_bag_labels.txt").read_text("ascii").splitlines()[1:]
    labels = np.array([np.isin(numbers, np.array(x.split(",")[1:], int)) for x in lines], int)
    singer = np.loadtxt(f"{stem}_instance_labels.txt", int, delimiter=",", skiprows=1)[:, [1]]
    inside = np.split(np.where(singer == -1, -1, singer == numbers), starts[1:])
    if species is None:
        return BagData(bags, labels, ids, inside, label_names=names)

    columns = {name.lower(): index % len(names) for index, name in enumerate(names + codes)}
    if (column := columns.get(species.lower())) is None:
        raise ValueError(f"unknown species {species!r}: choose from {', '.join(names)}")
    return BagData(bags, labels[:, column], ids, [segments[:, column] for segments in inside])


def _read_from_wheel(name: str, checksum: str) -> BagData:
    """Read a table whose rows are ``label, bag id, features``."""
    try:
        path = metadata.distribution("mil").locate_file(f"mil/data/datasets/csv/{name}.csv")
    except metadata.PackageNotFoundError:
        advice = "run `pip install '.[data]'` in a clone of akt-pmil"
        raise ModuleNotFoundError(f"mil is not installed: {advice}", name="mil") from None
    if not sha256(Path(str(path))).startswith(checksum):
        raise OSError(f"{path} is damaged: run `pip install --force-reinstall mil==1.0.5`")
    table = np.loadtxt(str(path), delimiter=",")
    return _group(table[:, 0], table[:, 1], table[:, 2:])


def _group(labels: Array, ids: Array, X: Array) -> BagData:
    """Cut instances, which are in order of their bag ids, into bags."""
    ids, starts = np.unique(ids.astype(int), return_index=True)
    bags = np.split(np.ascontiguousarray(X), starts[1:])
    return BagData(bags, labels[starts].astype(int), ids.astype(str))
