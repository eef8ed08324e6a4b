"""Building the book from a copy of its sources, so that no tracked file changes."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from akt_pmil._runner import Report, book_root, summary
from akt_pmil._system import write_file


def build_book(files: Sequence[Path], reports: Sequence[Report], stage: Path, html: Path) -> None:
    """Build into ``html``, with the ``files`` of this run: its chapters and its results."""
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


def as_code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
