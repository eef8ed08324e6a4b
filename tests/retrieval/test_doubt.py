import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import check_grad
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

from akt_pmil import TagRanker
from akt_pmil.datasets import make_tagged
from akt_pmil.retrieval.tags._classes import ClassNoise, exclusive_groups
from akt_pmil.retrieval.tags._doubt import _count, _fit_curve
from akt_pmil.retrieval.tags._evidence import TagContext, picture_factor, picture_scores

RANKER = TagRanker(n_components=100)
may_be_weak = pytest.mark.filterwarnings("ignore:the features are too weak")


def make_keywords(recall, precision):
    """Return clear features, and the given and the right values of six tags."""
    return make_tagged(
        900,
        n_features=20,
        n_tags=6,
        prevalence=0.1,
        recall=recall,
        precision=precision,
        separation=5,
        random_state=0,
    )


def make_classes(n_photos, n_classes, wrong, seed=0):
    """Return features, and noisy and right labels as boolean matrices."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_photos) % n_classes
    X = rng.normal(size=(n_photos, 20)) + 0.8 * rng.normal(size=(n_classes, 20))[y]
    other = (y + rng.integers(1, n_classes, n_photos)) % n_classes
    columns = np.eye(n_classes, dtype=bool)
    return X, columns[np.where(rng.random(n_photos) < wrong, other, y)], columns[y]


def groups_of(tagged):
    return [group.tolist() for group in exclusive_groups(sparse.csr_array(tagged))]


def assert_believable(doubt, is_wrong, min_f1):
    flagged = doubt > 0.5
    assert f1_score(is_wrong.ravel(), flagged.ravel()) > min_f1
    assert doubt[flagged].mean() == pytest.approx(is_wrong[flagged].mean(), abs=0.1)


def test_picture_scores_equal_refits_without_each_photo():
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(30, 3)), rng.random((2, 30)) < 0.4
    scores = picture_scores(picture_factor(X, 30, 0.3, 2.0, None), targets)
    kernel = rbf_kernel(X, gamma=0.3)
    design = (kernel - kernel.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(kernel)).T
    for photo in range(30):
        others = np.arange(30) != photo
        refit = Ridge(2.0).fit(design[others], targets.T[others])
        expected = refit.predict(design[[photo]])[0] - targets[:, others].mean(axis=1)
        np.testing.assert_allclose(scores[:, photo], expected, atol=1e-4)


def test_context_scores_equal_refits_without_each_photo_and_its_tag():
    tagged = np.random.default_rng(0).random((40, 5)) < 0.35
    scores = TagContext(sparse.csr_array(tagged)).scores(tagged.T, np.arange(5))
    design = tagged / np.sqrt(tagged.sum(axis=1, keepdims=True) + 3)
    for tag, photo in np.ndindex(5, 40):
        rest, others = np.arange(5) != tag, np.arange(40) != photo
        has_rest = tagged[:, rest].any(axis=1)
        target = tagged[:, tag] - tagged[has_rest, tag].mean()
        refit = Ridge(10, fit_intercept=False).fit(design[others][:, rest], target[others])
        own = tagged[photo, rest] / np.sqrt(tagged[photo, rest].sum() + 3)
        assert scores[tag, photo] == pytest.approx(own @ refit.coef_, abs=1e-10)


def test_the_curve_is_recovered_from_tags_with_known_rates():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=40_000)
    tagged = rng.random(40_000) < 0.05 + 0.45 * expit(4 * evidence - 3)
    np.testing.assert_allclose(_fit_curve(evidence, tagged, 0.5, 0.05), [4, -3], rtol=0.1)


def test_the_counts_recover_the_rates_where_the_ranking_is_perfect():
    rng = np.random.default_rng(0)
    shows = np.arange(100_000) < 5000
    tagged = rng.random(len(shows)) < np.where(shows, 0.6, 0.008)
    counts = _count(shows + rng.random(len(shows)), tagged)
    assert counts.recall == pytest.approx(0.6, abs=0.04) and counts.is_visible
    assert counts.wrong == pytest.approx(np.mean(~shows[tagged]), abs=0.03)


def test_tags_given_in_a_batch_leave_the_other_doubts_alone():
    X, tagged, _ = make_keywords(recall=0.65, precision=0.85)
    X[:18] += 6 * np.eye(20)[0]  # The photos of a trip look alike.
    trip = np.tile(np.arange(900)[:, None] < 18, 8)
    alone, beside = RANKER.doubt(X, tagged), RANKER.doubt(X, np.hstack([tagged, trip]))[:, :6]
    assert (alone > 0.5).sum() > 100
    assert beside.sum() == pytest.approx(alone.sum(), rel=0.1)


def test_tags_that_no_picture_shows_get_no_suggestions_and_leave_the_others_theirs():
    X, tagged, truth = make_keywords(recall=0.5, precision=0.85)
    rng = np.random.default_rng(0)
    # Tags for a camera predict each other well, and the pictures not at all.
    cameras = (rng.random((900, 1)) < 0.4) & (rng.random((900, 8)) < 0.8)
    doubt = RANKER.doubt(X, np.hstack([tagged, cameras]))
    assert 0.2 < doubt[:, 6:].max() <= 0.5
    assert_believable(doubt[:, :6], tagged != truth, 0.8)
    # Nor do they make careful tags look incomplete.
    X, careful, _ = make_keywords(recall=0.8, precision=1)
    beside = RANKER.doubt(X, np.hstack([careful, cameras]))[:, :6]
    assert beside.sum() == pytest.approx(RANKER.doubt(X, careful).sum(), rel=0.05)


def test_a_common_tag_that_is_often_wrong_is_still_checked():
    data = make_tagged(6000, n_features=2, precision=0.6, recall=0.5, random_state=0)
    X, tagged, truth = (part[:3000] for part in data)
    assert f1_score(tagged != truth, RANKER.doubt(X, tagged) > 0.5) > 0.6


def test_a_tag_that_people_seldom_give_has_more_missing_than_its_neighbours():
    X, tagged, _ = make_keywords(recall=0.7, precision=1)
    tagged[:, 0] &= np.random.default_rng(0).random(900) < 0.5
    missing = np.where(tagged, 0, RANKER.doubt(X, tagged)).sum(axis=0) / tagged.sum(axis=0)
    assert missing[0] > 1.5 * missing[1:].mean()


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_weak_features_give_a_warning(kind):
    if kind == "classes":
        X, tagged, _ = make_classes(600, 8, 0.2)
    else:
        X, tagged, _ = make_keywords(recall=0.5, precision=0.85)
    RANKER.doubt(X, tagged)
    with pytest.warns(UserWarning, match="low ones do not mean that the tags are right"):
        RANKER.doubt(X + 5 * np.random.default_rng(1).normal(size=X.shape), tagged)


@pytest.mark.parametrize("n_photos", [20, 200], ids=["no pairs", "pairs"])
def test_the_gradient_of_the_class_model(n_photos):
    rng = np.random.default_rng(0)
    labels = np.eye(4, dtype=bool)[np.arange(n_photos) % 4].T
    labels[1, 0] = True
    noise, data = ClassNoise(labels, has_none=True), (rng.normal(size=(2, 4, n_photos)), labels)
    theta = rng.normal(size=len(noise.mean)) / 2
    loss, gradient = (lambda t, part=part: noise._loss(t, *data)[part] for part in (0, 1))
    assert check_grad(loss, gradient, theta) < 1e-5 * np.linalg.norm(gradient(theta))


def test_exclusive_tags_are_found_among_others():
    rng = np.random.default_rng(0)
    free = rng.random((600, 30)) < np.geomspace(0.5, 0.01, 30)
    classes, seasons = (np.eye(size, dtype=bool)[rng.integers(size, size=600)] for size in (6, 4))
    classes[:5, :2] = True  # a few photos are filed twice
    seasons[:60] = False  # and some have no season
    assert groups_of(free) == []
    found = groups_of(np.hstack([classes, seasons, free]))
    assert sorted(found) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9]]


def test_many_small_classes_are_found_among_commoner_tags():
    free = np.random.default_rng(0).random((1000, 50)) < np.geomspace(0.3, 0.005, 50)
    assert groups_of(np.hstack([np.eye(100, dtype=bool).repeat(10, axis=0), free])) == [
        [*range(100)]
    ]


def test_rare_tags_that_never_meet_are_no_group():
    assert groups_of(np.eye(200, 4, dtype=bool).repeat(6, axis=0)) == []


def test_wrong_and_missing_tags_are_found_with_their_rates():
    X, tagged, truth = make_tagged(1200, n_features=5, n_tags=3, precision=0.8, random_state=0)
    ranker = clone(RANKER)
    doubt, is_wrong = ranker.doubt(X, sparse.csr_array(tagged)), tagged != truth
    assert vars(ranker) == vars(RANKER)
    for part in (tagged, ~tagged):
        assert roc_auc_score(is_wrong[part], doubt[part]) > 0.9
        assert doubt[part].mean() == pytest.approx(is_wrong[part].mean(), rel=0.3)
    assert doubt[doubt > 0.5].mean() == pytest.approx(is_wrong[doubt > 0.5].mean(), abs=0.15)


@may_be_weak
@pytest.mark.parametrize(("n_classes", "wrong"), [(2, 0.1), (6, 0.1), (6, 0.4), (40, 0.15)])
def test_wrong_classes_are_found(n_classes, wrong):
    X, tagged, truth = make_classes(1200, n_classes, wrong)
    doubt = RANKER.doubt(X, tagged)
    assert_believable(doubt, tagged != truth, 0.7)
    np.testing.assert_allclose(np.abs(tagged - doubt).sum(axis=1), 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_clear_collection_is_put_right(seed):
    truth = np.eye(3, dtype=bool)[np.arange(90) % 3]
    X = np.random.default_rng(seed).normal(size=(90, 30)) + 8 * truth @ np.eye(3, 30)
    tagged = np.r_[np.roll(truth[:6], 1, axis=1), np.roll(truth[6:12], 2, axis=1), truth[12:]]
    np.testing.assert_array_equal(RANKER.doubt(X, tagged) > 0.5, tagged != truth)
    assert roc_auc_score((tagged != truth)[:, 0], RANKER.doubt(X, tagged[:, 0])) == 1


def test_a_class_that_is_often_taken_for_one_other_is_found():
    X, _, truth = make_classes(1200, 4, 0)
    is_moved = np.random.default_rng(1).random((1200, 1)) < 0.25
    tagged = np.where(is_moved, np.roll(truth, 1, axis=1), truth)
    assert_believable(RANKER.doubt(X, tagged), tagged != truth, 0.9)


@pytest.mark.parametrize("seed", range(2))
def test_weak_features_do_not_hide_mistakes_between_look_alikes(seed):
    rng, y = np.random.default_rng(seed), np.arange(1600) % 20
    centres = 0.75 * rng.normal(size=(20, 12))
    X = centres[y] + rng.normal(size=(1600, 12))
    look_alike = rbf_kernel(centres).argsort(axis=1)[:, -2]
    is_wrong = rng.random(1600) < 0.25
    given = np.eye(20, dtype=bool)[np.where(is_wrong, look_alike[y], y)]
    right = np.eye(20, dtype=bool)[y]
    with pytest.warns(UserWarning, match="too weak"):
        dirty, clean = (RANKER.doubt(X, labels)[labels] for labels in (given, right))
    assert f1_score(is_wrong, dirty > 0.5) > 0.5
    assert is_wrong.sum() < dirty.sum() < 2 * is_wrong.sum()
    assert (clean > 0.5).sum() < (dirty > 0.5).sum() / 2


@may_be_weak
def test_mistakes_are_found_where_one_class_is_rare():
    rng, y = np.random.default_rng(0), np.arange(1200) < 80
    X = rng.normal(size=(1200, 5)) + 3 * y[:, None]
    is_wrong = rng.random(1200) < 0.1
    given = np.eye(2, dtype=bool)[(y ^ is_wrong).astype(int)]
    assert f1_score(is_wrong, RANKER.doubt(X, given)[given] > 0.5) > 0.9


def test_photos_with_no_class_or_two_get_one():
    X, tagged, truth = make_classes(900, 5, 0)
    tagged[:200], tagged[200:205] = False, tagged[200:205] | tagged[201:206]
    doubt = RANKER.doubt(X, tagged)
    assert_believable(doubt, tagged != truth, 0.9)
    assert ((doubt > 0.5) == (tagged != truth))[200:205].all()


@pytest.mark.parametrize("informative", [True, False])
@pytest.mark.parametrize("kind", ["classes", "tags"])
@may_be_weak
def test_right_tags_raise_few_alarms(kind, informative):
    if kind == "classes":
        X, _, truth = make_classes(900, 6, 0)
    else:
        X, _, truth = make_tagged(900, n_features=20, n_tags=8, prevalence=0.1, random_state=0)
    X = X if informative else np.random.default_rng(1).normal(size=X.shape)
    assert (RANKER.doubt(X, truth) > 0.5).sum() < 0.02 * truth.sum()


@may_be_weak
def test_other_tags_order_the_doubts_where_pictures_say_nothing():
    rng = np.random.default_rng(0)
    truth = (rng.random((800, 3)) < 0.25).repeat(5, axis=1)  # five tags for each of three scenes
    tagged = rng.random(truth.shape) < np.where(truth, 0.7, 0.03)
    doubt = RANKER.doubt(rng.normal(size=(800, 5)), tagged)
    assert roc_auc_score(truth[~tagged], doubt[~tagged]) > 0.75


@may_be_weak
def test_other_tags_count_for_more_as_the_pictures_get_weaker():
    rng = np.random.default_rng(0)
    scenes = rng.random((800, 3)) < 0.25
    truth = scenes.repeat(5, axis=1)
    tagged = rng.random(truth.shape) < np.where(truth, 0.7, 0.03)
    X = np.hstack([0.7 * scenes, np.zeros((800, 30))]) + rng.normal(size=(800, 33))
    doubt = RANKER.doubt(X, tagged)
    assert roc_auc_score(truth[~tagged], doubt[~tagged]) > 0.93  # 0.86 at a fixed weight of 1/4


def test_rare_tags_are_judged_beside_common_ones():
    X, tagged, truth = make_tagged(
        1000,
        n_features=30,
        n_tags=40,
        prevalence=0.015,
        precision=0.8,
        recall=0.7,
        separation=6,
        random_state=0,
    )
    extremes = np.arange(1000)[:, None] < [0, 1, 1000]
    doubt = TagRanker().doubt(X, np.hstack([tagged, extremes]))
    assert average_precision_score(~truth[tagged], doubt[:, :40][tagged]) > 0.85
    assert not doubt[:, [40, 42]].any() and np.isfinite(doubt).all()


@may_be_weak
def test_doubt_is_not_swayed_by_a_model_that_memorises():
    rng = np.random.default_rng(0)
    noise, tags, ranker = rng.normal(size=(300, 50)), rng.random(300) < 0.2, TagRanker(alpha=1e-3)
    assert ranker.fit(noise, tags).score(noise, tags) == 1
    assert ranker.doubt(noise, tags)[tags].mean() > 0.05


@may_be_weak
def test_identical_photos_leave_the_tags_in_charge():
    tagged = np.eye(3, dtype=bool)[np.arange(90) % 3]
    for tags in (tagged, tagged[:, 0]):
        assert RANKER.doubt(np.ones((90, 4)), tags).max() < 0.5
