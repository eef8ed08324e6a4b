"""An estimator that ``cross_validate`` can score gets the same score from ``evaluate``."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from akt_pmil import BagData, BagScaler, evaluate
from akt_pmil.baselines import SetKernelSVM


def pool(bags):
    bags = [x.select_dtypes("number") if isinstance(x, pd.DataFrame) else x for x in bags]
    return np.array([np.ravel(bag.mean(axis=0)) for bag in bags])


def on_means(model):
    return make_pipeline(FunctionTransformer(pool), model)


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    def fit(self, bags, y):
        self.model_, self.classes_ = GaussianNB().fit(pool(bags), y), np.unique(y)
        return self

    def predict(self, bags):
        return self.model_.predict(pool(bags))


class PairsOfClasses(OnlyPredicts):
    def fit(self, bags, y):
        self.model_ = SVC(decision_function_shape="ovo").fit(pool(bags), y)
        self.classes_ = self.model_.classes_
        return self

    def decision_function(self, bags):
        return self.model_.decision_function(pool(bags))


LINEAR = on_means(LogisticRegression())
ANY_CLASSES = {
    "linear": LINEAR,
    "bayes": on_means(GaussianNB()),
    "ridge": on_means(RidgeClassifier()),
    "ovo": on_means(SVC(decision_function_shape="ovo")),
    "stack": StackingClassifier([("linear", LINEAR)], cv=2),
    "search": GridSearchCV(LINEAR, {"logisticregression__C": [1e-3, 1]}, cv=2),
    "labels": OnlyPredicts(),
    "pairs": PairsOfClasses(),
}
TWO_CLASSES = ANY_CLASSES | {
    "fixed": FixedThresholdClassifier(LINEAR, threshold=0.8),
    "tuned": TunedThresholdClassifierCV(LINEAR, cv=2, thresholds=5),
}
SEVERAL_LABELS = {
    "forest": on_means(RandomForestClassifier(3, random_state=0)),
    "neighbours": on_means(KNeighborsClassifier()),
}
BINARY = ["accuracy", "balanced_accuracy", "roc_auc", "f1", "average_precision", "neg_log_loss"]
MULTICLASS = ["accuracy", "balanced_accuracy", "roc_auc_ovr", "f1_macro"]
KINDS = {
    "signs": (lambda k: k % 2 * 2 - 1, {"fixed": TWO_CLASSES["fixed"]}, BINARY),
    "one and two": (lambda k: 1 + k % 2, {"linear": LINEAR}, BINARY),
    "booleans": (lambda k: k % 2 == 0, {"bayes": ANY_CLASSES["bayes"]}, BINARY),
    "words": (lambda k: np.where(k % 2, "musk", "non-musk"), TWO_CLASSES, BINARY),
    "classes": (lambda k: np.array([*"cab"], object)[k % 3], ANY_CLASSES, MULTICLASS),
    "labels": (
        lambda k: np.c_[k % 2, k // 3],
        SEVERAL_LABELS,
        ["accuracy", "roc_auc", "average_precision", "f1_macro", "f1_micro"],
    ),
    "quantity": (lambda k: k / 7, {"ridge": on_means(Ridge())}, ["r2", "neg_max_error"]),
}
CONTAINERS = [
    list,
    np.array,
    lambda bags: [sparse.csr_array(bag) for bag in bags],
    lambda bags: [pd.DataFrame(bag).assign(element=["C", "N", "O"]) for bag in bags],
    lambda bags: pd.Series(list(bags), index=range(len(bags), 0, -1)),
]


def draw(seed, label=lambda k: k % 2, container=list):
    generator = np.random.default_rng(seed)
    kinds, bags = generator.permutation(60) % 6, generator.normal(size=(60, 3, 4))
    bags[:, 0] += 2 * np.c_[kinds % 2, kinds % 3 == 1, kinds % 3 == 2, kinds // 3]
    return container(bags), label(kinds)


def data_of(bags, y):
    return BagData(bags, y, np.arange(len(y)).astype(str))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("seed", "kind", "name"),
    [(n, *case) for n, case in enumerate((k, name) for k in KINDS for name in KINDS[k][1])],
)
def test_every_score_that_scikit_learn_gives_is_ours(seed, kind, name):
    label, models, scoring = KINDS[kind]
    (bags, y), model = draw(seed, label, CONTAINERS[seed % 5]), models[name]
    cv = [
        KFold(2, shuffle=True, random_state=seed),
        ShuffleSplit(2, random_state=seed, test_size=0.4),
    ][seed % 2]

    def each_alone(model, bags, y):
        scores = {}
        for score in scoring:
            with suppress(AttributeError, ValueError):
                scores[score] = metrics.get_scorer(score)(model, bags, y)
        return scores

    theirs = cross_validate(model, bags, y, cv=cv, scoring=each_alone)
    scorable = [score for score in scoring if f"test_{score}" in theirs]
    assert len(scorable) >= 2
    given, usual = (
        evaluate(data_of(bags, y), {name: model}, cv, scoring=x) for x in (scorable, None)
    )
    for score in scorable:
        expected = theirs[f"test_{score}"]
        np.testing.assert_allclose(given.rows.groupby("fold")[score].mean(), expected)
        assert given.summary(score)["mean"].item() == pytest.approx(expected.mean())
        ours = "auc" if score.startswith("roc_auc") else score
        if ours in usual.rows and (kind, score) != ("labels", "accuracy"):
            np.testing.assert_allclose(usual.rows.groupby("fold")[ours].mean(), expected)


def test_scores_of_pairs_of_classes_are_never_taken_for_those_of_classes():
    data = data_of(*draw(0, lambda k: k % 3))
    methods = {name: ANY_CLASSES[name] for name in ("ovo", "pairs")} | {"ovr": on_means(SVC())}
    with pytest.warns(UserWarning, match="pairs: it has no AUC"):
        result = evaluate(data, methods, 2)
    aucs = result.summary()["mean"]
    assert aucs["ovo"] == aucs["ovr"] and np.isnan(aucs["pairs"])
    assert "nan" not in (repr(result) + result.to_latex("ovr")).lower()


@pytest.mark.parametrize("scoring", [None, "f1"])
def test_grids_choose_as_a_search_does_in_any_number_of_processes(scoring):
    (bags, y), grid = draw(1), {"setkernelsvm__gamma_scale": [300, 1, 0.01]}
    model = make_pipeline(BagScaler(), SetKernelSVM())
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(model, grid, scoring=scoring or "roc_auc", cv=folds)
    options = {"scoring": scoring, "n_jobs": 2 if scoring else 1}
    methods = {"grid": model, "search": search}
    rows = evaluate(data_of(bags, y), methods, 2, grids={"grid": grid}, **options).rows
    ours, theirs = (own[["auc", *grid]].to_numpy() for _, own in rows.groupby("method"))
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.filterwarnings("ignore:.*ill-defined")
@pytest.mark.parametrize("scoring", ["average_precision", "recall", "positive_likelihood_ratio"])
@pytest.mark.parametrize("words", [["non-musk", "musk"], ["benign", "tumour"]])
def test_a_metric_takes_the_class_with_the_witnesses_whatever_its_name(words, scoring):
    bags, y = np.random.default_rng(0).normal(size=(60, 8, 3)), np.arange(60) % 2
    bags[y == 1, 0, 0] += 5
    cv, worded = KFold(2), data_of(bags, np.array(words)[y])
    result = evaluate(worded, {"mine": LINEAR}, cv, scoring=scoring)
    expected = evaluate(data_of(bags, y), {"mine": LINEAR}, cv, scoring=scoring)
    np.testing.assert_allclose(result.rows[scoring], expected.rows[scoring])
    np.testing.assert_allclose(result.scores.score, expected.scores.score, atol=1e-6)
    assert f"from the bags, is {words[1]}." in repr(result)
    other = evaluate(worded, {"mine": LINEAR}, cv, scoring=scoring, positive=words[0])
    assert not np.allclose(other.rows[scoring], expected.rows[scoring])


def test_a_scorer_of_the_users_own_sees_their_labels():
    def missed(y, predicted):
        return np.sum((y == "musk") & (predicted != y))

    bags, y = draw(0, KINDS["words"][0])
    scoring = {"loss": metrics.make_scorer(missed, greater_is_better=False)}
    result = evaluate(
        data_of(bags, y), {"a": LINEAR, "b": TWO_CLASSES["fixed"]}, KFold(2), scoring=scoring
    )
    expected = cross_validate(LINEAR, bags, y, cv=KFold(2), scoring=scoring)["test_loss"]
    assert expected.any() and result.rows.loss[:2].tolist() == expected.tolist()
    assert result.ranks().idxmin() == result.summary()["mean"].idxmax()


def test_each_label_has_its_own_rows():
    bags, y = draw(0, KINDS["labels"][0])
    data, model = (
        replace(data_of(bags, y), label_names=("sky", "sea")),
        on_means(KNeighborsClassifier()),
    )
    rows = evaluate(data, {"m": model}, KFold(2), scoring="average_precision").rows
    alone = evaluate(
        data_of(bags, y[:, 1]), {"m": model}, KFold(2), scoring="average_precision"
    ).rows
    columns = ["auc", "accuracy", "balanced_accuracy", "average_precision"]
    assert rows.label.tolist() == ["sky", "sea"] * 2
    np.testing.assert_allclose(rows.query("label == 'sea'")[columns], alone[columns])


def test_an_estimator_that_changes_its_bags_harms_neither_rivals_nor_the_caller():
    def centre(bags):
        for bag in bags:
            bag -= bag.mean(axis=0)
        return bags

    data = data_of(*draw(0))
    before, alone = deepcopy(data.bags), evaluate(data, {"rival": LINEAR}, 2).rows.auc
    methods = {"vandal": make_pipeline(FunctionTransformer(centre), LINEAR), "rival": LINEAR}
    assert evaluate(data, methods, 2, scoring="f1").rows.auc[2:].tolist() == alone.tolist()
    np.testing.assert_array_equal(data.bags, before)


def test_a_data_frame_with_a_row_for_each_bag_scores_as_in_scikit_learn():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    frame = pd.DataFrame({"bag": [rng.normal(k / 2, 1, (3, 2)) for k in y], "age": rng.normal(y)})
    frame = frame.set_axis(rng.permutation(40))
    features = FunctionTransformer(lambda rows: np.c_[pool(rows["bag"]), rows["age"]])
    model, cv = make_pipeline(features, LogisticRegression()), StratifiedKFold(4)
    rows = evaluate(BagData(frame, y, range(40))[:36], {"mine": model}, cv).rows
    expected = cross_validate(model, frame[:36], y[:36], cv=cv, scoring="roc_auc")["test_score"]
    np.testing.assert_allclose(rows["auc"], expected)
