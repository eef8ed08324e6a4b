"""The shared part of every photo transformer: workers, a progress bar and the cache."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils._param_validation import Interval
from tqdm import tqdm

from akt_pmil._system import atomic_path, cache_folder
from akt_pmil.bags import Array
from akt_pmil.features._photo import Photo, load_photo

# Names the definition of the features in the cache and in saved models.
FEATURES_VERSION = 1
# Starting workers takes longer than describing this many photos.
_FEW_PHOTOS = 32


class PhotoExtractor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describes each photo on its own. A subclass writes ``_describe``."""

    _parameter_constraints: ClassVar = {"size": [Interval(Integral, 32, 4096, closed="both")]}

    def __init__(
        self,
        *,
        size: int = 192,
        cache: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.size = size
        self.cache = cache
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, photos: Iterable[Photo], y: Any = None) -> Self:
        """Do nothing: these features are not learnt.

        Parameters
        ----------
        photos : sequence of paths or pixel arrays
            Ignored.
        y : None
            Ignored.

        Returns
        -------
        self
            This transformer.
        """
        return self

    def transform(self, photos: Iterable[Photo]) -> Any:
        """Describe photos. One that cannot be read raises a ValueError that names it.

        Parameters
        ----------
        photos : sequence of paths or pixel arrays
            Anything that :func:`load_photo` reads.

        Returns
        -------
        ndarray of shape (n_photos, n_features), or list of ndarray
            One vector or one bag for each photo.
        """
        return _gather([self._finish(values) for values in self._descriptions(as_list(photos))])

    def transform_readable(self, photos: Iterable[Photo]) -> tuple[Any, dict[int, str]]:
        """Describe photos, leaving out those that cannot be read.

        Parameters
        ----------
        photos : sequence of paths or pixel arrays
            Anything that :func:`load_photo` reads.

        Returns
        -------
        features : ndarray of shape (n_readable, n_features), or list of ndarray
            One vector or one bag for each readable photo.
        skipped : dict of int to str
            The position of each other photo, and what is wrong with it.
        """
        features, skipped = [], {}
        for position, outcome in enumerate(self._outcomes(as_list(photos))):
            if isinstance(outcome, str):
                skipped[position] = outcome
            else:
                features.append(self._finish(outcome))
        return _gather(features), skipped

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _load(self, photo: Photo) -> Array:
        return load_photo(photo, self.size)

    def _describe(self, pixels: Array) -> Array:
        """Compute what is cached for one photo."""
        raise NotImplementedError

    def _finish(self, values: Array) -> Array:
        """Turn what is cached into the photo's features."""
        return values.astype(np.float64)

    def _recipe(self) -> str:
        """Name everything but the photo on which ``_describe`` depends."""
        return f"{type(self).__name__} {self.size}"

    def _descriptions(self, photos: list[Photo]) -> Iterator[Array]:
        for outcome in self._outcomes(photos):
            if isinstance(outcome, str):
                raise ValueError(outcome)
            yield outcome

    def _readable(self, photos: Iterable[Photo]) -> list[Photo]:
        photos = as_list(photos)
        outcomes = zip(photos, self._outcomes(photos), strict=True)
        return [photo for photo, outcome in outcomes if not isinstance(outcome, str)]

    def _outcomes(self, photos: list[Photo]) -> Iterator[Array | str]:
        """Yield each photo's description, or why it has none; few are in memory at a time."""
        self._validate_params()
        folder, recipe = cache_folder() / f"features-v{FEATURES_VERSION}", self._recipe()
        entries = [_entry(folder, recipe, photo) if self.cache else None for photo in photos]
        is_new = [entry is None or not entry.exists() for entry in entries]
        n_new = sum(is_new)
        workers = Parallel(self.n_jobs if n_new > _FEW_PHOTOS else 1, return_as="generator")
        computed = iter(
            workers(
                delayed(self._compute)(photo, entry)
                for photo, entry, new in zip(photos, entries, is_new, strict=True)
                if new
            )
        )
        with tqdm(total=n_new, unit="photo", disable=not (self.verbose and n_new)) as bar:
            for photo, entry, new in zip(photos, entries, is_new, strict=True):
                outcome = next(computed) if new else _read(entry)
                bar.update(new)
                yield self._compute(photo, entry) if outcome is None else outcome

    def _compute(self, photo: Photo, entry: Path | None) -> Array | str:
        try:
            pixels = self._load(photo)
        except ValueError as error:
            return str(error)
        values = self._describe(pixels)
        if entry is not None:
            try:
                entry.parent.mkdir(parents=True, exist_ok=True)
                with atomic_path(entry) as scratch:
                    np.save(scratch, values)
            except OSError as error:
                raise OSError(
                    f"cannot write to the cache ({error}): set AKT_PMIL_CACHE to another folder"
                ) from None
        return values


def as_list(photos: Iterable[Photo]) -> list[Photo]:
    if isinstance(photos, str | os.PathLike):
        raise ValueError("expected several photos: use [photo] for one, or find_photos(folder)")
    if not (items := list(photos)):
        raise ValueError("there are no photos")
    return items


def _gather(features: list[Array]) -> Array | list[Array]:
    return np.stack(features) if features and features[0].ndim == 1 else features


def stamp(path: Path) -> tuple[str, int, int, int]:
    """Identify a file as it is now. The change time gives away edits that keep size and date."""
    stat = path.stat()
    return os.path.realpath(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _entry(folder: Path, recipe: str, photo: Photo) -> Path | None:
    if not isinstance(photo, str | os.PathLike) or not (path := Path(photo)).is_file():
        return None
    digest = hashlib.sha256(repr((recipe, *stamp(path))).encode()).hexdigest()
    return folder / digest[:2] / f"{digest[2:32]}.npy"


def _read(entry: Any) -> Array | None:
    try:
        return np.load(entry)
    except (OSError, ValueError, EOFError):
        return None
