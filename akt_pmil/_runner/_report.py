"""The report of a run: which rows were recomputed, which were read, and which differ."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import effective_n_jobs

from akt_pmil._runner._agreement import difference, has_changed
from akt_pmil._runner._cells import Key, Row, Tolerance, describe
from akt_pmil._runner._store import Outcome, versions, write_rows

_SHOWN = 12  # differences, or kinds of warning, in the terminal


@dataclass
class Report:
    """The cells of one experiment that notebooks asked for, without those of a user's objects.

    A cell is "recomputed" if it is both computed and published, "new" if it is only computed, and
    "read" if it is only published.
    """

    name: str
    tolerance: Tolerance
    stamp: str  # of this run; a computed cell with another stamp was resumed
    wall_seconds: float
    computed: dict[Key, Outcome]
    published: dict[Key, list[Row]]
    absent: dict[str, str]  # why each data set could not be loaded

    def rows(self, *statuses: str) -> dict[Key, list[Row]]:
        def status(key: Key) -> str:
            if key not in self.computed:
                return "read"
            return "recomputed" if key in self.published else "new"

        rows = self.published | {key: outcome.rows for key, outcome in self.computed.items()}
        return {key: rows[key] for key in rows if not statuses or status(key) in statuses}

    def n_rows(self, status: str) -> int:
        return sum(map(len, self.rows(status).values()))

    def differences(self) -> list[str]:
        return [
            f"differs: {describe(key)}: {change}"
            for key, rows in self.rows("recomputed").items()
            if (change := difference(rows, self.published[key], self.tolerance))
        ]

    def changed_methods(self) -> list[str]:
        """Name the methods whose rows differ by more than another machine explains."""
        groups = defaultdict(list)
        for key, rows in self.rows("recomputed").items():
            name = "{method} on {dataset}".format_map(dict(key))
            groups[name].append((rows, self.published[key]))
        return [name for name, cells in groups.items() if has_changed(cells, self.tolerance)]

    def limits(self) -> str:
        if isinstance(self.tolerance, Mapping):
            return ", ".join(f"{column} {limit:g}" for column, limit in self.tolerance.items())
        return f"{self.tolerance:g}"

    def warnings(self) -> list[str]:
        """Count the cells that warned, by method and class of warning, with an example of each."""
        kinds: dict[tuple[str, str], dict[Key, str]] = defaultdict(dict)
        for key, outcome in self.computed.items():
            for message in outcome.warnings:
                kinds[dict(key)["method"], message.partition(":")[0]][key] = message.splitlines()[0]
        return [
            f"{_count(len(cells), 'cell')} of {method} warned, as in {list(cells.values())[-1]}"
            for (method, _), cells in sorted(kinds.items(), key=lambda kind: -len(kind[1]))
        ]

    def cpu_seconds(self) -> float:
        return sum(outcome.cpu_seconds for outcome in self.computed.values())

    def record(self, jobs: int) -> dict[str, Any]:
        """Say how the rows were computed, for the file beside them."""
        return {
            "versions": versions(),
            "jobs": effective_n_jobs(jobs),
            "wall_seconds": round(self.wall_seconds),
            "cpu_seconds": round(self.cpu_seconds()),
            "warnings": self.warnings(),
        }

    def write(self, path: Path, parameters: Mapping[str, str], jobs: int) -> None:
        record = {"parameters": dict(parameters), "n_rows_read": self.n_rows("read")}
        write_rows(path, self.rows(), record | self.record(jobs))

    def notes(self, limit: int | None = None) -> list[str]:
        """List the methods that changed, and at most ``limit`` differences and kinds of warning."""
        notes = [f"has changed: {name}" for name in self.changed_methods()]
        for items in (self.differences(), self.warnings()):
            notes += items[:limit]
            if limit and len(items) > limit:
                notes.append(f"and {len(items) - limit:,} more")
        return notes

    def __str__(self) -> str:
        lines = [f"{self.name}: {summary([self])} (tolerance {self.limits()})"]
        lines += [f"{name} was read without a check: {why}" for name, why in self.absent.items()]
        if resumed := sum(outcome.stamp != self.stamp for outcome in self.computed.values()):
            lines.append(f"{_count(resumed, 'cell')} resumed from _build/cells/{self.name}")
        return "\n  ".join(lines + self.notes(_SHOWN))


def read_reports(journals: Iterable[Path]) -> list[Report]:
    """Merge the reports that calls of ``run`` pickled into these files, by experiment."""
    reports: dict[str, Report] = {}
    for path in journals:
        with path.open("rb") as journal:
            while journal.peek(1):
                call = pickle.load(journal)
                if (report := reports.setdefault(call.name, call)) is not call:
                    report.wall_seconds += call.wall_seconds
                    report.computed |= call.computed
                    report.published |= call.published
                    report.absent |= call.absent
    return [reports[name] for name in sorted(reports)]


def summary(reports: Sequence[Report]) -> str:
    recomputed, new, read = (
        sum(report.n_rows(status) for report in reports) for status in ("recomputed", "new", "read")
    )
    differing = sum(len(report.differences()) for report in reports)
    return (
        f"{_count(recomputed, 'row')} recomputed, {new:,} new, {read:,} read; "
        f"{_count(differing, 'cell')} differing from the published rows"
    )


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
