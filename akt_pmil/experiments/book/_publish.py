"""For maintainers: copy a run's rows, its chapters and the README's figure into the book.

Usage: python -m akt_pmil.experiments.book._publish OUT [results] [chapters]
"""

import sys
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path

import nbformat

from akt_pmil._system import atomic_path
from akt_pmil.experiments.book._links import from_chapters
from akt_pmil.experiments.runner import read_record, sources, write_text


def publish(out: Path, kinds: Sequence[str]) -> list[Path]:
    """Copy everything or, if anything is unfit, nothing. Give the files that changed."""
    files = []
    for kind in kinds:
        files += {"results": _results, "chapters": _chapters}[kind](out / "_build" / kind)
    changed = []
    for file in files:
        target, text = sources() / "book" / file.parent.name / file.name, file.read_text("utf-8")
        if not target.exists() or target.read_text("utf-8") != text:
            write_text(target, text)
            changed.append(target)
    if (chapter := sources() / "book/chapters/few_examples.ipynb") in changed:
        changed.append(sources() / "book/_static/readme.png")
        with atomic_path(changed[-1]) as scratch:
            scratch.write_bytes(first_figure(chapter))
    return changed


def first_figure(path: Path) -> bytes:
    cells = nbformat.read(path, as_version=4).cells
    bundles = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
    return b64decode(next(bundle["image/png"] for bundle in bundles if "image/png" in bundle))


def _results(folder: Path) -> list[Path]:
    tables = sorted(folder.glob("*.csv"))
    if not tables:
        raise ValueError(f"{folder} has no rows: run `akt-pmil reproduce --full` first")
    for table in tables:
        record = read_record(table)
        if record["parameters"]:
            raise ValueError(f"{table} comes from a run with -p: run again without it")
        if record["n_rows_read"]:
            raise ValueError(f"{table} has rows that were read, because their data was missing")
    return [file for table in tables for file in (table, table.with_suffix(".json"))]


def _chapters(folder: Path) -> list[Path]:
    chapters = []
    for source in sorted((sources() / "notebooks").glob("*.ipynb")):
        chapter = folder / source.name
        if not chapter.exists():
            continue
        if notebook_source(chapter) == notebook_source(source):
            chapters.append(chapter)
        else:
            print(f"left out {chapter}: it ran with -p, or its notebook has changed since")
    return chapters


def notebook_source(path: Path) -> list[tuple[str, list[str]]]:
    cells = nbformat.read(path, as_version=4).cells
    return [(from_chapters(cell.source), cell.metadata.get("tags", [])) for cell in cells]


if __name__ == "__main__":
    try:
        for path in publish(Path(sys.argv[1]), sys.argv[2:]):
            print(f"wrote {path}")
    except ValueError as error:
        sys.exit(f"Error: {error}")
