"""Comparisons of rows: the one rule for intervals, the table and the figure."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from akt_pmil import Comparison
from akt_pmil.evaluation import paired, summarize

SCORES = np.random.default_rng(0).normal(size=(3, 10, 2)) + np.array([1.5, 0, 0.8])[:, None, None]
AWKWARD = ["[a]_b & 50% $x^{ #1 ~\\", "*é <b>λ | Ω 10⁻³ ℓ₁ ≈ --", "_mine"]


def rows_of(unit="category", within="repeat", names="abc"):
    index = pd.MultiIndex.from_product(
        [[*names], range(10), [1, 2]], names=["method", unit, within]
    )
    return pd.DataFrame({"auc": SCORES.ravel()}, index).reset_index()


def test_intervals_and_p_values_are_the_t_tests_over_units_with_holms_correction():
    result, (a, b, c) = Comparison(rows_of().sample(frac=1, random_state=0)), SCORES.mean(axis=2)
    interval = stats.ttest_1samp(b, 0).confidence_interval()
    np.testing.assert_allclose(result.summary().loc["b"], [b.mean(), *interval])
    far, near = stats.ttest_rel(a, b), stats.ttest_rel(a, c)
    assert 2 * far.pvalue < near.pvalue
    expected = [
        [np.mean(a - b), *far.confidence_interval(), 2 * far.pvalue],
        [np.mean(a - c), *near.confidence_interval(), near.pvalue],
    ]
    np.testing.assert_allclose(result.against("a").loc[["b", "c"]], expected)


def test_a_copy_of_a_method_does_not_differ_from_it():
    rows = rows_of().query("method == 'a'")
    result = Comparison(pd.concat([rows, rows.assign(method="copy")]))
    assert result.against("a").loc["copy"].tolist() == [0, 0, 0, 1]


def test_repeated_folds_get_the_corrected_resampled_t_test():
    leads = (SCORES[0] - SCORES[1]).ravel()
    margin = stats.t.ppf(0.975, 19) * np.sqrt((1 / 20 + 1 / 9) * leads.var(ddof=1))
    named = Comparison(rows_of("part"), unit=["part", "repeat"], n_folds=10)
    for table in (paired(rows_of("fold", "shuffle"), "auc", "fold", "a"), named.against("a")):
        assert table.loc["b", "high"] == pytest.approx(leads.mean() + margin)


def test_only_the_units_that_all_methods_share_are_compared():
    rows = rows_of()
    partial, shared = rows.query("method != 'a' or category < 4"), rows.query("category < 4")
    with pytest.warns(UserWarning, match="6 of the 10 values of category"):
        summary, leads = (
            summarize(partial, "auc", "category", "method"),
            Comparison(partial).against("b"),
        )
    pd.testing.assert_frame_equal(summary, Comparison(shared).summary())
    pd.testing.assert_frame_equal(leads, Comparison(shared).against("b"))
    with pytest.raises(ValueError, match="no category has a score of every method"):
        Comparison(rows.query("(method == 'a') == (category < 4)")).summary()


def test_settings_are_compared_apart_and_index_the_tables_if_there_are_several():
    rows = rows_of(within="ratio")
    both, one = Comparison(rows, by="ratio"), Comparison(rows.query("ratio == 2"), by="ratio")
    pd.testing.assert_frame_equal(both.summary().xs(2, level="ratio"), one.summary())
    assert both.against("a").loc[("c", 2), "low"] == one.against("a").loc["c", "low"]


@pytest.mark.parametrize("by", [(), "ratio"])
def test_awkward_names_stay_text_and_the_chosen_method_stands_out(by):
    result = Comparison(rows_of(within="ratio", names=AWKWARD), by=by)
    assert "<b>" not in result._repr_html_() and AWKWARD[1] in repr(result)
    first, *others = result.to_latex().splitlines()[4:]
    assert "mathbf" in first and "mathbf" not in "".join(others)
    ax = result.plot("_mine", Figure().subplots())
    ax.figure.draw_without_rendering()
    if by:
        thickest = max(ax.lines, key=lambda line: line.get_linewidth())
        np.testing.assert_allclose(thickest.get_ydata(), SCORES[2].mean(axis=0))
    else:
        assert [x.get_text() for x in ax.get_yticklabels() if x.get_weight() == "bold"] == ["_mine"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_without_any_package(tmp_path):
    rows = rows_of(within="n_bags", names=AWKWARD)
    tables = [Comparison(rows, by=by).to_latex(AWKWARD[0]) for by in ((), "n_bags")]
    text = "\n".join([r"\documentclass{article}\begin{document}", *tables, r"\end{document}"])
    (tmp_path / "t.tex").write_text(text, "utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "t.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_five_data_sets_fit_the_width_of_an_article(tmp_path):
    rows = rows_of(names=["SetKernelSVM", "MeanLogistic", "mine"]).assign(auc=0.9)
    rows = rows.assign(dataset=rows.category.mod(5).map("musk{}".format))
    table = Comparison(rows, by="dataset").to_latex("mine")
    text = rf"\documentclass{{article}}\begin{{document}}\noindent{table}\end{{document}}"
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", text.replace("\n", " ")]
    assert b"Overfull" not in subprocess.check_output(command, cwd=tmp_path)


def test_a_wrong_name_is_refused_with_the_right_ones():
    with pytest.raises(ValueError, match="no column 'query': the columns are 'method'"):
        Comparison(rows_of(), unit="query")
    with pytest.raises(ValueError, match="no method 'A': the methods are 'a'"):
        Comparison(rows_of()).against("A")


@pytest.mark.parametrize(("unit", "shown"), [(1, "0.812"), (100, "81.2")])
def test_fractions_and_percentages_both_show_three_digits(unit, shown):
    rows = rows_of().assign(auc=unit * 0.8123)
    assert f"{shown} [{shown}, {shown}]" in repr(Comparison(rows))


@pytest.mark.parametrize("score", ["mae", "log_loss", "seconds"])
def test_the_least_error_is_the_best(score):
    result = Comparison(rows_of().assign(**{score: lambda rows: rows.auc + 5}))
    assert [line[0] for line in result.to_latex(score=score).splitlines() if "bf" in line] == ["b"]
    assert result.ranks(score).to_dict() == {"a": 3, "b": 1, "c": 2}
    labels = result.plot(ax=Figure().subplots(), score=score).get_yticklabels()
    assert [x.get_text() for x in labels if x.get_weight() == "bold"] == ["b"]


@pytest.mark.parametrize(("score", "most"), [("auc", 1), ("ap", 100)])
def test_intervals_hold_only_possible_values(score, most):
    rows = pd.DataFrame({"method": [*"aaabbb"], "category": [1, 2, 3] * 2})
    result = Comparison(rows.assign(**{score: most * np.array([0, 1, 1, 1, 0, 0])}), score)
    assert result.summary().loc["a"].tolist() == pytest.approx([2 / 3 * most, 0, most])
    assert result.against("a").loc["b", ["low", "high"]].tolist() == [-most, most]


def test_missing_scores_count_neither_as_units_nor_as_tests():
    rows = rows_of()
    gaps = rows.assign(auc=rows.auc.mask((rows.method == "b") | (rows.category == 0)))
    result, clean = Comparison(gaps), Comparison(gaps.dropna())
    assert result.against("a").p["c"] == clean.against("a").p["c"]
    for text in (repr(result), result.to_latex("a"), Comparison(gaps, by="repeat").to_latex("a")):
        assert "(n = 9)" in text and "nan" not in text.lower()
    assert "mathbf" not in Comparison(rows.query("method == 'a'")).to_latex()


def test_ranks_are_means_over_the_data_sets_that_ties_share():
    scores = {"a": [0.9, 0.5], "b": [0.8, 0.5], "c": [0.7, 0.6], "partial": [1, np.nan]}
    rows = pd.DataFrame(scores, pd.Index(["y", "x"], name="dataset")).reset_index()
    rows = rows.melt("dataset", var_name="method", value_name="auc").assign(category=0)
    result = Comparison(rows, by="dataset")
    np.testing.assert_array_equal(result.ranks(), [1.75, 2.25, 2, np.nan])
    ax = result.plot(ax=Figure().subplots())
    assert [x.get_text() for x in ax.get_xticklabels()] == ["y", "x"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("data set", "AUC, with its 95% interval")


@pytest.mark.parametrize("column", ["method", "category", "repeat"])
def test_rows_without_a_method_unit_or_setting_are_not_dropped_in_silence(column):
    rows = rows_of()
    rows[column] = rows[column].mask(rows["method"] == "c")
    with pytest.raises(ValueError, match=f"20 of the rows have no {column}"):
        Comparison(rows, by="repeat")


@pytest.mark.parametrize(
    ("score", "best"), [("brier", "b"), ("brier_skill", "a"), ("error reduction", "a")]
)
def test_the_table_says_when_it_takes_less_for_better(score, best):
    result = Comparison(rows_of().assign(**{score: SCORES.ravel() + 5}), score)
    assert result.ranks().idxmin() == best
    for text in repr(result), result.to_latex():
        assert ("Less is better" in text) == (best == "b")


def test_small_scores_keep_three_digits():
    rows = rows_of().assign(neg_error=(SCORES.ravel() - 6) * 1e-5)
    latex = Comparison(rows, "neg_error").to_latex()
    assert latex.count("mathbf") == 1
    assert f"{rows['neg_error'][:20].mean():.7f}" in latex


def test_the_repeats_of_a_cross_validation_are_not_taken_as_independent():
    with pytest.raises(ValueError, match="test the same bags"):
        Comparison(rows_of("fold").assign(n_folds=10), unit="repeat")
