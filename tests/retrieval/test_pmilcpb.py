import numpy as np
import pytest
from sklearn.base import clone

from akt_pmil import MILCPB, PMILCPB, tag_rank_score
from akt_pmil.datasets import make_tagged
from akt_pmil.metrics import auc


@pytest.fixture(scope="module")
def data():
    return make_tagged(2000, prevalence=0.15, precision=0.6, recall=0.8, random_state=0)


def test_each_stage_adds_the_tagged_images_that_the_last_one_scored_highest(data):
    X, tagged, truth = data
    rank = np.random.default_rng(0).normal(size=len(X))
    model = PMILCPB(n_bags=12, random_state=0).fit(X, tagged, rank)
    assert model.stage_n_bags_ == [5, 7, 10, 12]
    rows = np.flatnonzero(tagged)
    np.testing.assert_array_equal(model.selected_[:75], rows[np.argsort(-rank[rows])][:75])
    for stage, start, stop in zip(model.stages_, [75, 105, 150], [105, 150, 180], strict=False):
        rest = np.setdiff1d(rows, model.selected_[:start])
        best = rest[np.argsort(-stage.score_instances(X[rest]))][: stop - start]
        np.testing.assert_array_equal(model.selected_[start:stop], best)
    assert len(set(model.negatives_)) == len(model.instance_labels_) == 180
    assert not tagged[model.negatives_].any()
    assert truth[model.selected_[75:]].mean() > truth[model.selected_[:75]].mean() + 0.15
    assert auc(truth, model.decision_function(X)) > auc(truth, tagged)


def test_tied_ranks_keep_their_order_and_no_ranks_give_a_random_one(data):
    X, tagged, _ = data
    first_rows = np.flatnonzero(tagged)[:30].tolist()
    model = PMILCPB(2, 2, random_state=0)
    assert model.fit(X, tagged, np.zeros(len(X))).selected_.tolist() == first_rows
    assert len({*model.fit(X, tagged).selected_} & {*first_rows}) < 10


def test_the_soft_labels_are_those_of_the_selected_images(data):
    X, tagged, truth = data
    model = PMILCPB(5, 5, random_state=0).fit(X, tagged)
    assert auc(truth[model.selected_], model.instance_labels_) > 0.7


def test_the_last_increment_repeats(data):
    model = PMILCPB(1, 8, bag_size=3, n_inc=[1, 2], random_state=0).fit(*data[:2])
    assert model.stage_n_bags_ == [1, 2, 4, 6, 8]


def test_uses_what_there_is_when_tagged_images_run_out(data):
    model = PMILCPB(n_inc=1, random_state=0).fit(data[0], np.arange(2000) < 100)
    assert model.stage_n_bags_ == [5, 6, 7]
    assert sorted(model.selected_) == list(range(100))


@pytest.mark.parametrize(
    ("params", "tagged", "rank", "message"),
    [
        ({}, [0, 0, 0], None, "all images have a single class"),
        ({}, [0, 1, 2], None, "one query"),
        ({}, [0, 1], None, "3 images but 2 labels"),
        ({}, [0, 1, 1], [np.nan, 1, np.nan], "tagged image 2"),
        ({}, [0, 1, 1], [1, 2], "rank_score has shape"),
        ({"n_inc": [2, 0]}, [0, 1, 1], None, "n_inc"),
    ],
)
def test_bad_input_names_its_cause(params, tagged, rank, message):
    with pytest.raises(ValueError, match=message):
        PMILCPB(**params).fit(np.eye(3), tagged, rank)


def test_equation_7_prefers_an_early_tag_and_then_few_tags():
    tags = [["sea", "New York"], ["new york", "a", "b", "c"], ["NEW  YORK", "a"], []]
    assert tag_rank_score(tags, "new york").tolist() == [-1.5, -0.75, -0.5, -np.inf]
    with pytest.raises(ValueError, match="image 0 are one string"):
        tag_rank_score(["sky, sea"], "sky")


def test_the_last_stage_scores_and_the_seed_draws_the_negatives(data):
    X, tagged, _ = data
    first, second = (PMILCPB(2, 4, random_state=seed).fit(X, tagged) for seed in (0, 1))
    bags = np.split(X[np.r_[first.selected_, first.negatives_]], 8)
    refitted = MILCPB().fit(bags, [1] * 4 + [0] * 4)
    np.testing.assert_allclose(first.decision_function(X), refitted.score_instances(X))
    assert len({*first.negatives_} & {*second.negatives_}) < 15


def test_the_threshold_moves_if_every_training_bag_scores_below_zero(data):
    X, tagged, truth = data
    model = PMILCPB(2, 2, sigma=0.1, C=0.01, random_state=0).fit(X, tagged)
    unmoved, scores = model.stages_[-1].score_instances(X), model.decision_function(X)
    assert unmoved.max() < 0
    np.testing.assert_array_equal(model.score_instances(X), unmoved)
    assert np.ptp(scores - unmoved) < 1e-12
    predicted = model.predict(X).astype(bool)
    np.testing.assert_array_equal(predicted, scores > 0)
    assert truth[predicted].mean() > 2 * truth.mean()


def test_select_chooses_among_the_remaining_tagged_images(data):
    X, tagged, _ = data
    rows, papers = np.flatnonzero(tagged), PMILCPB(2, 7, random_state=0)
    restated = clone(papers).set_params(select=lambda scores, X, n: np.argsort(-scores)[:n])
    np.testing.assert_array_equal(*(m.fit(X, tagged).selected_ for m in (papers, restated)))

    lowest = clone(papers).set_params(select=lambda scores, X, n: np.argsort(X[:, 0])[:n])
    selected = lowest.fit(X, tagged).selected_
    rest = np.setdiff1d(rows, selected[:30])
    np.testing.assert_array_equal(selected[30:], rest[np.argsort(X[rest, 0])][:75])


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (lambda scores: scores, "three arguments"),
        (lambda scores, X, n: np.argsort(-scores), "30 different whole numbers"),
        (lambda scores, X, n: scores[:n], "30 different whole numbers"),
        (lambda scores, X, n: [0] * n, "30 different whole numbers"),
        (lambda scores, X, n: -np.arange(n), "from 0 to"),
        (lambda scores, X, n: None, "not None"),
        ("best", "'select' parameter"),
    ],
)
def test_a_wrong_select_is_refused(data, select, message):
    with pytest.raises(ValueError, match=message):
        PMILCPB(2, 4, select=select).fit(*data[:2])
