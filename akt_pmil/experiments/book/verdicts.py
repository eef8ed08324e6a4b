"""The scorecard as HTML: each claim with its verdict, and its evidence in sentences."""

from html import escape

import pandas as pd
from IPython.display import display

_SIGNS = {"holds": "✓", "does not hold": "✗", "inconclusive": "?", "not tested": "–"}
# How a verdict continues "In the other settings it ...".
_VERBS = {"inconclusive": "is inconclusive", "not tested": "cannot be tested"}


def summary(card: pd.DataFrame) -> None:
    """Show each claim's primary verdict, those that hold first. A click opens the others."""
    parts, claims = [], card.groupby("Claim", sort=False)
    ranks = claims["Verdict"].first().map(list(_SIGNS).index)
    for claim, settings in sorted(claims, key=lambda group: ranks[group[0]]):
        first, others = settings.iloc[0], settings.iloc[1:]
        parts.append(f"<p>{_verdict(first)}: “{escape(claim)}.”<br>{_evidence(first)}</p>")
        if not others.empty:
            repeats = (others["Comparison"] == first["Comparison"]).cummin()
            items = "".join(
                f"<li>{_verdict(line)}. {_evidence(line, repeats[row])}</li>"
                for row, line in others.iterrows()
            )
            details = f"<summary>{_count(others['Verdict'])}</summary><ul>{items}</ul>"
            parts.append(f'<details style="margin-bottom: 1em">{details}</details>')
    display({"text/html": f'<div class="verdicts">{"".join(parts)}</div>'}, raw=True)


def _verdict(line: pd.Series) -> str:
    verdict = line["Verdict"]
    style = {"holds": "holds", "does not hold": "fails"}.get(verdict, "open")
    return f'<b class="{style}">{_SIGNS[verdict]}&nbsp;{verdict.capitalize()}</b>'


def _evidence(line: pd.Series, repeats: bool = False) -> str:
    """Write one setting and its number. It ``repeats`` if all above share its comparison."""
    setting = f"<i>{escape(line['Setting'])}.</i> " if line["Setting"] else ""
    sentence = line["Comparison"]
    if repeats:
        sentence = "Here it" if line["Points"] else "The reason is the same"
    if line["Points"]:
        mean, _, interval = line["Points"].replace(", ", ",\N{NO-BREAK SPACE}").partition(" ")
        sentence = f"{sentence} is {mean} {line['Unit']} {interval}".strip()
    if note := line.get("Note"):
        sentence += f". {note}"
    return f"{setting}{escape(sentence.rstrip('.'))}."


def _count(verdicts: pd.Series) -> str:
    """Say how the claim fares in its other settings."""
    counts = verdicts.value_counts(sort=False)
    if len(counts) == 1:
        (verdict,) = counts.index
        where = "one other setting" if len(verdicts) == 1 else f"{len(verdicts)} other settings"
        return f"It {_VERBS.get(verdict, verdict)} in the {where}."
    *parts, last = (f"{_VERBS.get(verdict, verdict)} in {n}" for verdict, n in counts.items())
    return f"Of {len(verdicts)} other settings, it {', '.join(parts)} and {last}."
