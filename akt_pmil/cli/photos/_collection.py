"""A folder of photos with their tags, and what ``search`` and ``audit`` find in it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import pandas as pd

from akt_pmil._tags import MIN_PHOTOS, tag_key
from akt_pmil.bags import Array
from akt_pmil.cli.bags._photo_folders import photo_name
from akt_pmil.features import find_photos, find_sidecars, read_keywords, search_vectors
from akt_pmil.io import TagTable, folder_tags, listing, read_tag_table
from akt_pmil.retrieval import WEAK_FEATURES, PhotoSearch

_PROBLEMS_SHOWN = 10
MAX_MISSING = 100_000  # 20,000 photos lack ten million of 500 tags, and nearly all rightly.


class Pair(NamedTuple):
    """A photo's position, a tag, whether the photo has it, and the chance that this is wrong."""

    photo: int
    tag: str
    tagged: bool
    doubt: float


class Collection:
    """The photos in a folder, their names inside it, and their tags once those are read."""

    def __init__(self, folder: Path, table: Path | None, by_folder: bool) -> None:
        if table and by_folder:
            raise ValueError("give --tags or --folders, not both")
        self.folder, self.table, self.by_folder = folder, table, by_folder
        self.photos = find_photos(folder)
        self.sidecars = find_sidecars(self.photos)
        self.files = [table, *self.photos, *chain(*self.sidecars)]  # No output may replace these.
        self.names = [photo_name(photo, folder) for photo in self.photos]
        self.tags: list[list[str]] = [[] for _ in self.photos]
        self.tag_table: TagTable | None = None
        self.at_spaces = False  # whether spaces separate the tags in the table

    def read_tags(self) -> None:
        if self.table:
            self.tag_table = read_tag_table(self.table, self.folder, self.names)
            self.tags, problems = self.tag_table.tags(), self.tag_table.problems
            _warn_of([f"{self.table}, {text}" for text in problems], "rows name no single photo")
        elif self.by_folder:
            self.tags = folder_tags(self.names)
            if not any(self.tags):
                raise ValueError(f"{self.folder} does not have a subfolder for each class")
        else:
            found = list(map(read_keywords, self.photos, self.sidecars))
            self.tags = [keywords for keywords, _ in found]
            _warn_of([text for _, own in found for text in own], "lists of keywords are damaged")

    def read_tags_to_check(self) -> str:
        """Read the collection's tags, and say where they come from."""
        self.read_tags()
        if self.table:
            source = self.table.name
        elif self.by_folder:
            source = "the subfolders"
        elif _can_be_checked(self.tags):
            source = "the photos' keywords"
            if 2 * sum(map(bool, self.tags)) < len(self.tags):
                warn("most photos lack keywords; to check subfolders, add --folders", stacklevel=1)
        else:
            source, self.tags = "the subfolders", folder_tags(self.names)
        if self.tag_table and self.tag_table.has_spaced_lists(self.tags):
            cause = f"spaces are taken to separate the tags in {source}, as nothing else does"
            warn(f"{cause}; if each row has one tag, call the column 'tag'", stacklevel=1)
            self.tags, self.at_spaces = self.tag_table.tags(at_spaces=True), True
        if not _can_be_checked(self.tags):
            raise ValueError(
                f"there is nothing to check: a tag must be on at least {MIN_PHOTOS} photos, and "
                f"not on {MIN_PHOTOS} others. Tags come from --tags FILE, the photos' keywords or "
                "a subfolder for each class"
            )
        return source

    def fit(
        self, model: PhotoSearch, network: str | None, jobs: int, examples: Sequence[Path] = ()
    ) -> tuple[Array, list[int], Array | None]:
        """Fit to the readable photos. Return their vectors and positions, and the examples'."""
        X, kept = search_vectors([*self.photos, *examples], network, jobs)
        if not (rows := [row for row in kept if row < len(self.photos)]):
            raise ValueError("none of the photos can be read")
        model.fit(X[: len(rows)], [self.tags[row] for row in rows])
        return X[: len(rows)], rows, X[len(rows) :] if examples else None

    def rank(self, rows: list[int], scores: Array, tagged: Array | None, is_log_odds: bool) -> Any:
        """Return a data frame of these photos, the best first.

        Log odds also ``mark`` doubtful and missing tags. An example or a text is no sign of a tag.
        """
        photos = {"name": self.names, "path": self.photos, "tags": self.tags}
        results = pd.DataFrame(photos).assign(tagged=False if tagged is None else tagged).loc[rows]
        results["score"] = scores.round(6)
        if is_log_odds:
            mark = np.where(results.tagged, "doubtful", "missing")
            results["mark"] = np.where(results.tagged == (results.score >= 0), "", mark)
        return results.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def audit(self, network: str | None, seed: int, jobs: int) -> tuple[list[Pair], list[str]]:
        """Return the pairs to list, the most doubtful first, and sentences on what was checked."""
        _, rows, _ = self.fit(model := PhotoSearch(random_state=seed), network, jobs)
        if not model.vocabulary_:
            raise ValueError("too few of the photos can be read to check any tag")
        (doubt, is_hidden, are_features_weak), tagged = model._doubts(), model.tagged_.toarray()
        listed = np.unravel_index(_most_doubtful(doubt.ravel(), tagged.ravel()), doubt.shape)
        names = np.array(model.vocabulary_, object)
        columns = np.take(rows, listed[0]), names[listed[1]], tagged[listed], doubt[listed]
        pairs = list(map(Pair, *(column.tolist() for column in columns)))

        notes = [f"Checked {len(names):,} tags on {len(rows):,} photos."]
        if rare := model.rare_tags_:
            notes.append(f"On too few photos to check, or on nearly all: {listing(rare)}.")
        commonest = np.argsort(-tagged.sum(axis=0), kind="stable")
        if hidden := [names[column] for column in commonest if is_hidden[column]]:
            caveat = "The pictures do not predict these, which may be right or wrong"
            notes.append(f"{caveat}: {listing(hidden)}.")
        if are_features_weak:
            notes.append(f"{WEAK_FEATURES.capitalize()}.")
        notes += [f"These exclude each other: {listing(group)}." for group in model.exclusive_[:3]]
        return pairs, notes


def _can_be_checked(tags: list[list[str]]) -> bool:
    counts = Counter(tag_key(tag) for own in tags for tag in own)
    return any(min(count, len(tags) - count) >= MIN_PHOTOS for count in counts.values())


def _most_doubtful(doubt: Array, tagged: Array) -> Array:
    """Return the positions of every tagged pair and of the likeliest missing ones, by doubt."""
    is_listed = np.ones(len(doubt), bool)
    if len(missing := doubt[~tagged]) > MAX_MISSING:
        missing.partition(-MAX_MISSING - 1)
        is_listed = tagged | (doubt > missing[-MAX_MISSING - 1])
    listed = np.flatnonzero(is_listed)
    return listed[np.argsort(-doubt[listed], kind="stable")]


def _warn_of(problems: list[str], in_all: str) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        warn(problem, stacklevel=1)
    if len(problems) > _PROBLEMS_SHOWN:
        warn(f"in all, {len(problems):,} {in_all}", stacklevel=1)
