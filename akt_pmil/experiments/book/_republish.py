"""For maintainers: compute an experiment's new or chosen cells, and publish them."""

import shutil
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer

from akt_pmil._runner import Report, Settings, published_file, read_record, read_rows, write_rows
from akt_pmil.experiments.book._notebooks import find_notebooks
from akt_pmil.experiments.book._publish import publish
from akt_pmil.experiments.book.reproduce import execute_all


def republish(
    experiment: Annotated[str, typer.Argument(help="Its name, or a pattern such as '*'.")],
    notebooks: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    renew: Annotated[
        list[str] | None, typer.Option(help="Recompute cells, as in 'method=DKT|AKT*'.")
    ] = None,
    jobs: int = -1,
    out: Path = Path(),
) -> None:
    """Compute the cells that the notebooks ask for and that are not published, and publish them.

    A cell that matches every --renew is recomputed too. A run of all notebooks leaves only the
    rows that they ask for. The notebooks' chapters are published as well.
    """
    if not all("=" in choice for choice in renew or []):
        raise ValueError("--renew takes a column and its values, as in 'method=DKT|AKT*'")
    only = dict(choice.split("=", 1) for choice in renew or [])
    only["experiment"] = experiment if renew else ""
    settings = Settings(full=True, only=only, check=False, jobs=jobs)
    chosen: dict[Path, dict[str, Any]] = {path: {} for path in find_notebooks(notebooks or [])}
    folder = out.resolve() / "_build"
    ran = execute_all(chosen, settings, folder)
    if not (reports := [report for report in ran if fnmatchcase(report.name, experiment)]):
        names = ", ".join(report.name for report in ran) or "nothing"
        raise ValueError(f"these notebooks run {names}, not {experiment}")
    if renew and not any(settings.renews(x.name, key) for x in reports for key in x.rows()):
        raise ValueError(f"no cell of {experiment} has {' and '.join(renew)}")
    for report in reports:
        print(report)
        if absent := report.absent:
            raise ValueError(f"cannot recompute the rows without the data of {', '.join(absent)}")
    for report in reports:
        replace_rows(report, settings, is_whole=not notebooks)
        shutil.rmtree(folder / "cells" / report.name, ignore_errors=True)
    if not notebooks:
        asked_for = {report.name for report in ran}
        for path in published_file(experiment).parent.glob(f"{experiment}.*"):
            if path.stem not in asked_for:
                path.unlink()
                print(f"removed {path}")
    publish(out)


def replace_rows(report: Report, settings: Settings, is_whole: bool) -> None:
    """Publish the computed rows. Drop those that were to be renewed but that nobody asked for."""
    path = published_file(report.name)
    published, new = read_rows(path), report.rows("recomputed", "new")
    unasked = published.keys() - report.published.keys()
    dropped = {key for key in unasked if is_whole or settings.renews(report.name, key)}
    if not new and not dropped:
        return
    kept = {key: rows for key, rows in published.items() if key not in new and key not in dropped}
    record = report.record(settings.jobs)
    if kept:  # The first run keeps its record, and later ones are listed in it.
        first = read_record(path)
        later = first.get("recomputed", [])
        if new:
            later.append({"methods": sorted({dict(key)["method"] for key in new}), **record})
        record = {name: first[name] for name in record} | {"recomputed": later}
    write_rows(path, kept | new, {"parameters": {}, "n_rows_read": 0, **record})
    print(f"wrote {path}: {len(new):,} cells computed, {len(dropped):,} dropped")


if __name__ == "__main__":
    try:
        typer.run(republish)
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
