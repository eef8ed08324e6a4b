"""Deciding, for each cell, whether to compute it or to read its stored rows."""

import logging
import pickle
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import redirect_stderr
from dataclasses import replace
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from akt_pmil._runner._agreement import SCORE_CHECK, has_changed, strict
from akt_pmil._runner._cells import Attached, Cell, Experiment, Key, Tolerance, describe, key_of
from akt_pmil._runner._report import Report
from akt_pmil._runner._settings import Folder, Settings, run_options
from akt_pmil._runner._store import Outcome, SavedCells, published_file, read_rows
from akt_pmil._runner._workers import compute_cells
from akt_pmil._system import is_watched

logger = logging.getLogger(__name__)

_PUBLISHED = "published"  # the stamp of the book's rows
_QUICK_CELL = 1.0  # seconds; a slower method's sample is one cell
_Group = tuple[str, str]  # a stamp and a method: the stored rows that one check vouches for


def run(
    experiment: Experiment,
    cells: Iterable[Cell],
    *,
    n_jobs: int | None = None,
    resume: Folder | None = None,
) -> pd.DataFrame:
    """Give the rows of ``cells``: read those that are published or saved, and compute the others.

    Before a method's stored rows are used, one or two of its cells are recomputed, if their data is
    at hand. If they differ, all of its cells are computed. Warnings that cells raise are logged at
    the level ``INFO``; a protocol also shows those of your own estimator or data.

    Parameters
    ----------
    experiment : Experiment
        How to load the data and compute a cell.
    cells : iterable of dict
        The cells, as :func:`grid` lists them.
    n_jobs : int, optional
        The number of processes. By default, one for each core.
    resume : str or Path, optional
        A folder in which finished cells are saved, and from which an interrupted run resumes.
        Without it, nothing is saved.

    Returns
    -------
    pandas.DataFrame
        The cells' entries followed by their rows' columns, in the order of ``cells``. The last
        column, ``origin``, is "computed", "published" or "saved". The last two are followed by
        ", unchecked" if no cell of the method could be recomputed.

    Examples
    --------
    >>> from akt_pmil.experiments import Experiment, grid
    >>> def power(data, dataset, method, n):
    ...     return [{"value": data**n}]
    >>> powers = Experiment("powers", power, lambda dataset, download: 2)
    >>> run(powers, grid(dataset="two", method="power", n=[3, 4]), n_jobs=1)
      dataset method  n  value    origin
    0     two  power  3      8  computed
    1     two  power  4     16  computed
    """
    wanted = {key_of(cell): cell for cell in cells}
    if not wanted or not all({"dataset", "method"} <= cell.keys() for cell in wanted.values()):
        raise ValueError(f"{experiment.name} needs cells, each with a dataset and a method")
    with run_options(n_jobs, resume) as settings:
        streams = {None: sys.stderr, "terminal": sys.__stderr__, "none": StringIO()}
        with redirect_stderr(streams[settings.progress]):
            call = _Call(experiment, wanted, settings)
            call.complete()
            call.warn()
    if settings.journal:
        call.report(Path(settings.journal))
    lines = []
    for key, cell in wanted.items():
        plain = {name: str(x) if isinstance(x, Attached) else x for name, x in cell.items()}
        rows = (call.stored.get(key) or call.computed[key]).rows
        lines += [{**plain, **row, "origin": call.origin(key)} for row in rows]
    frame = pd.DataFrame(lines).drop(columns=SCORE_CHECK, errors="ignore")
    first = dict.fromkeys(name for cell in wanted.values() for name in cell)
    return frame[[*first, *frame.columns.drop([*first, "origin"]), "origin"]]


def is_published(experiment: Experiment, cells: Iterable[Cell]) -> bool:
    """Say whether the book holds the rows of all these cells."""
    return set(map(key_of, cells)) <= read_rows(published_file(experiment.name)).keys()


