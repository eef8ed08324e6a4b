"""The classic protocol, on the book's data and on a user's."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from akt_pmil import BagData, BagScaler, evaluate, make_bag_pipeline, protocols
from akt_pmil.baselines import SetKernelSVM
from akt_pmil.datasets import load_benchmark
from akt_pmil.protocols.benchmarks import CLASSIC_SETS, DEFAULTS
from akt_pmil.protocols.shared import check_range

pytestmark = pytest.mark.usefixtures("empty_cache")
SCORES = ["auc", "accuracy", "balanced_accuracy"]


class Means(ClassifierMixin, BaseEstimator):
    """It gives only probabilities, and notes the seed and the groups of each fit."""

    fits = None

    def __init__(self, C=1.0, random_state=None):
        self.C, self.random_state = C, random_state

    def fit(self, bags, y, groups=None):
        Means.fits.append((self.random_state, groups))
        self.model_ = LogisticRegression(C=self.C).fit([bag.mean(axis=0) for bag in bags], y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, bags):
        return self.model_.predict_proba([bag.mean(axis=0) for bag in bags])


@pytest.fixture
def fits(monkeypatch):
    monkeypatch.setattr(Means, "fits", [])
    return Means.fits


def patients():
    rng, y = np.random.default_rng(0), np.arange(40) // 2 % 2
    bags = [rng.normal(label, size=(3, 2)) for label in y]
    return BagData(bags, y, np.arange(40).astype(str), groups=(np.arange(40) // 2).astype(str))


def test_the_published_rows_are_those_of_evaluate_and_of_a_users_equal_estimator():
    methods = {"mine": make_bag_pipeline(BagScaler(), SetKernelSVM()), "named": "SetKernelSVM"}
    rows = protocols.classic(methods, "musk1", n_jobs=1).rows.set_index("method")
    expected = evaluate(load_benchmark("musk1"), ["SetKernelSVM"], 10).rows[SCORES]
    for name in ("mine", "named", "SetKernelSVM"):
        np.testing.assert_allclose(rows.loc[name, SCORES], expected, atol=1e-6)
    assert rows.loc["SetKernelSVM", "origin"].str.startswith("published").all()
    assert rows.loc["MILES (tuned)", "C"].isin([2.5, 25]).all()


def test_the_five_set_table_has_every_default_method_and_their_ranks():
    result = protocols.classic("AutoMIL", CLASSIC_SETS, n_repeats=2)
    assert result.methods == DEFAULTS and "--" not in result.to_latex()
    means = result.rows.pivot_table("auc", "method", "dataset").loc[DEFAULTS].round(12)
    np.testing.assert_allclose(result.ranks(), means.rank(ascending=False).mean(axis=1))
    assert result.summary()["high"].max() <= 1


def test_rivals_without_rows_for_these_folds_are_named():
    with pytest.warns(UserWarning, match="no rows of AutoMIL, .* add it to the methods"):
        assert protocols.classic("SetKernelSVM", n_folds=2, n_jobs=1).methods == ["SetKernelSVM"]


def test_each_repeat_on_own_data_is_evaluate_with_its_seed_whether_or_not_it_is_saved(
    fits, tmp_path
):
    data = replace(patients(), labels=np.array(["sick", "well"])[patients().labels])
    methods, grids = {"mine": Means()}, {"mine": {"C": [1e-4, 1]}}
    each = [evaluate(data, methods, 2, grids=grids, random_state=seed) for seed in (0, 1)]
    expected = pd.concat([result.rows for result in each])[[*SCORES, "C"]]
    options = {"grids": grids, "n_folds": 2, "n_jobs": 1}
    for resume in (None, tmp_path):
        fits.clear()
        result = protocols.classic(methods, data, n_repeats=2, resume=resume, **options)
        np.testing.assert_allclose(result.rows[expected.columns], expected, atol=1e-6)
        assert {seed for seed, _ in fits} == {0, 1}
        assert all(set(np.unique(groups, return_counts=True)[1]) == {2} for _, groups in fits)


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
@pytest.mark.parametrize("several_labels", [False, True])
def test_saved_fits_give_the_intervals_and_scores_of_evaluate(tmp_path, scoring, several_labels):
    data = patients()
    if several_labels:
        data = replace(data, labels=np.c_[data.labels, np.arange(40) // 20])
    methods, options = ["SetKernelSVM", "MeanLogistic"], {"scoring": scoring, "n_jobs": 1}
    expected = evaluate(data, methods, 2, **options)
    for resume, origin in [(None, "computed"), (tmp_path, "computed"), (tmp_path, "saved")]:
        result = protocols.classic(methods, data, n_folds=2, resume=resume, **options)
        assert set(result.rows.origin) == {origin} and repr(result) == repr(expected)
        pd.testing.assert_frame_equal(result.summary("auc"), expected.summary("auc"))
        pd.testing.assert_frame_equal(result.scores, expected.scores)


def test_a_scorer_is_the_main_score_on_a_benchmark_and_an_edit_to_it_shows(tmp_path):
    def mean(sign):
        def signed(model, bags, y):
            return sign * model.score(bags, y)

        options = {"scoring": {"signed": signed}, "n_jobs": 1, "resume": tmp_path}
        with pytest.warns(UserWarning, match="no rows of AutoMIL"):
            result = protocols.classic("SetKernelSVM", **options)
        return result.summary()["mean"].item() / result.rows.accuracy.mean()

    assert [mean(1), mean(-1)] == pytest.approx([1, -1])


def test_copies_are_warned_of_without_hiding_the_estimators_warnings():
    class Warns(SetKernelSVM):
        def fit(self, bags, y):
            warnings.warn("a doubt", stacklevel=1)
            return super().fit(bags, y)

    data = replace(patients(), groups=None)
    data = replace(data, bags=[*data.bags[:-1], data.bags[2]])
    with pytest.warns(UserWarning) as caught:
        protocols.classic({"mine": Warns()}, data, n_folds=2, n_jobs=1)
    copies, doubt = (str(warning.message) for warning in caught)
    assert "kept in its fold" in copies and "a doubt" in doubt


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": Means()}, "needs a name for each estimator"),
        ({"methods": {"mine": Means}}, "must be a scikit-learn estimator"),
        ({"grids": {"C": [1]}}, "grids has 'C', which is not among the methods"),
        ({"grids": {"mine": {"D": [1]}}}, "Invalid parameter 'D'"),
        ({"data": ["musk1", "musk3"]}, "unknown benchmark 'musk3'"),
        ({"data": patients(), "n_folds": 11}, "allows only 10"),
        ({"n_repeats": 2.5}, "n_repeats must be a whole number of at least 1, not 2.5"),
    ],
)
def test_mistakes_are_named_before_any_fit(arguments, message):
    with pytest.raises(ValueError, match=message):  # A fit would fail, as Means.fits is None.
        protocols.classic(**{"methods": {"mine": Means()}} | arguments)


@pytest.mark.parametrize("values", [[], [0.5, 1.5], "0.5", True, float("nan")])
def test_values_outside_a_range_are_refused(values):
    with pytest.raises(ValueError, match=r"ratios must .* from 0\.1 to 1, not"):
        check_range("ratios", values, 0.1, 1)


def test_each_different_warning_of_an_estimator_is_shown_once():
    class Warns(SetKernelSVM):
        def fit(self, bags, y):
            for text in "a doubt", f"a gap of {bags[0][0, 0] ** 2:.5f}":
                warnings.warn(text, stacklevel=1)
            return super().fit(bags, y)

    with pytest.warns(UserWarning) as caught:
        protocols.classic({"mine": Warns()}, patients(), n_folds=4, n_jobs=1)
    doubt, gap = (str(warning.message) for warning in caught)
    assert "a doubt" in doubt and "a gap" in gap


def test_a_grid_may_hold_arrays_and_none():
    grid = {"C": np.array([1.0, 2.0]), "gamma_scale": np.array([1.0]), "class_weight": [None]}
    name = "SetKernelSVM (tuned)"
    rows = protocols.classic(name, patients(), grids={name: grid}, n_folds=2, n_jobs=1).rows
    assert {*rows["class_weight"]} == {"None"}
    del grid["class_weight"]
    rows = protocols.classic(name, patients(), grids={name: grid}, n_folds=2, n_jobs=1).rows
    assert {*rows["C"]} <= {1, 2}
