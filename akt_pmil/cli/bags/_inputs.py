"""Reading the bags that a command is given."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from akt_pmil import io
from akt_pmil._base import witness_class
from akt_pmil.bags import BagData
from akt_pmil.cli._options import BagOptions
from akt_pmil.evaluation import LearningTask, SourceBags, class_names
from akt_pmil.io import Column, ColumnOptions
from akt_pmil.transfer import each_against_the_rest

Labels = list[Path] | None


@dataclass(frozen=True)
class Reader:
    """How to read a table's columns, and how to turn a folder of photos into bags."""

    choice: ColumnOptions
    photos: dict[str, Any] | None
    jobs: int

    def read(self, path: Path, labels: Labels = None, labelled: bool = True) -> BagData:
        if not holds_photos(path):
            data = io.read_file(path, self.choice, labels)
        elif self.photos is None:
            raise ValueError(
                f"{path} is a folder with no feature files, but the training bags were no photos"
            )
        else:
            from akt_pmil.cli.bags._photo_folders import read_photos

            if not labels and (self.choice.group or self.choice.fold is not None):
                raise ValueError("photos have no columns: give their groups or folds in --labels")
            data = read_photos(path, self.photos, labelled=labelled and not labels, jobs=self.jobs)
            data = io.join_labels(data, labels, self.choice) if labels else data
        if labelled and data.labels is None:
            raise ValueError(
                f"{path} has no labels: give a file of them with --labels, or call their column "
                "'label', or name it with --label-column"
            )
        return data

    def read_like(self, training: BagData, path: Path, labels: Labels = None) -> BagData:
        """Read more labelled bags, with their features in the order of the training bags."""
        data = self.choosing(features=training.feature_names or ()).read(path, labels)
        return io.align_features(data, path, training.feature_names, training.bags[0].shape[1])

    @property
    def network(self) -> str | None:
        return (self.photos or {}).get("network")

    def choosing(self, **changes: Any) -> "Reader":
        return replace(self, choice=replace(self.choice, **changes))


def holds_photos(path: Path) -> bool:
    return path.is_dir() and not io.is_feature_folder(path)


def files_behind(*paths: Path | None) -> list[Path]:
    """List every file that reading the paths may open."""
    found = []
    for path in filter(None, paths):
        # Among photos, a table or a model is not read, and may be an earlier output.
        files, photos = io.files_read(path), holds_photos(path)
        found += [file for file in files if not photos or file.suffix.lower() in io.PHOTO_SUFFIXES]
    return found


def choose_columns(given: BagOptions, fold: str | None = None) -> ColumnOptions:
    bag, group, labels = given.bag_column, given.group_column, given.label_column or []
    ignore, keep = given.ignore_column or [], given.keep_column or []
    named = [_column(label) for label in dict.fromkeys(labels)]
    for column in set(ignore) & {bag, *labels, *keep, group, fold}:
        raise ValueError(f"the column {column} has both --ignore-column and a use: give only one")
    return ColumnOptions(
        bag=None if bag is None else _column(bag),
        label=named if len(named) > 1 else next(iter(named), None),
        ignore=[_column(column) for column in ignore],
        keep=[_column(column) for column in keep],
        group=None if group is None else group.lower() not in ("none", "false") and _column(group),
        fold=None if fold is None else _column(fold),
        skip_unlabelled=given.skip_unlabelled,
    )


def photo_settings(path: Path, features: str | None, network: str | None) -> dict[str, Any] | None:
    if holds_photos(path):
        from akt_pmil.cli.bags import _photo_folders

        default = "pretrained" if network else "regions"
        return _photo_folders.photo_settings(features or default, network)
    if features or network:
        raise ValueError(f"--features and --network are for a folder of photos; {path} is not one")
    return None


def add_sources(
    task: LearningTask, data: BagData, paths: list[Path], reader: Reader
) -> LearningTask:
    """Read the sources: one from a file of two classes, and else one for each class or label."""
    paths = list(dict.fromkeys(paths))
    # Sources need not have the columns that were named, and are never split.
    reader = reader.choosing(lenient=True)
    found: SourceBags = {}
    for path in paths:
        source = reader.read_like(data, path)
        y = np.asarray(source.labels)
        name = str(path) if sum(path.stem == other.stem for other in paths) > 1 else path.stem
        if y.ndim == 2:
            columns = zip(source.label_names or range(y.shape[1]), y.T, strict=True)
            found |= {f"{name}: {label}": (source.bags, own == 1) for label, own in columns}
        elif len(own := class_names(y, f"the bags of {path}")) == 2:
            same = task.kind == "binary" and own.tolist() == np.unique(task.labels).tolist()
            positive = task.positive if same else witness_class(source.bags, y)
            found[name] = source.bags, y == positive
        else:
            each = each_against_the_rest(source.bags, y, task.seed)
            found |= {f"{name}: {label}": pair for label, pair in each.items()}
    return replace(task, sources=found)


def _column(text: str) -> Column:
    if not text.removeprefix("-").isdecimal():
        return text
    if int(text) == 0:
        raise ValueError("on the command line, columns are numbered from 1")
    return int(text) - (int(text) > 0)
