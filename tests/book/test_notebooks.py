"""The notebooks are for changing: their parameters are explained, and others work."""

import ast
import re
import subprocess
import sys
from inspect import ismodule
from pkgutil import resolve_name

import nbformat
import papermill
import pytest

from akt_pmil._runner import Settings, book_root
from akt_pmil.cli._reproduce import _PAPER_NOTEBOOKS
from akt_pmil.experiments.book._notebooks import execute
from akt_pmil.experiments.book._pages import public_objects

each_notebook = pytest.mark.parametrize(
    "path", sorted(book_root().glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
HIDDEN = {"hide-input", "hide-cell", "remove-input", "remove-cell"}


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def visible_code(path):
    visible = [cell for cell in code_cells(path) if not HIDDEN & set(cell.metadata.get("tags", []))]
    return "\n".join(cell.source for cell in visible)


def private_names(code):
    """List the names that the code takes from the library and that are not public."""
    public = {id(item) for objects in public_objects().values() for item in objects.values()}
    nodes, imported = list(ast.walk(ast.parse(code))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            imported |= {x.asname or x.name: f"{node.module}.{x.name}" for x in node.names}
        elif isinstance(node, ast.Import):
            imported |= {x.asname or x.name: x.name for x in node.names}
    ours = {name: full for name, full in imported.items() if full.startswith("akt_pmil")}
    modules = {name for name, full in ours.items() if ismodule(resolve_name(full))}
    used = {full for name, full in ours.items() if name not in modules} | {
        f"{ours[node.value.id]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules
    }
    return sorted(name for name in used if id(resolve_name(name)) not in public)


def test_private_names_are_found():
    code = """
from akt_pmil import AKTMIL, protocols
from akt_pmil.protocols import shared as inner
from akt_pmil.protocols.shared import choose
protocols.transfer(AKTMIL.fit, inner.Variant)
"""
    assert [name.rpartition(".")[2] for name in private_names(code)] == ["Variant", "choose"]


@each_notebook
def test_the_visible_code_is_public_fits_the_column_and_checks_no_parameter(path):
    code = visible_code(path)
    assert {
        "not in the API reference": private_names(code),
        "over 79 characters": [line for line in code.splitlines() if len(line) > 79],
        "checks": re.findall(r"^\s*(?:check_\w+\(|raise |assert ).*", code, re.MULTILINE),
    } == {"not in the API reference": [], "over 79 characters": [], "checks": []}


def test_the_papers_run_covers_each_chapter_that_shows_a_papers_table_or_figure():
    def shows_one(path):
        cells = nbformat.read(path, as_version=4).cells
        return any(re.search(r"^##+ (Table|Figure)s? \d", x.source, re.MULTILINE) for x in cells)

    notebooks = {path.stem: path for path in book_root().glob("notebooks/*.ipynb")}
    assert {name for name, path in notebooks.items() if shows_one(path)} <= {*_PAPER_NOTEBOOKS}
    assert {*_PAPER_NOTEBOOKS} <= notebooks.keys()


@each_notebook
def test_each_parameter_has_a_comment_above_or_beside_it(path):
    (cell,) = [cell for cell in code_cells(path) if "parameters" in cell.metadata.get("tags", [])]
    lines = cell.source.splitlines()
    for name in papermill.inspect_notebook(path):
        (row,) = [row for row, line in enumerate(lines) if line.startswith(f"{name} =")]
        assert "  # " in lines[row] or (row > 0 and lines[row - 1].startswith("#")), name


@each_notebook
def test_the_visible_code_uses_no_name_from_a_hidden_cell(path):
    code = visible_code(path)
    undefined_names = ["-m", "ruff", "check", "--isolated", "--select=F821", "-"]
    check = subprocess.run(
        [sys.executable, *undefined_names], input=code.encode(), capture_output=True
    )
    assert check.returncode == 0, check.stdout.decode()


@pytest.mark.slow
@each_notebook
def test_other_parameters_give_other_outputs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AKT_PMIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("AKT_PMIL_MIRROR", raising=False)
    parameters = nbformat.read(path, as_version=4).metadata.akt_pmil.other_parameters
    assert parameters and parameters.keys() <= papermill.inspect_notebook(path).keys()
    settings = Settings(check=False, jobs=1, progress="none")
    execute(path, tmp_path / path.name, parameters, settings, tmp_path / "scratch")

    def outputs(notebook):
        found = [output for cell in code_cells(notebook) for output in cell.outputs]
        return [output.get("data", output.get("text")) for output in found]

    assert outputs(tmp_path / path.name) != outputs(book_root() / "book/chapters" / path.name)
