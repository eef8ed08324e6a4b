"""The ``reproduce`` command."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from akt_pmil.cli._options import Command

# Between them, these ask for every row behind the two papers' tables, figures and maps.
_PAPER_NOTEBOOKS = ("transfer", "ablation", "akt_when", "retrieval", "reranking", "cpb_when")


class PairedParameters(Command):
    """Accept papermill's ``-p NAME VALUE``: Typer cannot repeat an option that takes two values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, joined = iter(args), []
        for word in words:
            joined.append(word)
            if word in ("-p", "--parameter"):
                name = next(words, "")
                joined.append(name if "=" in name else "=".join([name, *islice(words, 1)]))
        return super().parse_args(ctx, joined)


def reproduce(
    notebooks: Annotated[
        list[str] | None, Argument(metavar="[NOTEBOOK]...", help="By name. By default, all.")
    ] = None,
    parameters: Annotated[
        list[str] | None,
        Option("-p", "--parameter", metavar="NAME VALUE", help="For each notebook that has it."),
    ] = None,
    papers: Annotated[bool, Option("--papers", help="Recompute the papers' results.")] = False,
    full: Annotated[bool, Option("--full", help="Recompute every row.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Processes. By default, one per core.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use a Dask cluster.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Write into DIR/_build.")] = Path(),
    build: Annotated[bool, Option(help="Build the book after executing.")] = True,
) -> None:
    """Execute the notebooks and build the book.

    Recomputes AKT-MIL's Table 1 on COREL2000, and a slice of each other experiment whose data is at
    hand. Compares them with the published rows, and reads the rest. Only --papers and --full
    download data, and they resume after an interruption. Exits with status 1 if a row differs;
    those two allow a few differing cells, if the tables and verdicts agree.

    \b
    Examples:
      akt-pmil reproduce
      akt-pmil reproduce transfer -p n_repeats 2 -p ratios "[0.2, 1.0]" --out rerun
      akt-pmil reproduce --papers
      akt-pmil reproduce --full --scheduler tcp://127.0.0.1:8786
    """
    from akt_pmil._system import require

    typed: dict[str, str] = {}
    for pair in parameters or []:
        name, equals, typed_value = pair.partition("=")
        if not equals:
            raise ValueError(f"-p takes a name and a value, but got only {name!r}")
        if typed.setdefault(name, typed_value) != typed_value:
            raise ValueError(
                f"-p {name} takes one value, but got {typed[name]} and {typed_value}; "
                "a list is written like [1, 2]"
            )
    if papers and (full or notebooks):
        raise ValueError("--papers chooses its own notebooks: name none, and leave out --full")
    for module in ("papermill", "jupyter_book"):
        require(module, "book")
    from akt_pmil._runner import Settings, check_scheduler
    from akt_pmil.experiments.book.reproduce import reproduce_book

    if scheduler:
        check_scheduler(scheduler)
    settings = Settings(full=full or papers, jobs=jobs or -1, scheduler=scheduler)
    names = _PAPER_NOTEBOOKS if papers else notebooks or []
    if not reproduce_book(names, typed, settings, out, build):
        raise Exit(1)
