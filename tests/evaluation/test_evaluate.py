"""``evaluate`` on estimators such as a user writes in a notebook."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale

from akt_pmil import BagData, BagScaler, Comparison, FewShotMIL, evaluate, make_bag_pipeline
from akt_pmil.baselines import BagMISVM
from akt_pmil.datasets import make_bags, make_transfer_bags
from akt_pmil.evaluation import _methods, define_task
from akt_pmil.evaluation._splits import fixed_splits, random_splits


class Linear(ClassifierMixin, BaseEstimator):
    """Weighs the means of some features by their covariance with the label."""

    def __init__(self, columns=(0, 1)):
        self.columns = columns

    def fit(self, bags, y):
        self.classes_ = np.unique(y)
        self.coef_ = ((y == self.classes_[1]) - np.mean(y == self.classes_[1])) @ np.mean(
            bags, axis=1
        )[:, self.columns]
        return self

    def decision_function(self, bags):
        return np.mean(bags, axis=1)[:, self.columns] @ self.coef_


class Spy(Linear):
    seen = None

    def fit(self, bags, y, groups=None):
        Spy.seen.append((np.array(bags)[:, 0, -1], groups))
        return super().fit(bags, y)


def on_means(model):
    return make_pipeline(FunctionTransformer(lambda bags: np.mean(bags, axis=1)), model)


def study(n_patients=40, n_each=1, shift=1.0, seed=0, n_classes=2):
    """Features 0 and 2 carry the label equally. The last is the patient's number."""
    generator, patients = np.random.default_rng(seed), np.repeat(np.arange(n_patients), n_each)
    labels = generator.permutation(n_patients)[patients] % n_classes
    bags = generator.normal(size=(n_patients, 1, 5))[patients]
    bags = bags + 0.2 * generator.normal(size=(len(patients), 2, 5))
    bags[:, :, [0, 2]] += shift * labels[:, None, None]
    bags[:, :, -1] = patients[:, None]
    groups = patients if n_each > 1 else None
    return BagData(list(bags), labels, np.arange(len(bags)).astype(str), groups=groups)


def test_the_lesser_label_can_be_positive_for_a_pipeline():
    methods = {"mine": on_means(LogisticRegression())}
    usual, flipped = (evaluate(study(), methods, KFold(2), positive=label) for label in (1, 0))
    np.testing.assert_allclose(flipped.scores.score, -usual.scores.score, atol=1e-6)


def test_regression():
    data = study()
    data = replace(data, labels=np.mean(data.bags, axis=1)[:, 0] + np.sin(np.arange(40)))
    result = evaluate(data, {"mine": on_means(LinearRegression()), "pooled": "pooled"})
    r2 = [r2_score(own.label, own.score) for _, own in result.scores.groupby("method")]
    np.testing.assert_allclose(result.summary()["mean"], r2)
    assert result.against("mine").loc["pooled", "difference"] == pytest.approx(r2[0] - r2[1])


@pytest.mark.parametrize("method", ["SetKernelSVM", "pooled"])
def test_a_held_out_score_depends_on_no_held_out_label_or_other_held_out_bag(method):
    data, cv = study(), [(np.arange(24), np.arange(24, 40))]
    labels = np.r_[data.labels[:24], 1 - data.labels[24:]]
    changed = replace(data, labels=labels, bags=[*data.bags[:-1], 100 * data.bags[-1]])
    before, after = (evaluate(own, [method], cv).scores.score[:-1] for own in (data, changed))
    np.testing.assert_allclose(before, after)


