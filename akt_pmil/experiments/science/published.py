"""The papers' own numbers, from ``book/published.csv``."""

import pandas as pd

from akt_pmil._runner import book_root


def published(artefact: str) -> pd.DataFrame:
    """Give one table or figure as rows of ``dataset``, ``method``, ``at``, ``value``, ``source``.

    ``at`` is the position on a figure's axis, or a table's column. Where ``recalled`` is true,
    the value was not checked against its source.
    """
    rows = pd.read_csv(book_root() / "book" / "published.csv", dtype={"at": str})
    chosen = rows[rows["artefact"] == artefact].drop(columns="artefact").reset_index(drop=True)
    if chosen.empty:
        raise ValueError(f"unknown artefact {artefact!r}: choose from {sorted({*rows.artefact})}")
    return chosen.astype({"at": int}) if chosen["at"].fillna("").str.isdigit().all() else chosen
