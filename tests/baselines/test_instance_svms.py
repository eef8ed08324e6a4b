import tracemalloc
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from akt_pmil.baselines import (
    MILES,
    SILSVM,
    BagMISVM,
    InstanceMISVM,
    SchroffRanker,
    SetKernelSVM,
    SparseMIL,
    WeightedSparseMIL,
)
from akt_pmil.datasets import make_bags
from akt_pmil.metrics import precision_at_recall


def stack(bags, y):
    return np.vstack(bags), np.repeat(y, [len(bag) for bag in bags])


def features(bags, kernel):
    """Explicit features of the bags' instances under the kernel, with γ = 0.3."""
    if kernel == "linear":
        return bags
    values, vectors = np.linalg.eigh(rbf_kernel(np.vstack(bags), gamma=0.3))
    return np.split(vectors * np.sqrt(values.clip(0)), np.cumsum([len(bag) for bag in bags])[:-1])


def minimum(w, losses):
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + sum(losses))).solve(solver=cp.CLARABEL)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("method", [SILSVM, InstanceMISVM, BagMISVM, SetKernelSVM])
def test_bags_of_one_give_the_plain_svm(method, kernel, points):
    X, y = points
    if method is SetKernelSVM:
        model, kernel = method(C=2, gamma=0.3), "rbf"
    else:
        model = method(C=2, gamma=0.3, kernel=kernel)
    expected = SVC(C=2, gamma=0.3, kernel=kernel, tol=1e-8).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(X[:, None], y).score_instances(X), expected, atol=5e-3)


def test_sil_svm_is_an_svm_on_inherited_labels_with_width_a(problem):
    bags, y = problem
    X, labels = stack(bags, y)
    A = np.mean(np.sum((X[:, None] - X) ** 2, axis=2))
    svm = SVC(gamma=0.25 / A, tol=1e-8).fit(X, labels)
    model = SILSVM(gamma_scale=0.25).fit(bags, y)
    scores = model.decision_function(bags) + model.threshold_
    np.testing.assert_allclose(scores, [svm.decision_function(b).max() for b in bags], atol=5e-3)


@pytest.mark.parametrize("params", [{}, {"kernel": "linear"}, {"n_components": 20}])
def test_no_cut_labels_the_training_bags_better_than_that_of_sil_svm(params):
    data = make_bags(80, bag_size=10, positive_share=0.1, n_features=5, random_state=0)
    weights = np.random.default_rng(0).uniform(0.2, 3, 80)
    model = SILSVM(random_state=0, **params).fit(data.bags, data.labels, weights)
    scores = model.decision_function(data.bags)
    cuts = [0, -model.threshold_, *np.sort(scores)[:-1]]
    ours, sign, *others = [weights @ ((scores > cut) == data.labels) for cut in cuts]
    assert ours == pytest.approx(max(others))
    assert ours > sign


def test_instance_mi_svm_descends_from_sil_to_a_fixed_point(problem, never_rises):
    bags, y = problem
    model = InstanceMISVM(C=1, gamma=0.3, tol=0).fit(bags, y)
    assert model.objective_path_[0] == pytest.approx(SILSVM(gamma=0.3).fit(bags, y).objective_)
    assert model.objective_ < model.objective_path_[0]
    never_rises(model.objective_path_)
    svm = SVC(gamma=0.3, tol=1e-8).fit(np.vstack(bags), np.concatenate(model.instance_labels_))
    for bag, label, labels in zip(bags, y, model.instance_labels_, strict=True):
        scores = model.score_instances(bag)
        np.testing.assert_allclose(scores, svm.decision_function(bag), atol=5e-3)
        positive = (label > 0) & ((scores > 0) | (scores == scores.max()))
        np.testing.assert_array_equal(labels > 0, positive)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_bag_mi_svm_solves_the_shared_slack_problem_at_its_witnesses(problem, kernel, never_rises):
    bags, y = problem
    model = BagMISVM(C=2, kernel=kernel, gamma=0.3, tol=0).fit(bags, y)
    never_rises(model.objective_path_)
    mapped, witnesses = features(bags, kernel), iter(model.witnesses_)
    w, b, losses = cp.Variable(mapped[0].shape[1]), cp.Variable(), []
    for bag, rows, label in zip(bags, mapped, y, strict=True):
        if label > 0:
            witness, scores = next(witnesses), model.score_instances(bag)
            assert scores[witness] == pytest.approx(scores.max())
        top = rows[witness] @ w if label > 0 else cp.max(rows @ w)
        losses.append(2 * cp.pos(1 - label * (top + b)))
    assert model.objective_ == pytest.approx(minimum(w, losses), rel=1e-4)


