from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV

from akt_pmil import TagRanker, load_model, save_model
from akt_pmil._system import TooLargeError
from akt_pmil.datasets import make_tagged
from akt_pmil.retrieval.tags._evidence import voronoi_cells

X, TAGGED, TRUTH = make_tagged(1200, n_features=5, n_tags=3, random_state=0)


def small(**params):
    """A ranker that makes cells even of these few images."""
    return TagRanker(n_components=40, cell_size=300, n_partitions=2).set_params(**params)


@pytest.fixture(scope="module")
def model():
    return small().fit(X, TAGGED)


def test_unseen_images_are_ranked_better_than_their_own_tags_rank_them():
    ranker = small().fit(X[:900], TAGGED[:900])
    scores, truth = ranker.decision_function(X[900:]), TRUTH[900:]
    assert roc_auc_score(truth, TAGGED[900:]) < 0.75 < 0.9 < roc_auc_score(truth, scores)
    assert balanced_accuracy_score(truth.ravel(), ranker.predict(X[900:]).ravel()) > 0.8
    assert ranker.score(X[900:], TAGGED[900:]) == pytest.approx(roc_auc_score(TAGGED[900:], scores))


def test_few_images_get_kernel_ridge_regression():
    few, tags = X[:100], TAGGED[:100]
    ranker = TagRanker(alpha=2.0, gamma=0.2).fit(few, tags)
    far = ranker.decision_function(np.full((1, 5), 1e3)) + tags.mean(axis=0)  # the intercept
    exact = KernelRidge(alpha=2.0, kernel="rbf", gamma=0.2).fit(few, tags - far)
    chances = ranker.decision_function(X) + ranker.share_
    np.testing.assert_allclose(chances, exact.predict(X) + far, atol=1e-4)


def test_the_score_is_the_mean_of_the_global_model_and_its_corrected_versions():
    # Ten distinct images, each repeated: with no penalty, every cell fits their tag rates exactly.
    rng = np.random.default_rng(0)
    which, points = np.arange(400) % 10, rng.normal(size=(10, 4))
    tags = rng.random(400) < which / 10
    rates = np.bincount(which, tags) / 40 - tags.mean()
    alone, three = (
        TagRanker(alpha=1e-6, n_components=2, cell_size=50, n_partitions=n)
        .fit(points[which], tags)
        .decision_function(points)
        for n in (0, 3)
    )
    assert abs(alone - rates).max() > 0.1
    np.testing.assert_allclose(three, (alone + 3 * rates) / 4, atol=1e-4)


def test_cells_find_detail_that_the_global_model_misses():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 4, (4000, 2))
    truth = np.floor(points).sum(axis=1) % 2 == 0
    tags = rng.random(4000) < np.where(truth, 0.6, 0.1)
    without, with_cells = (
        small(n_components=8, gamma=2.0, n_partitions=n).fit(points[:3000], tags[:3000])
        for n in (0, 4)
    )
    assert without.score(points[3000:], truth[3000:]) < 0.8
    assert with_cells.score(points[3000:], truth[3000:]) > 0.9


@pytest.mark.parametrize("n_centers", [7, 300])
def test_each_image_joins_the_first_of_its_nearest_centres(n_centers):
    counts = np.random.default_rng(0).poisson(1, (1500, 6))  # many distances tie
    points, found = 0.1 * counts + 50, np.full(1500, -1)
    for cell, rows in voronoi_cells(points, points[:n_centers]):
        found[rows] = cell
    np.testing.assert_array_equal(found, cdist(counts, counts[:n_centers]).argmin(axis=1))


def test_tags_and_images_do_not_affect_each_other(model):
    scores = model.decision_function(X)
    one = small().fit(X, TAGGED[:, 1]).decision_function(X)
    np.testing.assert_allclose(one, scores[:, 1], atol=1e-8)
    np.testing.assert_allclose(model.decision_function(X[7:8]), scores[7:8], atol=1e-8)


def test_rounding_errors_are_not_magnified(model):
    jittered = X * (1 + 1e-15 * np.random.default_rng(0).normal(size=X.shape))
    scores = small().fit(jittered, TAGGED).decision_function(X)
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-7)
    assert abs(small(random_state=1).fit(X, TAGGED).decision_function(X) - scores).max() > 0.01


@pytest.mark.parametrize(
    "form",
    [sparse.csr_array, sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist, lambda t: 2 * t - 1],
)
def test_every_form_of_tags_gives_the_same_scores(model, form):
    scores = small().fit(X, form(TAGGED)).decision_function(X)
    np.testing.assert_array_equal(scores, model.decision_function(X))


def test_the_inputs_are_not_changed():
    features, tags = X.copy(), TAGGED.astype(float)
    features.flags.writeable = tags.flags.writeable = False
    assert small().fit(features, tags).doubt(features, tags).shape == tags.shape


def test_a_saved_model_keeps_its_cells(model, tmp_path):
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def test_a_model_of_the_first_release_gives_doubt():
    released = load_model(Path(__file__).parents[1] / "io/version1/TagRanker.model")
    assert roc_auc_score(TAGGED != TRUTH, released.doubt(X, TAGGED)) > 0.9


def test_a_grid_search_needs_only_the_tags():
    search = GridSearchCV(small(), {"gamma": [1e3, "mean"]}, cv=2, error_score="raise")
    assert search.fit(X, TAGGED).best_params_ == {"gamma": "mean"}


@pytest.mark.parametrize(
    ("tagged", "message"),
    [
        (TAGGED[1:], r"1200 images, but tagged has shape \(1199, 3\)"),
        (TAGGED[:, :0], r"shape \(1200, 0\)"),
        (None, r"shape \(\)"),
        (2 * TAGGED, "only booleans"),
        (np.where(TAGGED, 1, np.nan), "only booleans"),
        (np.where(TAGGED[:, 0], 1, np.nan), "NaN or missing"),
        (np.arange(1200) % 3, "3 different values"),
        (TAGGED & [True, False, True], "tag 1 is on 0 of 1200 images"),
        (np.ones(1200), "the tag is on 1200 of 1200 images"),
    ],
)
def test_bad_tags_are_refused(tagged, message):
    with pytest.raises(ValueError, match=message):
        small().fit(X, tagged)


def test_other_bad_input_is_refused(model):
    with pytest.raises(ValueError, match="row 3 of X contains NaN"):
        small().fit(np.where(np.arange(1200)[:, None] == 3, np.nan, X), TAGGED)
    with pytest.raises(ValueError, match="4 features"):
        model.decision_function(X[:, :4])
    with pytest.raises(ValueError, match="2 tags, but the model has 3"):
        model.score(X, TAGGED[:, :2])
    with pytest.raises(ValueError, match="on 4 of 1200 images, but at least 5"):
        small().doubt(X, np.arange(1200) < 4)
    with pytest.raises(ValueError, match="n_partitions"):
        small(n_partitions=-1).fit(X, TAGGED)
    with pytest.raises(TooLargeError, match="fewer tags at a time"):
        small().fit(X, sparse.csr_array((1200, 10**9), dtype=bool))
