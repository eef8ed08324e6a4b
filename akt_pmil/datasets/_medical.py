"""Real medical bags: slides of tumours, and repertoires of immune receptors."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from akt_pmil.bags import Array, BagData
from akt_pmil.datasets._fetch import checksums, fetch
from akt_pmil.io import read_bags, read_splits

_SUBTYPES = {"brca": ["IDC", "ILC"], "lung": ["LUAD", "LUSC"], "kidney": ["CCRCC", "PRCC", "CHRCC"]}
_CANCERS = {"thca": "THCA", "lung": "Lung"}


@dataclass(frozen=True, eq=False, repr=False)
class TCGA:
    """Slides of one organ's tumours.

    Attributes
    ----------
    data : BagData
        A bag for each slide, with 192 features for each region of 4,096 by 4,096 pixels. The
        labels are the tumours' subtypes, and the groups are the patients.
    hospitals : ndarray of str of shape (n_bags,)
        The code of the hospital that gave each slide.
    splits : list of (ndarray, ndarray)
        The training and test slides of the authors' ten folds, without their validation slides.
    """

    data: BagData
    hospitals: Array
    splits: list[tuple[Array, Array]]


def load_tcga(name: str, download: bool = False) -> TCGA:
    """Load slides of The Cancer Genome Atlas, with the features and folds of Chen et al. (2022).

    The :class:`TCGA` holds the slides that have both features and one of the organ's subtypes.
    Their licence, Apache 2.0 with the Commons Clause, does not allow commercial use.

    Parameters
    ----------
    name : {"brca", "lung", "kidney"}
        The organ: breast (875 slides of two subtypes), lung (958 of two) or kidney (905 of three).
    download : bool, default=False
        Whether to download missing files (35 MB at most). If not, they raise DataNotAvailable.
    """
    if (organ := name.lower()) not in _SUBTYPES:
        raise ValueError(f"unknown TCGA task {name!r}: choose from {', '.join(_SUBTYPES)}")
    parts = f"tcga/features/{organ}/", f"tcga/splits/{organ}/", f"tcga/tcga_{organ}_subset.csv.zip"
    if download:  # The three organs' slides lie in one archive.
        fetch("tcga/features/", download)
    features, splits, table = (fetch(part, download) / part for part in parts)
    slides = pd.read_csv(table, usecols=["slide_id", "case_id", "oncotree_code"])
    # The published files list slides that have no features, and the reverse.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        data = read_bags(
            features,
            labels=slides[slides["oncotree_code"].isin(_SUBTYPES[organ])],
            label_column="oncotree_code",
            group_column="case_id",
            skip_unlabelled=True,
        )
        return TCGA(data, np.array([x.split("-")[1] for x in data.ids]), read_splits(splits, data))


@dataclass(frozen=True, eq=False, repr=False)
class Repertoires:
    """The commonest T-cell receptors of cancer patients and of healthy donors.

    Attributes
    ----------
    sequences : list of ndarray of str
        Each person's receptors, as the amino acids of their CDR3 region.
    abundances : list of ndarray of float
        The share of each receptor among the person's T cells.
    labels : ndarray of int of shape (n_people,)
        1 for a patient, and 0 for a donor. The two come from different cohorts.
    ids : ndarray of str of shape (n_people,)
        Each person's file, such as "TestData/Health_001".
    is_test : ndarray of bool of shape (n_people,)
        Whether the person is in the authors' test set.
    amino_acids : dict of str to ndarray of shape (15,)
        The authors' numbers for each amino acid: principal components of its properties.
    """

    sequences: list[Array]
    abundances: list[Array]
    labels: Array
    ids: Array
    is_test: Array
    amino_acids: dict[str, Array]


def load_repertoires(name: str, download: bool = False) -> Repertoires:
    """Load the immune :class:`Repertoires` of DeepLION (Xu et al. 2022), as sequences to encode.

    Parameters
    ----------
    name : {"thca", "lung"}
        Thyroid cancer (430 people) or lung cancer (444).
    download : bool, default=False
        Whether to download missing files (2 MB). If not, they raise DataNotAvailable.
    """
    if name.lower() not in _CANCERS:
        raise ValueError(f"unknown repertoire task {name!r}: choose from {', '.join(_CANCERS)}")
    prefix, table = f"repertoires/{_CANCERS[name.lower()]}/", "repertoires/AAidx_PCA.txt"
    folder = fetch(prefix, download)
    paths = [folder / file for file in checksums(prefix)]
    people = [np.loadtxt(path, str, skiprows=1, ndmin=2) for path in paths]
    acids = np.loadtxt(fetch(table, download) / table, str, skiprows=1)
    return Repertoires(
        sequences=[rows[:, 0] for rows in people],
        abundances=[rows[:, 1].astype(float) for rows in people],
        labels=np.array([not path.name.startswith("Health") for path in paths], int),
        ids=np.array([f"{path.parent.name}/{path.stem}" for path in paths]),
        is_test=np.array([path.parent.name == "TestData" for path in paths]),
        amino_acids={str(row[0]): row[1:].astype(float) for row in acids},
    )
