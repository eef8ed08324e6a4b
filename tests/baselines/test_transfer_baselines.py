import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

from akt_pmil import prepare_sources
from akt_pmil.bags import check_bags
from akt_pmil.baselines import CCCL, DKT, MILEAGE, MITL
from akt_pmil.baselines._mileage import _best_local_weights
from akt_pmil.datasets import make_transfer_bags
from akt_pmil.solvers import HingeProblem, solve_cccp, solve_hinge
from akt_pmil.solvers._box import solve_boxes


@pytest.fixture(params=[1, 2])
def task(request):
    target, sources = make_transfer_bags(
        30, n_source_bags=20, bag_size=(1, 5), separation=1.5, random_state=request.param
    )
    return target.bags, np.where(target.labels > 0, 1.0, -1.0), sources


def with_constant(X):
    return np.column_stack([X, np.ones(len(X))])


def means(bags):
    return with_constant([bag.mean(axis=0) for bag in bags])


def linear_svm(X, y, costs):
    svm = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
    return svm.fit(X, y, costs * np.ones(len(y))).coef_[0]


def linear_mi_svm(bags, y, C):
    packed, costs = check_bags(bags).with_constant(), np.full(len(y), C)
    start = solve_hinge(HingeProblem(packed.mean(packed.X), y, costs))
    return solve_cccp(packed, y, costs, start.coef)


