"""Instance scores point at the witnesses, however many they are, or a warning says they cannot."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

from akt_pmil import AutoMIL, AutoMILRegressor
from akt_pmil.auto._blend import _signs
from akt_pmil.datasets import DataNotAvailable, load_birds
from akt_pmil.metrics import auc

FRACTIONS = [0.005, 0.02, 0.1, 0.3, 0.5, 0.8, 0.95]
#: Training bags, instances in a bag, features and precision, on each side of every limit.
SHAPES = {
    "small": (40, 20, 8, np.float64),
    "30,000 instances": (60, 500, 8, np.float64),
    "over 30,000 instances": (60, 501, 8, np.float64),
    "converted to float64": (60, 500, 8, np.float32),
    "kept as float32": (60, 530, 8, np.float32),
    "principal components": (60, 200, 49, np.float32),
    "randomised components": (40, 30, 1101, np.float32),
    "fewer references than bags": (620, 20, 8, np.float64),
}
QUICK = [
    *product(["over 30,000 instances"], [0.005, 0.1, 0.8], ["apart"]),
    ("over 30,000 instances", 0.1, "tight"),
    ("kept as float32", 0.95, "shifted"),
    ("small", 0.1, "apart"),
    ("small", 0.95, "tight"),
]
ALL = product(SHAPES, FRACTIONS, ["apart", "tight", "shifted"])
CASES = QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in ALL if case not in QUICK]


def simulate(shape, fraction, kind):
    """Witnesses lie apart: as spread out as the rest, in a tight cluster, or in shifted bags."""
    n_train, size, n_features, dtype = SHAPES[shape]
    rng, y = np.random.default_rng(0), np.arange(n_train + 6) % 2
    X = rng.normal(size=(len(y), size, n_features))
    is_witness = (y[:, None] == 1) & (np.arange(size) < np.ceil(fraction * size))
    X[is_witness] *= 0.2 if kind == "tight" else 1
    X[is_witness, : max(2, n_features // 8)] += 3
    X += rng.normal(0, 0.5 * (kind == "shifted"), (len(y), 1, n_features))
    return X.astype(dtype), y, is_witness


def instance_auc(model, X, is_witness):
    """Average over the three new bags that have witnesses."""
    return np.mean([auc(is_witness[bag], model.score_instances(X[bag])) for bag in (-1, -3, -5)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("shape", "fraction", "kind"), CASES)
def test_witnesses_score_highest(shape, fraction, kind):
    X, y, is_witness = simulate(shape, fraction, kind)
    assert instance_auc(AutoMIL().fit(X[:-6], y[:-6]), X, is_witness) > 0.95


@pytest.mark.parametrize("fraction", [0.02, 0.8])
def test_witnesses_of_the_negative_class_score_lowest(fraction):
    X, y, is_witness = simulate("principal components", fraction, "shifted")
    assert instance_auc(AutoMIL().fit(X[:-6], 1 - y[:-6]), X, is_witness) < 0.05


@pytest.mark.parametrize("fraction", [0.05, 0.8])
@pytest.mark.parametrize("names", [("other", "musk"), ("healthy", "tumour")])
def test_witnesses_score_highest_whatever_their_class_is_called(names, fraction):
    X, y, is_witness = simulate("small", fraction, "shifted")
    assert instance_auc(AutoMIL().fit(X[:-6], np.take(names, y[:-6])), X, is_witness) > 0.95


def test_common_witnesses_that_no_plane_separates_score_highest():
    rng, y = np.random.default_rng(0), np.arange(66) % 2
    X = rng.normal(size=(66, 20, 6))
    is_witness = (y[:, None] == 1) & (np.arange(20) < 12)
    X[..., 0] = np.where(is_witness, 0.1 * X[..., 0], X[..., 0] + np.sign(X[..., 0]))
    assert instance_auc(AutoMIL().fit(X[:-6], y[:-6]), X, is_witness) > 0.95


def test_the_song_of_the_winter_wren_is_found():
    try:
        birds = load_birds("Winter Wren")
    except DataNotAvailable as error:
        pytest.skip(str(error))
    train, test = birds[::2], birds[1::2]
    scores = AutoMIL().fit(train.bags, train.labels).score_instances(np.vstack(test.bags))
    truth = np.concatenate(test.instance_labels)
    assert auc(truth[truth >= 0], scores[truth >= 0]) > 0.75


def test_witnesses_of_a_greater_target_score_highest():
    X, y, is_witness = simulate("over 30,000 instances", 0.8, "apart")
    assert instance_auc(AutoMILRegressor().fit(X[:-6], y[:-6]), X, is_witness) > 0.95


@pytest.mark.parametrize("fraction", [0.05, 0.9])
@pytest.mark.parametrize("density", [0.05, 0.15])
def test_witnesses_among_counts_of_words(density, fraction):
    rng, y = np.random.default_rng(0), np.arange(46) % 2
    X = rng.poisson(density, (46, 40, 60)).astype(float)
    is_witness = (y[:, None] == 1) & (np.arange(40) < fraction * 40)
    X[is_witness, :3] += 2
    model = AutoMIL().fit([sparse.csr_array(bag) for bag in X[:-6]], y[:-6])
    assert instance_auc(model, X, is_witness) > 0.95


def test_sparse_data_is_spared_the_trees(monkeypatch):
    monkeypatch.delattr("akt_pmil.auto.views.fit_instance_trees")
    AutoMIL().fit(np.random.default_rng(0).poisson(0.05, (12, 5, 40)), np.arange(12) % 2)


def test_a_warning_says_when_no_view_supports_a_heat_map():
    X, y, _ = simulate("small", 0.5, "apart")
    says_nothing = AutoMIL().fit(X[y == 0], np.arange(23) % 2)
    for model in (says_nothing, AutoMIL(views="distances").fit(X, y)):
        with pytest.warns(UserWarning, match="no view of AutoMIL supports a heat map"):
            scores = model.score_instances(X[1])
        np.testing.assert_allclose(scores, model.decision_function(X[1][:, None]))


@pytest.mark.filterwarnings("ignore:no view of AutoMIL supports")
def test_sparse_instances_without_a_heat_map_are_scored_as_bags_of_one():
    X = sparse.random_array((1100, 40), density=0.05, random_state=0, format="csr")
    model = AutoMIL(views=["distances", "pooled", "landmarks"])
    model.fit([X[start : start + 5] for start in range(0, 100, 5)], np.arange(20) % 2)
    alone = model.decision_function([X[row : row + 1] for row in range(1100)])
    np.testing.assert_allclose(model.score_instances(X), alone)


def test_the_size_of_bags_alone_supports_no_heat_map():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    bags = [rng.exponential(size=(5 + 60 * label, 4)) for label in y]
    with pytest.warns(UserWarning, match="no view of AutoMIL supports a heat map"):
        AutoMIL(views="rarity").fit(bags, y).score_instances(bags[1])


@pytest.mark.parametrize(
    ("t_mean", "t_skew", "sign"),
    [(5, -9, 1), (-5, 9, -1), (3, -5, -1), (3, 0, 1), (0, 3, 1), (3, -3, 0), (-3, 0, 0), (1, 1, 0)],
)
def test_a_view_is_reversed_only_on_clear_evidence_and_dropped_on_mixed(t_mean, t_skew, sign):
    assert _signs(np.array([t_mean]), np.array([t_skew])) == sign
