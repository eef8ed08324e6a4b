"""Search results as one HTML file that needs no other."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from joblib import parallel_config
from PIL import Image
from scipy.special import expit

from akt_pmil._system import require
from akt_pmil.bags import Array
from akt_pmil.features._extractor import PhotoExtractor
from akt_pmil.features._photo import Photo, load_photo, quiet_pillow


@dataclass(frozen=True)
class Result:
    """A photo, whether it carries the query's tag, and the log odds that it should."""

    rank: int
    path: Path
    name: str
    tags: list[str]
    tagged: bool
    score: float

    @property
    def chance(self) -> float:
        """Kept from 0% and 100%, which would claim more than noisy tags can show."""
        return np.clip(expit(self.score), 0.01, 0.99)

    @property
    def mark(self) -> str:
        if self.tagged == (self.score >= 0):
            return ""
        return "doubtful" if self.tagged else "missing"


class _Thumbnails(PhotoExtractor):
    """The bytes of a small JPEG, cached as features are."""

    def _load(self, photo: Photo) -> Array:
        return load_photo(photo, self.size, step=1)

    def _describe(self, pixels: Array) -> Array:
        file = BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=80)
        return np.frombuffer(file.getvalue(), np.uint8)


def render_gallery(query: str, results: Sequence[Result], about: str, top: int, jobs: int) -> str:
    """Show the best photos, the most doubtful tags and the likeliest missing ones: ``top`` each."""
    sections = {
        "best": results,
        "doubtful": [result for result in reversed(results) if result.mark == "doubtful"],
        "missing": [result for result in results if result.mark == "missing"],
    }
    shown = sorted({result.path for section in sections.values() for result in section[:top]})
    # Processes would take longer to start than the work does, and Pillow releases the GIL. Warning
    # filters are global, so they are set here for all the threads.
    with parallel_config("threading"), quiet_pillow():
        pictures = list(_Thumbnails(size=256, n_jobs=jobs)._descriptions([*shown]))
    environment = require("jinja2", "images").Environment(autoescape=True, trim_blocks=True)
    template = environment.from_string((files(__package__) / "gallery.html.j2").read_text("utf-8"))
    return template.render(
        query=query,
        about=about,
        top=top,
        sections=sections,
        n_tagged=sum(result.tagged for result in results),
        thumbnails={
            path: b64encode(picture.tobytes()).decode()
            for path, picture in zip(shown, pictures, strict=True)
        },
    )
