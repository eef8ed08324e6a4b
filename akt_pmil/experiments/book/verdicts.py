"""The scorecard as HTML: a line for each claim, which links to the table of its evidence."""

import re
from html import escape

import pandas as pd
from IPython.display import display

__all__: list[str] = []

_SIGNS = {"holds": "✓", "does not hold": "✗", "inconclusive": "?", "not tested": "–"}


def summary(card: pd.DataFrame) -> None:
    """Show each claim's verdict in its primary setting, and the settings that give another."""
    lines = []
    for claim, settings in card.groupby("Claim", sort=False):
        first = settings.iloc[0]
        link = f'<a href="scorecard.ipynb#{_anchor(claim)}">{_verdict(first["Verdict"])}</a>'
        others = settings[settings["Verdict"] != first["Verdict"]].groupby("Verdict", sort=False)
        changes = [f"{_verdict(word)}: {_first_few(part['Setting'])}" for word, part in others]
        lines.append([link, escape(claim) + _evidence(first), "<br>".join(changes)])
    _show(_table(["Verdict", "Claim", "In other settings"], lines))


def evidence(card: pd.DataFrame) -> None:
    """Show each claim's verdict in every setting, with the numbers behind it."""
    tables = []
    for claim, settings in card.groupby("Claim", sort=False):
        lines = [
            [
                _verdict(line["Verdict"]),
                escape(line["Setting"]) + _evidence(line),
                escape(line["Contradicted by"]),
            ]
            for _, line in settings.iterrows()
        ]
        table = _table(["Verdict", "Setting", "Contradicted by"], lines)
        tables.append(f'<div id="{_anchor(claim)}"><p><b>{escape(claim)}</b></p>{table}</div>')
    _show("".join(tables))


def _first_few(settings: pd.Series) -> str:
    if len(settings) > 2:
        return f"{escape(settings.iloc[0])}; and {len(settings) - 1} more"
    return escape("; ".join(settings))


def _anchor(claim: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", claim.lower()))


def _verdict(verdict: str) -> str:
    return f"<b>{_SIGNS[verdict]}&nbsp;{verdict.replace(' ', '&nbsp;')}</b>"


def _evidence(line: pd.Series) -> str:
    points = line["Points"].replace(" ", "\N{NO-BREAK SPACE}")
    texts = [": ".join(filter(None, [line["Comparison"], points])), line.get("Clearest")]
    return "".join(f"<br><small>{escape(text)}</small>" for text in texts if text)


def _table(header: list[str], lines: list[list[str]]) -> str:
    left = 'style="text-align: left"'  # Jupyter's tables are set to the right
    head = "".join(f"<th {left}>{name}</th>" for name in header)
    body = "".join(
        "<tr>" + "".join(f"<td {left}>{text}</td>" for text in line) + "</tr>" for line in lines
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scrolling verdicts" tabindex="0">{table}</div>'


def _show(html: str) -> None:
    display({"text/html": html}, raw=True)