@pytest.mark.parametrize(
    "model",
    [
        Spy(),
        make_pipeline(FunctionTransformer(), Spy()),
        GridSearchCV(Spy(), {"columns": [(0, 1)]}, scoring="roc_auc", cv=GroupKFold(2)),
    ],
)
def test_groups_reach_the_folds_and_every_fit(model, monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    result = evaluate(study(20, 3), {"spy": model, "no groups": on_means(GaussianNB())}, 2)
    assert (result.scores.groupby("group").fold.nunique() == 1).all()
    assert len(Spy.seen) >= 2 and all(np.array_equal(*pair) for pair in Spy.seen)


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_hospitals_are_held_out_while_patients_are_scored(cv):
    data = study(40, 2)
    result = evaluate(data, {"mine": Linear()}, cv, hold_out=data.groups // 10, per_group=True)
    scores = result.scores
    assert sorted(scores.group) == list(range(40)) and "over the 40 tested groups" in repr(result)
    assert scores.fold.is_monotonic_increasing
    assert (scores.groupby(scores.group // 10).fold.nunique() == 1).all()
    each_bag = evaluate(data, {"mine": Linear()}, cv, hold_out=data.groups // 10).scores
    np.testing.assert_allclose(
        scores.sort_values("group").score, each_bag.groupby("group").score.mean()
    )
    aucs = [roc_auc_score(own.label, own.score) for _, own in scores.groupby("fold")]
    np.testing.assert_allclose(result.rows.auc, aucs)


def test_it_warns_of_hospitals_that_give_the_label_away_and_of_divided_patients():
    data = study(60, 2)
    hospitals = data.groups % 4 + 4 * np.where(data.groups < 2, 1 - data.labels, data.labels)
    with pytest.warns(UserWarning, match="nearly determines the label: the 8 groups"):
        evaluate(data, {"mine": Linear()}, 2, hold_out=hospitals)
    with pytest.warns(UserWarning, match="1 of the 60 groups have bags in both"):
        evaluate(data, {"mine": Linear()}, [(np.arange(81), np.arange(81, 120))])
    with pytest.warns(UserWarning, match="1 of the tested bags have the values"):
        copied = replace(data, bags=[*data.bags[:-1], data.bags[0][::-1]])
        evaluate(copied, {"mine": Linear()}, [(np.arange(80), np.arange(80, 120))])


@pytest.mark.parametrize("n_each", [1, 3])
def test_equal_methods_are_seldom_called_different_and_unequal_ones_usually(n_each):
    def share_called_different(columns, shift, n_studies):
        methods = {"a": Linear(), "b": Linear(columns)}
        results = (evaluate(study(40, n_each, shift, x), methods, 3) for x in range(n_studies))
        return np.mean([result.against("a").p.item() < 0.05 for result in results])

    assert share_called_different((2, 3), shift=0, n_studies=60) <= 0.05
    assert share_called_different((1, 3), shift=3, n_studies=10) >= 0.6


def test_the_p_values_of_held_out_scores_have_holms_correction():
    methods = {"a": Linear(), "b": Linear((1, 3))}
    alone = evaluate(study(shift=3), methods).against("a").p["b"]
    both = evaluate(study(shift=3), methods | {"copy": Linear()}).against("a")
    assert both.p.tolist() == pytest.approx([2 * alone, 1])


def test_pairing_cancels_the_luck_of_the_test_bags():
    leads = evaluate(study(shift=1.5), {"a": Linear(), "copy": Linear()}).against("a")
    assert leads.loc["copy"].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_groups_whole_whatever_the_order_of_the_bags(seed):
    generator = np.random.default_rng(seed)
    groups = np.repeat(np.arange(12), generator.integers(1, 6, 12))
    labels, order = generator.permutation(12)[groups] % 3, generator.permutation(len(groups))
    task = define_task(
        BagData([None] * len(groups), labels, order, groups=groups), None, False, seed
    )
    splits, shuffled = random_splits(task, 5), random_splits(task.take(order), 5)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    for (train, test, _), other in zip(splits, shuffled, strict=True):
        assert set(groups[train]).isdisjoint(groups[test])
        assert set(labels[test]) == {0, 1, 2}
        assert set(order[other.test]) == set(test)


@pytest.mark.parametrize("n_features", [3, 40])
def test_the_baselines_ridge_is_scikit_learns(n_features):
    bags = np.random.default_rng(0).normal(size=(25, 4, n_features))
    means, maxima = scale(bags.mean(axis=1)), scale(bags.max(axis=1))
    y = maxima[:, 0] + np.sin(np.arange(25)) + 7
    poolings = [means, maxima, np.hstack([means, maxima])]
    peers = [(RidgeCV(X.shape[1] * _methods._PENALTIES).fit(X, y), X) for X in poolings]
    peer, X = max(peers, key=lambda pair: pair[0].best_score_)
    predicted = _methods.PooledRidge(regression=True).fit(bags, y).predict(bags)
    np.testing.assert_allclose(predicted[:, 0], peer.predict(X))


def test_the_baseline_is_not_made_confident_by_recognising_patients():
    data = study(20, 4, shift=0)
    bags = np.array(data.bags) + np.random.default_rng(0).normal(size=(20, 1, 5))[data.groups]
    bags = np.tanh(bags[..., :4] @ np.random.default_rng(1).normal(size=(4, 60)))
    grouped, plain = (
        abs(_methods.PooledRidge().fit(bags, data.labels, groups).decision_function(bags)).mean()
        for groups in (data.groups, None)
    )
    assert grouped < plain / 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": [Linear()]}, "needs a name for each estimator"),
        ({"methods": {"mine": Linear}}, "mine must be a scikit-learn estimator"),
        ({"methods": ["mils"]}, "Did you mean MILES"),
        ({"methods": {}}, "no methods"),
        ({"regression": True}, "spy cannot predict a number"),
        ({"cv": 1}, "cv must be a number of folds"),
        ({"cv": [([0, 1], [99])]}, "split 1 must be a pair"),
        ({"cv": [(range(30), range(29, 40))]}, "both trains and tests on '29'"),
        ({"cv": [([0], range(1, 40))]}, "none is left to train on"),
        ({"hold_out": [1, 2]}, "hold_out needs a value for each of 40 bags"),
        ({"hold_out": [*range(39), None]}, "hold_out lacks a value for bag 39"),
        ({"per_group": True}, "per_group needs groups"),
        ({"per_group": True, "data": replace(study(), groups=np.arange(40) // 4)}, "has several"),
        ({"data": study().bags}, "must be a BagData"),
        ({"methods": {"mine": GaussianNB()}}, "mine gets bags, but GaussianNB takes one table"),
        ({"cv": LeaveOneOut()}, "no split tests bags of two classes"),
        ({"cv": LeaveOneOut(), "scoring": "roc_auc"}, "no split tests bags of two classes"),
        ({"scoring": "auc"}, "not a valid scoring value"),
        ({"scoring": roc_auc_score}, "is a metric: pass .*make_scorer"),
        ({"grids": {"C": [1]}}, "grids has 'C'"),
        ({"grids": {"spy": {"C": [1]}}}, "Invalid parameter 'C'"),
        ({"sources": {"a": ([], [])}}, "no method can use the sources"),
    ],
)
def test_bad_input_is_refused_before_any_fit(arguments, message):
    with pytest.raises(ValueError, match=message):  # A fit would fail, as Spy.seen is None.
        evaluate(**{"data": study(), "methods": {"spy": Spy()}} | arguments)


def test_scores_that_are_no_numbers_name_their_method():
    class Broken(Linear):
        def decision_function(self, bags):
            return np.full(len(bags), np.nan)

    with pytest.raises(ValueError, match=r"mine failed in fold 1: .* 8 that are NaN"):
        evaluate(study(), {"mine": Broken()})


@pytest.mark.parametrize(
    "folds",
    [
        ["train", "val", "test"],
        ["Training set", "val_set", "test_set"],
        ["train", "dev", "eval"],
        ["train", "train", "val"],  # with no test set, the validation bags are tested
    ],
)
def test_a_fold_named_like_training_is_never_tested(folds):
    data = BagData([np.eye(2)] * 6, np.arange(6) % 2, np.arange(6).astype(str))
    (split,) = fixed_splits(define_task(data, None, False, 0), np.repeat(folds, 2))
    assert (split.train.tolist(), split.test.tolist()) == ([0, 1, 2, 3], [4, 5])


@pytest.mark.parametrize("fold", ["1", "train"])
def test_one_fold_for_all_bags_is_refused(fold):
    with pytest.raises(ValueError, match=f"every bag is in the fold '{fold}'"):
        fixed_splits(define_task(study(), None, False, 0), np.repeat(fold, 40))


@pytest.mark.parametrize(
    ("labels", "ending"),
    [([0, 1] * 4 + [2], "add --regression"), (["a", "b"] * 4 + ["c"], "two of each class")],
)
def test_a_class_of_one_bag_is_named_and_only_a_number_may_be_a_quantity(labels, ending):
    task = define_task(replace(study(9), labels=np.array(labels)), None, False, 0)
    with pytest.raises(ValueError, match=f"^class {labels[-1]} has one bag.*{ending}$"):
        random_splits(task, 3)


def test_with_several_labels_a_training_set_needs_both_values_of_each():
    labels = np.column_stack([np.arange(8) % 2, np.arange(8) > 0]).astype(int)
    task = define_task(replace(study(8), labels=labels, label_names=("sky", "sea")), None, False, 0)
    with pytest.raises(ValueError, match="sea = 0 has one bag"):
        random_splits(task, 2)


class Stacks(Linear):
    """Cross-validates inside its fit, as scikit-learn allows only without metadata routing."""

    def fit(self, bags, y, groups=None):
        cross_val_predict(on_means(GaussianNB()), bags, y, groups=groups, cv=GroupKFold(2))
        return super().fit(bags, y)


def test_a_step_may_cross_validate_by_groups():
    model = make_pipeline(FunctionTransformer(), Stacks())
    assert len(evaluate(study(20, 3), {"mine": model}, 2).rows) == 2


def test_a_recoded_label_is_an_integer():
    class Strict(Linear):
        def fit(self, bags, y):
            assert y.dtype.kind == "i"
            return super().fit(bags, y)

    assert evaluate(study(shift=3), {"mine": Strict()}, 2, positive=0).rows.accuracy.min() > 0.4


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_copies_of_a_bag_share_a_fold_whatever_the_order_of_their_rows(container):
    data = study()
    bags = [*data.bags, *(bag[::-1] for bag in data.bags)]
    doubled = BagData([*map(container, bags)], np.tile(data.labels, 2), np.tile(data.ids, 2))
    with pytest.warns(UserWarning, match="kept in its fold"):
        scores = evaluate(doubled, {"mine": Linear()}).scores
    assert (scores.groupby("bag").fold.nunique() == 1).all()


def test_each_repeat_has_its_seed_and_its_folds_do_not_count_as_independent():
    class Noisy(Linear):
        def __init__(self, columns=(0, 1), random_state=None):
            self.columns, self.random_state = columns, random_state

    def seed_of(model, bags, y):
        return model.random_state

    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=3, random_state=0)
    methods = {"free": Noisy(), "fixed": Noisy((2, 3), random_state=7)}
    rows = evaluate(study(), methods, cv, scoring=seed_of, random_state=1).rows
    assert rows.seed_of.tolist() == [1, 1, 2, 2, 3, 3] + [7] * 6
    again, told = (Comparison(rows, "auc", "fold", n_folds=n).against("free") for n in (None, 2))
    pd.testing.assert_frame_equal(again, told)


def test_the_auc_leaves_out_folds_that_lack_a_class():
    data = study()
    tests = [np.flatnonzero(data.labels)[:3], np.arange(20, 30), np.arange(30, 40)]
    result = evaluate(data, {"mine": Linear()}, [(np.delete(range(40), x), x) for x in tests])
    assert result.summary()["mean"].item() == pytest.approx(result.rows.auc[1:].mean())
    assert "1 of the folds lack a class" in repr(result)


def test_scorers_and_thresholds_apply_to_groups():
    class Never(Linear):
        def predict(self, bags):
            return np.zeros(len(bags), int)

    options = {"per_group": True, "scoring": ["roc_auc", "recall"]}
    rows = evaluate(study(20, 3, 3), {"mine": Never()}, 2, **options).rows
    np.testing.assert_allclose(rows.roc_auc, rows.auc)
    assert (rows.recall == 0).all() and (rows.accuracy == 0.5).all()


@pytest.mark.parametrize("labels", [[0, 1], ["non-musk", "musk"]])
def test_instance_auc_is_over_the_test_instances_that_have_a_label(labels):
    data = make_bags(40, bag_size=4, separation=3, random_state=0)
    known = [np.r_[own[:-1], -1] for own in data.instance_labels]
    model = make_pipeline(BagScaler(), BagMISVM()).fit(data[:20].bags, data[:20].labels)
    inside = model[1].score_instances(np.vstack(model[0].transform(data[20:].bags)))
    truth = np.concatenate(known[20:])
    data = replace(data, labels=np.array(labels)[data.labels], instance_labels=known)
    methods = {"MI-SVM": "MI-SVM", "own": model, "bags only": Linear()}
    means = evaluate(data, methods, [(range(20), range(20, 40))]).summary("instance_auc")["mean"]
    expected = roc_auc_score(truth[truth >= 0], inside[truth >= 0])
    np.testing.assert_allclose(means, [expected, expected, np.nan])


def test_sources_reach_a_method_through_its_pipeline():
    target, sources = make_transfer_bags(12, random_state=0)
    given = {"mine": make_pipeline(BagScaler(), FewShotMIL())}
    built_in = {"mine": make_bag_pipeline(BagScaler(), FewShotMIL(sources))}
    scores = evaluate(target, given, 2, sources=sources).scores.score
    np.testing.assert_allclose(scores, evaluate(target, built_in, 2).scores.score)
    assert not np.allclose(scores, evaluate(target, given, 2).scores.score)


def test_a_grid_stays_with_its_method_when_two_names_mean_one_regressor():
    data = replace(study(), labels=np.linspace(0, 1, 40))
    methods = {name: name for name in ("AutoMIL", "AutoMILRegressor")}
    methods["mine"] = on_means(LinearRegression())
    grids = {"mine": {"linearregression__fit_intercept": [False]}}
    result = evaluate(data, methods, 2, grids=grids)
    chosen = result.rows.set_index("method")["linearregression__fit_intercept"]
    assert chosen.dropna().to_dict() == {"mine": False}


def instance_aucs(data, instance_labels):
    data = replace(data, instance_labels=instance_labels)
    return (
        evaluate(data, ["SIL-SVM"], 2, positive=max(data.labels))
        .rows.get("instance_auc", pd.Series())
        .tolist()
    )


@pytest.mark.parametrize(
    "spellings",
    [(0, 1, np.nan), (0, 1, None), ("no", "yes", "-1"), ("no", "yes", ""), (-1, 1, None)],
)
def test_instances_without_a_label_are_not_taken_for_negative_ones(spellings):
    data = make_bags(40, separation=2, random_state=0)
    codes = [np.where(np.arange(len(x)) % 3, x, -1).astype(int) for x in data.instance_labels]
    expected = instance_aucs(data, codes)
    data = replace(data, labels=np.array(spellings[:2])[data.labels])
    assert instance_aucs(data, [np.array(spellings)[x] for x in codes]) == expected


@pytest.mark.parametrize("spellings", [(0, 255, 255), (0, 1, 2), ("no", "yes", "yes")])
def test_instance_labels_that_name_no_class_give_no_auc(spellings):
    data = make_bags(40, random_state=0)
    codes = [x * (1 + np.arange(len(x)) % 2) for x in data.instance_labels]
    with pytest.warns(UserWarning, match="there is no instance AUC"):
        assert instance_aucs(data, [np.array(spellings)[x] for x in codes]) == []


def test_the_folds_of_the_data_are_the_default_splits():
    data = replace(make_bags(40, random_state=0), folds=np.repeat(["train", "test"], 20))
    assert evaluate(data, ["MeanLogistic"]).scores["bag"].tolist() == data.ids[20:].tolist()
    assert len(evaluate(data, ["MeanLogistic"], cv=4).rows) == 4


def test_a_search_at_the_end_of_a_pipeline_shows_its_choice():
    model = on_means(GridSearchCV(LogisticRegression(), {"C": [0.5, 2]}, cv=2))
    assert {*evaluate(make_bags(40, bag_size=4, random_state=0), {"mine": model}, 2).rows["C"]} <= {
        0.5,
        2,
    }


def test_a_pooled_r2_says_so():
    data = make_bags(40, bag_size=4, random_state=0)
    data = replace(data, labels=np.array([bag[:, 0].mean() for bag in data.bags]))
    methods = {"mine": on_means(RidgeCV())}
    assert "folds pooled" in evaluate(data, methods).to_latex()
    assert "folds pooled" not in repr(evaluate(data, methods, scoring="neg_max_error"))
