"""Finding photos, and reading any of them as small RGB arrays."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from akt_pmil.bags import Array
from akt_pmil.io import PHOTO_SUFFIXES

register_heif_opener()

Photo = str | os.PathLike[str] | Array

# Only these decoders see a file, whatever it is called: others, such as EPS, run programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "PPM")
# Where Synology, QNAP, Windows and macOS keep thumbnails, snapshots and deleted files.
_SYSTEM_FOLDERS = frozenset(
    "@eadir #recycle #snapshot @__thumb @recycle @recently-snapshot @transcode $recycle.bin "  # noqa: SIM905
    "recycler __macosx lost+found".split()
)


def find_photos(folder: str | os.PathLike[str]) -> list[Path]:
    """Return the sorted paths of the photos in a folder and its subfolders.

    Photos are recognised by their extension, in any letter case. Hidden files and folders are left
    out, as are the thumbnail and recycling folders of network drives and of Windows, such as
    ``@eaDir``, and anything that is not a plain file.

    Parameters
    ----------
    folder : str or Path
        Where to look. Links to other folders are not followed.
    """
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    if not (photos := list(_walk(Path(folder)))):
        formats = "JPEG, HEIC, PNG, TIFF, WebP, AVIF, GIF or BMP"
        raise ValueError(f"there are no photos ({formats}) in {folder}")
    return photos


def _walk(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: os.path.normcase(entry.name))
    except OSError as error:
        warnings.warn(f"skipped the folder {folder}: {error.strerror}", stacklevel=1)
        return
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(folder / entry.name)
        elif name[name.rfind(".") :] in PHOTO_SUFFIXES:
            path = folder / entry.name
            # A broken link stays, to be named as a photo that cannot be read.
            if entry.is_file(follow_symlinks=False) or path.is_file() or not path.exists():
                yield path


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Silence warnings about odd metadata, and about half the number of pixels that is refused."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


@contextmanager
def open_photo(path: str | os.PathLike[str]) -> Iterator[ImageFile.ImageFile]:
    """Open a photo, turning any failure to decode it into a ValueError that names it."""
    if not Path(path).is_file():  # Opening a named pipe would wait for ever.
        raise ValueError(f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}")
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
    """Return upright RGB pixels of shape (height, width, 3) as uint8, with transparency on white.

    Parameters
    ----------
    photo : str, Path or ndarray
        A file of at most 179 megapixels, or its pixels: grey, RGB or RGBA, as unsigned integers
        or as floats from 0 to 1. Values of 16 bits that all fit in 8, 10, 12 or 14 are taken to
        have that depth, as cameras and microscopes write them.
    size : int, default=192
        The longer side of the result, in pixels. Small photos are enlarged.
    step : int, default=8
        Each side is rounded to a multiple of this, and is at least four times this.

    Examples
    --------
    >>> from skimage import data
    >>> load_photo(data.coffee()).shape
    (128, 192, 3)
    """
    if isinstance(photo, str | os.PathLike):
        with open_photo(photo) as image:
            return _resize(_decode(image, 2 * size), size, step)
    pixels = np.asarray(photo)
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not is_picture or not pixels.size or pixels.dtype.kind not in "buif":
        raise ValueError(
            "a photo is a path, or an array of shape (height, width) or (height, width, 3 or 4), "
            f"not {type(photo).__name__} of shape {pixels.shape}"
        )
    return _resize(Image.fromarray(_to_8_bits(pixels)), size, step)


def load_preview(path: str | os.PathLike[str], size: int) -> Array:
    """Read a file as :func:`load_photo` does, but leave a photo smaller than ``size`` as it is."""
    with open_photo(path) as image:
        return _resize(_decode(image, size), min(size, max(image.size)), step=1)


def grid_cells(pixels: Array, grid: int) -> Array:
    """Number each pixel's cell, row by row, in a grid of ``grid × grid``."""
    rows, columns = (np.arange(side) * grid // side for side in pixels.shape[:2])
    return rows[:, None] * grid + columns


def _decode(image: ImageFile.ImageFile, size: int) -> Image.Image:
    """Decode a photo upright. A JPEG is reduced on the way, to no less than ``size``."""
    has_16_bit_colour = image.mode in ("RGB", "RGBA") and ";16" in str(image.tile)
    image.draft(None, (size, size))
    if has_16_bit_colour and np.asarray(image)[..., :3].max() < 64:
        # Pillow keeps only the high byte of a colour, which here holds little of the picture.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH  # These also turn it upright.
        pixels = cv2.imdecode(np.fromfile(image.filename, np.uint8), flags)
        if pixels is not None:
            return Image.fromarray(_to_8_bits(pixels[..., ::-1]))
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _to_8_bits(pixels: Array) -> Array:
    if not np.isfinite(pixels).all():
        raise ValueError("the pixels contain NaN or infinity")
    top = float(pixels.max())
    depth = next((bits for bits in (8, 10, 12, 14) if top <= 2**bits - 1), 16)
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        return (pixels >> (depth - 8)).astype(np.uint8)
    white = 1 if top <= 1 and pixels.dtype.kind in "bf" else max(top, 2**depth - 1)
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
