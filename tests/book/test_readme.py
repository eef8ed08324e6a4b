"""The README's example runs, and its figure and numbers are the book's."""

import re
from pathlib import Path

import pandas as pd
import pytest

from akt_pmil.experiments.book._publish import first_figure

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")


def test_the_example_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], names)
    assert names["auc"] > 0.85


def test_the_figure_is_the_chapters():
    chapter = first_figure(ROOT / "book/chapters/few_examples.ipynb")
    assert (ROOT / "book/_static/readme.png").read_bytes() == chapter


def test_the_headline_numbers_are_the_published_rows():
    def means(name, condition, unit, score):
        rows = pd.read_csv(ROOT / f"book/results/{name}.csv").query(condition)
        return rows.groupby(["method", unit])[score].mean().groupby("method").mean()

    few = "dataset == 'corel2000' and n_train == 10 and sources == 'real'"
    aucs = means("transfer", few, "category", "auc")
    fixed = "n_bags == 12 and C == 1 and (sigma == 0.6 or sigma.isna()) and images.isna()"
    maps = means("retrieval", f"{fixed} and method != 'TagRanker'", "concept", "ap")
    maps = pd.concat([maps, means("tag_ranker", "dataset == 'nuswide'", "concept", "ap")])
    cells = re.findall(r"\| ([^|,]+)[^|]* \| (\d+\.\d+) (?=\|)", README)
    assert len(cells) == 8
    for method, text in cells:
        actual, half_a_digit = (aucs[method], 0.0005) if float(text) < 1 else (maps[method], 0.05)
        assert float(text) == pytest.approx(actual, abs=half_a_digit), method


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)]+)\)", README)
    assert targets and [target for target in targets if not (ROOT / target).is_file()] == []
