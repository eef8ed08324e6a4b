"""Folders of photos as bags, and pictures of the region that decided."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import binary_erosion

from akt_pmil.bags import Array, BagData
from akt_pmil.features import (
    DEFAULT_MODEL,
    FEATURES_VERSION,
    PhotoExtractor,
    PretrainedFeatures,
    RegionBags,
    describe_readable,
    find_photos,
    load_photo,
)
from akt_pmil.io import drop_split_folders

# After the package above, which names the extra to install if Pillow is missing.
from PIL import Image  # isort: skip

_PATCH_GRID = 4
_DRAWING_SIZE = 640


def photo_settings(features: str, network: str | None = None) -> dict[str, Any]:
    """Describe how photos become bags, in the form that a saved model keeps."""
    if features not in ("regions", "pretrained"):
        raise ValueError(f"--features must be regions or pretrained, not {features!r}")
    settings = {"features": features, "version": FEATURES_VERSION}
    name = network_name(features, network)
    return settings | {"network": name} if name else settings


def network_name(features: str, network: str | None) -> str | None:
    """Name the pretrained network, if the features use one, so that it is found from anywhere."""
    if features == "pretrained":
        name = network or DEFAULT_MODEL
        return str(Path(name).resolve()) if Path(name).is_dir() else name
    if network:
        raise ValueError(f"--network is for pretrained features, not for {features}")
    return None


def bag_extractor(settings: dict[str, Any], jobs: int = 1) -> RegionBags | PretrainedFeatures:
    if settings["version"] > FEATURES_VERSION:
        raise ValueError("the model's photo features come from a newer akt-pmil: upgrade this one")
    if settings["features"] == "pretrained":
        return PretrainedFeatures(settings["network"], grid=_PATCH_GRID, verbose=True)
    return RegionBags(n_jobs=jobs, verbose=True)


def photo_name(photo: Path, folder: Path) -> str:
    """Return a photo's path inside the folder, as text that can be written as UTF-8."""
    name = "/".join(photo.parts[len(folder.parts) :])
    return os.fsencode(name).decode(errors="backslashreplace")


def photo_bags(extractor: PhotoExtractor, folder: Path, photos: list[Path]) -> BagData:
    """Make a bag of each photo. If all lie in subfolders, the outermost one is the label.

    Folders that only sort the photos into train and test do not count.
    """
    features, kept = describe_readable(extractor, photos)
    names = [photo_name(photos[index], folder) for index in kept]
    above = drop_split_folders([name.split("/")[:-1] for name in names])
    name_features = getattr(extractor, "get_feature_names_out", None)
    return BagData(
        bags=[np.atleast_2d(values) for values in features],
        labels=np.array([folders[0] for folders in above]) if all(above) else None,
        ids=np.array(names),
        feature_names=tuple(name_features()) if name_features else None,
    )


def read_photos(folder: Path, settings: dict[str, Any], *, labelled: bool, jobs: int) -> BagData:
    photos = find_photos(folder)
    if labelled and (loose := [photo.name for photo in photos if photo.parent == folder]):
        raise ValueError(
            f"{loose[0]} has no class: put each photo in {folder} into a subfolder named after "
            "its class"
        )
    return photo_bags(bag_extractor(settings, jobs), folder, photos)


def draw_deciding_regions(
    folder: Path, settings: dict[str, Any], ids: Array, instance_scores: list[Array], out: Path
) -> None:
    """Write ``out/<photo>.jpg`` for each photo, dimmed outside its highest-scoring region."""
    extractor = bag_extractor(settings)
    photos = {photo_name(photo, folder): photo for photo in find_photos(folder)}
    for name, scores in zip(ids, instance_scores, strict=True):
        region = extractor.regions(photos[name]) == np.argmax(scores)
        drawing = _spotlight(load_photo(photos[name], _DRAWING_SIZE, step=1), region)
        # The photo's own extension stays in the name: a.png and a.jpg get different drawings.
        target = out / f"{name}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(drawing).save(target, quality=90)


def _spotlight(pixels: Array, region: Array) -> Array:
    rows, columns = (
        np.arange(new) * old // new for new, old in zip(pixels.shape, region.shape, strict=False)
    )
    inside = region[np.ix_(rows, columns)]
    drawing = np.where(inside[..., None], pixels, pixels // 4)
    drawing[inside & ~binary_erosion(inside, iterations=2)] = (255, 220, 0)
    return drawing
