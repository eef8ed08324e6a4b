"""For maintainers: copy a run's chapters and the README's figure into the book.

Usage: python -m akt_pmil.experiments.book._publish OUT
"""

import sys
from base64 import b64decode
from pathlib import Path

import nbformat
from pybtex.database import parse_file
from pybtex.style.formatting import plain

from akt_pmil._runner import book_root
from akt_pmil._system import write_file
from akt_pmil.experiments.book._notebooks import find_notebooks, from_chapters


def publish(out: Path) -> None:
    """Copy the chapters that are up to date, and name the files that change."""
    book = book_root() / "book"
    contents = {book / "references.md": list_references().encode()}
    for source in find_notebooks([]):
        if not (chapter := out / "_build/chapters" / source.name).exists():
            continue
        if notebook_source(chapter) != notebook_source(source):
            print(f"left out {chapter}: it ran with -p, or its notebook has changed since")
            continue
        contents[book / "chapters" / source.name] = chapter.read_bytes()
        if source.stem == "scorecard":  # The README shows this chapter's first figure.
            contents[book / "_static/readme.png"] = first_figure(chapter)
    for target, content in contents.items():
        if not target.exists() or target.read_bytes() != content:
            write_file(target, content)
            print(f"wrote {target}")


def list_references() -> str:
    """Write the bibliography as plain Markdown, where a citation leads in Jupyter."""
    entries = parse_file(book_root() / "book/references.bib").entries
    formatted = plain.Style().format_entries(entries.values())
    lines = [f'<a id="{entry.key}"></a>{entry.text.render_as("text")}' for entry in formatted]
    note = "<!-- `make chapters` writes this page from references.bib. -->"
    return "\n\n".join(["# References", note, *lines]) + "\n"


def first_figure(path: Path) -> bytes:
    cells = nbformat.read(path, as_version=4).cells
    bundles = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
    return b64decode(next(bundle["image/png"] for bundle in bundles if "image/png" in bundle))


def notebook_source(path: Path) -> list[tuple[str, list[str]]]:
    cells = nbformat.read(path, as_version=4).cells
    return [(from_chapters(cell.source), cell.metadata.get("tags", [])) for cell in cells]


if __name__ == "__main__":
    publish(Path(sys.argv[1]))
