"""Deciding, for each cell, whether to compute it or to read its published rows."""

import itertools
import json
import logging
import math
import os
import sys
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from filelock import FileLock
from tqdm import tqdm

from akt_pmil.experiments.runner._cells import (
    Cell,
    Experiment,
    Key,
    Row,
    describe,
    difference,
    key_of,
)
from akt_pmil.experiments.runner._fingerprint import fingerprint
from akt_pmil.experiments.runner._settings import Settings, sources
from akt_pmil.experiments.runner._store import Outcome, SavedCells, read_rows
from akt_pmil.experiments.runner._workers import compute_batches

logger = logging.getLogger(__name__)


def run(experiment: Experiment, cells: Iterable[Cell]) -> pd.DataFrame:
    """Give the rows of ``cells``, from the published results where they have them.

    Cells that are not published are computed. So are those that ``experiment.spot_check`` picks,
    if their data is at hand; they are compared with the published rows, which are the ones
    returned, so that a notebook prints the same on every machine. Under ``akt-pmil reproduce
    --full`` every cell is computed, and the new rows are returned.

    ``akt-pmil reproduce`` reports the rows that differ and the warnings raised in cells. Without
    it, a difference is a warning, and the cells' warnings are logged at the level ``INFO``.

    Parameters
    ----------
    experiment : Experiment
        How to load the data and compute a cell.
    cells : iterable of dict
        The cells, as :func:`grid` lists them.

    Returns
    -------
    pandas.DataFrame
        The cells' entries followed by their rows' columns, in the order of ``cells``.

    Examples
    --------
    >>> from akt_pmil.experiments import Experiment, grid
    >>> def power(data, dataset, method, n):
    ...     return [{"value": data**n}]
    >>> powers = Experiment("powers", power, lambda dataset, download: 2, together=("dataset",))
    >>> run(powers, grid(dataset="two", method="power", n=[3, 4]))
      dataset method  n  value
    0     two  power  3      8
    1     two  power  4     16
    """
    settings = Settings.current()
    wanted = {key_of(cell): cell for cell in cells}
    if not wanted or not all({"dataset", "method"} <= cell.keys() for cell in wanted.values()):
        raise ValueError(f"{experiment.name} needs cells, each with a dataset and a method")
    published = read_rows(sources() / "book" / "results" / f"{experiment.name}.csv")
    fresh = {
        key
        for key, cell in wanted.items()
        if key not in published or settings.renews(experiment.name, str(cell["method"]))
    }
    spot_check = None if settings.full else experiment.spot_check
    chosen = {
        key: cell
        for key, cell in wanted.items()
        if key in fresh or (spot_check and spot_check(cell))
    }

    with ExitStack() as stack:
        folder = settings.cells or stack.enter_context(TemporaryDirectory(prefix="akt-pmil-"))
        # Only the cells of a full run outlive the code that computed them.
        code = fingerprint(experiment) if settings.full else ""
        saved = SavedCells(Path(folder), experiment.name, code)
        # Progress goes to the terminal of `reproduce`. Without one it is shown only for new cells,
        # so that what a published notebook prints does not depend on the data at hand.
        if settings.progress or chosen.keys() <= published.keys():
            file = Path(settings.progress or os.devnull)
            log = stack.enter_context(file.open("a", buffering=1, encoding="utf-8"))
            stack.enter_context(redirect_stderr(log))
        # Of two notebooks that ask for the same cells, the second waits and finds them saved.
        with FileLock(saved.folder / "lock"):
            missing = {key: cell for key, cell in chosen.items() if saved.get(key) is None}
            for dataset in dict.fromkeys(cell["dataset"] for cell in missing.values()):
                part = {key: cell for key, cell in missing.items() if cell["dataset"] == dataset}
                _compute(experiment, dataset, part, published, saved, settings)
        outcomes = {key: outcome for key in chosen if (outcome := saved.get(key))}
        wall_seconds = saved.wall_seconds()

    rows = {
        key: outcomes[key].rows if key in outcomes and key in fresh else published[key]
        for key in wanted
    }
    entries = [
        _entry(experiment, key, rows[key], outcomes.get(key), published.get(key))
        | {"unavailable": key in chosen and key not in outcomes, "computed_now": key in missing}
        for key in wanted
    ]
    _report(experiment, entries, wall_seconds, settings)
    columns = dict.fromkeys(name for cell in wanted.values() for name in cell)
    frame = pd.DataFrame([{**cell, **row} for key, cell in wanted.items() for row in rows[key]])
    return frame[[*columns, *(name for name in frame if name not in columns)]]


def _compute(
    experiment: Experiment,
    dataset: str,
    cells: Mapping[Key, Cell],
    published: Mapping[Key, list[Row]],
    saved: SavedCells,
    settings: Settings,
) -> None:
    """Compute and save the cells of one data set, unless it is absent and they are published."""
    from akt_pmil.datasets import DataNotAvailable

    new = [key for key in cells if key not in published]
    clock = time.monotonic()
    try:
        data = experiment.load(dataset, settings.full)
    except DataNotAvailable as error:
        if not new:
            return
        raise DataNotAvailable(
            f"{experiment.name} has no published rows for {describe(new[0])}, and computing them "
            f"needs {dataset}, which `akt-pmil reproduce --full` downloads: {error}"
        ) from None
    with tqdm(
        desc=f"{experiment.name} on {dataset}",
        total=len(cells),
        unit="cell",
        file=sys.stderr,
        ncols=100,
        mininterval=2,
        smoothing=0,
        delay=0 if settings.full else 5,
    ) as bar:
        batches = _batches(list(cells.values()), experiment.together)
        for n_cells in compute_batches(experiment.compute, data, batches, saved, settings):
            bar.update(n_cells)
            saved.add_time(time.monotonic() - clock)
            clock = time.monotonic()


def _batches(cells: list[Cell], together: tuple[str, ...]) -> list[list[Cell]]:
    if together:
        groups = itertools.groupby(cells, lambda cell: [cell.get(name) for name in together])
        return [list(group) for _, group in groups]
    size = min(16, math.ceil(len(cells) / 8))
    return [cells[start : start + size] for start in range(0, len(cells), size)]


def _entry(
    experiment: Experiment,
    key: Key,
    rows: list[Row],
    outcome: Outcome | None,
    published: list[Row] | None,
) -> dict[str, Any]:
    """Say what became of one cell."""
    entry: dict[str, Any] = {"key": key, "rows": rows, "status": "read"}
    if outcome:
        entry |= {"status": "new", "cpu_seconds": outcome.cpu_seconds, "warnings": outcome.warnings}
        if published:
            change = difference(outcome.rows, published, experiment.tolerance)
            entry |= {"status": "recomputed", "difference": change}
    return entry


def _report(
    experiment: Experiment, entries: list[dict[str, Any]], wall_seconds: float, settings: Settings
) -> None:
    if settings.journal:
        limits = experiment.tolerance
        tolerance = (
            ", ".join(f"{column} {limit:g}" for column, limit in limits.items())
            if isinstance(limits, Mapping)
            else f"{limits:g}"
        )
        call = {
            "name": experiment.name,
            "tolerance": tolerance,
            "wall_seconds": wall_seconds,
            "entries": entries,
        }
        with Path(settings.journal).open("a", encoding="utf-8") as journal:
            journal.write(json.dumps(call) + "\n")
        return
    for entry in entries:
        where = f"{experiment.name}: {describe(entry['key'])}"
        for message in entry.get("warnings", []):
            logger.info("%s: %s", where, message)
        if entry.get("difference"):
            warnings.warn(f"{where}: {entry['difference']}", RuntimeWarning, stacklevel=3)
