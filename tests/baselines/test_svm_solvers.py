import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from akt_pmil.kernels import KernelRows
from akt_pmil.solvers._large import refine_hinge
from akt_pmil.solvers._one_norm import solve_one_norm_svm
from akt_pmil.solvers._smo import best_intercept, solve_smo
from akt_pmil.solvers.akt._hinge import HingeProblem, HingeResult, solve_hinge


def shared_slack_problem(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, 24)
    signs = np.repeat(np.resize([1.0, -1.0, -1.0], 24), sizes)
    X = rng.normal(size=(len(signs), 4)) + 0.7 * signs[:, None]
    X[-1] = X[0]
    costs = 10.0 ** rng.uniform(-2, 1) * rng.uniform(0.1, 1, 24)
    costs[5] = 0
    return X, signs, costs, np.append(0, np.cumsum(sizes)), rng.uniform(-0.5, 1.5, len(signs))


def cvxpy_optimum(X, signs, costs, offsets, margins):
    w, b, slack = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(costs), nonneg=True)
    groups = np.repeat(np.arange(len(costs)), np.diff(offsets))
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + costs @ slack),
        [cp.multiply(signs, X @ w + b) >= margins - slack[groups]],
    )
    return problem.solve(solver=cp.CLARABEL), w.value


@pytest.mark.parametrize("seed", range(12))
def test_smo_matches_cvxpy_from_any_start(seed):
    X, signs, costs, offsets, margins = shared_slack_problem(seed)
    optimum, w = cvxpy_optimum(X, signs, costs, offsets, margins)
    assert np.linalg.norm(w) > 0.01
    for start in (None, np.random.default_rng(seed).normal(size=len(X))):
        result = solve_smo(
            X @ X.T, signs, costs, offsets=offsets, margins=margins, start=start, tol=1e-8
        )
        assert result.objective == pytest.approx(optimum, rel=1e-6)
        np.testing.assert_allclose(result.coef @ X, w, atol=1e-3)
        duals = signs * result.coef
        assert duals.min() >= 0
        assert abs(result.coef.sum()) < 1e-10
        assert np.all(np.add.reduceat(duals, offsets[:-1]) <= costs + 1e-10)
        bound = duals @ margins - np.sum((result.coef @ X) ** 2) / 2
        assert result.objective - bound == pytest.approx(result.dual_gap, abs=1e-9)


def test_smo_matches_libsvm_restarts_at_once_and_warns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    signs = np.sign(X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=300))
    gram, costs = rbf_kernel(X), np.full(300, 5.0)
    result = solve_smo(gram, signs, costs, tol=1e-8)
    reference = SVC(C=5, kernel="precomputed", tol=1e-8).fit(gram, signs)
    np.testing.assert_allclose(result.scores, reference.decision_function(gram), atol=1e-4)
    assert solve_smo(gram, signs, costs, start=result.coef).n_iter < result.n_iter / 20
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        solve_smo(gram, signs, costs, max_iter=5)


@pytest.mark.parametrize("C", [0.1, 30])
def test_smo_on_kernel_rows_matches_libsvm_and_skips_most_rows(C):
    rng = np.random.default_rng(0)
    signs = np.resize([1.0, -1.0, -1.0], 2400)
    X = rng.normal(size=(2400, 5)) + signs[:, None]
    X[-1], costs = X[0], np.where(np.arange(2400) % 10, C, 0.0)
    gram = KernelRows(X, 0.1)
    reference = SVC(C=C, gamma=0.1, tol=1e-8).fit(X[costs > 0], signs[costs > 0])
    result = solve_smo(gram, signs, costs, tol=1e-8)
    assert (gram.slots >= 0).mean() < 0.5
    restarted = solve_smo(gram, signs, costs, start=rng.normal(size=2400), tol=1e-8)
    for scores in result.scores, restarted.scores:
        np.testing.assert_allclose(scores, reference.decision_function(X), atol=1e-3)


def test_smo_takes_the_middle_of_equally_good_intercepts():
    X = np.array([[3.0], [1.0]])  # at so low a cost, any intercept near zero gives the same loss
    result = solve_smo(X @ X.T, np.array([1.0, -1.0]), np.full(2, 0.01))
    np.testing.assert_allclose(result.scores, [0.02, -0.02])


