"""Which files count as photos; apart from ``features``, which needs the ``images`` extra."""

# Pillow cannot read HEIC. It is listed so that such photos are reported and not overlooked.
PHOTO_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .avif .gif .bmp .ppm .pgm .heic .heif".split()  # noqa: SIM905
)
