import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from akt_pmil import BagData
from akt_pmil.evaluation import _pooled, make_task, measure, random_splits


def task_of(labels, groups=None, X=None, regression=False, seed=0):
    bags = list((np.zeros((len(labels), 1)) if X is None else X)[:, None])
    data = BagData(bags, labels, np.arange(len(labels)).astype(str), groups=groups)
    return make_task(data, None, regression, seed)


def test_a_large_test_set_gives_the_jackknife_interval_over_groups():
    generator, groups = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    labels = generator.random(900) < generator.random(300)[groups]
    scores = labels * generator.normal(1, 2, 300)[groups] + generator.normal(size=900)
    estimate = measure(task_of(labels, groups), scores[:, None], [np.arange(900)])["auc"]
    pairs = scores[labels, None] > scores[~labels]
    left_out = [pairs[groups[labels] != g][:, groups[~labels] != g].mean() for g in range(300)]
    assert estimate.value == pytest.approx(roc_auc_score(labels, scores))
    width = 2 * 1.96 * np.sqrt(299 * np.var(left_out))
    assert estimate.high - estimate.low == pytest.approx(width, rel=0.05)


def test_copies_of_a_patient_do_not_narrow_the_interval():
    labels, scores = np.arange(30) % 2, np.random.default_rng(0).normal(size=(30, 1))
    for own in (scores, scores + 99 * labels[:, None] - 50):
        single = measure(task_of(labels), own, [np.arange(30)])
        copies = task_of(np.repeat(labels, 4), np.repeat(np.arange(30), 4))
        for name, estimate in measure(copies, np.repeat(own, 4, axis=0), [np.arange(120)]).items():
            np.testing.assert_allclose(estimate, single[name])
    assert single["auc"].value == 1 and 0.8 < single["auc"].low < 0.95


@pytest.mark.parametrize("shift", [0, 1.5, 4])
def test_intervals_cover_the_true_auc(shift):
    """The difference of the classes' means, on Gaussian patients, has a known AUC."""
    covered, widths = [], []
    groups = np.repeat(np.arange(30), 3)
    for seed in range(200):
        generator, y = np.random.default_rng(seed), groups % 2 == 1
        X = 0.96 * generator.normal(size=(30, 5))[groups] + 0.28 * generator.normal(size=(90, 5))
        X[y, 0] += shift
        task, scores = task_of(y, groups), np.empty((90, 1))
        folds = [np.flatnonzero(groups // 6 == fold) for fold in range(5)]
        for test in folds:
            scores[test, 0] = X[test] @ (np.delete(y - 0.5, test) @ np.delete(X, test, axis=0))
        weights = (y - 0.5) @ X
        truth = stats.norm.cdf(shift * weights[0] / np.linalg.norm(weights) / np.sqrt(2))
        estimate = measure(task, scores, folds)["auc"]
        covered.append(estimate.low <= truth <= estimate.high)
        widths.append(estimate.high - estimate.low)
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < {0: 0.7, 1.5: 0.55, 4: 0.2}[shift]


def test_intervals_cover_the_true_errors_of_a_regression():
    covered, groups = [], np.repeat(np.arange(40), 2)
    for seed in range(200):
        signal, noise = np.random.default_rng(seed).normal(size=(2, 40))[:, groups]
        task = task_of(2 * signal + noise, groups, regression=True)
        r2, mae = measure(task, 2 * signal[:, None], [np.arange(80)]).values()
        covered.append([r2.low < 0.8 < r2.high, mae.low < np.sqrt(2 / np.pi) < mae.high])
    assert ((np.mean(covered, axis=0) > 0.9) & (np.mean(covered, axis=0) < 0.99)).all()


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_whatever_the_order_of_the_bags(seed):
    generator = np.random.default_rng(seed)
    groups = np.repeat(np.arange(12), generator.integers(1, 6, 12))
    labels, order = generator.permutation(12)[groups] % 3, generator.permutation(len(groups))
    splits = random_splits(task_of(labels, groups, seed=seed), 5)
    shuffled = random_splits(task_of(labels[order], groups[order], seed=seed), 5)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    for (train, test, _), other in zip(splits, shuffled, strict=True):
        assert set(groups[train]).isdisjoint(groups[test])
        assert set(labels[test]) == {0, 1, 2}
        assert set(order[other.test]) == set(test)


@pytest.mark.parametrize("n_features", [3, 40])
def test_the_baselines_ridge_is_scikit_learns(n_features):
    X = np.random.default_rng(0).normal(size=(25, n_features))
    y, train, test = X[:, 0] + 7, np.arange(20), np.arange(20, 25)
    path = _pooled._ridge_path(X, task_of(y[train], regression=True), train, test)
    for penalty, predicted in zip(_pooled._PENALTIES, path, strict=True):
        peer = make_pipeline(StandardScaler(), Ridge(penalty * n_features)).fit(X[train], y[train])
        np.testing.assert_allclose(predicted[:, 0], peer.predict(X[test]))
