"""Photos and tags to vectors and bags. Needs the ``images`` extra."""

from akt_pmil._system import require

for _module in ("PIL", "cv2", "defusedxml", "pillow_heif", "pywt"):
    require(_module, "images")

# ruff: noqa: E402
from akt_pmil.features._cache import FEATURES_VERSION as FEATURES_VERSION
from akt_pmil.features._extractor import PhotoExtractor as PhotoExtractor
from akt_pmil.features._extractor import describe_readable as describe_readable
from akt_pmil.features._global import GlobalFeatures
from akt_pmil.features._keywords import find_sidecars as find_sidecars
from akt_pmil.features._keywords import read_keywords as read_keywords
from akt_pmil.features._photo import Photo as Photo
from akt_pmil.features._photo import find_photos, load_photo
from akt_pmil.features._photo import load_preview as load_preview
from akt_pmil.features._photo import quiet_pillow as quiet_pillow
from akt_pmil.features._pretrained import DEFAULT_MODEL as DEFAULT_MODEL
from akt_pmil.features._pretrained import DEFAULT_TEXT_MODEL as DEFAULT_TEXT_MODEL
from akt_pmil.features._pretrained import PretrainedFeatures
from akt_pmil.features._regions import RegionBags, WholePhotoFeatures
from akt_pmil.features._search_vectors import balance_halves as balance_halves
from akt_pmil.features._search_vectors import search_vectors as search_vectors
from akt_pmil.features._search_vectors import text_vectors as text_vectors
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
