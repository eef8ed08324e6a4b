from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from akt_pmil import FewShotMIL, prepare_sources
from akt_pmil.bags import check_bags
from akt_pmil.datasets import make_transfer_bags
from akt_pmil.metrics import auc
from akt_pmil.transfer.few_shot import _choose_transfer
from akt_pmil.transfer.few_shot._bag_kernel import ALPHAS, BagMetric, solve_exact
from akt_pmil.transfer.few_shot._choose_transfer import (
    MANY,
    Chooser,
    Trial,
    informative_sources,
    transfer_metric,
)
from akt_pmil.transfer.few_shot._learn_metric import MetricLearner, Transfer, source_ridge

HARD = {"n_features": 12, "separation": 3.0}
TARGET, SOURCES = make_transfer_bags(300, random_state=0, **HARD)
PREPARED = prepare_sources(SOURCES)


def scores(model, train=slice(8)):
    return model.fit(TARGET.bags[train], TARGET.labels[train]).decision_function(TARGET.bags[100:])


def mean_auc(model):
    trains = [slice(start, start + 6) for start in range(0, 60, 6)]
    return np.mean([auc(TARGET.labels[100:], scores(model, train)) for train in trains])


def test_the_distance_is_its_definition():
    _, metric = transfer_metric(PREPARED, 1.0, 0.1, 0.7)

    def total(A, B):
        squared = cdist(A @ metric.transform, B @ metric.transform, "sqeuclidean")
        return np.exp(-metric.gamma * squared).sum()

    def distance(A, B):
        g = [
            metric.classifiers(bag @ metric.transform).sum(0) / np.sqrt(total(bag, bag))
            for bag in (A, B)
        ]
        return 2 - 2 * total(A, B) / np.sqrt(total(A, A) * total(B, B)) + ((g[0] - g[1]) ** 2).sum()

    bags, others = TARGET.bags[:90], TARGET.bags[90:93]  # more instances than one tile
    expected = [[distance(A, B) for B in others] for A in bags]
    apart = metric.squared_distances(check_bags(bags), metric.describe(check_bags(others)))
    np.testing.assert_allclose(apart, expected)
    together = metric.squared_distances(check_bags(bags + others))
    np.testing.assert_allclose(together[:90, 90:], expected)


def test_a_source_classifier_is_ridge_regression():
    rng = np.random.default_rng(0)
    Z, y = rng.normal(size=(15, 4)), rng.choice([-1.0, 1.0], 15)
    path = source_ridge(Z, y, 5)
    coef, left_out = path.coef[0], y - path.left_out[0]
    reference = Ridge(alpha=5 * Z.var(axis=0).sum())
    np.testing.assert_allclose(coef, reference.fit(Z, y).coef_)
    np.testing.assert_allclose(left_out, cross_val_predict(reference, Z, y, cv=LeaveOneOut()))


def test_the_cholesky_shortcut_gives_the_solution_of_the_eigendecomposition():
    target, _ = make_transfer_bags(30, random_state=0)
    weights = np.random.default_rng(0).uniform(0.2, 5, 30)
    distances = BagMetric(0.5).squared_distances(check_bags(target.bags))
    problem = 2.0 * target.labels - 1, weights, ALPHAS
    # With groups, even of one bag each, the general solver is used.
    fast, plain = (solve_exact(distances.copy(), *problem, g)[1] for g in (None, np.arange(30)))
    for name, values in vars(plain).items():
        np.testing.assert_allclose(getattr(fast, name), values, atol=1e-9)


