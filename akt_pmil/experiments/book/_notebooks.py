"""Finding the notebooks, checking their parameters, and executing them with papermill."""

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop
from nbclient.exceptions import DeadKernelError

from akt_pmil._runner import Settings, book_root
from akt_pmil._system import write_file

_ONE_THREAD = dict.fromkeys(["MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
_RERUN = (
    "> **This is a rerun**, with {}. Its tables, figures and computed numbers are this run's. The "
    "findings in its prose, and the pages that it links to, describe the published run."
)


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """Give the notebooks with these names, or all of them."""
    known = {path.stem: path for path in sorted((book_root() / "notebooks").glob("*.ipynb"))}
    stems = dict.fromkeys(Path(name).name.removesuffix(".ipynb") for name in names)
    for stem in stems:
        if stem not in known:
            raise ValueError(f"there is no notebook {stem!r}; the notebooks are {', '.join(known)}")
    return [known[stem] for stem in stems or known]


def assign_parameters(notebooks: list[Path], typed: Mapping[str, str]) -> dict[Path, Any]:
    """Give each notebook the typed values of the parameters that it has."""
    declared = {path: papermill.inspect_notebook(path) for path in notebooks}
    assigned: dict[Path, Any] = {path: {} for path in notebooks}
    for name, text in typed.items():
        if not (owners := [path for path in notebooks if name in declared[path]]):
            valid = "".join(f"\n  {path.stem}: {', '.join(declared[path])}" for path in notebooks)
            raise ValueError(f"there is no parameter {name!r}; the parameters are:{valid}")
        for path in owners:
            assigned[path][name] = parse_value(text, declared[path][name]["default"])
    return assigned


def parse_value(text: str, default: str) -> Any:
    """Read a typed value. Where the default is a list, so is the value, even without brackets."""
    if default.startswith(("[", "(", "list(", "range(")):
        value = _literal(text if text.lstrip().startswith(("[", "(")) else f"[{text}]")
        return list(value) if isinstance(value, list | tuple) else [value]
    return _literal(text)


def _literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if not text.lstrip().startswith(("[", "(")):
        return text
    with suppress(yaml.YAMLError):  # words without quotes
        if isinstance(items := yaml.load(text, yaml.BaseLoader), list):
            return [_literal(str(item)) for item in items]
    raise ValueError(f"cannot read {text} as a list: write it like [1, 2] or [SIL-SVM, MIL-CPB]")


def execute(
    source: Path, target: Path, parameters: dict[str, Any], settings: Settings, scratch: Path
) -> None:
    """Execute a notebook with this interpreter, and write it without any trace of when or where.

    With ``parameters``, which may name the user's files, it runs in the current folder. Otherwise
    it runs in ``scratch``. Temporary files always go there, so that a killed kernel leaves none.
    """
    environment = _ONE_THREAD | settings.environment() | {"TMPDIR": str(scratch)}
    # A kernel that ends stops its workers. joblib then cleans up after them, but warns of it.
    environment |= {"AKT_PMIL_BOOK": str(book_root()), "PYTHONWARNINGS": "ignore:resource_tracker"}
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    for name in ("AKT_PMIL_CACHE", "AKT_PMIL_MIRROR"):  # the kernel starts in another folder
        if (folder := os.environ.get(name)) and "://" not in folder:
            environment[name] = str(Path(folder).expanduser().resolve())
    launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    launch += ["--log-level=CRITICAL"]  # It would log as an error the interrupt that stops it.
    launch += ["--IPKernelApp.capture_fd_output=False"]  # The runner's progress needs the terminal.

    class Kernel(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=launch, env=environment, language="python")

        def __init__(self, **options: Any) -> None:
            super().__init__(connection_file=str(scratch / "kernel.json"), **options)

    scratch.mkdir()
    log = target.with_suffix(".log")
    try:
        with closing(ensure_event_loop()):  # Jupyter makes one for each thread, and closes none.
            notebook = papermill.execute_notebook(
                str(source),
                None,
                parameters,
                progress_bar=False,
                record_timing=False,
                start_timeout=300,
                kernel_manager_class=Kernel,
                resources={"metadata": {"path": str(Path.cwd() if parameters else scratch)}},
            )
    except papermill.PapermillExecutionError as error:
        write_file(log, re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback)))
        cause = f"{error.ename}: {error.evalue}"
        raise ChildProcessError(f"{source.stem} failed with {cause} (traceback in {log})") from None
    except DeadKernelError:
        raise ChildProcessError(f"the kernel of {source.stem} died; is memory short?") from None

    notebook.metadata = nbformat.read(source, as_version=4).metadata
    if parameters:
        changed = ", ".join(f"{name} = {value!r}" for name, value in parameters.items())
        note = nbformat.v4.new_markdown_cell(_RERUN.format(as_code(changed)), id="rerun-note")
        notebook.cells.insert(1, note)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if parameters and output.get("name") == "stderr":
                output.name = "stdout"  # A warning that they cause would fail the build.
        if cell.cell_type == "markdown":
            cell.source = from_chapters(cell.source)
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.id = "injected-parameters"
        cell.metadata.pop("papermill", None)  # It holds times.
        if cell.metadata.get("tags") == []:
            del cell.metadata["tags"]
    write_file(target, nbformat.writes(notebook) + "\n")
    log.unlink(missing_ok=True)


def from_chapters(text: str) -> str:
    """Make links, which are written to work from ``notebooks/``, work from ``book/chapters/``."""
    return text.replace("](../book/", "](../")


def as_code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
