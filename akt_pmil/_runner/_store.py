"""Rows on disk: the published CSV files, and the cells that a run has finished."""

import csv
import io
import json
import math
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from akt_pmil._runner._cells import Key, Row, digest, scalar
from akt_pmil._runner._settings import book_root
from akt_pmil._system import write_file

FORMAT_VERSION = 1
_PACKAGES = ("akt-pmil", "cvxpy", "numba", "numpy", "scikit-learn", "scipy")
_WORDS = {"True": True, "False": False}


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def published_file(experiment: str) -> Path:
    return book_root() / "book" / "results" / f"{experiment}.csv"


def _text(value: Any) -> str:
    value = scalar(value)
    if isinstance(value, float):
        return "" if math.isnan(value) else str(float(f"{value:.8g}"))
    return "" if value is None else str(value)


@lru_cache(maxsize=2**16)  # most texts of a table occur many times
def _value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            if _text(number(text)) == text:  # a label such as 007 stays text
                return number(text)
    return _WORDS.get(text, text)


def as_stored(row: Row) -> Row:
    """Give a row as it will be read back, so that new and published rows print alike."""
    return {name: _value(text) for name, value in row.items() if (text := _text(value))}


def write_rows(path: Path, rows: Mapping[Key, list[Row]], record: dict[str, Any]) -> None:
    """Write a CSV file, and beside it ``record`` with the versions and the file's digest."""
    keys = list(dict.fromkeys(["dataset", "method", *(name for key in rows for name, _ in key)]))
    lines = [
        dict(key) | {name: _text(value) for name, value in row.items()}
        for key in sorted(rows)
        for row in rows[key]
    ]
    columns = dict.fromkeys([*keys, *(name for line in lines for name in line)])
    table = io.StringIO()
    writer = csv.DictWriter(table, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    facts = {"format_version": FORMAT_VERSION, "sha256": digest(table.getvalue()), "keys": keys}
    facts |= {"n_cells": len(rows), "n_rows": len(lines), "versions": versions()}
    write_file(path, table.getvalue())
    write_file(path.with_suffix(".json"), json.dumps(facts | record, indent=2) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    """Read the record beside a CSV file, and check that it is the record of that file."""
    record = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer akt-pmil: upgrade to read it")
    if record["sha256"] != digest(path.read_text(encoding="utf-8")):
        raise ValueError(
            f"{path} has changed since the runner wrote it: restore it, or delete it and run "
            "`akt-pmil reproduce --full`"
        )
    return record


def read_rows(path: Path) -> dict[Key, list[Row]]:
    """Read the rows of each cell. An experiment that is not published has none."""
    if not path.exists():
        return {}
    record = read_record(path)
    return _parse(path, record["sha256"], tuple(record["keys"]))


@lru_cache(maxsize=16)
def _parse(path: Path, _digest: str, keys: tuple[str, ...]) -> dict[Key, list[Row]]:
    """A notebook asks for the same rows many times; a changed file has another digest."""
    rows: dict[Key, list[Row]] = {}
    ordered = sorted(keys)
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            key = tuple((name, text) for name in ordered if (text := line.pop(name)))
            row = {name: _value(text) for name, text in line.items() if text}
            rows.setdefault(key, []).append(row)
    return rows


@dataclass(frozen=True)
class Outcome:
    """What computing one cell gave, and the stamp of the run that computed it."""

    rows: list[Row]
    stamp: str
    cpu_seconds: float = 0.0
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class SavedCells:
    """A folder of one experiment's finished cells, a file each."""

    folder: Path

    def get(self, key: Key) -> Outcome | None:
        try:
            return Outcome(**json.loads(self._path(key).read_bytes())["outcome"])
        except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
            return None

    def put(self, key: Key, outcome: Outcome) -> None:
        write_file(self._path(key), json.dumps({"cell": dict(key), "outcome": vars(outcome)}))

    def claim(self, key: Key) -> bool:
        """Say whether the caller is the first to ask for this cell."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._path(key).with_suffix(".claim").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _path(self, key: Key) -> Path:
        """Other versions of the numerical libraries have other files."""
        return self.folder / f"{digest(json.dumps([key, versions()]))[:32]}.json"
