"""How a run is set up."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from numbers import Integral
from pathlib import Path
from uuid import uuid4

from akt_pmil._runner._cells import Key

VARIABLE = "AKT_PMIL_RUN"
Folder = str | os.PathLike[str]


def book_root() -> Path:
    """The folder that holds ``notebooks/``, ``book/`` and the book's configuration."""
    if folder := os.environ.get("AKT_PMIL_BOOK"):
        return Path(folder).resolve()
    package = Path(__file__).resolve().parents[1]
    return package / "_book" if (package / "_book").is_dir() else package.parent


@dataclass(frozen=True)
class Settings:
    """What `reproduce` tells each notebook's kernel. The defaults hold everywhere else."""

    full: bool = False  # whether to download data, and recompute published cells
    only: Mapping[str, str] = field(default_factory=dict)  # limits that: see `renews`
    check: bool = True  # whether to recompute a sample of each method's published cells
    jobs: int = -1
    scheduler: str | None = None
    cells: str | None = None  # the folder of finished cells
    resumes: bool = False  # whether the user named that folder, so that it takes their cells too
    rows: str | None = None  # a folder of results that come before the published ones
    # Names one call of a protocol, or one run of `reproduce`: the code cannot change within it.
    stamp: str = field(default_factory=lambda: uuid4().hex)
    journal: str | None = None  # the file to which each call of `run` adds its report
    progress: str | None = None  # where messages go in place of the chapter: "terminal" or "none"

    @classmethod
    def current(cls) -> "Settings":
        return cls(**json.loads(os.environ.get(VARIABLE, "{}")))

    def renews(self, experiment: str, key: Key) -> bool:
        """Say whether new rows take the place of this cell's published ones.

        ``only`` maps "experiment", or an entry of the cell, to patterns with | between them.
        """
        entries = {"experiment": experiment, **dict(key)}
        return self.full and all(
            any(fnmatchcase(entries.get(name, ""), each.strip()) for each in patterns.split("|"))
            for name, patterns in self.only.items()
        )

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}


_SETTINGS: ContextVar[Settings | None] = ContextVar("settings", default=None)


@contextmanager
def run_options(
    n_jobs: int | None = None, resume: Folder | None = None, settings: Settings | None = None
) -> Iterator[Settings]:
    """Give these options to every call of ``run`` in the block. They check each method once."""
    settings = settings or _SETTINGS.get() or Settings.current()
    if n_jobs is not None:
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise ValueError(f"n_jobs must be a number of processes, or -1 for all, not {n_jobs!r}")
        settings = replace(settings, jobs=int(n_jobs))
    if resume is not None:
        if not isinstance(resume, str | os.PathLike) or Path(resume).expanduser().is_file():
            raise ValueError(f"resume must name a folder for the finished cells, not {resume!r}")
        folder = Path(resume).expanduser().resolve()
        folder.mkdir(parents=True, exist_ok=True)
        settings = replace(settings, cells=str(folder), resumes=True, stamp=uuid4().hex)
    token = _SETTINGS.set(settings)
    try:
        yield settings
    finally:
        _SETTINGS.reset(token)
