"""The ``akt-pmil`` command."""

import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated, Any

import typer

from akt_pmil.cli._options import Command, with_option_groups
from akt_pmil.cli._reproduce import PairedParameters, reproduce
from akt_pmil.cli.bags._commands import evaluate, fit, predict
from akt_pmil.cli.photos._commands import audit, features, search

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (evaluate, fit, predict, features, search, audit):
    app.command(cls=Command)(with_option_groups(command))
app.command(cls=PairedParameters)(reproduce)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"akt-pmil {version('akt-pmil')}")
        raise typer.Exit


@app.callback()
def _global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Multiple instance learning on bag files and photos. Each command's --help has examples."""


def main(args: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input ends in one message and status 1, without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # A notebook's is not, and takes any text.
        sys.stdout.reconfigure(encoding="utf-8")
    if args is None:  # The process is ours. Collecting less garbage starts and ends it sooner.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    # SIGTERM ends the command by an exception, so that its temporary files are removed.
    before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, set())
            app(args, prog_name="akt-pmil")
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        typer.echo(f"Error: {_describe(error)}", err=True)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)


def _show_warning(shown: set[str], message: Warning | str, *_where: Any, **_output: Any) -> None:
    """Print each warning once, however many folds raise it."""
    if str(message) not in shown:
        shown.add(str(message))
        typer.echo(f"Warning: {message}", err=True)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not isinstance(error, ValueError):  # NumPy's, not ours
        return f"out of memory: use fewer instances or features, or allow more memory. {error}"
    return str(error).strip() or type(error).__name__