def test_unsettled_labels_warn(problem):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        InstanceMISVM(max_iter=1).fit(*problem)


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        (SparseMIL(), "rbf"),
        (SparseMIL(positive_share=0.6), "linear"),
        (WeightedSparseMIL(n_rounds=3), "rbf"),
    ],
)
def test_sparse_mil_matches_cvxpy(problem, model, kernel):
    bags, y = problem
    model.set_params(C=20, gamma=0.3, kernel=kernel).fit(bags, y)
    mapped = features(bags, kernel)
    positives = [bag for bag, label in zip(mapped, y, strict=True) if label > 0]
    negatives = np.vstack([bag for bag, label in zip(mapped, y, strict=True) if label < 0])
    shares = getattr(model, "instance_weights_", [np.ones(len(b)) / len(b) for b in positives])
    means = np.array([share @ bag for share, bag in zip(shares, positives, strict=True)])
    margins = np.array([0.2 if model.positive_share else 2 / len(bag) - 1 for bag in positives])
    w, b = cp.Variable(means.shape[1]), cp.Variable()
    losses = [cp.mean(cp.pos(1 + negatives @ w + b)), cp.mean(cp.pos(margins - means @ w - b))]
    assert model.objective_ == pytest.approx(minimum(w, [20 * sum(losses)]), rel=1e-4)


def test_sparse_mil_on_bags_of_one_is_a_balanced_svm(points):
    X, y = points
    model = SparseMIL(C=30, gamma=0.3).fit(X[:, None], y)
    svm = SVC(C=1, gamma=0.3, class_weight="balanced", tol=1e-8).fit(X, y)  # 30 = n / 2
    np.testing.assert_allclose(
        model.score_instances(X) + model.threshold_, svm.decision_function(X), atol=5e-3
    )


@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_sparse_mil_cuts_where_balanced_accuracy_is_best(problem, pooling):
    bags, y = problem
    model = SparseMIL(pooling=pooling).fit(bags, y)
    scores = model.decision_function(bags)
    np.testing.assert_allclose(scores, [getattr(model.score_instances(b), pooling)() for b in bags])
    best = max(balanced_accuracy_score(y > 0, scores > cut) for cut in scores)
    assert balanced_accuracy_score(y, model.predict(bags)) == pytest.approx(best)


def test_weighted_sparse_mil_starts_as_smil_and_favours_top_instances(problem):
    bags, y = problem
    plain = SparseMIL().fit(bags, y)
    for same in (WeightedSparseMIL(n_rounds=1), WeightedSparseMIL(temperature=1e9)):
        np.testing.assert_allclose(
            same.fit(bags, y).decision_function(bags), plain.decision_function(bags), atol=1e-3
        )
    first = WeightedSparseMIL(n_rounds=1).fit(bags, y)  # sMIL, solved as tightly as the rounds are
    scores = [first.score_instances(bag) for bag, label in zip(bags, y, strict=True) if label > 0]
    scale = np.concatenate(scores).std()
    moved = WeightedSparseMIL(n_rounds=2).fit(bags, y).instance_weights_
    for f, shares in zip(scores, moved, strict=True):
        np.testing.assert_allclose(shares, np.exp(f / scale) / np.exp(f / scale).sum())


def test_no_update_lowers_the_top_instances_share(problem):
    bags, y = problem
    positives = [bag for bag, label in zip(bags, y, strict=True) if label > 0]
    models = [WeightedSparseMIL(n_rounds=n).fit(bags, y) for n in range(1, 5)]
    assert models[-1].n_iter_ == 4
    for before, after in pairwise(models):
        for index, bag in enumerate(positives):
            top = before.score_instances(bag).argmax()
            assert after.instance_weights_[index][top] >= before.instance_weights_[index][top]


def test_set_kernel_svm_matches_libsvm_across_tiles(problem, monkeypatch):
    monkeypatch.setattr("akt_pmil.kernels._set_kernel._TILE", 16)
    bags, y = problem
    S = np.array([[rbf_kernel(a, b, gamma=0.3).sum() for b in bags] for a in bags])
    S /= np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    svm = SVC(C=10, kernel="precomputed", tol=1e-8).fit(S[:20, :20], y[:20])
    scores = SetKernelSVM(gamma=0.3).fit(bags[:20], y[:20]).decision_function(bags)
    np.testing.assert_allclose(scores, svm.decision_function(S[:, :20]), atol=5e-3)


def test_schroff_with_equal_costs_is_sil_svm(problem):
    bags, y = problem
    ranker = SchroffRanker(Cs=[2], cost_ratios=[1], gamma_scales=[4]).fit(bags, y)
    sil = SILSVM(C=2, gamma_scale=4).fit(bags, y)
    np.testing.assert_allclose(
        ranker.decision_function(bags) + ranker.threshold_,
        sil.decision_function(bags) + sil.threshold_,
    )


