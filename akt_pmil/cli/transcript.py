"""Commands in the book: each is run, and shown as it would be typed. Internal."""

import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import chain, count
from pathlib import Path

from IPython.display import display

from akt_pmil.cli import main
from akt_pmil.experiments import plots


def shell(command: str, status: int = 0, folder: Path = Path()) -> None:
    """Show an ``akt-pmil`` command and what it prints. Any other exit status is an error."""
    plots.text(f"```bash\n{command}\n```")
    with chdir(folder), redirect_stdout(StringIO()) as screen, redirect_stderr(screen):
        try:
            main(shlex.split(command)[1:])
        except SystemExit as stop:
            if stop.code != status:
                raise RuntimeError(screen.getvalue()) from None
    # Printed text would be merged with that of the cell's other commands.
    display({"text/plain": screen.getvalue().rstrip()}, raw=True)


def script(code: str, folder: Path = Path()) -> None:
    """Run Python code, and show it in a form that can be pasted into a terminal."""
    plots.text(f"```bash\npython - <<'END'\n{code.strip()}\nEND\n```")
    with chdir(folder):
        exec(code, {})


def empty_folder(name: str) -> Path:
    """Give a notebook the first of ``name``, ``name/run-2`` and so on that is new or empty."""
    if (root := Path(name).expanduser().resolve()).is_file():
        raise ValueError(f"the folder for the outputs is a file: {root}")
    choices = chain([root], (root / f"run-{number}" for number in count(2)))
    folder = next(path for path in choices if not path.is_file() and not any(path.glob("*")))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def free_names(folder: Path, *names: str) -> list[str]:
    """Number the names, as in ``scores-2.csv``, if the folder has a file of any of them."""
    numbered = ([name.replace(".", f"-{number}.") for name in names] for number in count(2))
    choices = chain([list(names)], numbered)
    return next(own for own in choices if not any((folder / name).exists() for name in own))


def users_file(parameter: str, value: str) -> Path:
    """Find the file or folder that a notebook's parameter names, from any other folder too."""
    path = Path(value).expanduser().resolve()
    if not path.exists():
        raise ValueError(f"{parameter} must name a file or a folder, but there is no {path}")
    return path
