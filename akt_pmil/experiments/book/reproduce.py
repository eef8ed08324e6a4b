"""One run of `akt-pmil reproduce`: execute notebooks, report on their rows, build the book."""

import shutil
import subprocess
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

from akt_pmil._runner import Report, Settings, book_root, read_reports, run_options, summary
from akt_pmil._system import write_file
from akt_pmil.experiments.book._notebooks import as_code, assign_parameters, execute, find_notebooks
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
                report.write(table, typed, settings.jobs)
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
    failures: dict[Path, str] = {}
    others = set(psutil.Process().children())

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


def build_book(files: Sequence[Path], reports: Sequence[Report], stage: Path, html: Path) -> None:
    """Build from a copy of the sources, which takes this run's chapters and results: ``files``."""
    root = book_root()
    sources = [root / "_config.yml", root / "_toc.yml", *(root / "book").rglob("*")]
    copies = {stage / path.relative_to(root): path for path in sources if path.is_file()}
    for path in files:
        target = stage / "book" / path.parent.name / path.name
        if path.parent.name == "results" and target in copies:  # The published rows stay.
            target = stage / "book/rerun" / path.name
        copies[target] = path
    for target, path in copies.items():
        write_file(target, path.read_bytes())  # not the mode: an installation may be read-only
    write_file(stage / "book/report.md", as_markdown(reports))

    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    command += ["build", ".", "--warningiserror", "--keep-going", "--quiet"]
    if (done := subprocess.run(command, cwd=stage, capture_output=True)).returncode:
        log = done.stderr.decode(errors="replace").replace(f"{stage.resolve()}/", "")
        # Sphinx's warnings come first; Jupyter Book then adds a traceback of its own.
        problems = log.partition("Traceback (most recent call last)")[0].strip()
        raise ChildProcessError(f"the book did not build:\n{problems or log}")
    if html.exists():
        shutil.rmtree(html)
    shutil.move(stage / "_build" / "html", html)


def as_markdown(reports: Sequence[Report]) -> str:
    """Give the report as the book shows it."""
    if not reports:
        return "This build recomputed no experiment: it shows the published rows."
    lines = [
        f"In this build: {summary(reports)}.\n",
        "| Experiment | Rows recomputed | New | Read | Tolerance | Computed on | Only read |",
        "|---|--:|--:|--:|---|---|---|",
    ]
    notes = []
    for report in reports:
        counts = [f"{report.n_rows(status):,}" for status in ("recomputed", "new", "read")]
        computed = {dict(key)["dataset"] for key in report.computed}
        read = {dict(key)["dataset"] for key in report.published} - computed
        datasets = [", ".join(map(as_code, sorted(names))) for names in (computed, read)]
        columns = [as_code(report.name), *counts, report.limits(), *datasets]
        lines.append(f"| {' | '.join(columns)} |")
        notes += [f"- `{report.name}`: {as_code(note)}" for note in report.notes()]
    if absent := sorted({name for report in reports for name in report.absent}):
        notes.append(f"- Not at hand, so read without a check: {', '.join(map(as_code, absent))}")
    return "\n".join([*lines, "", *notes])