def test_related_sources_help():
    many = prepare_sources(make_transfer_bags(n_source_bags=200, random_state=0, **HARD)[1])
    assert 1 - mean_auc(FewShotMIL(many)) < 0.6 * (1 - mean_auc(FewShotMIL()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["shuffled", "noise", "sizes"])
def test_useless_sources_change_nothing(kind, seed):
    rng = np.random.default_rng(seed)
    spoil = {
        "shuffled": lambda bags, y: (bags, rng.permutation(y)),
        "noise": lambda bags, y: ([rng.normal(size=bag.shape) for bag in bags], y),
        "sizes": lambda bags, y: ([rng.normal(size=(3 + 5 * label, 12)) for label in y], y),
    }[kind]
    model = FewShotMIL({name: spoil(*source) for name, source in SOURCES.items()})
    np.testing.assert_array_equal(scores(model), scores(FewShotMIL()))
    assert (model.informative_sources_, model.transfer_weight_) == ([], 0)


def test_the_target_overrules_an_informative_source_that_misleads():
    # In the source, the target's telling feature is a nuisance that is the same across a bag.
    rng, (bags, y) = np.random.default_rng(0), SOURCES["unrelated"]
    nuisance = [bag + 30 * rng.normal() * np.eye(12)[0] for bag in bags]
    misleading = {
        "other": (
            [bag + 40 * label * np.eye(12)[1] for bag, label in zip(nuisance, y, strict=True)],
            y,
        )
    }
    fixed = {"shrinkage": 0.1, "classifier_weight": 0.7}
    model = FewShotMIL(misleading, **fixed)
    overruled, forced = (
        auc(TARGET.labels[100:], scores(item, slice(100)))
        for item in (model, FewShotMIL(misleading, transfer_weight=1.0, **fixed))
    )
    assert model.informative_sources_ == ["other"] and model.transfer_weight_ < 0.05
    assert overruled > forced + 0.02


def test_a_fixed_weight_mixes_the_two_solutions():
    none, mixed, full = (scores(FewShotMIL(PREPARED, transfer_weight=w)) for w in (0.0, 0.3, 1.0))
    np.testing.assert_allclose(none, scores(FewShotMIL()))
    np.testing.assert_allclose(mixed, 0.7 * none + 0.3 * full)
    assert np.abs(full - none).max() > 0.1


def test_degenerate_sources_give_finite_scores():
    constant = [np.full((2, 12), label) for label in (0.0, 1.0)] * 10
    for bags, y in [(constant, [0, 1] * 10), (constant[:2], [0, 1]), (constant[::2], [0, 1] * 5)]:
        assert np.isfinite(scores(FewShotMIL({"odd": (bags, y)}))).all()


def categories(signal, nuisance, n_sources, seed=0):
    """Draw a target and sources whose centres and whose bags vary by these amounts per feature."""
    rng = np.random.default_rng(seed)

    def draw(n_bags):
        y = np.arange(n_bags) % 2
        centres = signal * rng.normal(size=(n_bags, 1, len(signal)))
        centres[y == 1] = signal * rng.normal(size=len(signal))
        noise = rng.normal(size=(n_bags, 1, len(signal))) + rng.normal(
            size=(n_bags, 3, len(signal))
        )
        return list(centres + nuisance * noise), y

    return [draw(200) for _ in range(6)], prepare_sources({k: draw(80) for k in range(n_sources)})


def gain(targets, model):
    def mean(model):
        fits = [(clone(model).fit(bags[:6], y[:6]), bags[6:], y[6:]) for bags, y in targets]
        return np.mean([auc(y, fitted.decision_function(bags)) for fitted, bags, y in fits])

    return mean(model) - mean(FewShotMIL())


@pytest.mark.parametrize("n_sources", [1, 2, 6])
def test_whitening_is_refused_where_categories_differ_along_the_strongest_directions(n_sources):
    strong = np.arange(110) < 10  # as in a network's embeddings
    targets, sources = categories(1.0 * strong, np.where(strong, 0.7, 0.15), n_sources)
    assert gain(targets, FewShotMIL(sources, shrinkage=0.1, classifier_weight=0.7)) < -0.02
    assert gain(targets, FewShotMIL(sources)) > -0.005


@pytest.mark.parametrize("n_sources", [1, 2, 6])
def test_whitening_is_chosen_where_the_strongest_directions_are_a_nuisance(n_sources):
    targets, sources = categories(np.ones(12), np.r_[3, 3, np.full(10, 0.4)], n_sources)
    chosen = FewShotMIL(sources).fit(*targets[0]).transfer_params_
    assert chosen["shrinkage"] < 1 or chosen["whitening"] > 0
    assert gain(targets, FewShotMIL(sources)) > 0.03


def test_sources_too_easy_to_tell_kinds_apart_choose_no_transfer():
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    sources = {
        k: (rng.normal(size=(30, 2, 12)) + 30 * y[:, None, None] * np.eye(12)[k], y)
        for k in range(6)
    }
    model = FewShotMIL(sources).fit(TARGET.bags[:8], TARGET.labels[:8])
    assert Transfer(**model.transfer_params_) == Transfer()


def test_numbers_fix_the_transfer_and_auto_chooses_once(monkeypatch):
    calls, error = [], Trial.error
    monkeypatch.setattr(Trial, "error", lambda *args: calls.append(1) or error(*args))
    sources = prepare_sources(SOURCES)
    scores(model := FewShotMIL(sources, shrinkage=0.4, classifier_weight=0.3))
    assert Transfer(**model.transfer_params_) == Transfer(0.4, 0.2, gamma=3, classifier_weight=0.3)
    assert not calls
    scores(FewShotMIL(sources))
    n_calls = len(calls)
    scores(clone(FewShotMIL(sources, alpha=1.0)), slice(20))
    assert len(calls) == n_calls > 0


def test_a_trial_scores_as_the_estimator_does():
    trial = Trial.draw(PREPARED.by_name["related"], np.random.default_rng(0))
    errors = []
    for train in trial.episodes:
        test = np.setdiff1d(np.arange(len(trial.y)), train)
        spread = 2 * trial.bags.take(train).X.var(axis=0).sum()
        model = FewShotMIL(alpha=0.5, gamma_scale=0.05 * spread / 2)
        model.fit(trial.bags.take(train), trial.y[train])
        errors.append(1 - auc(trial.y[test], model.decision_function(trial.bags.take(test))))
    assert trial.error(BagMetric(0.05)) == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("n_bags", [6, 60])  # fewer and more than there are features
def test_the_transforms_are_their_formulas(n_bags):
    source = prepare_sources({"s": [part[:n_bags] for part in SOURCES["related"]]}).by_name["s"]
    scatter, identity = np.cov(source.bags.mean(source.bags.X).T), np.eye(12)
    scatter *= 12 / scatter.trace()
    for transfer, square in {
        Transfer(whitening=0.9): np.linalg.inv(0.9 * scatter + 0.1 * identity),
        Transfer(damping=1.0): (scatter + 0.1 * identity) @ np.linalg.inv(scatter + identity),
    }.items():
        transform = MetricLearner([source], 1.0).metric(transfer).transform
        np.testing.assert_allclose(transform, fractional_matrix_power(square, 0.5), atol=1e-9)


@pytest.mark.parametrize("n_sources", [1, 2, 5])
@pytest.mark.parametrize("n_positive", [2, 4, 5])
def test_sources_with_few_positive_bags(n_sources, n_positive):
    rng, y = np.random.default_rng(0), np.arange(150) < n_positive
    sources = {
        k: (rng.normal(size=(150, 1, 12)) + 3 * y[:, None, None], y) for k in range(n_sources)
    }
    assert np.isfinite(scores(model := FewShotMIL(sources))).all()
    assert len(model.informative_sources_) == n_sources


@pytest.mark.parametrize("n_components", [None, 500])
def test_copies_in_one_group_are_left_out_together(n_components):
    bags, y = TARGET.bags[:20], TARGET.labels[:20]
    model = FewShotMIL(PREPARED, n_components=n_components)
    once = clone(model).fit(bags, y, np.full(20, 2.0)).decision_function(bags)
    twice, leaky = (
        clone(model).fit(2 * bags, np.tile(y, 2), groups=groups).decision_function(bags)
        for groups in (2 * list("abcdefghijklmnopqrst"), None)
    )
    np.testing.assert_allclose(twice, once, atol=1e-5)
    assert np.abs(leaky - once).max() > 0.01
    with pytest.raises(ValueError, match="one group"):
        model.fit(bags, y, groups=np.zeros(20))


def test_transfer_predicts_the_smaller_class():
    train = [0, 2, *range(1, 17, 2)]  # two positive bags and eight negative ones
    model = FewShotMIL(
        PREPARED, gamma_scale=0.5, shrinkage=0.1, classifier_weight=0, transfer_weight=1.0
    )
    model.fit([TARGET.bags[index] for index in train], TARGET.labels[train])
    assert balanced_accuracy_score(TARGET.labels[100:], model.predict(TARGET.bags[100:])) > 0.75


def test_shrinkage_whitens_how_the_positive_bags_vary():
    source = PREPARED.by_name["related"]
    means = source.bags.mean(source.bags.X)[source.y > 0]
    share, scatter = max(0.1, ledoit_wolf_shrinkage(means)), np.cov(means.T)
    square = (1 - share) * scatter * 12 / scatter.trace() + share * np.eye(12)
    transform = MetricLearner([source], 1.0).metric(Transfer(shrinkage=0.1)).transform
    np.testing.assert_allclose(transform, fractional_matrix_power(square, -0.5), atol=1e-9)


@pytest.mark.parametrize("n_sources", [1, 3])
def test_no_trial_holds_an_instance_that_its_transform_was_learnt_from(n_sources):
    folds = Chooser(list(PREPARED.by_name.values())[:n_sources], 1.0, MANY)._folds
    assert len(folds) > 1
    for learner, trials in folds:
        seen = np.concatenate([source.bags.X for source in learner.sources])
        assert not any(np.isin(trial.bags.X, seen).any() for trial in trials)


def test_no_source_is_tried_with_its_own_classifier(monkeypatch):
    chooser, used = Chooser(list(PREPARED.by_name.values()), 1.0, MANY), []
    monkeypatch.setattr(Trial, "error", lambda _, metric: used.append(metric.classifiers) or 0.0)
    chooser.choose_classifier_weight(Transfer(shrinkage=0.3))
    every = chooser.learner.metric(Transfer(shrinkage=0.3, classifier_weight=0.7)).classifiers
    for index, others in enumerate([[1, 2], [0, 2], [0, 1]]):
        np.testing.assert_allclose(used[index].weights, every.weights[:, others])


@pytest.mark.parametrize(("n_sources", "n_kept"), [(1, 1), (3, 0)])
def test_the_level_of_significance_is_shared_among_the_sources(n_sources, n_kept, monkeypatch):
    test = SimpleNamespace(pvalue=0.005)
    monkeypatch.setattr(_choose_transfer, "mannwhitneyu", lambda *_, **__: test)
    sources = prepare_sources(dict(list(SOURCES.items())[:n_sources]))
    assert len(informative_sources(sources)) == n_kept


def test_a_few_target_bags_barely_move_the_odds_of_transfer():
    model = FewShotMIL(PREPARED).fit(TARGET.bags[:4], TARGET.labels[:4])
    assert model.transfer_weight_ == pytest.approx(0.9, abs=0.03)
