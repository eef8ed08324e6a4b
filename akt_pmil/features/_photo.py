"""Finding photos, and reading any of them as small RGB arrays."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from akt_pmil.bags import Array
from akt_pmil.io._photo_suffixes import PHOTO_SUFFIXES

Photo = str | os.PathLike[str] | Array

# Only these decoders see a file, whatever it is called: others, such as EPS, run programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "BMP", "PPM")


def find_photos(folder: str | os.PathLike[str]) -> list[Path]:
    """List the photos in a folder and its subfolders, leaving out hidden ones.

    Parameters
    ----------
    folder : str or Path
        Where to look. Links to other folders are not followed.

    Returns
    -------
    list of Path
        The photos, sorted. They are recognised by their extension, in any letter case.
    """
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    photos = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = [Path(parent, name) for name in files if not name.startswith(".")]
        photos += [path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES]
    if not photos:
        raise ValueError(
            f"there are no photos (JPEG, PNG, TIFF, WebP, AVIF, GIF or BMP) in {folder}"
        )
    return sorted(photos)


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Silence warnings about odd metadata, and about half the number of pixels that is refused."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


@contextmanager
def open_photo(path: str | os.PathLike[str]) -> Iterator[ImageFile.ImageFile]:
    """Open a photo, turning any failure to decode it into a ValueError that names it."""
    try:
        with quiet_pillow(), Image.open(path, formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise ValueError(f"{path} is damaged, or in a format that cannot be read") from None
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path} is refused: {error}") from None
    except Exception as error:  # The decoders raise a dozen unrelated types on damaged files.
        raise ValueError(f"{path} cannot be read: {error}") from None


def load_photo(photo: Photo, size: int = 192, step: int = 8) -> Array:
    """Read a photo as upright 8-bit RGB at a working size, with transparency on white.

    Parameters
    ----------
    photo : str, Path or ndarray
        A file of at most 179 megapixels, or its pixels: grey, RGB or RGBA, as unsigned integers
        or as floats from 0 to 1.
    size : int, default=192
        The longer side of the result, in pixels. Small photos are enlarged.
    step : int, default=8
        Each side is rounded to a multiple of this, and is at least four times this.

    Returns
    -------
    ndarray of uint8 of shape (height, width, 3)
        The pixels.

    Examples
    --------
    >>> from skimage import data
    >>> load_photo(data.coffee()).shape
    (128, 192, 3)
    """
    if isinstance(photo, str | os.PathLike):
        with open_photo(photo) as image:
            image.draft(None, (2 * size, 2 * size))  # JPEG can decode at down to an eighth.
            ImageOps.exif_transpose(image, in_place=True)
            return _resize(image, size, step)
    pixels = np.asarray(photo)
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not is_picture or not pixels.size or pixels.dtype.kind not in "buif":
        raise ValueError(
            "a photo is a path, or an array of shape (height, width) or (height, width, 3 or 4), "
            f"not {type(photo).__name__} of shape {pixels.shape}"
        )
    return _resize(Image.fromarray(_to_8_bits(pixels)), size, step)


def _to_8_bits(pixels: Array) -> Array:
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        return (pixels >> 8).astype(np.uint8)
    if not np.isfinite(pixels).all():
        raise ValueError("the pixels contain NaN or infinity")
    top = pixels.max()
    white = 1 if top <= 1 and pixels.dtype.kind in "bf" else 255 if top <= 255 else max(top, 65535)
    return np.rint(np.maximum(pixels * np.float32(255 / white), 0)).astype(np.uint8)


def _resize(image: Image.Image, size: int, step: int) -> Array:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    scale = size / max(image.size)
    width, height = (step * max(4, round(side * scale / step)) for side in image.size)
    image = image if image.mode == mode else image.convert(mode)
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return np.array(image)
