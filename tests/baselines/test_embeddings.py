import numpy as np
import pytest
from scipy.optimize import check_grad, linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from akt_pmil.bags import check_bags
from akt_pmil.baselines import ISMIL, MILES, MMMIL
from akt_pmil.baselines._prototypes import _mixture_loss
from akt_pmil.kernels import bag_similarity


def embed(bags, prototypes, gamma=0.3):
    return np.array([rbf_kernel(bag, prototypes, gamma=gamma).max(axis=0) for bag in bags])


def test_miles_solves_the_papers_linear_programme(problem):
    bags, y = problem
    model = MILES(C=2.5, gamma=0.3).fit(bags, y)
    G = y[:, None] * embed(bags, np.vstack(bags))
    costs = np.concatenate([np.full(2 * G.shape[1], 0.2), [0, 0], np.full(len(y), 0.5)])
    stated = linprog(costs, -np.column_stack([G, -G, y, -y, np.eye(len(y))]), -np.ones(len(y)))
    losses = np.maximum(1 - y * model.decision_function(bags), 0)
    assert 0 < len(model.coef_) < len(bags)
    assert 0.2 * np.abs(model.coef_).sum() + 0.5 * losses.sum() == pytest.approx(stated.fun)
    assert model.dual_gap_ < 1e-6 * model.objective_


def test_miles_ignores_duplicates_and_scores_instances_as_bags_of_one(problem):
    bags, y = problem
    model = MILES(gamma=0.3).fit(bags, y)
    doubled = [np.vstack([bag, bag[:1]]) for bag in bags]
    assert MILES(gamma=0.3).fit(doubled, y).objective_ == pytest.approx(model.objective_)
    np.testing.assert_allclose(model.decision_function(doubled), model.decision_function(bags))
    X = np.vstack(bags)
    np.testing.assert_allclose(model.score_instances(X), model.decision_function(X[:, None]))


def test_a_bag_has_similarity_one_to_its_own_instances_alone(problem):
    bags = check_bags(problem[0])
    owns = bags.spread(np.arange(len(bags))) == np.arange(len(bags))[:, None]
    np.testing.assert_array_equal(bag_similarity(bags, bags.X, 0.3) > 1 - 1e-12, owns)


def test_miles_keeps_no_prototype_under_a_heavy_penalty(problem):
    bags, y = problem
    model = MILES(C=1e-3).fit(bags[1:], y[1:])
    assert model.prototypes_.shape == (0, 3)
    np.testing.assert_allclose(model.decision_function(bags), np.sign(y[1:].sum()))


@pytest.mark.parametrize("model", [ISMIL(n_rounds=1), MMMIL(random_state=0)])
def test_a_planted_outlier_becomes_the_prototype(model):
    rng = np.random.default_rng(0)
    bags = rng.normal(size=(20, 6, 3))
    bags[:10, 4] += 8
    model.fit(bags, np.arange(20) < 10)
    np.testing.assert_array_equal(model.prototypes_[:10], bags[:10, 4])


def test_is_mil_starts_from_the_extremes_of_the_negative_density(problem):
    bags, y = problem
    negatives = np.vstack([bag for bag, label in zip(bags, y, strict=True) if label < 0])
    model = ISMIL(gamma=0.3, n_neighbors=5, n_rounds=1).fit(bags, y)
    for prototype, bag, label in zip(model.prototypes_, bags, y, strict=True):
        nearest = -np.sort(-rbf_kernel(bag, negatives, gamma=0.3))
        density = nearest[:, :5] if label > 0 else nearest[:, 1:6]  # without the instance itself
        np.testing.assert_array_equal(prototype, bag[np.argmin(label * density.sum(axis=1))])


def test_is_mil_swaps_lower_its_stated_objective(problem, never_rises):
    bags, y = problem
    center = embed(bags, ISMIL(gamma=0.3, n_rounds=1).fit(bags, y).prototypes_).mean(axis=0)
    model = ISMIL(gamma=0.3).fit(bags, y)
    never_rises(model.objective_path_, 1e-9)
    assert model.objective_path_[-1] < 0.99 * model.objective_path_[0]
    for prototype, bag in zip(model.prototypes_, bags, strict=True):
        assert (bag == prototype).all(axis=1).any()
    w = np.append(model.coef_, model.intercept_ + model.coef_ @ center)
    Z = np.column_stack([embed(bags, model.prototypes_) - center, np.ones(len(y))])
    losses = np.maximum(1 - y * model.decision_function(bags), 0)
    assert w @ w / 2 + losses @ losses == pytest.approx(model.objective_path_[-1])
    np.testing.assert_allclose(w, 2 * (y * losses) @ Z, atol=1e-4)  # the gradient is zero


def test_mm_mil_with_one_expert_is_logistic_regression(problem):
    bags, y = problem
    model = MMMIL(n_experts=1, gamma=0.3, tol=1e-12, random_state=0).fit(bags, y)
    Z = embed(bags, model.prototypes_)
    Z = np.column_stack([Z - Z.mean(axis=0), np.ones(len(y))])
    expected = LogisticRegression(C=10, fit_intercept=False, tol=1e-10).fit(Z, y)
    np.testing.assert_allclose(
        model.decision_function(bags), expected.decision_function(Z), atol=1e-3
    )


def test_mm_mil_gradient_matches_finite_differences(points):
    X, y = points
    rng = np.random.default_rng(0)
    args = X.T, y, rng.random(len(y)), rng.random(3)
    value, gradient = (lambda v, part=part: _mixture_loss(v, *args)[part] for part in (0, 1))
    assert check_grad(value, gradient, rng.normal(size=18)) < 1e-4


def test_mm_mil_mixture_learns_an_exclusive_or():
    rng = np.random.default_rng(0)
    present = rng.random((300, 2)) < 0.5
    bags = 5 * present[:, :, None] * np.eye(2) + 0.05 * rng.normal(size=(300, 2, 2))
    bags = np.concatenate([bags, np.zeros((300, 1, 2))], axis=1)
    y = present[:, 0] ^ present[:, 1]
    single, mixture = (
        MMMIL(n_experts=n, n_init=5, random_state=0).fit(bags[:100], y[:100]) for n in (1, 3)
    )
    assert mixture.score(bags[100:], y[100:]) > 0.95 > 0.85 > single.score(bags[100:], y[100:])


def test_mm_mil_descends_and_warns_when_cut_short(problem, never_rises):
    with pytest.warns(ConvergenceWarning):
        path = [MMMIL(max_iter=n, random_state=0).fit(*problem).objective_ for n in (1, 2, 4, 99)]
    never_rises(np.array(path), 0)
