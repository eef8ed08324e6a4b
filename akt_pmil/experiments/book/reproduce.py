"""One run of `akt-pmil reproduce`: execute notebooks, report on their rows, build the book."""

import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import psutil
from joblib import effective_n_jobs

from akt_pmil._runner import (
    Report,
    Settings,
    check_scheduler,
    read_reports,
    run_options,
    write_rows,
)
from akt_pmil.experiments.book._build import build_book
from akt_pmil.experiments.book._notebooks import assign_parameters, execute, find_notebooks
from akt_pmil.experiments.book._repository import find_repository


def reproduce_book(
    names: Sequence[str], typed: Mapping[str, str], settings: Settings, out: Path, build: bool
) -> bool:
    """Run the command, and say whether the results agree with the published ones.

    In a plain run every recomputed cell must agree. A full run has thousands, so a few may differ,
    if no method has changed and no verdict on the papers has.
    """
    notebooks = assign_parameters(find_notebooks(names), typed)
    if build:
        find_repository()  # A wrong address is refused before the work.
    if settings.scheduler:
        check_scheduler(settings.scheduler)
    start, folder = time.monotonic(), out.resolve() / "_build"
    reports = execute_all(notebooks, replace(settings, check=bool(typed)), folder)
    files = [folder / "chapters" / path.name for path in notebooks]
    minutes = (time.monotonic() - start) / 60
    if settings.full:
        shutil.rmtree(folder / "results", ignore_errors=True)  # an earlier run's

    with TemporaryDirectory(prefix="akt-pmil-") as temporary:
        scratch = Path(temporary)
        for report in reports:
            if settings.full or report.n_rows("new"):
                table = (folder if settings.full else scratch) / "results" / f"{report.name}.csv"
                record = {"parameters": dict(typed), "n_rows_read": report.n_rows("read")}
                write_rows(table, report.rows(), record | report.record(settings.jobs))
                files += [table, table.with_suffix(".json")]
        try:
            if build:
                print("Building the book", file=sys.stderr)
                build_book(files, reports, scratch / "book", folder / "html")
        finally:
            for report in reports:
                print(report)
    agrees = not any(report.differences() for report in reports)
    if settings.full:
        if not any(report.absent for report in reports):  # Only an unfinished run resumes.
            shutil.rmtree(folder / "cells", ignore_errors=True)
        cpu_minutes = sum(report.cpu_seconds() for report in reports) / 60
        print(f"This took {minutes:.1f} minutes; the cells took {cpu_minutes:.1f} CPU minutes.")
        if any(report.changed_methods() for report in reports):
            agrees = False
        elif not agrees:
            changes = _changed_verdicts(folder / "results")
            print("\n".join(changes) or "The tables and verdicts agree, despite those cells.")
            agrees = not changes
    print(folder / "html" / "index.html" if build else folder / "chapters")
    return agrees


def _changed_verdicts(results: Path) -> list[str]:
    """Judge the papers' claims on the published rows, and again with those in ``results``."""
    from akt_pmil.experiments.science import scorecard

    def verdicts(rows: str | None) -> Any:
        with run_options(settings=Settings(check=False, rows=rows)):
            card = pd.concat([scorecard.akt_mil(), scorecard.pmil_cpb()])
        return card.set_index(["Claim", "Setting"])["Verdict"]

    old, new = verdicts(None), verdicts(str(results))
    return [
        f"{claim} ({setting}): the verdict is now {now!r}, published {before!r}"
        for (claim, setting), before, now in zip(old.index, old, new, strict=True)
        if now != before
    ]


def execute_all(
    notebooks: Mapping[Path, dict[str, Any]], settings: Settings, folder: Path
) -> list[Report]:
    """Execute each notebook into ``folder / "chapters"``, even after one fails, and report."""
    folder.mkdir(parents=True, exist_ok=True)
    # A full run keeps the cores busy with cells; otherwise whole notebooks run side by side.
    n_cores = effective_n_jobs(settings.jobs)
    width = 1 if settings.full else max(1, min(n_cores, len(notebooks)))
    settings = replace(settings, jobs=n_cores // width, progress="terminal")
    failures, others = {}, set(psutil.Process().children())

    def work(source: Path) -> None:
        cells = (folder if settings.full else scratch) / "cells"
        own = replace(settings, cells=str(cells), journal=str(scratch / f"{source.stem}.journal"))
        start, target = time.monotonic(), folder / "chapters" / source.name
        try:
            execute(source, target, notebooks[source], own, scratch / f"in-{source.stem}")
        except ChildProcessError as error:
            failures[source] = str(error)
        outcome = "failed after" if source in failures else "executed in"
        print(f"{source.stem}: {outcome} {time.monotonic() - start:.0f} s", file=sys.stderr)

    with TemporaryDirectory(prefix="akt-pmil-") as temporary:
        scratch = Path(temporary)
        try:
            with ThreadPool(width) as pool:
                # From Z to A, `transfer` comes first. It recomputes Table 1, which takes longest.
                results = pool.map_async(work, sorted(notebooks, reverse=True), chunksize=1)
                while not results.ready():
                    results.wait(0.2)  # On Windows, Ctrl-C cannot interrupt one long wait.
        except (KeyboardInterrupt, SystemExit):  # The kernels get neither Ctrl-C nor SIGTERM.
            for kernel in set(psutil.Process().children()) - others:
                with suppress(psutil.NoSuchProcess):
                    kernel.kill()
            raise
        results.get()
        if failures:
            raise ChildProcessError("\n".join(failures.values()))
        return read_reports(sorted(scratch.glob("*.journal")))
