"""Commands in the book: each is run, and shown as it would be typed. Internal."""

import shlex
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from IPython.display import display

from akt_pmil.cli import main
from akt_pmil.experiments import plots


def shell(command: str, status: int = 0) -> None:
    """Show an ``akt-pmil`` command and what it prints. Any other exit status is an error."""
    plots.text(f"```bash\n{command}\n```")
    with redirect_stdout(StringIO()) as screen, redirect_stderr(screen):
        try:
            main(shlex.split(command)[1:])
        except SystemExit as stop:
            if stop.code != status:
                raise RuntimeError(screen.getvalue()) from None
    # Printed text would be merged with that of the cell's other commands.
    display({"text/plain": screen.getvalue().rstrip()}, raw=True)


def script(code: str) -> None:
    """Run Python code, and show it in a form that can be pasted into a terminal."""
    plots.text(f"```bash\npython - <<'END'\n{code.strip()}\nEND\n```")
    exec(code, {})
