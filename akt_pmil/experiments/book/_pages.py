"""What a build writes: the API reference, the equations' source code, and parts of other pages."""

import pkgutil
import re
from importlib import import_module
from inspect import getdoc, getsource, isclass, ismodule
from pathlib import Path
from textwrap import dedent, indent
from types import ModuleType
from typing import Any

import akt_pmil
from akt_pmil._runner import book_root, read_record
from akt_pmil._system import write_file

_INTERNAL = ("cli", "kernels", "solvers")
# In a clone, such a link opens the file. The part after # names a function or class in it.
_SOURCE_LINK = re.compile(r"\]\(\.\./(akt_pmil/[\w/]+)\.py#([\w.]+)\)")


def public_objects() -> dict[ModuleType, dict[str, Any]]:
    """Give each module's objects by their full names. One with two names keeps the shorter."""
    parts = [part.name for part in pkgutil.iter_modules(akt_pmil.__path__)]
    names = [f"akt_pmil.{part}" for part in parts if part[0] != "_" and part not in _INTERNAL]
    found: dict[ModuleType, dict[str, Any]] = {}
    seen: set[int] = set()
    for module in map(import_module, ["akt_pmil", *names, "akt_pmil.experiments.plots"]):
        for name in sorted(getattr(module, "__all__", []), key=str.lower):
            item = getattr(module, name)
            if id(item) not in seen and not ismodule(item):
                seen.add(id(item))
                found.setdefault(module, {})[f"{module.__name__}.{name}"] = item
    return found


def write_pages(book: Path) -> None:
    """Write a page for each public name, and for each function that equations.md links to."""

    def write(name: str, title: str, body: str, parent: str) -> None:
        head = f":orphan:\n\n{title}\n{'=' * len(title)}"
        page = f"{head}\n\n{body}\n\nBack to the :doc:`/book/{parent}`.\n"
        write_file(book / "api" / f"{name}.rst", page)

    if (book / "api.md").exists():
        for objects in public_objects().values():
            for name, item in objects.items():
                kind = "class" if isclass(item) else "function" if callable(item) else "data"
                write(name, name.rpartition(".")[2], f".. auto{kind}:: {name}", "api")
    if (book / "equations.md").exists():
        for file, name in _SOURCE_LINK.findall((book / "equations.md").read_text("utf-8")):
            item = pkgutil.resolve_name(f"{file.replace('/', '.')}:{name}")
            code = dedent(getsource(getattr(item, "func", item)))  # of a cached property
            body = f"From ``{file}.py``.\n\n.. code-block:: python\n\n{indent(code, '   ')}"
            write(_source_page(file, name), f"``{name}``", body, "equations")


def link_source_pages(markdown: str) -> str:
    return _SOURCE_LINK.sub(lambda link: f"](api/{_source_page(*link.groups())}.rst)", markdown)


def _source_page(file: str, name: str) -> str:
    return f"source-{file.replace('/', '.')}.{name}"


def api_index() -> str:
    """List the public objects under their modules, as Markdown."""
    lines = [""]
    for module, objects in public_objects().items():
        lines.append(f"## {module.__name__}\n\n```{{eval-rst}}\n.. list-table::\n   :class: api\n")
        for name, item in objects.items():
            summary = (getdoc(item) or "").partition("\n")[0] if callable(item) else ""
            lines += [f"   * - :obj:`~{name}`", f"     - {summary}"]
        lines.append("```\n")
    return "\n".join(lines)


def changelog() -> str:
    """Give CHANGELOG.md as a section of a page. Only its links into the book can stay."""
    text = (book_root() / "CHANGELOG.md").read_text("utf-8").partition("\n")[2]
    text = re.sub(r"\[([^][]+)\]\((?!book/|http)[^)]+\)", r"\1", text)
    return re.sub(r"^##", "###", text.replace("](book/", "]("), flags=re.MULTILINE)


def stored_rows(book: Path) -> str:
    """List every CSV file, with its size, its cost and the versions that made it."""
    records = {path: read_record(path) for path in sorted(book.glob("results/*.csv"))}
    lines = ["| Rows | Count | Cells | CPU minutes | Record |", "|---|--:|--:|--:|---|"]
    for path, record in records.items():
        sizes = f"{record['n_rows']:,} | {record['n_cells']:,} | {record['cpu_seconds'] / 60:.1f}"
        beside = _download(path.with_suffix(".json"), "JSON")
        lines.append(f"| {_download(path)} | {sizes} | {beside} |")
    minutes = sum(record["cpu_seconds"] for record in records.values()) / 60
    setups = {
        ", ".join(f"{name} {number}" for name, number in record["versions"].items())
        for record in records.values()
    }
    lines += ["", f"They took {minutes:.0f} CPU minutes, with {'; '.join(sorted(setups))}."]
    if any("recomputed" in record for record in records.values()):
        lines.append("Some files also hold rows of later runs, whose times are in their records.")
    if rerun := sorted(book.glob("rerun/*.csv")):
        lines += ["", f"This build's own rows: {', '.join(map(_download, rerun))}."]
    return "\n".join(lines) if records else "No rows are published."


def _download(path: Path, label: str = "") -> str:
    return f"{{download}}`{label or path.name} </book/{path.parent.name}/{path.name}>`"
