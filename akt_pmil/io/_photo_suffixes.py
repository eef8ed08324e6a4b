"""Which files count as photos; apart from ``features``, which needs the ``images`` extra."""

PHOTO_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .avif .gif .bmp .ppm .pgm "  # noqa: SIM905
    ".heic .heif .hif".split()
)
