"""The results of ``search`` and ``audit``, each as one HTML file that needs no other."""

import os
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from joblib import parallel_config
from PIL import Image
from scipy.special import expit

from akt_pmil._system import require
from akt_pmil._tags import tag_key
from akt_pmil.bags import Array
from akt_pmil.cli.photos._collection import Collection, Pair
from akt_pmil.cli.photos._corrections import CorrectedFile
from akt_pmil.features import PhotoExtractor, load_preview, quiet_pillow
from akt_pmil.io import make_tag_table

_TEMPLATES = Path(__file__).parent / "gallery"


def search_gallery(
    page: Path, title: str, about: str, results: Any, examples: Sequence[Path], top: int, jobs: int
) -> str:
    """Show the best photos, the most doubtful tags and the likeliest missing ones: ``top`` each."""
    sections = {"best": results.assign(chance=expit(results.score))}
    if "mark" in results:
        sections["doubtful"] = sections["best"].query("mark == 'doubtful'")[::-1]
        sections["missing"] = sections["best"].query("mark == 'missing'")
    shown = [path for section in sections.values() for path in section.head(top).path]
    pictures = _pictures([*examples, *shown], page, jobs)
    values = {"top": top, "sections": sections, "examples": examples, "pictures": pictures}
    return _render("search", title=title, about=about, **values)


def audit_gallery(
    page: Path, collection: Collection, about: str, suggestions: list[Pair], top: int, jobs: int
) -> str:
    """Show up to ``top`` suggestions to accept or reject, with the whole table to download."""
    shown = _share_among_tags(suggestions, top)
    photos, names, tags = collection.photos, collection.names, collection.tags
    pictures = _pictures((photos[pair.photo] for pair in shown), page, jobs)
    if not (table := collection.tag_table) or not table.lines:
        table = make_tag_table(names, tags)
    file = CorrectedFile(table, names, collection.at_spaces)
    for number, pair in enumerate(shown):
        file.suggest(number, pair)
    data = {
        "folderKey": _digest(os.fsencode(collection.folder.resolve())),
        "tableKey": _digest("".join(table.lines).encode()),
        "pieces": file.pieces,
        "separator": table.separator,
        "photos": {
            photo: {"name": names[photo], "tags": tags[photo], **pictures[photos[photo]]}
            for photo in {pair.photo for pair in shown}
        },
        "suggestions": [
            {"photo": photo, "tag": tag, "removes": tagged, "doubt": _percent(doubt)}
            | {"key": _digest(f"{names[photo]}\0{tag_key(tag)}".encode())}
            for photo, tag, tagged, doubt in shown
        ],
    }
    title = f"Tags in {collection.folder.resolve().name}"
    return _render("audit", title=title, about=about, n_suggestions=len(suggestions), data=data)


def _digest(content: bytes) -> str:
    """Name something in the browser's storage, which other local pages can read."""
    return sha256(content).hexdigest()[:16]


def _share_among_tags(suggestions: list[Pair], top: int) -> list[Pair]:
    """Take each tag's most doubtful pair, then each tag's second, and so on. Keep their order."""
    counters: dict[str, Iterator[int]] = defaultdict(count)
    turns = [next(counters[pair.tag]) for pair in suggestions]
    return [suggestions[index] for index in sorted(np.argsort(turns, kind="stable")[:top])]


def _percent(chance: float) -> str:
    """Keep clear of 0% and 100%, which would claim more than noisy tags can show."""
    return f"{min(max(chance, 0.01), 0.99):.0%}"


class _Thumbnails(PhotoExtractor):
    """The bytes of a small JPEG, cached as features are."""

    def _load(self, photo: Any) -> Array:
        return load_preview(photo, self.size)

    def _describe(self, pixels: Array) -> Array:
        file = BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=80)
        return np.frombuffer(file.getvalue(), np.uint8)


def _pictures(photos: Iterable[Path], page: Path, jobs: int) -> dict[Path, dict[str, str]]:
    """Return two URLs for each photo: one that holds its thumbnail, and one of the file itself."""
    if not (distinct := list(dict.fromkeys(photos))):
        return {}
    # Processes would take longer to start than the work does, and Pillow releases the GIL. Warning
    # filters are global, so they are set here for all the threads.
    with parallel_config("threading"), quiet_pillow():
        thumbnails = _Thumbnails(size=256, n_jobs=jobs)._descriptions(distinct)
        urls = [f"data:image/jpeg;base64,{b64encode(x.tobytes()).decode()}" for x in thumbnails]
    pairs = zip(distinct, urls, strict=True)
    return {photo: {"thumbnail": url, "original": _link(photo, page)} for photo, url in pairs}


def _link(photo: Path, page: Path) -> str:
    if photo.absolute().drive != page.absolute().drive:  # No relative path leads to another drive.
        return photo.absolute().as_uri()
    return quote(os.fsencode(Path(os.path.relpath(photo, page.parent)).as_posix()))


def _render(command: str, **values: Any) -> str:
    jinja2 = require("jinja2", "images")
    loader = jinja2.FileSystemLoader(_TEMPLATES)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"percent": _percent, "thousands": "{:,}".format}
    files = ["enlarge.js", "audit.js"] if command == "audit" else ["enlarge.js"]
    script = "\n".join((_TEMPLATES / name).read_text("utf-8") for name in files)
    values |= {"script": script, "hash": b64encode(sha256(script.encode()).digest()).decode()}
    return environment.get_template(f"{command}.html.j2").render(values)
