"""Real data sets, and seeded generators of synthetic ones. Only ``download=True`` downloads."""

from akt_pmil.datasets._benchmarks import NEWSGROUPS, load_benchmark, load_birds, load_corel2000
from akt_pmil.datasets._fetch import DataNotAvailable
from akt_pmil.datasets._medical import TCGA, Repertoires, load_repertoires, load_tcga
from akt_pmil.datasets._nuswide import NUSWide, NUSWidePhotos, load_nuswide, load_nuswide_photos
from akt_pmil.datasets._nuswide_official import load_nuswide_official
from akt_pmil.datasets._search_results import (
    JudgedPhotos,
    RankedResults,
    load_div400,
    load_search_results,
)
from akt_pmil.datasets._synthetic import make_bags, make_slides, make_tagged, make_transfer_bags
from akt_pmil.datasets._tagged import (
    CIFAR10N,
    Corel5k,
    MIRFlickr,
    load_cifar10n,
    load_corel5k,
    load_mirflickr,
)

__all__ = [
    "CIFAR10N",
    "TCGA",
    "Corel5k",
    "DataNotAvailable",
    "JudgedPhotos",
    "MIRFlickr",
    "NUSWide",
    "NUSWidePhotos",
    "RankedResults",
    "Repertoires",
    "load_benchmark",
    "load_birds",
    "load_cifar10n",
    "load_corel5k",
    "load_corel2000",
    "load_div400",
    "load_mirflickr",
    "load_nuswide",
    "load_nuswide_official",
    "load_nuswide_photos",
    "load_repertoires",
    "load_search_results",
    "load_tcga",
    "make_bags",
    "make_slides",
    "make_tagged",
    "make_transfer_bags",
]