def test_schroff_chooses_by_cross_validated_precision_and_caps_each_class(points):
    X, y = points
    y = np.where(np.arange(60) % 7 == 0, -y, y)
    grids = {"Cs": [1], "cost_ratios": [0.5, 3], "gamma_scales": [1, 30]}
    ranker = SchroffRanker(**grids, cv=3, random_state=0).fit(X[:, None], y)
    expected = np.zeros((2, 1, 2))
    for (i, _, j), _ in np.ndenumerate(expected):
        gamma = grids["gamma_scales"][i] / (2 * X.var(axis=0).sum())
        svm = SVC(gamma=gamma, class_weight={1: grids["cost_ratios"][j]})
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
            scores = svm.fit(X[train], y[train]).decision_function(X[test])
            expected[i, 0, j] += precision_at_recall(y[test], scores) / 3
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(ranker.cv_precision_, expected, atol=0.04)
    i, j = [1, 30].index(ranker.gamma_scale_), [0.5, 3].index(ranker.cost_ratio_)
    assert ranker.cv_precision_[i, 0, j] == ranker.cv_precision_.max()
    assert ranker.dual_coef_.max() == pytest.approx(ranker.cost_ratio_)
    assert ranker.dual_coef_.min() >= -1 - 1e-12


@pytest.mark.parametrize(
    "model",
    [SILSVM(), InstanceMISVM(), SchroffRanker(Cs=[0.1, 10], gamma_scales=[1], random_state=0)],
    ids=repr,
)
def test_the_route_for_large_kernels_gives_the_plain_scores(model, monkeypatch):
    data = make_bags(n_bags=100, bag_size=5, n_features=4, separation=1, random_state=0)
    monkeypatch.setattr("akt_pmil.baselines._schroff._TOL", 1e-7)
    plain = clone(model).fit(data.bags, data.labels)
    for module in "kernels._matrix", "baselines._schroff":
        monkeypatch.setattr(f"akt_pmil.{module}.MAX_WHOLE_KERNEL", 200)
    monkeypatch.setattr("akt_pmil.kernels._matrix._MANY_FEATURES", 4)
    large = clone(model).fit(data.bags, data.labels)
    scores = [fitted.decision_function(data.bags) for fitted in (plain, large)]
    np.testing.assert_allclose(*scores, atol=5e-3)
    if isinstance(model, SchroffRanker):
        assert np.ptp(plain.cv_precision_) > 0.02
        np.testing.assert_allclose(large.cv_precision_, plain.cv_precision_)
    else:
        assert not np.array_equal(*scores)


def test_schroff_refuses_a_bad_grid(problem):
    with pytest.raises(ValueError, match="Cs must hold one or more positive numbers"):
        SchroffRanker(Cs=[1, 0]).fit(*problem)


LOW_RANK = [SILSVM, InstanceMISVM, BagMISVM, SparseMIL, WeightedSparseMIL, MILES]


@pytest.mark.parametrize("method", LOW_RANK)
def test_full_rank_approximation_is_the_exact_method(method, problem):
    bags, y = problem
    exact, factored = (method(n_components=n).fit(bags, y) for n in (None, 1000))
    assert factored.objective_ == pytest.approx(exact.objective_, rel=2e-3)
    assert (
        np.corrcoef(exact.decision_function(bags), factored.decision_function(bags))[0, 1] > 0.999
    )


@pytest.mark.parametrize("method", LOW_RANK)
def test_low_rank_fits_hold_no_square_matrix(method):
    data = make_bags(1000, bag_size=10, n_features=5, random_state=0)
    model = method(n_components=30, random_state=0).fit(data.bags[:10], data.labels[:10])
    tracemalloc.start()
    model.fit(data.bags[:800], data.labels[:800])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 30
    assert roc_auc_score(data.labels[800:], model.decision_function(data.bags[800:])) > 0.9


@pytest.mark.parametrize("method", [SILSVM, InstanceMISVM, BagMISVM])
def test_starting_from_a_sample_reaches_as_low_an_objective(method, monkeypatch):
    data = make_bags(2100, bag_size=10, n_features=3, separation=2.5, random_state=0)
    sampled = method(kernel="linear").fit(data.bags, data.labels)
    monkeypatch.setattr("akt_pmil.baselines._misvm.LARGE", np.inf)
    whole = method(kernel="linear").fit(data.bags, data.labels)
    assert sampled.objective_ < whole.objective_ * (1.0001 if method is SILSVM else 1.05)


def test_rounding_does_not_move_the_scores_of_wsmil():
    """Another processor rounds differently, as this change in the last digit does."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = np.arange(24) % 2
        bags = rng.normal(size=(24, 15, 10)) + y[:, None, None] * rng.random((24, 15, 1))
        first, second = (
            WeightedSparseMIL(C=1).fit(list(each), y).score_instances(bags[0])
            for each in (bags, bags * (1 + 1e-15 * rng.normal(size=bags.shape)))
        )
        assert np.std(first - second) < 1e-5 * np.std(first)  # a loose solver gives 2e-4
