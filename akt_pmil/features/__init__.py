"""Photos and tags to vectors and bags. Needs the ``images`` extra."""

from akt_pmil._system import require

for _module in ("PIL", "cv2", "defusedxml", "pillow_heif", "pywt"):
    require(_module, "images")

# ruff: noqa: E402
from akt_pmil.features._classical import GlobalFeatures, RegionBags, WholePhotoFeatures
from akt_pmil.features._extractor import FEATURES_VERSION, PhotoExtractor, describe_readable
from akt_pmil.features._keywords import find_sidecars, read_keywords
from akt_pmil.features._photo import Photo, find_photos, load_photo, load_preview, quiet_pillow
from akt_pmil.features._pretrained import DEFAULT_MODEL, DEFAULT_TEXT_MODEL, PretrainedFeatures
from akt_pmil.features._search_vectors import balance_halves, search_network, search_vectors
from akt_pmil.features._vectors import EnergyPCA, PhotoTagFeatures, TagCounts
from akt_pmil.features._visual_words import VisualWords

__all__ = [
    "EnergyPCA",
    "GlobalFeatures",
    "PhotoTagFeatures",
    "PretrainedFeatures",
    "RegionBags",
    "TagCounts",
    "VisualWords",
    "WholePhotoFeatures",
    "find_photos",
    "load_photo",
]
