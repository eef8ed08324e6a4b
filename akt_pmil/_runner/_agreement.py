"""When recomputed rows agree with stored ones."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from akt_pmil._runner._cells import Row, Tolerance

# On another processor, rounding tips a near tie in about one tuned cell in a thousand, and a few
# in a hundred of an unstable method. These limits leave room for that; they were never tuned.
_ROWS_PER_OUTLIER = 10
_ROWS_FOR_A_MEAN = 20
_MEAN_SHIFT = 0.25  # of the tolerance for one row
# A column that only the strict check reads. Another processor's rounding moves it far less.
SCORE_CHECK, _SCORE_CHECK_LIMIT = "score_check", 0.001


def score_check(scores: Any) -> Row:
    """Sum up a model's scores in a number that moves even if an edit leaves their order alone."""
    return {SCORE_CHECK: round(np.log(np.abs(scores + scores.std()).mean() + 1e-12), 4)}


def difference(rows: list[Row], stored: list[Row], tolerance: Tolerance) -> str | None:
    """Say how a cell's rows first differ from the stored ones, if they do."""
    if len(rows) != len(stored):
        return f"{len(rows)} rows, published {len(stored)}"
    for new, old in zip(rows, stored, strict=True):
        for column, limit in _limits(tolerance, new | old).items():
            ours, theirs = new.get(column), old.get(column)
            if isinstance(ours, int | float) and isinstance(theirs, int | float):
                if math.isclose(ours, theirs, rel_tol=0, abs_tol=limit):
                    continue
            elif ours == theirs or column == SCORE_CHECK:  # Not all stored rows have it.
                continue
            return f"{column} is {ours}, published {theirs}"
    return None


def has_changed(cells: Sequence[tuple[list[Row], list[Row]]], tolerance: Tolerance) -> bool:
    """Say whether a method's new and stored rows differ by more than another machine explains.

    They do if over one row in ten is beyond the tolerance or, given twenty rows, if the mean of
    a score has moved by a quarter of it.
    """
    if any(len(new) != len(old) for new, old in cells):
        return True
    pairs = [pair for new, old in cells for pair in zip(new, old, strict=True)]
    n_outliers = sum(bool(difference([new], [old], tolerance)) for new, old in pairs)
    if n_outliers * _ROWS_PER_OUTLIER > len(pairs):
        return True
    for column, limit in _limits(tolerance, pairs[0][0]).items():
        shifts = [
            new[column] - old[column]
            for new, old in pairs
            if isinstance(new.get(column), float) and isinstance(old.get(column), float)
        ]
        if len(shifts) >= _ROWS_FOR_A_MEAN and abs(fmean(shifts)) > _MEAN_SHIFT * limit:
            return True
    return False


def strict(tolerance: Tolerance) -> Tolerance:
    """Give a tenth of it, for a check of one or two cells, where a false alarm costs only time."""
    if isinstance(tolerance, Mapping):
        limits = {column: limit / 10 for column, limit in tolerance.items()}
        return limits | {SCORE_CHECK: _SCORE_CHECK_LIMIT}
    return tolerance / 10


def _limits(tolerance: Tolerance, row: Row) -> Mapping[str, float]:
    return tolerance if isinstance(tolerance, Mapping) else dict.fromkeys(row, tolerance)
