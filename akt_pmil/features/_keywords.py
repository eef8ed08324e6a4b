"""The keywords that photos carry, inside them or in sidecar files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from defusedxml import ElementTree
from PIL import ExifTags, ImageFile, IptcImagePlugin

from akt_pmil._tags import split_tags
from akt_pmil.features._photo import open_photo

# The XMP fields that list keywords, and the mark between the levels of a hierarchy in each.
_XMP_FIELDS = {
    "subject": "|",  # Dublin Core
    "hierarchicalSubject": "|",  # Lightroom, Bridge and darktable
    "CatalogSets": "|",  # Media Pro
    "TagsList": "/",  # digiKam
    "LastKeywordXMP": "/",  # Windows
}
_IPTC_KEYWORDS = (2, 25)
_IPTC_KEYWORD_START = re.compile(rb"\x1c\x02\x19(..)", re.DOTALL)  # The two bytes are its length.


def find_sidecars(photos: Sequence[Path]) -> list[list[Path]]:
    """Return each photo's sidecars: ``1.jpg.xmp`` and ``1.xmp``, in any letter case."""
    found = defaultdict(list)
    for folder in {photo.parent for photo in photos}:
        for path in sorted(folder.glob("*.[xX][mM][pP]")):
            if path.is_file():
                found[folder, path.stem.lower()].append(path)
    return [found[x.parent, x.name.lower()] + found[x.parent, x.stem.lower()] for x in photos]


def read_keywords(photo: Path, sidecars: Sequence[Path] = ()) -> tuple[list[str], list[str]]:
    """Return a photo's keywords, and a sentence for each source of them that is damaged.

    They are those of the sidecars, and the photo's own: its XMP keywords, or else its IPTC ones,
    or else those that Windows writes.
    """
    problems = []

    def attempt(read: Callable[[Any], Iterable[str]], source: Any, name: str) -> list[str]:
        try:
            return split_tags(read(source))
        except Exception as error:  # The parsers raise a dozen unrelated types on damaged data.
            problems.append(f"{name} cannot be read, and any keywords there are missed: {error}")
            return []

    keywords = [tag for path in sidecars for tag in attempt(_xmp, path, str(path))]
    # A damaged photo is named later, when its features are computed.
    with suppress(ValueError), open_photo(photo) as image:
        keywords += (
            attempt(_xmp, image, f"the XMP in {photo}")
            or attempt(_iptc, image, f"the IPTC in {photo}")
            or attempt(_windows, image, f"the EXIF in {photo}")
        )
    return split_tags(keywords), problems


def _xmp(source: Path | ImageFile.ImageFile) -> Iterator[str]:
    """Read a sidecar, or the packet in a photo."""
    if isinstance(source, Path):
        packet = source.read_bytes()
    elif not (packet := bytes(source.info.get("xmp") or b"").rstrip(b"\0 ")):
        return
    root = ElementTree.fromstring(packet)
    for name, mark in _XMP_FIELDS.items():
        for element in root.iterfind(".//{*}" + name):  # at any depth, and in any namespace
            for levels in (text.split(mark) for text in element.itertext()):
                if levels[0] != "darktable" or len(levels) == 1:  # Its own notes, such as "changed"
                    yield from levels


def _iptc(image: ImageFile.ImageFile) -> list[str]:
    if profile := image.info.get("Raw profile type iptc"):
        # A PNG holds the records in hexadecimal, below a title and a length.
        records = bytes.fromhex(profile.split("\n", 3)[3])
        starts = _IPTC_KEYWORD_START.finditer(records)
        words = [records[start.end() : start.end() + int.from_bytes(start[1])] for start in starts]
    else:
        found = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS, [])
        words = found if isinstance(found, list) else [found]
    return [_decode(word) for word in words if word]


def _decode(word: bytes) -> str:
    from bs4 import UnicodeDammit  # Slow to import, and most runs have no IPTC to read.

    # Programs write either, and seldom say which.
    return UnicodeDammit(word, ["utf-8", "windows-1252"]).unicode_markup or ""


def _windows(image: ImageFile.ImageFile) -> list[str]:
    if image.format == "PNG" and "exif" not in image.info:
        return []  # To look further, Pillow would decode the whole picture.
    text = bytes(image.getexif().get(ExifTags.Base.XPKeywords, b""))
    return [text.decode("utf-16-le", errors="replace").rstrip("\0")]
