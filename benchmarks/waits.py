"""A survey of where users wait, in three parts that can each be run alone.

``waits`` times the methods, the reader and the commands on bags; ``waits_photos`` the extractors,
the models of tags and the commands on photos; and ``waits_notebooks`` the notebooks. Each larger
input is ten times the small one along one axis. Bags, photos and tags are simulated, and no setting
of the library was chosen on them. A first run has no compiled code and an empty cache.
"""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from akt_pmil import TagRanker, read_bags
from akt_pmil.bags import BagData
from akt_pmil.datasets import make_bags, make_tagged
from akt_pmil.methods import METHODS, Method
from akt_pmil.retrieval import PhotoSearch
from benchmarks.measure import Row, timed

SMALL = {"n_bags": 100, "bag_size": 6, "n_features": 12}
SIZES = {
    "small": SMALL,
    "10 × bags": SMALL | {"n_bags": 1000},
    "10 × bag size": SMALL | {"bag_size": 60},
    "10 × features": SMALL | {"n_features": 120},
}
ALBUM = {"n_photos": 40, "n_pixels": 640 * 480, "n_tags": 4}
ALBUMS = {
    "small": ALBUM,
    "10 × photos": ALBUM | {"n_photos": 400},
    "10 × pixels": ALBUM | {"n_pixels": 6400 * 480},
    "10 × tags": ALBUM | {"n_tags": 40},
}
VECTORS = {"n_samples": 1000, "n_features": 50, "n_tags": 10}
COLLECTIONS = {
    "small": VECTORS,
    "10 × photos": VECTORS | {"n_samples": 10_000},
    "10 × tags": VECTORS | {"n_tags": 100},
    "10 × features": VECTORS | {"n_features": 500},
}
# The parameters that set the size of a notebook's input, and that accept ten times their default.
NOTEBOOK_AXES = {
    "akt_mil": ["n_bags", "bag_size"],
    "auto_mil": ["n_slides", "n_tiles", "n_features"],
    "mil_cpb": ["n_bags"],
    "own_data": ["n_bags"],
    "slides": ["n_patients"],
}
NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
_quickly_timed = partial(timed, enough_seconds=0.3)


def simulate(size: dict[str, int], seed: int = 7) -> BagData:
    return make_bags(**size, positive_share=0.4, separation=2.5, random_state=seed)


def fit_and_score(method: Method, data: BagData, sources: dict[str, Any]) -> None:
    model = method.build(sources=sources, random_state=0)
    X = np.concatenate(data.bags)
    if method.kind == "ranker":
        tagged = np.repeat(data.labels, [len(bag) for bag in data.bags])
        model.fit(X, tagged).decision_function(X)
        return
    model.fit(data.bags, data.labels).predict(data.bags)
    if hasattr(model, "score_instances"):
        model.score_instances(X)


def in_python() -> Iterator[Row]:
    """Fit each method with its defaults, and score its training bags and their instances."""
    inputs = {}
    for name, size in SIZES.items():
        others = (simulate(size | {"n_bags": 100}, seed) for seed in range(3))
        sources = {str(k): (other.bags, other.labels) for k, other in enumerate(others)}
        inputs[name] = simulate(size), sources
    for method in METHODS.values():
        with warnings.catch_warnings(action="ignore"):
            fit_and_score(method, *inputs["small"])  # the warm-up
            times = {x: _quickly_timed(fit_and_score, method, *inputs[x])[1] for x in inputs}
        yield {"feature": method.name, **times}


def write_table(path: Path, data: BagData) -> Path:
    sizes = [len(bag) for bag in data.bags]
    table = pd.DataFrame(np.concatenate(data.bags)).add_prefix("x")
    table.insert(0, "label", np.repeat(data.labels, sizes))
    table.insert(0, "bag", np.repeat(data.ids, sizes))
    table.to_csv(path, index=False, float_format="%.6g")
    return path


