"""The low-rank forms of SetKernelSVM and FewShotMIL."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone

from akt_pmil import FewShotMIL, load_model, prepare_sources, save_model
from akt_pmil.bags import check_bags
from akt_pmil.baselines import SetKernelSVM
from akt_pmil.datasets import make_bags, make_transfer_bags
from akt_pmil.kernels import set_norms
from akt_pmil.metrics import auc

TARGET, SOURCES = make_transfer_bags(200, separation=2.5, random_state=0)
BAGS, Y, NEW_BAGS = TARGET.bags[:100], TARGET.labels[:100], TARGET.bags[100:]
each_model = pytest.mark.parametrize(
    "model", [SetKernelSVM(), FewShotMIL(), FewShotMIL(prepare_sources(SOURCES))], ids=repr
)


def fit(model, bags=BAGS, y=Y, **params):
    return clone(model).set_params(**params).fit(bags, y)


@each_model
def test_more_landmarks_approach_the_exact_scores(model):
    exact = fit(model)
    assert exact.n_components_ is None
    for method, new in [("decision_function", NEW_BAGS), ("score_instances", np.vstack(BAGS))]:
        expected = getattr(exact, method)(new)
        crude, fine, full = (
            np.abs(getattr(fit(model, n_components=rank), method)(new) - expected).mean()
            for rank in (5, 50, 10_000)
        )
        assert full < 2e-3 * expected.std() and fine < crude / 3


def test_the_low_rank_svm_has_the_same_duals():
    exact, low_rank = fit(SetKernelSVM()), fit(SetKernelSVM(n_components=1000))
    np.testing.assert_allclose(low_rank.dual_coef_, exact.dual_coef_, atol=0.2)
    assert np.abs(exact.dual_coef_).max() == pytest.approx(10)


@each_model
def test_low_rank_models_are_seeded_and_saved(model, tmp_path):
    first, again, other = (fit(model, n_components=20, random_state=seed) for seed in (1, 1, 2))
    save_model(again, tmp_path / "model")
    scores = first.decision_function(NEW_BAGS)
    np.testing.assert_array_equal(
        load_model(tmp_path / "model").decision_function(NEW_BAGS), scores
    )
    assert not np.allclose(other.decision_function(NEW_BAGS), scores)


def test_a_bag_far_from_every_landmark_scores_the_intercept():
    model = fit(SetKernelSVM(n_components=20))
    assert model.decision_function([np.full((3, 2), 50.0)]) == pytest.approx(model.intercept_)


@pytest.mark.parametrize("model", [SetKernelSVM(), FewShotMIL()], ids=repr)
def test_defaults_are_lean_on_big_float32_bags(model):
    data = make_bags(40, bag_size=5000, n_features=100, positive_share=0.1, random_state=0)
    bags = np.array(data.bags, np.float32)
    fit(model, n_components=5)  # compiles the loops
    tracemalloc.start()
    fitted = fit(model, bags[:20], data.labels[:20])
    scores = fitted.decision_function(bags[20:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitted.n_components_ == 512 and auc(data.labels[20:], scores) > 0.99
    assert peak < bags[:20].nbytes


@each_model
def test_float32_bags_get_the_exact_kernel_in_float64(model):
    single = [bag.astype(np.float32) + 100 for bag in BAGS]
    double = [bag.astype(np.float64) for bag in single]
    scores = [fit(model, bags).decision_function(bags) for bags in (single, double)]
    np.testing.assert_allclose(*scores, atol=1e-9)


def test_norms_of_small_and_large_bags():
    rng = np.random.default_rng(0)
    bags = [rng.normal(size=(size, 3)) for size in (700, 1, 100, 101)]
    expected = [np.exp(-0.4 * cdist(bag, bag, "sqeuclidean")).sum() ** 0.5 for bag in bags]
    np.testing.assert_allclose(set_norms(check_bags(bags), 0.4), expected)
    np.testing.assert_allclose(set_norms(check_bags(bags[:1]), 0.4), expected[:1])