@lru_cache(maxsize=64)
def _findings(_stamp: str, _experiment: str) -> tuple[dict[_Group, bool], dict[str, str]]:
    """Keep, for one run's calls, which stored rows passed their check, and why data is absent."""
    return {}, {}


class _Call:
    """One call of ``run``. A cell's rows are the ``stored`` ones, or else the ``computed`` ones."""

    def __init__(
        self, experiment: Experiment, cells: Mapping[Key, Cell], settings: Settings
    ) -> None:
        self.experiment, self.cells, self.settings = experiment, cells, settings
        self.name = name = experiment.name
        self.agrees, self.absent = _findings(settings.stamp, name)
        self.published = read_rows(published_file(name))
        if settings.rows:
            self.published = self.published | read_rows(Path(settings.rows, f"{name}.csv"))
        self.saved = SavedCells(Path(settings.cells, name)) if settings.cells else None
        self.stored: dict[Key, Outcome] = {}
        self.computed: dict[Key, Outcome] = {}
        self.data: dict[str, Any] = {}
        self.seconds = 0.0
        for key in cells:
            if key in self.published and not settings.renews(name, key):
                self.stored[key] = Outcome(self.published[key], _PUBLISHED)
            elif self.saved and self._may_save(key) and (outcome := self.saved.get(key)):
                is_of_this_run = outcome.stamp == settings.stamp
                (self.computed if is_of_this_run else self.stored)[key] = outcome

    def complete(self) -> None:
        """Check the stored rows, and compute all that are missing or fail their check."""
        self._require_data()  # An absent data set is refused before the work on the others.
        if self.settings.journal and not self.settings.full:
            self._spot_check()
        for group, keys in self._by_group(self.stored).items():
            if group not in self.agrees and (self.settings.check or group[0] != _PUBLISHED):
                self._sample(keys)
            if not self.agrees.get(group, True):
                for key in keys:
                    del self.stored[key]
        self._require_data()
        self._compute([key for key in self.cells if key not in self.stored])

    def origin(self, key: Key) -> str:
        if key not in self.stored:
            return "computed"
        origin = "published" if self.stored[key].stamp == _PUBLISHED else "saved"
        return origin if self._group(key) in self.agrees else f"{origin}, unchecked"

    def warn(self) -> None:
        """Repeat what the user's objects warned of: once, if only the numbers differ."""
        firsts: dict[tuple[str, str], str] = {}
        for key, outcome in self.computed.items():
            for message in outcome.warnings:
                logger.info("%s: %s: %s", self.name, describe(key), message)
                if self._is_the_users(key):
                    kind = re.sub(r"\d+", "", message)
                    firsts.setdefault((self.cells[key]["method"], kind), message)
        for (method, _), message in firsts.items():
            warnings.warn(f"{method}: {message}", stacklevel=3)

    def report(self, journal: Path) -> None:
        """Tell `reproduce` what became of each cell that could be among the book's rows."""
        if keys := [key for key in self.cells if not self._is_the_users(key)]:
            outcomes = self.stored | self.computed
            computed = {key: outcomes[key] for key in keys if outcomes[key].stamp != _PUBLISHED}
            published = {key: self.published[key] for key in keys if key in self.published}
            facts = self.name, self.experiment.tolerance, self.settings.stamp, self.seconds
            with journal.open("ab") as file:
                pickle.dump(Report(*facts, computed, published, self.absent), file)

    def _is_the_users(self, key: Key) -> bool:
        return any(isinstance(value, Attached) for value in self.cells[key].values())

    def _may_save(self, key: Key) -> bool:
        return self.settings.resumes or not self._is_the_users(key)

    def _group(self, key: Key) -> _Group:
        return self.stored[key].stamp, self.cells[key]["method"]

    def _by_group(self, keys: Iterable[Key]) -> dict[_Group, list[Key]]:
        groups = defaultdict(list)
        for key in keys:
            groups[self._group(key)].append(key)
        return groups

    def _is_at_hand(self, key: Key) -> bool:
        """Load a cell's data set, if that was not tried yet, and say whether it worked."""
        dataset = self.cells[key]["dataset"]
        if isinstance(dataset, Attached):
            self.data[dataset] = dataset.value
        elif dataset not in self.data and dataset not in self.absent:
            try:
                self.data[dataset] = self.experiment.load(dataset, self.settings.full)
            except (OSError, ModuleNotFoundError) as error:
                self.absent[dataset] = str(error)
        return dataset in self.data

    def _require_data(self) -> None:
        """Refuse cells whose data is absent. `reproduce` reads published ones, and reports it."""
        from akt_pmil.datasets import DataNotAvailable

        for key, cell in self.cells.items():
            if key in self.stored or key in self.computed or self._is_at_hand(key):
                continue
            if key in self.published and self.settings.journal:
                self.stored[key] = Outcome(self.published[key], _PUBLISHED)
                continue
            problem = f"{self.name} has no published rows for {describe(key)}"
            if key in self.published:
                problem = f"{cell['method']} no longer gives its published rows of {self.name}"
            elif self._is_the_users(key):
                problem = f"{cell['method']} has no published rows"
            absence = self.absent[cell["dataset"]]
            raise DataNotAvailable(f"{problem}, and computing them needs the data: {absence}")

    def _spot_check(self) -> None:
        """Recompute the slice of a plain `reproduce`, except what another notebook has claimed."""
        is_chosen = self.experiment.spot_check
        chosen = [key for key in self.stored if is_chosen and is_chosen(self.cells[key])]
        claimed = [key for key in chosen if not self.saved or self.saved.claim(key)]
        keys = [key for key in claimed if self._is_at_hand(key)]
        self._compute(keys)
        for group in self._by_group(keys).values():
            self._judge(group, self.experiment.tolerance)

    def _sample(self, keys: list[Key]) -> None:
        """Recompute, in this process, a group's first cell and, if that was quick, its last."""
        sample = []
        for order in (keys, keys[::-1]):
            if (key := next(filter(self._is_at_hand, order), None)) is None:
                return
            self._compute([key], is_sample=True)
            sample.append(key)
            if self.computed[key].cpu_seconds > _QUICK_CELL:
                break
        self._judge(sample, strict(self.experiment.tolerance))

    def _judge(self, keys: list[Key], tolerance: Tolerance) -> None:
        stamp, method = group = self._group(keys[0])
        pairs = [(self.computed[key].rows, self.stored[key].rows) for key in keys]
        if has_changed(pairs, tolerance):
            self.agrees[group] = False
            rows = "published rows" if stamp == _PUBLISHED else "saved rows"
            message = f"{self.name}: {method} no longer gives its {rows}, so it is rerun"
            print(message, file=sys.stderr)
        self.agrees.setdefault(group, True)

    def _compute(self, keys: Iterable[Key], is_sample: bool = False) -> None:
        by_dataset: dict[str, list[Cell]] = defaultdict(list)
        for key in keys:
            if key not in self.computed:
                # The data goes to each worker once, and not inside every cell.
                dataset = self.cells[key]["dataset"]
                by_dataset[dataset].append({**self.cells[key], "dataset": str(dataset)})
        settings = replace(self.settings, jobs=1, scheduler=None) if is_sample else self.settings
        start, has_bar = time.monotonic(), is_watched() and not is_sample
        for dataset, cells in by_dataset.items():
            title = f"{self.name} on {'your data' if isinstance(dataset, Attached) else dataset}"
            done: Any = compute_cells(self.experiment, self.data[dataset], cells, settings)
            if has_bar:
                done = tqdm(done, title, len(cells), unit="cell", ncols=100, smoothing=0)
            elif not is_sample:  # A log gets one line in the place of a bar.
                print(f"{title}: computing {len(cells):,} cells", file=sys.stderr)
            for key, outcome in done:
                self.computed[key] = outcome
                if self.saved and self._may_save(key):
                    self.saved.put(key, outcome)
        self.seconds += time.monotonic() - start
