"""The shared part of every photo transformer: the cache, batches, workers and a progress bar."""

# A second search reads every entry of the cache, and pathlib would take longer than the reading.
# ruff: noqa: PTH103, PTH113, PTH116, PTH120

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from numbers import Integral
from typing import Annotated, Any, ClassVar, Self
from warnings import warn

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, TransformerMixin
from tqdm import tqdm

from akt_pmil import _parameters as param
from akt_pmil._sklearn import Interval, check_parameters
from akt_pmil._system import atomic_path, cache_folder, is_watched
from akt_pmil.bags import Array, slices
from akt_pmil.features._photo import Photo, load_photo

FEATURES_VERSION = 1  # names the definition of the features in saved models
# Needs a new name whenever any photo's features change, or the old ones would be read.
_CACHE_FOLDER = "features-v2"
_FEW_PHOTOS = 32  # Starting workers takes longer than describing this many.
PhotoSize = Annotated[int, Interval(Integral, 32, 4096, closed="both")]


@param.estimator_class
class PhotoExtractor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describes each photo on its own. A subclass writes ``_describe`` or ``_describe_batch``."""

    size: PhotoSize = 192
    cache: bool = True
    n_jobs: int | None = None
    verbose: bool = False

    _stored: ClassVar[list[str]] = []

    def fit(self, photos: Iterable[Photo], y: Any = None) -> Self:
        """Learn the codebooks of :class:`VisualWords`. The other features need no fit.

        $takes_photos
        y : ignored
        """
        return self

    def transform(self, photos: Iterable[Photo]) -> Any:
        """Return an array with a row for each photo, or a list with a bag for each.

        $takes_photos
            A photo that :func:`load_photo` cannot read raises a ValueError that names it.
        """
        return _gather([self._finish(values) for values in self._descriptions(photos)])

    def transform_readable(self, photos: Iterable[Photo]) -> tuple[Any, dict[int, str]]:
        """Return the readable photos' features, and a dict of each other's position and fault.

        $takes_photos
        """
        features, skipped = [], {}
        for position, outcome in enumerate(self._outcomes(photos)):
            if isinstance(outcome, str):
                skipped[position] = outcome
            else:
                features.append(self._finish(outcome))
        return _gather(features), skipped

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = bool(self._stored)
        return tags

    def _load(self, photo: Photo) -> Array:
        return load_photo(photo, self.size)

    def _describe(self, pixels: Array) -> Array:
        """Compute what is cached for one photo."""
        raise NotImplementedError

    def _batch_size(self) -> int:
        return 1

    def _describe_batch(self, batch: list[Array]) -> Iterable[Array]:
        return map(self._describe, batch)

    def _finish(self, values: Array) -> Array:
        """Turn what is cached into the photo's features."""
        return values.astype(np.float64)

    def _recipe(self) -> str:
        """Name everything but the photo on which ``_describe`` depends."""
        return f"{type(self).__name__} {self.size}"

    def _descriptions(self, photos: Iterable[Photo]) -> Iterator[Array]:
        for outcome in self._outcomes(photos):
            if isinstance(outcome, str):
                raise ValueError(outcome)
            yield outcome

    def _outcomes(self, photos: Iterable[Photo]) -> Iterator[Array | str]:
        """Yield each photo's description, or why it has none; few are in memory at a time."""
        check_parameters(self)
        photos, recipe, folder = as_list(photos), self._recipe(), cache_folder() / _CACHE_FOLDER
        entries = [_entry(folder, recipe, photo) if self.cache else "" for photo in photos]
        is_new = [not os.access(entry, os.R_OK) for entry in entries]
        new_photos, n_new, can_write = list(compress(photos, is_new)), sum(is_new), True
        workers = Parallel(self.n_jobs if n_new > _FEW_PHOTOS else 1, return_as="generator")
        batches = (new_photos[batch] for batch in slices(n_new, self._batch_size()))
        computed = chain.from_iterable(workers(map(delayed(self._compute), batches)))
        is_hidden = not (self.verbose and n_new and is_watched())
        with tqdm(total=n_new, unit="photo", disable=is_hidden) as bar:
            for photo, entry, new in zip(photos, entries, is_new, strict=True):
                outcome: Array | str | None = None if new else _read_entry(entry)
                if outcome is None:  # New, or damaged in the cache.
                    outcome = next(computed) if new else self._compute([photo])[0]
                    if entry and can_write and not isinstance(outcome, str):
                        can_write = _write_entry(folder, entry, outcome)
                    bar.update(new)
                yield outcome

    def _compute(self, photos: list[Photo]) -> list[Array | str]:
        loaded: list[Array | str] = []
        for photo in photos:
            try:
                loaded.append(self._load(photo))
            except ValueError as error:
                loaded.append(str(error))
        batch = [pixels for pixels in loaded if not isinstance(pixels, str)]
        described = iter(self._describe_batch(batch) if batch else ())
        return [item if isinstance(item, str) else next(described) for item in loaded]


def describe_readable(extractor: PhotoExtractor, photos: Sequence[Photo]) -> tuple[Any, list[int]]:
    """Return the features and positions of the photos that can be read, and name the others."""
    features, skipped = extractor.transform_readable(photos)
    for reason in skipped.values():
        warn(f"skipped a photo: {reason}", stacklevel=2)
    if len(skipped) == len(photos):
        raise ValueError("none of the photos can be read")
    return features, [index for index in range(len(photos)) if index not in skipped]


def as_list(photos: Iterable[Photo]) -> list[Photo]:
    if isinstance(photos, str | os.PathLike):
        raise ValueError("expected several photos: use [photo] for one, or find_photos(folder)")
    if not (items := list(photos)):
        raise ValueError("there are no photos")
    return items


def _gather(features: list[Array]) -> Array | list[Array]:
    return np.stack(features) if features and features[0].ndim == 1 else features


def stamp(path: str | os.PathLike[str]) -> tuple[str, int, int, int]:
    """Identify a file as it is now. The change time shows edits that keep the size and the date."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _entry(folder: os.PathLike[str], recipe: str, photo: Photo) -> str:
    """Name the ``.npy`` file that caches a photo's description, or "" if the photo is no file."""
    if not (isinstance(photo, str | os.PathLike) and os.path.isfile(photo)):
        return ""
    digest = hashlib.sha256(repr((recipe, *stamp(photo))).encode()).hexdigest()
    return f"{folder}/{digest[:2]}/{digest[2:32]}.npy"


def _read_entry(entry: str) -> Array | None:
    """Return an entry's values, or None if it is damaged."""
    try:
        return np.load(entry)
    except (EOFError, OSError, ValueError):
        return None


def _write_entry(folder: os.PathLike[str], entry: str, values: Array) -> bool:
    """Say whether the entry could be written, and warn if not."""
    try:
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        with atomic_path(entry) as scratch:
            np.save(scratch, values)
    except OSError:
        advice = "so features will be computed again: set AKT_PMIL_CACHE to another folder"
        warn(f"cannot write to {folder}, {advice}", stacklevel=1)
        return False
    return True
