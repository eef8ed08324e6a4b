"""Each part of AutoMIL against a plain statement of what it computes."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from akt_pmil.auto._blocks import largest_size, pack, thin
from akt_pmil.auto._comparison import compare_bags
from akt_pmil.auto._forest import fit_forest
from akt_pmil.auto._log_mean_exp import LogMeanExp, fit_log_mean_exp
from akt_pmil.auto._scaling import Columns, summarise
from akt_pmil.auto._shortlist import MappedBags
from akt_pmil.auto._training import Training
from akt_pmil.datasets import make_bags, make_slides

RNG = np.random.default_rng(0)
BAGS = [RNG.normal(size=(size, 3)) for size in (1, 300, 7, 120, 150, 2)]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_comparisons_and_summaries(container):
    bags = list(map(container, BAGS))
    distances = [[cdist(a, b) for b in BAGS] for a in BAGS]
    statements = [
        lambda d: d.min(axis=1).mean(),
        lambda d: d.min(axis=0).mean(),
        lambda d: np.exp(-(d**2) / 4).sum(),
        lambda d: np.exp(-(d**2)).sum(),
    ]
    expected = [[list(map(statement, row)) for row in distances] for statement in statements]
    packed = pack(bags)
    for others in (packed, pack(bags)):
        np.testing.assert_allclose(compare_bags(packed, others), expected, atol=1e-9)
    expected = [[f(bag, axis=0) for f in (np.min, np.max, np.mean, np.std)] for bag in BAGS]
    columns = Columns(3, np.arange(3), sparse.issparse(bags[0]), False)
    np.testing.assert_allclose(summarise(bags, columns), expected, atol=1e-12)


def test_thinning_meets_its_budget_whatever_the_order():
    size = largest_size(np.array([len(bag) for bag in BAGS]), 100)
    assert [len(bag) for bag in thin(BAGS, size)] == [1, 30, 7, 30, 30, 2]
    np.testing.assert_array_equal(thin([BAGS[1]], 30), thin([BAGS[1][::-1]], 30))


@pytest.mark.parametrize("is_relative", [False, True])
def test_the_witness_solver_reaches_the_minimum_of_its_objective(is_relative):
    data = make_bags(30, separation=3, random_state=0)
    bags, y = pack(data.bags), 1.0 * data.labels
    is_training = np.arange(30)[:, None] % 3 != [0, 1]
    start = np.array([[1.0, 1], [0, 0], [0, 0]])
    pooling = LogMeanExp(2.0, is_relative, False)
    models = fit_log_mean_exp(
        bags, bags.spread(1 / bags.sizes), y, is_training, pooling, 0.5, start
    )

    def objective(model, kept):
        scores = [bag @ model[:-1] for bag in data.bags]
        pooled = [logsumexp(2 * s, b=1 / len(s)) / 2 - is_relative * s.mean() for s in scores]
        losses = np.logaddexp(0, (1 - 2 * y) * (pooled + model[-1]))
        return losses[kept].sum() + 0.25 * model[:-1] @ model[:-1]

    for model, kept in zip(models.T, is_training.T, strict=True):
        best = minimize(objective, start[:, 0], (kept,))
        assert best.x[0] > 0.5
        assert objective(model, kept) == pytest.approx(best.fun, abs=1e-3)


def test_a_shortlist_keeps_the_listed_instances_and_each_mean():
    is_listed = RNG.random(580) < 0.1
    is_listed[0] = True
    listed, shares = MappedBags(np.tanh, BAGS).shortlist(is_listed)
    means = [np.tanh(bag).mean(axis=0) for bag in BAGS]
    np.testing.assert_allclose(listed.sum(listed.X * shares[:, None]), means)
    rows = np.delete(listed.X, listed.offsets[1:] - 1, axis=0)
    np.testing.assert_array_equal(rows, np.tanh(np.vstack(BAGS))[is_listed])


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