def command_seconds(arguments: list[Any], home: Path) -> float:
    """Run a command on one thread, with Numba's machine code and the cache kept in ``home``."""
    settings = {"NUMBA_CACHE_DIR": str(home / "compiled"), "AKT_PMIL_CACHE": str(home / "cache")}
    settings |= {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    command = [sys.executable, "-m", "akt_pmil", *map(str, arguments)]
    before = os.times()
    subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def on_files(folder: Path) -> Iterator[Row]:
    """Time the reader and the commands on bags. A first run also compiles what it needs."""
    files = {name: write_table(folder / f"{name}.csv", simulate(x)) for name, x in SIZES.items()}
    for feature, read in {"pandas.read_csv": pd.read_csv, "read_bags": read_bags}.items():
        yield {"feature": feature, **{x: _quickly_timed(read, files[x])[1] for x in files}}
    for command in "evaluate", "fit", "predict":
        home, times = folder / command, {}
        for name, file in [("first run", files["small"]), *files.items()]:
            model = file.with_suffix(".npz")
            options = {
                "evaluate": ["--jobs", 1],
                "fit": ["--out", model],
                "predict": ["--model", model, "--out", folder / "scores.csv"],
            }
            times[name] = command_seconds([command, file, *options[command]], home)
        yield {"feature": f"akt-pmil {command}", **times}


def waits() -> list[Row]:
    with TemporaryDirectory() as folder:
        return [*in_python(), *on_files(Path(folder))]


def write_album(folder: Path, n_photos: int, n_pixels: int, n_tags: int) -> list[Path]:
    """Write mottled JPEGs and ``tags.csv``. Tag k goes to the photos that are bright in cell k."""
    from PIL import Image

    rng, width = np.random.default_rng(7), round((4 / 3 * n_pixels) ** 0.5)
    folder.mkdir()
    tags = {}
    for number in range(n_photos):
        cells = rng.integers(160, size=(6, 8, 3))
        pixels = cells.repeat(8, 0).repeat(8, 1) + rng.integers(96, size=(48, 64, 1))
        photo = Image.fromarray(pixels.astype(np.uint8)).resize((width, n_pixels // width))
        photo.save(folder / f"{number}.jpg")
        is_bright = cells.mean(axis=2).ravel()[:n_tags] > 90
        tags[f"{number}.jpg"] = ", ".join(f"tag{k}" for k in np.flatnonzero(is_bright))
    pd.Series(tags, name="tags").to_csv(folder / "tags.csv", index_label="file")
    return [folder / name for name in tags]


def on_photos(albums: dict[str, list[Path]]) -> Iterator[Row]:
    """Describe the photos with each extractor, from an empty cache."""
    import cv2

    from akt_pmil import features

    cv2.setNumThreads(1)
    extractors = [features.RegionBags(), features.WholePhotoFeatures(), features.GlobalFeatures()]
    extractors.append(features.VisualWords(random_state=0))
    if find_spec("torch") and find_spec("transformers"):
        extractors.append(features.PretrainedFeatures())
    else:
        print("PretrainedFeatures is skipped: it needs the deep extra")

    def describe(extractor: Any, photos: list[Path]) -> None:
        with TemporaryDirectory() as cache, patch.dict(os.environ, AKT_PMIL_CACHE=cache):
            extractor.fit_transform(photos)

    for extractor in extractors:
        describe(extractor, albums["small"][:10])  # the warm-up
        times = {x: _quickly_timed(describe, extractor, albums[x])[1] for x in albums}
        yield {"feature": type(extractor).__name__, **times}


def on_tags() -> Iterator[Row]:
    """Rank and check the tags of photos that are already described."""
    jobs = {
        "TagRanker": lambda X, tagged: TagRanker().fit(X, tagged).decision_function(X),
        "TagRanker.doubt": TagRanker().doubt,
        "PhotoSearch": lambda X, tagged: PhotoSearch().fit(X, tagged).search("0"),
        "PhotoSearch, PMIL-CPB": lambda X, tagged: (
            PhotoSearch(method="pmil-cpb").fit(X, tagged).search("0")
        ),
    }
    inputs = {x: make_tagged(**size, random_state=7)[:2] for x, size in COLLECTIONS.items()}
    for feature, job in jobs.items():
        with warnings.catch_warnings(action="ignore"):
            job(*inputs["small"])  # the warm-up
            times = {x: _quickly_timed(job, *inputs[x])[1] for x in inputs}
        yield {"feature": feature, **times}


def on_albums(folder: Path) -> Iterator[Row]:
    """Time each command with classical features: on new photos, and again once they are cached."""
    for command in "features", "search", "audit":
        new, again = {}, {}
        for name in ALBUMS:
            album = folder / name
            ranking = ["--tags", album / "tags.csv", "--features", "classical"]
            ranking += ["--csv", folder / "out.csv", "--html", folder / "out.html"]
            options = {
                "features": ["--out", folder / "out.npz"],
                "search": ["tag0", *ranking],
                "audit": ranking,
            }
            arguments, home = [command, album, *options[command], "--jobs", 1], folder / command
            if name == "small":
                new["first run"] = command_seconds(arguments, home)
                rmtree(home / "cache")
            new[name], again[name] = (command_seconds(arguments, home) for _ in range(2))
        yield {"feature": f"akt-pmil {command}", **new}
        yield {"feature": f"akt-pmil {command}, again", **again}


def waits_photos() -> list[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        albums = {x: write_album(folder / x, **size) for x, size in ALBUMS.items()}
        del albums["10 × tags"]  # The extractors read no tags.
        return [*on_photos(albums), *on_tags(), *on_albums(folder)]


def on_notebook(notebook: Path) -> Iterator[Row]:
    """Execute a notebook for the first time, then again, then larger.

    It checks the published rows of whichever data sets are in the folder ``AKT_PMIL_MIRROR``.
    """
    from papermill import inspect_notebook

    defaults = inspect_notebook(notebook)
    runs: dict[str, list[Any]] = {"first run": [], "again": []}
    for axis in NOTEBOOK_AXES.get(notebook.stem, []):
        runs[f"10 × {axis}"] = ["-p", axis, 10 * int(defaults[axis]["default"])]
    with TemporaryDirectory() as home:
        command = ["reproduce", notebook.stem, "--no-build", "--jobs", 1, "--out", home]
        for run, parameters in runs.items():
            row = {"notebook": notebook.stem, "run": run}
            try:
                yield row | {"seconds": command_seconds([*command, *parameters], Path(home))}
            except subprocess.CalledProcessError as error:  # The other runs are still worth having.
                print(f"{notebook.stem}, {run}, failed: {error.stderr.decode()[-500:]}")
                yield row


def waits_notebooks() -> list[Row]:
    return [row for path in sorted(NOTEBOOKS.glob("*.ipynb")) for row in on_notebook(path)]


PARTS = {part.__name__: part for part in (waits, waits_photos, waits_notebooks)}
