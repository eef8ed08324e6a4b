"""Imports point one way, and a subpackage is used through what it exports."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "akt_pmil"
# A module may import from its own layer and from those after it.
LAYERS = [
    {"__main__", "cli"},
    {"experiments"},
    {"protocols"},
    {"_runner"},
    {"datasets", "evaluation", "features", "io"},
    {"methods"},
    {"auto", "baselines", "preprocessing", "retrieval", "transfer"},
    {"_base"},
    {"metrics", "solvers"},
    {"_tags", "bags", "kernels"},
    {"_docs", "_parameters", "_sklearn", "_system"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports_between_subpackages():
    """Yield each importing file, its subpackage, and the parts of the imported name."""
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("akt_pmil"):
                for alias in node.names:
                    parts = [*node.module.split(".")[1:], alias.name]
                    if parts[0] in DEPTH and parts[0] != own:
                        yield path.relative_to(PACKAGE).as_posix(), own, parts


IMPORTS = list(imports_between_subpackages())


def test_every_subpackage_has_a_layer():
    found = {path.stem for path in [*PACKAGE.glob("*.py"), *PACKAGE.glob("*/")]}
    assert found - {"__init__", "__pycache__"} == DEPTH.keys()
    assert len(IMPORTS) > 100


def test_imports_point_one_way():
    assert [(file, parts) for file, own, parts in IMPORTS if DEPTH[parts[0]] < DEPTH[own]] == []


def test_no_modules_import_each_other_in_a_circle():
    """An import inside a function, or for type checking alone, counts too."""
    names = {
        path: path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py")
    }
    paths = {".".join(name.parts).removesuffix(".__init__"): path for path, name in names.items()}
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[module] |= {name if name in paths else node.module for name in imported}
    TopologicalSorter(graph).prepare()  # Its CycleError lists the circle.


def test_no_private_module_is_imported_from_another_subpackage():
    private = [(file, parts) for file, _, parts in IMPORTS if any(p[0] == "_" for p in parts[1:])]
    assert private == []


def test_one_module_uses_the_private_names_of_scikit_learn():
    attributes = "_validate_params|_parameter_constraints"
    private = re.compile(rf"sklearn[\w.]*\._|from sklearn.* import .*\b_|{attributes}")
    users = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert users == ["_sklearn.py"]


def test_features_and_tables_import_no_estimator():
    readers = ("features/", "io/tables/")
    found = [(file, parts) for file, _, parts in IMPORTS if file.startswith(readers)]
    assert found
    assert [(file, parts) for file, parts in found if DEPTH[parts[0]] == DEPTH["retrieval"]] == []
