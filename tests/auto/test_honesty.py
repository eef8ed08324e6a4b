"""Held-out scores are held out, and the weights and probabilities claim no more than they show."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge

from akt_pmil import AutoMIL
from akt_pmil.auto._blend import _stack, correlations, weigh
from akt_pmil.auto._training import Training
from akt_pmil.auto.views import FAMILIES, _ridge, fit_views
from akt_pmil.datasets import make_bags


def dealt(n_bags):
    return np.arange(n_bags) % 5


@pytest.mark.parametrize("is_sparse", [False, True])
def test_held_out_labels_cannot_change_a_held_out_score(is_sparse, monkeypatch):
    # Three summaries of all labels are shared by design: the folds' strata, the correlation within
    # groups, and the ridges' penalty. Fix those, and a group's labels must have no other way in.
    monkeypatch.setattr(Training, "folds", lambda self, y: self.groups % 5)
    monkeypatch.setattr(Training, "bag_weights", np.tile([1, 1, 0.5, 0.5], 10))
    monkeypatch.setattr(_ridge, "_PENALTIES", np.array([0.1]))
    data = make_bags(40, bag_size=40, n_features=12, separation=1, random_state=0)
    bags = [sparse.csr_array(bag * (bag > 1.5)) if is_sparse else bag for bag in data.bags]
    groups, scores = np.arange(40) // 2, []
    for labels in ([0, 0], [1, 1]):
        y = np.append(labels, data.labels[2:])[:, None].astype(float)
        views = [view for _, view in fit_views(Training(bags, y, groups, False, 0), FAMILIES)]
        scores.append(np.hstack([view.held_out[:, :, 0] for view in views]))
    change = np.abs(scores[0] - scores[1])
    assert change[:2].max() < 1e-6
    assert change[2:].max(axis=0).min() > 1e-4  # every view learnt from those labels elsewhere


def test_calibration_is_nested():
    """The best of many useless views follows the labels, but not in a fold that did not pick it."""
    rng, y, slopes = np.random.default_rng(0), np.arange(100) // 50 * 1.0, []
    for noise in rng.normal(size=(10, 100, 40)):
        _, coef, _ = weigh(noise, y, np.ones(100), dealt(100), False)
        slopes.append((noise @ coef).std())
    assert np.mean(slopes) < 0.3  # the log-odds of new bags hardly vary


@pytest.mark.parametrize("is_regression", [False, True])
def test_calibration_recovers_the_truth_in_any_units(is_regression):
    rng = np.random.default_rng(0)
    truth = rng.normal(0 if is_regression else -1, 1.5, 5000)
    y = truth + rng.normal(size=5000) if is_regression else 1.0 * (rng.random(5000) < expit(truth))
    scores = np.column_stack([7 + 30 * truth, rng.normal(size=5000), -truth])
    weights, coef, intercept = weigh(scores, y, np.ones(5000), dealt(5000), is_regression)
    assert weights[0] > 0.98
    assert weights[2] == 0  # a view that is wrong on held-out bags is not turned round
    assert np.abs(scores @ coef + intercept - truth).mean() < 0.08


def test_views_that_complement_each_other_share_the_weight():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(400, 2))
    y = parts @ [1, 0.6] + rng.normal(0, 0.1, 400)
    _, coef, _ = weigh(parts, y - y.mean(), np.ones(400), dealt(400), True)
    np.testing.assert_allclose(coef, [1, 0.6], atol=0.08)


def test_a_repeated_bag_that_counts_a_third_changes_no_weight():
    rng, y = np.random.default_rng(0), np.arange(60) % 2 * 1.0
    scores = rng.normal(size=(60, 4)) + y[:, None] * [1, 0.8, 0.5, 0]
    once = weigh(scores, y, np.ones(60), dealt(60), False)[0]
    rows = np.arange(60).repeat(3)
    thrice = weigh(scores[rows], y[rows], np.full(180, 1 / 3), dealt(60)[rows], False)[0]
    np.testing.assert_allclose(thrice, once, atol=1e-9)
    counts = rng.integers(1, 4, 60)
    rows = np.arange(60).repeat(counts)
    expected = np.corrcoef(scores[rows].T, y[rows])[-1, :-1]
    np.testing.assert_allclose(correlations(scores, y, counts), expected, atol=1e-6)


def test_folds_keep_groups_whole_and_spread_a_rare_class():
    groups = np.random.default_rng(0).permutation(np.arange(150) // 3)
    y = 1.0 * (groups % 10 == 0)
    folds = Training([], y[:, None], groups, False, 0).folds(y)
    assert len(set(zip(groups, folds, strict=True))) == 50
    assert np.bincount(folds).tolist() == [30] * 5
    assert np.bincount(folds, y).tolist() == [3] * 5


def test_a_group_counts_once_only_if_it_settles_the_label():
    groups = np.repeat(np.arange(6), [2, 2, 4, 4, 10, 10])
    by_group, mixed = (
        Training([], 1.0 * y[:, None], groups, False, 0).bag_weights
        for y in (groups % 2, np.arange(32) % 2)
    )
    np.testing.assert_allclose(np.bincount(groups, by_group), 1)
    np.testing.assert_allclose(mixed, 1)


def test_a_view_that_knows_nothing_scores_held_out_bags_alike():
    y, groups = np.arange(30) // 3 % 2 * 1.0, np.arange(30) ** 2 // 100
    _, held_out = _ridge.fit_ridge(np.ones((30, 2)), Training([], y[:, None], groups, False, 0))
    np.testing.assert_allclose(held_out, 0, atol=1e-9)


@pytest.mark.parametrize("seed", [12, 13])
def test_three_positive_bags_of_noise_give_the_base_rate(seed):
    X = np.random.default_rng(seed).normal(size=(1200, 10, 8))
    chances = AutoMIL().fit(X[:200], np.arange(200) < 3).predict_proba(X[200:])[:, 1]
    assert chances.mean() == pytest.approx(0.015, abs=0.015)
    assert chances.max() < 0.5


def test_rounding_error_does_not_decide_a_fit_on_few_small_bags():
    data = make_bags(60, bag_size=(2, 6), n_features=3, separation=2.5, random_state=0)
    rng = np.random.default_rng(0)
    rounded = [bag * (1 + 1e-15 * rng.normal(size=bag.shape)) for bag in data.bags]
    Y, groups = data.labels[:, None].astype(float), np.arange(60)
    first, second = (
        [view.held_out for _, view in fit_views(Training(bags, Y, groups, False, 0), FAMILIES)]
        for bags in (list(data.bags), rounded)
    )
    np.testing.assert_allclose(np.hstack(first), np.hstack(second), atol=1e-4)


def test_stacking_is_a_ridge_regression_with_an_intercept():
    rng = np.random.default_rng(0)
    scores, counts = rng.normal(5, 1, (80, 3)), rng.uniform(0.2, 1, 80)
    y = scores @ [1, 0.5, -1] + rng.normal(size=80)
    ridge = Ridge(7.0, positive=True, tol=1e-10).fit(scores, y / y.std(), counts)
    np.testing.assert_allclose(_stack(scores, y, counts, 7.0), ridge.coef_, atol=1e-5)


@pytest.mark.parametrize("n_bags", [30, 300])
def test_a_classifier_gives_half_of_the_weight_by_stacking(n_bags, monkeypatch):
    monkeypatch.setattr("akt_pmil.auto._blend._stack", lambda *_: np.array([0.0, 0.1]))
    rng, y = np.random.default_rng(0), np.arange(n_bags) % 2 * 1.0
    scores = rng.normal(size=(n_bags, 2)) + y[:, None] * [6, 0]
    weights = weigh(scores, y, np.ones(n_bags), dealt(n_bags), False)[0]
    np.testing.assert_allclose(weights, 0.5, atol=0.01)


def test_a_regression_does_not_stack_views_that_add_nothing():
    rng = np.random.default_rng(0)
    truth, weights = rng.normal(size=(20, 200)), []
    for own in truth:
        scores = np.column_stack([own, rng.normal(size=(200, 6))])
        y = own + rng.normal(size=200)
        weights.append(weigh(scores, y, np.ones(200), dealt(200), True)[0][0])
    assert np.mean(weights) > 0.97
