from itertools import product

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from akt_pmil.solvers.cpb._cutting_plane import FeasibleSet, search_labels, solve_cutting_plane
from akt_pmil.solvers.cpb._label_kernels import LabelKernels
from akt_pmil.solvers.cpb._master import solve_master, solve_master_cvxpy


def random_problem(seed, factored, sizes=(6, 8, 5, 7, 9), max_flips=(2, 3, 2, 0, 1)):
    rng = np.random.RandomState(seed)
    y = np.where(np.arange(len(sizes)) <= len(sizes) // 2, 1.0, -1.0)
    feasible = FeasibleSet(np.append(0, np.cumsum(sizes)), y, np.array(max_flips))
    Z = rng.randn(sum(sizes), 4) + 0.5 * feasible.bag_labels[:, None]
    Z[:, -1] = 1
    costs = 10 ** rng.uniform(-1, 1) * rng.uniform(0.5, 2, len(Z))
    return LabelKernels(Z if factored else Z @ Z.T, factored, costs), Z @ Z.T, feasible, rng


def flips(feasible, labels):
    return np.add.reduceat(labels != feasible.bag_labels, feasible.offsets[:-1])


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_master_agrees_with_cvxpy_and_is_a_saddle_point(seed, factored):
    kernels, gram, feasible, rng = random_problem(seed, factored)
    labellings = np.array([feasible.sample(rng) for _ in range(10)])
    labellings[1] = labellings[0]  # makes the Hessian singular
    fast = solve_master(kernels, labellings, solve_master(kernels, labellings[:-1]))
    literal = solve_master_cvxpy(kernels, labellings)
    assert (literal.d > 1e-3).sum() > 1
    assert fast.objective == pytest.approx(literal.objective, rel=1e-4)
    np.testing.assert_allclose(fast.alpha, literal.alpha, atol=1e-3)

    matrices = np.array([gram * np.outer(y, y) + np.diag(1 / kernels.costs) for y in labellings])
    for point in fast.alpha, fast.d:
        assert point.min() >= 0
        assert point.sum() == pytest.approx(1)
    # No α does better against d, and no labelling does better against α.
    assert (fast.d @ (matrices @ fast.alpha)).min() == pytest.approx(-2 * fast.objective, rel=1e-6)
    assert (matrices @ fast.alpha @ fast.alpha).max() == pytest.approx(
        -2 * fast.objective, rel=2e-5
    )


def test_factored_master_agrees_with_the_dense_one_across_blocks(monkeypatch):
    monkeypatch.setattr("akt_pmil.solvers.cpb._label_kernels._BLOCK_ROWS", 4)
    monkeypatch.setattr("akt_pmil.solvers.cpb._label_kernels._BLOCK_ENTRIES", 50)
    dense, _, feasible, rng = random_problem(0, False)
    labellings = np.array([feasible.sample(rng) for _ in range(4)])
    results = [solve_master(each, labellings) for each in (dense, random_problem(0, True)[0])]
    np.testing.assert_allclose(results[0].alpha, results[1].alpha, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_guessing_the_support_leaves_the_solution_as_it_is(seed, monkeypatch):
    kernels, _, feasible, rng = random_problem(seed, False, (40, 50, 30), (15, 20, 0))
    labellings = np.array([feasible.sample(rng) for _ in range(4)])
    expected = solve_master(kernels, labellings)
    assert 0 < (expected.alpha > 0).mean() < 1
    monkeypatch.setattr("akt_pmil.solvers.cpb._label_kernels._MIN_ROWS_FOR_DESCENT", 0)
    np.testing.assert_allclose(solve_master(kernels, labellings).alpha, expected.alpha, atol=1e-9)
    u = expected.alpha / (-2 * expected.objective)
    guess = kernels.improve(labellings, expected.d, 1.01 * u + 1e-4 * u.max())
    assert ((guess > 0) == (u > 0)).mean() > 0.9


@pytest.mark.parametrize("rows_per_step", [1, 40])  # with 40, the iteration gives up
@pytest.mark.parametrize("seed", range(3))
def test_the_route_for_large_problems_reaches_the_same_optimum(seed, rows_per_step, monkeypatch):
    kernels, gram, feasible, rng = random_problem(seed, False, (60, 70, 50), (25, 30, 0))
    labellings = np.array([feasible.sample(rng) for _ in range(4)])
    expected = solve_master(kernels, labellings, tol=1e-7)
    for name, value in {
        "_label_kernels._MIN_ROWS_FOR_DESCENT": 0,
        "_label_kernels._MIN_ITERATIVE": 30,
        "_label_kernels._N_LANDMARKS": 8,
        "_label_kernels._ROWS_PER_STEP": rows_per_step,
        "_master._MIN_INEXACT": 0,
    }.items():
        monkeypatch.setattr(f"akt_pmil.solvers.cpb.{name}", value)
    result = solve_master(kernels, labellings, tol=1e-7)
    assert result.objective == pytest.approx(expected.objective, rel=1e-9)
    np.testing.assert_allclose(result.alpha, expected.alpha, atol=1e-6)
    Q = gram * (result.d * labellings.T @ labellings) + np.diag(1 / kernels.costs)
    assert result.alpha.min() >= 0
    assert (Q @ result.alpha).min() == pytest.approx(-2 * result.objective, rel=1e-6)


def test_master_warns_when_it_misses_the_tolerance():
    kernels, _, feasible, rng = random_problem(0, False)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        solve_master(kernels, np.array([feasible.sample(rng) for _ in range(5)]), max_iter=1)


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_no_pattern_of_any_small_bag_improves_the_labelling_found(seed, factored):
    kernels, gram, feasible, rng = random_problem(seed, factored)
    alpha = rng.dirichlet(np.ones(len(gram))) * (rng.rand(len(gram)) > 0.1)
    H = gram * np.outer(alpha, alpha)
    found = search_labels(kernels, feasible, alpha, feasible.sample(rng), tol=0)
    assert (flips(feasible, found) <= feasible.max_flips).all()
    for bag, (first, last) in enumerate(zip(feasible.offsets, feasible.offsets[1:], strict=False)):
        trials = np.tile(found, (2 ** (last - first), 1))
        trials[:, first:last] = list(product([-1, 1], repeat=last - first))
        trials = trials[
            (trials[:, first:last] != feasible.y[bag]).sum(1) <= feasible.max_flips[bag]
        ]
        assert ((trials @ H) * trials).sum(1).max() == pytest.approx(found @ H @ found)


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_large_bags_stay_feasible_and_improve(seed, factored):
    kernels, gram, feasible, rng = random_problem(seed, factored, (60, 200, 40), (24, 80, 0))
    assert not feasible.enumerable[:2].any()
    alpha, start = rng.dirichlet(np.ones(len(gram))), feasible.sample(rng)
    found = search_labels(kernels, feasible, alpha, start, tol=0)
    assert (flips(feasible, found) <= feasible.max_flips).all()
    assert (alpha * found) @ gram @ (alpha * found) > (alpha * start) @ gram @ (alpha * start)


@pytest.mark.parametrize("seed", range(5))
def test_the_label_search_does_not_depend_on_the_scale_of_alpha(seed):
    kernels, gram, feasible, rng = random_problem(seed, False, (60, 200, 40), (24, 80, 0))
    alpha, start = rng.dirichlet(np.ones(len(gram))), feasible.sample(rng)
    small, large = (search_labels(kernels, feasible, k * alpha, start, 1e-6) for k in (1e-3, 1e3))
    np.testing.assert_array_equal(small, large)


def test_restarts_also_begin_from_each_labelling_that_has_weight(monkeypatch):
    kernels, _, feasible, rng = random_problem(0, False)
    starts = []

    def search(kernels, feasible, alpha, start, tol):
        starts.append(tuple(start))
        return search_labels(kernels, feasible, alpha, start, tol)

    monkeypatch.setattr("akt_pmil.solvers.cpb._cutting_plane.search_labels", search)
    result = solve_cutting_plane(
        kernels, feasible, tol=0, max_iter=4, n_restarts=1, rng=rng, solve=solve_master
    )
    weighted = {*map(tuple, result.labellings[result.master.d > 1e-3])}
    assert len(weighted) > 2 and weighted <= {*starts}
