"""Each part of AutoMIL against a plain statement of what it computes."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.ensemble import ExtraTreesRegressor

from akt_pmil.auto._blocks import largest_size, map_all, subsample
from akt_pmil.auto._scaling import Columns, summarise
from akt_pmil.auto._training import Training
from akt_pmil.auto.views import Inputs
from akt_pmil.auto.views._distances import compare_bags
from akt_pmil.auto.views._forest import fit_forest
from akt_pmil.auto.views._witness import LogMeanExp
from akt_pmil.datasets import make_bags, make_slides

RNG = np.random.default_rng(0)
BAGS = [RNG.normal(size=(size, 3)) for size in (1, 300, 7, 120, 150, 2)]


def pack(bags):
    return map_all(lambda X: X, bags)


def inputs(bags):
    return Inputs(lambda X: X, bags, np.array([bag.mean(axis=0) for bag in bags]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [None, 1, 2])  # bags of one, and of one size, have shortcuts
def test_comparisons_and_summaries(container, size):
    given = BAGS if size is None else [bag[:size] for bag in BAGS[1:]]
    bags = list(map(container, given))
    distances = [[cdist(a, b) for b in given] for a in given]
    statements = [
        lambda d: d.min(axis=1).mean(),
        lambda d: d.min(axis=0).mean(),
        lambda d: np.exp(-(d**2)).sum(),
    ]
    expected = [[list(map(statement, row)) for row in distances] for statement in statements]
    packed = pack(bags)
    for others in (packed, pack(bags)):
        np.testing.assert_allclose(compare_bags(packed, others), expected, atol=1e-9)
    expected = [[f(bag, axis=0) for f in (np.min, np.max, np.mean, np.std)] for bag in given]
    columns = Columns(3, np.arange(3), sparse.issparse(bags[0]), False)
    np.testing.assert_allclose(np.concatenate([*summarise(bags, columns)]), expected, atol=1e-12)


def test_subsampling_meets_its_budget_whatever_the_order():
    size = largest_size(np.array([len(bag) for bag in BAGS]), 100)
    assert [len(bag) for bag in subsample(BAGS, size)] == [1, 30, 7, 30, 30, 2]
    np.testing.assert_array_equal(subsample([BAGS[1]], 30), subsample([BAGS[1][::-1]], 30))


@pytest.mark.parametrize("is_relative", [False, True])
def test_the_witness_solver_reaches_the_minimum_of_its_objective(is_relative):
    data = make_bags(30, separation=3, random_state=0)
    y, is_training = 1.0 * data.labels, np.arange(30)[:, None] % 3 != [0, 1]
    bags, log_shares = inputs(data.bags).shortlist(np.ones((sum(map(len, data.bags)), 2), bool))
    start, pooling = np.array([[1.0, 1], [0, 0], [0, 0]]), LogMeanExp(2.0, is_relative, False)
    models = pooling.fit(bags, log_shares, y[:, None], 1.0 * is_training, 0.5, start)

    def objective(model, kept):
        scores = [bag @ model[:-1] for bag in data.bags]
        pooled = [logsumexp(2 * s, b=1 / len(s)) / 2 - is_relative * s.mean() for s in scores]
        losses = np.logaddexp(0, (1 - 2 * y) * (pooled + model[-1]))
        return losses[kept].sum() + 0.25 * model[:-1] @ model[:-1]

    for model, kept in zip(models.T, is_training.T, strict=True):
        best = minimize(objective, start[:, 0], (kept,))
        assert best.x[0] > 0.5
        assert objective(model, kept) == pytest.approx(best.fun, abs=1e-3)


def test_in_a_shortlist_the_mean_stands_for_what_a_model_does_not_list():
    is_listed = RNG.random((580, 2)) < 0.1
    listed, log_shares = inputs(BAGS).shortlist(is_listed)
    last, shares = listed.offsets[1:] - 1, np.exp(log_shares)
    np.testing.assert_allclose(listed.sum(shares), 1)
    np.testing.assert_allclose(listed.X[last], [bag.mean(axis=0) for bag in BAGS])
    for own_shares, own_list in zip(np.delete(shares, last, axis=0).T, is_listed.T, strict=True):
        rows = np.delete(listed.X, last, axis=0)[own_shares > 0]
        np.testing.assert_array_equal(rows, np.vstack(BAGS)[own_list])


def test_a_forest_predicts_as_scikit_learn_s_extra_trees_do():
    table = RNG.uniform(-1, 1, (500, 6))
    y = 2.0 * (table[:, 0] * table[:, 1] > 0) + table[:, 2]
    forest, _ = fit_forest(table[:200], Training([], y[:200, None], np.arange(200), True, 0), 4)
    theirs = ExtraTreesRegressor(max_features=3, random_state=0).fit(table[:200], y[:200])
    ours, theirs = forest(table[200:])[:, 0] + y[:200].mean(), theirs.predict(table[200:])
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95
    assert np.std(ours - y[200:]) == pytest.approx(np.std(theirs - y[200:]), rel=0.2)


def test_a_forest_fits_its_training_rows_but_holds_out_whole_groups():
    groups = np.arange(120) // 3
    table, y = RNG.normal(size=(40, 5))[groups], RNG.normal(size=40)[groups]
    forest, held_out = fit_forest(table, Training([], y[:, None], groups, True, 0), 2)
    assert np.corrcoef(forest(table)[:, 0], y)[0, 1] > 0.95
    assert np.corrcoef(held_out[:, 0], y)[0, 1] < 0.4


def test_simulated_slides_have_patients_and_one_lesion():
    data = make_slides(6, bag_size=(300, 400), n_features=8, positive_share=0.03, random_state=0)
    assert data.labels.tolist() == [1, 1, 0, 0, 1, 1]
    assert len(set(data.groups)) == 3
    for bag, label, truth, places in zip(
        data.bags, data.labels, data.instance_labels, data.coords, strict=True
    ):
        assert bag.dtype == np.float32
        assert truth.sum() == label * np.ceil(0.03 * len(bag))
        assert len(np.unique(places, axis=0)) == len(bag)
        assert not label or np.ptp(places[truth == 1], axis=0).max() <= 5 * 256