def weights_of(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize("strength", [0.25, 4, 64])
def test_mileage_descends_and_scores_by_the_prior_mean(problem, strength):
    bags, y = problem
    model = MILEAGE(prior_strength=strength, prior_slope=2).fit(bags, y)
    assert np.diff(model.objective_path_).max() < 1e-3
    for bag, score in zip(bags, model.decision_function(bags), strict=True):
        f = model.score_instances(bag)
        a, b = np.exp(-2 * np.mean(f > 0)), np.exp(-2 * np.mean(f <= 0))
        assert score == pytest.approx((a * f.max() + b * f.mean()) / (a + b))


@pytest.mark.parametrize("local", [0.0, 1.0])
def test_mileage_spans_a_global_svm_and_mi_svm(problem, local, monkeypatch):
    bags, y = problem
    fixed = np.full(len(y), np.clip(local, 1e-9, 1 - 1e-9))
    monkeypatch.setattr("akt_pmil.baselines._mileage._best_local_weights", lambda *_: fixed)
    monkeypatch.setattr(MILEAGE, "_prior_mean", lambda *_: fixed)
    expected = linear_mi_svm(bags, y, 1.0).coef if local else linear_svm(means(bags), y, 1)
    np.testing.assert_allclose(weights_of(MILEAGE(tol=1e-7).fit(bags, y)), expected, atol=0.02)


def test_mileage_local_weights_beat_a_fine_grid():
    rng = np.random.default_rng(0)
    residual, slope = rng.normal(size=(2, 500)) * (rng.random((2, 500)) > 0.1)
    costs, (a, b) = 10 ** rng.uniform(-1, 2, 500), rng.uniform(-1, 3, (2, 500)).round(1)

    def value(local):
        hinge = np.maximum(residual - slope * local, 0)
        return costs * hinge - a * np.log(local) - b * np.log(1 - local)

    grid = value(np.linspace(1e-3, 1 - 1e-3, 2000)[:, None]).min(axis=0)
    assert np.all(value(_best_local_weights(residual, slope, costs, a, b)) <= grid + 1e-9)


def test_mileage_takes_the_first_row_as_global_vector(problem):
    bags, y = problem
    headed = [np.vstack([bag.mean(axis=0), bag]) for bag in bags]
    np.testing.assert_allclose(
        MILEAGE(global_vector="first").fit(headed, y).decision_function(headed),
        MILEAGE().fit(bags, y).decision_function(bags),
        atol=0.01,
    )


def test_box_solver_matches_liblinear_and_warns(points):
    X, y = points
    costs, signed = np.linspace(0, 2, len(y)), y[:, None] * X
    grams, duals = np.array([signed @ signed.T]), np.full((1, len(y)), 5.0)
    with pytest.warns(ConvergenceWarning):
        solve_boxes(grams, costs, duals, max_iter=1)
    margins = solve_boxes(grams, costs, duals, tol=1e-9)
    np.testing.assert_allclose(margins[0], signed @ linear_svm(X, y, costs), atol=1e-3)


def test_cccl_without_sources_is_a_boosted_linear_svm(problem):
    bags, y = problem
    model = CCCL(n_rounds=2).fit(bags, y)
    X, u, total = means(bags), np.full(len(y), 1 / len(y)), 0
    for _ in model.votes_:
        h = X @ linear_svm(X, y, 10 * u)
        error = u @ (y * h <= 0)
        vote = np.log((1 - error) / error) / 2
        total, u = total + vote * h.clip(-1, 1), u * np.exp(-vote * y * np.sign(h))
        u /= u.sum()
    np.testing.assert_allclose(model.decision_function(bags), total, atol=0.05)


@pytest.mark.parametrize("name", ["rbf", "linear"])
def test_cccl_propagates_a_sources_labels_where_a_line_fails(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(360, 2))
    y = np.where(np.hypot(*X.T) < 1.2 if name == "rbf" else X.prod(axis=1) > 0.1, 1.0, -1.0)
    sources = {"same": (X[60:, None], y[60:])}
    model = CCCL(sources, kernel=name, gamma_scale=4, n_rounds=1).fit(X[:60, None], y[:60])
    assert model.chosen_ == ["same"]
    kernel = rbf_kernel(X[:60], X[60:], gamma=2 / X[60:].var(axis=0).sum())
    kernel = X[:60] @ X[60:].T + 1 if name == "linear" else kernel
    v = kernel @ (y[60:, None] * with_constant(X[60:]))
    v /= np.sqrt(np.mean(np.sum(v**2, axis=1)))
    Z = np.einsum("ni,nj->nij", with_constant(X[:60]), v).reshape(60, -1)
    expected = (Z @ linear_svm(Z, y[:60], 10 / 60)).clip(-1, 1)
    scores = model.decision_function(X[:60, None]) / model.votes_[0]
    np.testing.assert_allclose(scores, expected, atol=0.05)


def test_cccl_ignores_a_sources_sign_and_obeys_the_boosting_bound(task):
    bags, y, sources = task
    model = CCCL(sources).fit(bags, y)
    assert any(model.chosen_)
    flipped = {name: (source, 1 - labels) for name, (source, labels) in sources.items()}
    np.testing.assert_allclose(
        CCCL(flipped).fit(bags, y).decision_function(bags), model.decision_function(bags)
    )
    vote = model.votes_ @ np.sign(model._round_scores(check_bags(bags)))
    bound = np.prod(2 * np.sqrt(model.errors_ * (1 - model.errors_)))
    assert np.mean(np.exp(-y * vote)) == pytest.approx(bound)
    assert np.mean(y * vote <= 0) <= bound


def test_dkt_descends_with_non_negative_factors(task, never_rises):
    bags, y, sources = task
    model = DKT(sources, random_state=0).fit(bags, y)
    never_rises(model.objective_path_, 1e-9)
    assert model.components_.shape == (5, 2)
    assert min(model.components_.min(), model.memberships_.min()) >= 0
    tight = DKT(sources, label_weight=1e5, random_state=0).fit(bags, y)
    np.testing.assert_allclose(tight.memberships_, np.eye(5)[(y < 0).astype(int)], atol=1e-3)


def test_dkt_reports_its_stated_objective(problem):
    bags, y = problem
    model = DKT(label_weight=2, random_state=0).fit(bags, y)
    X = means(bags)[:, :-1]
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    G, Y = model.memberships_, np.column_stack([y > 0, y < 0])
    expected = np.sum((X - G @ model.components_) ** 2) + 2 * np.sum((G - Y) ** 2)
    assert model.objective_path_[-1] == pytest.approx(expected)


def test_mitl_without_sources_is_mi_svm(problem):
    bags, y = problem
    expected = linear_mi_svm(bags, y, 2 * (1 + 1 / 0.5)).coef
    np.testing.assert_allclose(weights_of(MITL(C=2, rho=0.5).fit(bags, y)), expected, atol=0.01)


@pytest.mark.parametrize("rho", [0.1, 1, 30])
def test_mitl_solves_the_joint_problem_at_its_witnesses(task, rho, never_rises):
    bags, y, sources = task
    model = MITL(sources, rho=rho, tol=1e-7).fit(bags, y)
    never_rises(model.objective_path_)
    common, W = cp.Variable(3), cp.Variable((4, 3))
    objective = cp.sum_squares(common) / 2
    found = [*model.source_coef_, weights_of(model)]
    for t, (task_bags, labels) in enumerate([*sources.values(), (bags, y)]):
        objective += rho * cp.sum_squares(W[t] - common) / 2
        for bag, label in zip(map(with_constant, task_bags), labels, strict=True):
            witness = bag[np.argmax(bag @ found[t])]
            objective += cp.pos(1 - witness @ W[t] if label > 0 else 1 + cp.max(bag @ W[t]))
    optimum = cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    assert model.objective_path_[-1] == pytest.approx(optimum, rel=1e-4)


def test_mitl_with_a_great_rho_is_mi_svm_on_the_pooled_tasks(task):
    bags, y, sources = task
    model = MITL(sources, rho=1e6, tol=1e-6).fit(bags, y)
    np.testing.assert_allclose(model.source_coef_ - weights_of(model), 0, atol=1e-3)
    pool = check_bags([*bags, *(bag for source, _ in sources.values() for bag in source)])
    signs = np.concatenate([y, *(2.0 * labels - 1 for _, labels in sources.values())])
    pooled = solve_cccp(pool.with_constant(), signs, np.ones(len(signs)), weights_of(model))
    assert model.objective_path_[-1] == pytest.approx(pooled.objective_path[-1], rel=1e-3)


@pytest.mark.parametrize("model", [CCCL(), DKT(random_state=0), MITL(rho=10)])
def test_prepared_sources_give_what_raw_ones_do_however_often_used(model, task):
    bags, y, sources = task[0][:20], task[1][:20], task[2]
    alone = model.set_params(sources=None).fit(bags, y).decision_function(bags)
    raw = model.set_params(sources=sources).fit(bags, y).decision_function(bags)
    assert np.abs(raw - alone).max() > 0.01
    model.set_params(sources=prepare_sources(sources)).fit(bags[:10], -y[:10])
    np.testing.assert_allclose(model.fit(bags, y).decision_function(bags), raw)
    with pytest.raises(ValueError, match="sources have 2 features"):
        model.fit([bag[:, :1] for bag in bags], y)
