"""Reading the bags that a command is given, and protecting them from its outputs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from warnings import warn

from akt_pmil._system import atomic_path
from akt_pmil.bags import BagData
from akt_pmil.io._columns import quote
from akt_pmil.io._read import read_file
from akt_pmil.io._roles import Column, ColumnOptions
from akt_pmil.io._table import name_key


@dataclass(frozen=True)
class Reader:
    """How to read a table's columns, and how to turn a folder of photos into bags."""

    choice: ColumnOptions
    photos: dict[str, Any] | None
    jobs: int

    def read(self, path: Path, labelled: bool = True) -> BagData:
        if not path.is_dir():
            data = read_file(path, self.choice)
        elif self.photos is None:
            raise ValueError(f"{path} is a folder, but the training bags came from a file")
        else:
            from akt_pmil.cli._photo_folders import read_photos

            data = read_photos(path, self.photos, labelled=labelled, jobs=self.jobs)
        if labelled and data.labels is None:
            raise ValueError(
                f"{path} has no labels: call their column 'label', or name it with --label-column"
            )
        return data

    def lenient(self) -> "Reader":
        """Return a reader for other files, which need not have the columns named for this one."""
        return replace(self, choice=replace(self.choice, lenient=True))


def choose_columns(
    bag: str | None, label: str | None, ignore: Sequence[str] | None
) -> ColumnOptions:
    return ColumnOptions(
        None if bag is None else _column(bag),
        None if label is None else _column(label),
        [_column(column) for column in ignore or ()],
    )


def photo_settings(path: Path, features: str | None, network: str | None) -> dict[str, Any] | None:
    if path.is_dir():
        from akt_pmil.cli import _photo_folders

        default = "pretrained" if network else "regions"
        return _photo_folders.photo_settings(features or default, network)
    if features or network:
        raise ValueError(f"--features and --network are for a folder of photos; {path} is not one")
    return None


def align(data: BagData, path: Path, names: Sequence[str] | None, width: int) -> BagData:
    """Put the features in the order of the training file, by name where both files name them."""
    found = data.bags[0].shape[1]
    wanted, offered = ([name_key(x) for x in own or ()] for own in (names, data.feature_names))
    odd = ""
    if wanted and offered:
        for verb, own, other in (("lacks", names, offered), ("adds", data.feature_names, wanted)):
            others = set(other)
            if extra := [name for name in own or () if name_key(name) not in others]:
                odd += f"; it {verb} {', '.join(map(quote, extra[:3]))}{' ...' * (len(extra) > 3)}"
    if found != width:
        raise ValueError(f"{path} has {found} features, but the training bags have {width}{odd}")
    if not wanted or not offered or wanted == offered:
        return data
    if set(wanted).isdisjoint(offered):
        warn(f"{path} names its features differently: they are taken in order", stacklevel=2)
        return data
    if odd or max(Counter(offered + wanted).values()) > 2:
        raise ValueError(f"{path} does not have the features of the training bags{odd}")
    position = {key: index for index, key in enumerate(offered)}
    order = [position[key] for key in wanted]
    return replace(data, bags=[bag[:, order] for bag in data.bags])


def reserve(stack: ExitStack, inputs: Iterable[Path], *outputs: Path | None) -> list[Any]:
    """Return a scratch path for each output. All take their places if ``stack`` ends well."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"cannot write {path}: it is also an input, or another output")
        taken.add(path.resolve())
    return [path and stack.enter_context(atomic_path(path)) for path in outputs]


def _column(text: str) -> Column:
    if not text.removeprefix("-").isdecimal():
        return text
    if int(text) == 0:
        raise ValueError("on the command line, columns are numbered from 1")
    return int(text) - (int(text) > 0)