def one_norm_problem(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(20, 80), rng.integers(3, 300)
    signs = np.resize([1.0, -1.0, -1.0][: 2 + seed % 2], n_rows)
    Z = rng.random((n_rows, n_columns)) + 0.3 * np.outer(signs, rng.random(n_columns) < 0.5)
    if seed % 3 == 0:  # ties everywhere, with repeated rows and columns
        Z = Z.round()
        Z[-4:], Z[:, -1] = Z[:4], Z[:, 0]
    costs = 10.0 ** rng.uniform(-0.3, 2) * (rng.uniform(0.5, 1, n_rows) if seed % 4 else 1)
    return Z, signs, costs * (np.arange(n_rows) > 1)


@pytest.mark.parametrize("seed", range(30))
def test_one_norm_svm_matches_highs_and_is_certified(seed):
    Z, signs, costs = one_norm_problem(seed)
    G = signs[:, None] * Z
    reference = linprog(
        np.concatenate([np.ones(2 * Z.shape[1]), [0, 0], costs]),
        -np.column_stack([G, -G, signs, -signs, np.eye(len(Z))]),
        -np.ones(len(Z)),
    )
    result = solve_one_norm_svm(Z, signs, costs)
    losses = np.maximum(1 - signs * (Z @ result.coef + result.intercept), 0)
    assert result.coef.any()
    assert np.abs(result.coef).sum() + costs @ losses == pytest.approx(reference.fun, rel=1e-6)
    assert np.all((result.duals >= 0) & (result.duals <= costs))
    assert np.abs(result.duals @ G).max() <= 1 + 1e-9
    assert abs(result.duals @ signs) < 1e-9
    assert result.duals.sum() == pytest.approx(reference.fun, rel=1e-6)


def test_one_norm_svm_warns_when_stopped_early():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        early = solve_one_norm_svm(*one_norm_problem(1), max_iter=1)
    optimum = solve_one_norm_svm(*one_norm_problem(1)).objective
    assert early.objective - early.dual_gap < optimum < early.objective


@pytest.mark.parametrize("seed", range(3))
def test_one_norm_svm_stays_exact_when_it_starts_from_a_sample(seed):
    rng = np.random.default_rng(seed)
    signs = np.where(rng.random(6000) < [0.5, 0.2, 0.04][seed], 1.0, -1.0)
    Z = rng.random((6000, 20)) + 0.3 * np.outer(signs, rng.random(20))
    costs = rng.uniform(0, 2, 6000)
    result = solve_one_norm_svm(Z, signs, costs)
    G = signs[:, None] * Z
    dual = linprog(
        -np.ones(6000), np.vstack([G.T, -G.T]), np.ones(40), [signs], [0], np.c_[0 * costs, costs]
    )
    losses = np.maximum(1 - signs * (Z @ result.coef + result.intercept), 0)
    assert np.abs(result.coef).sum() + costs @ losses == pytest.approx(-dual.fun, rel=1e-6)


@pytest.mark.parametrize("start", [0.3, -1.0])
def test_refining_near_the_margin_solves_the_whole_problem(start):
    rng = np.random.default_rng(0)
    signs = np.resize([1.0, -1.0], 8000)
    Z, costs = rng.normal(size=(8000, 4)) + 0.4 * signs[:, None], rng.random(8000)
    result = refine_hinge(Z, signs, costs, HingeResult(np.full(4, start), 0 * costs, 0, 0))
    value = result.coef @ result.coef / 2 + costs @ np.maximum(1 - signs * (Z @ result.coef), 0)
    assert value == pytest.approx(result.objective)
    assert value == pytest.approx(solve_hinge(HingeProblem(Z, signs, costs)).objective, rel=1e-4)


@pytest.mark.parametrize("negative_cost", [1, 0.1, 0])
def test_no_intercept_has_a_smaller_loss_than_the_best(negative_cost):
    residuals, signs = np.random.default_rng(0).normal(size=20), np.resize([1.0, -1.0], 20)
    costs = np.where(signs > 0, 1, negative_cost)
    candidates = np.append(best_intercept(residuals, signs, costs), signs * residuals)
    losses = np.maximum(residuals - signs * candidates[:, None], 0) @ costs
    assert losses[0] == pytest.approx(losses.min())
