"""After an edit to the library or to a user's method, a protocol gives the new numbers."""

import os
import warnings

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from akt_pmil import AKTMIL, BagData, evaluate, protocols
from akt_pmil.baselines import SetKernelSVM
from akt_pmil.datasets import make_bags

pytestmark = pytest.mark.usefixtures("empty_cache")


class Signed(ClassifierMixin, BaseEstimator):
    """Its scores depend on something that is no part of its code or its parameters."""

    def fit(self, bags, y):
        warnings.warn("not much of a model", stacklevel=1)
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, bags):
        return np.array([int(os.environ["SIGN"]) * np.abs(bag).max() for bag in bags])

    def predict(self, bags):
        return self.classes_[(self.decision_function(bags) > 0).astype(int)]


@pytest.mark.parametrize("resumes", [False, True])
def test_a_users_estimator_never_gets_its_old_rows(tmp_path, monkeypatch, resumes):
    def rows(sign):
        monkeypatch.setenv("SIGN", sign)
        data, folder = make_bags(40, random_state=0), tmp_path if resumes else None
        with pytest.warns(UserWarning, match="not much of a model"):
            return protocols.classic(
                {"mine": Signed()}, data, n_folds=4, n_jobs=1, resume=folder
            ).rows

    before, again, after = rows("1"), rows("1"), rows("-1")
    assert {*again["origin"]} == {"saved" if resumes else "computed"}
    assert after["auc"].tolist() == pytest.approx((1 - before["auc"]).tolist())


@pytest.mark.filterwarnings("ignore:.*not much of a model")
def test_the_workers_of_evaluate_do_not_outlive_an_edit(monkeypatch):
    def aucs(sign):
        monkeypatch.setenv("SIGN", sign)
        return evaluate(make_bags(40, random_state=0), {"mine": Signed()}, 4, n_jobs=2).rows["auc"]

    before, after = aucs("1"), aucs("-1")
    assert before.mean() > 0.7
    assert after.tolist() == pytest.approx((1 - before).tolist())


def test_evaluate_does_without_workers_that_miss_a_patch(monkeypatch):
    monkeypatch.setattr(SetKernelSVM, "decision_function", lambda self, bags: np.zeros(len(bags)))
    rows = evaluate(make_bags(40, random_state=0), ["MeanLogistic", "SetKernelSVM"], n_jobs=2).rows
    assert rows["fold"].tolist() == [*"12345"] * 2
    assert rows["auc"][5:].tolist() == [0.5] * 5


def test_an_edit_to_the_library_replaces_that_methods_published_rows(monkeypatch):
    def rows():
        found = protocols.transfer(["AKT-MIL"], ratios=0.2, n_repeats=1).rows
        return found.groupby("method").agg({"auc": "mean", "origin": "first"})

    published = rows()
    monkeypatch.setenv("AKT_PMIL_RUN", '{"jobs": 1}')
    monkeypatch.setattr(AKTMIL, "decision_function", lambda self, bags: np.zeros(len(bags)))
    edited = rows()
    assert edited.loc["AKT-MIL"].tolist() == [0.5, "computed"]
    assert {*edited["origin"].drop("AKT-MIL")} == {"published"}
    assert edited["auc"].drop("AKT-MIL").equals(published["auc"].drop("AKT-MIL"))


def patch_the_scores(monkeypatch):
    """Shift the scores, which leaves every ranking as it was."""
    plain = SetKernelSVM.decision_function
    monkeypatch.setattr(SetKernelSVM, "decision_function", lambda *given: plain(*given) + 0.02)


def test_published_rows_are_not_read_after_an_edit_that_keeps_a_folds_auc(monkeypatch):
    def origins():
        rows = protocols.classic("SetKernelSVM", "musk1", n_jobs=1).rows
        return {*rows.loc[rows["method"] == "SetKernelSVM", "origin"]}

    monkeypatch.setenv("AKT_PMIL_RUN", '{"jobs": 1}')
    assert origins() == {"published"}
    patch_the_scores(monkeypatch)
    assert origins() == {"computed"}


@pytest.mark.parametrize("protocol", [protocols.classic, protocols.transfer])
def test_saved_rows_are_not_read_after_an_edit_that_keeps_a_folds_auc(
    protocol, tmp_path, monkeypatch
):
    rng, labels = np.random.default_rng(0), np.arange(80) % 4
    data = BagData([rng.normal(9 * np.eye(4)[k], 1, (3, 4)) for k in labels], labels, range(80))
    options = {"n_folds": 2} if protocol is protocols.classic else {"n_repeats": 1}

    def origins():
        rows = protocol({"mine": SetKernelSVM()}, data, n_jobs=1, resume=tmp_path, **options).rows
        assert "score_check" not in rows
        return {*rows.loc[rows["method"] == "mine", "origin"]}

    assert [origins(), origins()] == [{"computed"}, {"saved"}]
    patch_the_scores(monkeypatch)
    assert origins() == {"computed"}
