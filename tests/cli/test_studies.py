"""Whole studies on the command line: folders, patients, tuning, probabilities and heat maps."""

import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from akt_pmil import AutoMIL, BagScaler, FewShotMIL, evaluate, load_model, read_bags, save_model
from akt_pmil.baselines import SetKernelSVM
from akt_pmil.cli.bags import _methods, _photo_folders
from akt_pmil.cli.bags._figures import file_names
from akt_pmil.datasets import make_bags
from akt_pmil.io import read_model

SVM = "-m SetKernelSVM"


@pytest.fixture
def run(command_line):
    return command_line


def write(name, bags, prefix="b", **columns):
    """Write a table with a row for each instance; ``columns`` have a value for each bag."""
    about = pd.DataFrame({"bag": [f"{prefix}{i}" for i in range(len(bags))], **columns})
    about = about.loc[about.index.repeat([len(bag) for bag in bags])].reset_index(drop=True)
    about.join(pd.DataFrame(np.concatenate(bags)).add_prefix("f")).to_csv(name, index=False)


def write_easy(name, n_bags=40, seed=0, prefix="b", **columns):
    data = make_bags(n_bags, bag_size=4, separation=2, random_state=seed)
    write(name, data.bags, prefix, label=data.labels, **columns)
    return data


def write_patients(name, n_patients, seed=0):
    """Three similar bags for each patient, whose label is pure chance."""
    generator, patients = np.random.default_rng(seed), np.repeat(np.arange(n_patients), 3)
    bags = generator.normal(size=(n_patients, 1, 8))[patients]
    bags = bags + 0.1 * generator.normal(size=(len(patients), 3, 8))
    labels = generator.permutation(n_patients)[patients] % 2
    write(name, list(bags), label=labels, case_id=[f"p{i}" for i in patients])


def write_slides(ids):
    """A 6 by 6 grid for each slide. In every other one, the top right patch stands out."""
    generator, grid = np.random.default_rng(0), np.mgrid[:6, :6].reshape(2, -1).T * 256
    Path("slides").mkdir()
    for number, name in enumerate(ids):
        features = generator.normal(size=(36, 3))
        features[30, 0] += 9 * (number % 2)
        np.savez(f"slides/{name}.npz", features=features, coords=grid)
    pd.DataFrame({"slide_id": ids, "label": np.arange(len(ids)) % 2}).to_csv("y.csv", index=False)


def frame(text):
    return pd.read_csv(io.StringIO(text))


def test_groups_bring_chance_labels_back_to_chance(run):
    write_patients("study.csv", 100)
    run(f"evaluate study.csv {SVM} --group-column none -o leaky.csv")
    assert pd.read_csv("leaky.csv").auc[0] > 0.9
    tables = []
    for seed in range(4):
        write_patients("study.csv", 100, seed)
        run(f"evaluate study.csv {SVM} -o t.csv --scores s.csv")
        tables.append(pd.read_csv("t.csv"))
    table, scores = tables[0], pd.read_csv("s.csv")
    assert list(table)[:5] == ["method", "auc", "auc_sd", "accuracy", "balanced_accuracy"]
    assert table.method.tolist() == ["SetKernelSVM", "pooled"]
    assert (abs(pd.concat(tables).groupby("method").auc.mean() - 0.5) < 0.08).all()
    assert (scores.groupby("group").fold.nunique() == 1).all()


def test_tuning_and_calibration_keep_groups_whole(run):
    write_patients("study.csv", 40)
    confidence = []
    for option in ("--group-column none", ""):
        for tune in ("", "--tune C=10,100"):
            run(f"fit study.csv {SVM} {option} {tune}")
            predicted = frame(run("predict study.csv --probabilities"))
            confidence.append(abs(predicted.probability - 0.5).mean())
    assert min(confidence[:2]) > 0.4
    assert max(confidence[2:]) < 0.25


@pytest.mark.parametrize("method", [AutoMIL, FewShotMIL])
def test_methods_with_inner_folds_get_the_groups(run, method):
    write_patients("study.csv", 10)
    run(f"fit study.csv -m {method.__name__} --group-column case_id --no-scale --no-calibrate")
    data, saved = read_bags("study.csv", group_column="case_id"), load_model("model.npz")
    grouped, plain = (
        method(random_state=0)
        .fit(data.bags, data.labels, groups=groups)
        .decision_function(data.bags)
        for groups in (data.groups, None)
    )
    np.testing.assert_allclose(saved.decision_function(data.bags), grouped, atol=1e-6)
    assert not np.allclose(grouped, plain, atol=1e-3)


def test_nested_tuning_agrees_with_scikit_learn(run):
    data, folds = write_easy("bags.csv"), StratifiedKFold(5, shuffle=True, random_state=0)
    pipeline = make_pipeline(BagScaler(), SetKernelSVM())
    grid = {"setkernelsvm__gamma_scale": [300, 1]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=folds)
    printed = run(f"evaluate bags.csv {SVM} --tune gamma_scale=300,1 --scores s.csv")
    assert "chose gamma_scale=1 in" in printed
    expected = cross_val_predict(
        search, data.bags, data.labels, cv=folds, method="decision_function"
    )
    np.testing.assert_allclose(pd.read_csv("s.csv").score[:40], expected, atol=1e-5)
    assert "with gamma_scale=1 to" in run(f"fit bags.csv {SVM} --tune gamma_scale=300,1")
    assert load_model("model.npz")[-1].gamma_scale == 1


def test_probabilities_agree_with_scikit_learn_and_metrics_go_to_standard_error(run):
    data, new = write_easy("bags.csv"), write_easy("new.csv", seed=1)
    run(f"fit bags.csv {SVM}")
    predicted = frame(run("predict new.csv --probabilities"))
    assert list(predicted) == ["bag", "score", "prediction", "probability"]
    assert f"AUC {roc_auc_score(new.labels, predicted.score):.3f} [" in run.err
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    peer = CalibratedClassifierCV(
        make_pipeline(BagScaler(), SetKernelSVM()), cv=folds, ensemble=False
    )
    expected = peer.fit(data.bags, data.labels).predict_proba(new.bags)[:, 1]
    np.testing.assert_allclose(predicted.probability, expected, atol=1e-3)


def test_a_fit_too_small_to_calibrate_still_saves_a_model(run):
    write("two.csv", [[[0.0], [1.0]], [[0.0], [5.0]]], label=[0, 1])
    run(f"fit two.csv {SVM}")
    assert "no probabilities" in run.err
    assert frame(run("predict two.csv")).prediction.tolist() == [0, 1]
    run("fit two.csv")


def test_a_fold_column_and_a_test_file_are_the_same_split(run):
    data = write_easy("all.csv", split=["train"] * 20 + ["val"] * 8 + ["test"] * 12)
    write("train.csv", data.bags[:28], label=np.where(data.labels[:28], "Yes", "No"))
    write("test.csv", data.bags[28:], "t", label=np.where(data.labels[28:], "yes", "no"))
    printed = run(f"evaluate all.csv {SVM} --fold-column split -o a.csv")
    assert "Trained on 28 bags and tested on 12" in printed
    run(f"evaluate train.csv {SVM} --test test.csv -o b.csv --scores s.csv --roc roc.png")
    assert (Path("a.csv").read_text(), run.err) == (Path("b.csv").read_text(), "")
    run(f"fit train.csv {SVM}")
    assert frame(run("predict test.csv")).score.equals(pd.read_csv("s.csv").score[:12])


@pytest.mark.parametrize("folds", [["train", "train", "test"], ["1", "2", "2"]])
def test_excluded_bags_are_neither_trained_on_nor_tested(run, folds):
    write_easy("a.csv", fold=np.repeat([*folds, "Excluded"], 10))
    run("evaluate a.csv -m MeanLogistic --fold-column fold --scores all.csv")
    table = pd.read_csv("a.csv")
    table[table.fold != "Excluded"].to_csv("b.csv", index=False)
    run("evaluate b.csv -m MeanLogistic --fold-column fold --scores some.csv")
    pd.testing.assert_frame_equal(pd.read_csv("all.csv"), pd.read_csv("some.csv"))


def test_a_third_set_beside_train_and_test_is_not_guessed_at(run):
    write_easy("a.csv", fold=np.repeat(["train", "train", "test", "failed QC"], 10))
    assert "could each be the test set" in run("evaluate a.csv --fold-column fold", 1)


def test_a_column_that_numbers_the_bags_is_left_out_of_new_files_too(run):
    write_easy("a.csv", _scvi_batch=np.arange(40))
    write_easy("b.csv", 6, prefix="t", _scvi_batch=np.arange(6))
    run("fit a.csv -m MeanLogistic")
    assert "'_scvi_batch' numbers the bags" in run.err
    assert len(frame(run("predict b.csv"))) == 6
    assert "tested on 6" in run("evaluate a.csv -m MeanLogistic --test b.csv")


def test_one_labels_file_serves_the_training_and_the_test_folder(run):
    write_slides([f"s{i}" for i in range(12)])
    Path("new").mkdir()
    for number in range(4):
        Path(f"slides/s{number}.npz").rename(f"new/s{number}.npz")
    assert "tested on 4" in run("evaluate slides --labels y.csv --test new -m MI-SVM")
    assert run.err == ""


def test_fixed_splits_that_share_a_group_are_refused(run):
    write_easy("a.csv", site=np.arange(40) // 4, fold=np.arange(40) // 10)
    write_easy("b.csv", seed=1, prefix="t", site=9 + np.arange(40) // 4, fold=0)
    grouped = f"evaluate a.csv {SVM} --group-column site"
    assert "both training and test" in run(f"{grouped} --fold-column fold", 1)
    assert "every method: '9'" in run(f"{grouped} --ignore-column fold --test b.csv", 1)


def test_published_splits_with_two_tables_an_unlabelled_slide_and_a_shared_patient(run):
    ids = [f"s{i}" for i in range(61)]
    write_slides(ids)
    patients = [f"p{i}" for i in [2, *range(1, 61)]]
    pd.DataFrame({"slide_id": ids, "patient": patients}).to_csv("slides.csv", index=False)
    clinical = pd.DataFrame({"patient": patients, "label": np.arange(61) % 2})
    clinical[1:60].to_csv("clinical.csv", index=False)
    Path("splits").mkdir()
    for number, (train, test) in enumerate([(ids[2:40], ids[:2] + ids[40:]), (ids[:30], ids[30:])]):
        sides = {"train": pd.Series(train), "test": pd.Series(test)}
        pd.DataFrame(sides).to_csv(f"splits/splits_{number}.csv")
    study = "slides --labels slides.csv --labels clinical.csv --group-column patient"
    command = f"evaluate {study} -m MeanLogistic --splits splits"
    assert "--skip-unlabelled" in run(command, 1)
    printed = run(f"{command} --skip-unlabelled -o t.csv --scores s.csv --roc r.png")
    assert "1 of the 59 groups have bags in both" in run.err
    assert "test sets overlap" in printed and "groups whole" not in printed
    table, scores = pd.read_csv("t.csv"), pd.read_csv("s.csv").query("method == 'pooled'")
    assert scores.groupby("fold").bag.agg(set).tolist() == [{*ids[:2], *ids[40:60]}, {*ids[30:60]}]
    assert table.difference[1] == pytest.approx(table.auc[0] - table.auc[1], abs=1e-5)
    assert f"{table.difference[1]:+.3f} [" in printed.partition("MeanLogistic - pooled")[2]
    assert "also an input" in run(f"{command} -o splits/splits_0.csv", 1)
    assert "60 bags" in run(f"fit {study} -m MeanLogistic --skip-unlabelled")


def test_a_kept_column_of_the_labels_file_is_a_feature_in_fit_and_predict(run):
    write("bags.csv", list(np.random.default_rng(0).normal(size=(20, 2, 2))))
    about = {"bag": [f"b{i}" for i in range(20)], "label": np.arange(20) // 10, "age": range(20)}
    pd.DataFrame(about).to_csv("y.csv", index=False)
    assert "3 features" in run("fit bags.csv --labels y.csv --keep-column age -m MeanLogistic")
    assert frame(run("predict bags.csv --labels y.csv")).score.corr(pd.Series(range(20))) > 0.9
    assert "'nonsense'" in run("fit bags.csv --labels y.csv --keep-column nonsense", 1)


@pytest.mark.parametrize("source", ["bags.csv", "slides"])
def test_predict_asks_for_the_labels_file_that_holds_a_kept_column(run, source):
    bags = np.random.default_rng(0).normal(size=(20, 2, 2))
    write("bags.csv", list(bags))
    Path("slides").mkdir()
    for i, bag in enumerate(bags):
        np.save(f"slides/b{i}.npy", bag)
    about = pd.DataFrame({"bag": [f"b{i}" for i in range(20)], "age": range(20)})
    about["label"] = about.age // 10
    about.to_csv("y.csv", index=False)
    about[["bag", "age"]].to_csv("ages.csv", index=False)
    about[["bag", "label"]].to_csv("no_ages.csv", index=False)
    run(f"fit {source} --labels y.csv --keep-column age -m MeanLogistic")
    for labels in "", "--labels no_ages.csv":
        message = run(f"predict {source} {labels}", 1)
        assert "'age'" in message and "--labels" in message
    scored = frame(run(f"predict {source} --labels ages.csv")).merge(about)
    assert scored.score.corr(scored.age) > 0.9


def test_a_method_of_the_users_own(run, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("my_method.py").write_text(
        "from akt_pmil.baselines import SetKernelSVM\nclass Mine(SetKernelSVM): pass\nnumber = 1"
    )
    data = write_easy("bags.csv")
    run(f"evaluate bags.csv {SVM} -m my_method:Mine -s C=3 --no-scale -o t.csv")
    table = pd.read_csv("t.csv", index_col="method")
    assert table.loc["Mine", ["auc", "p"]].tolist() == [table.auc["SetKernelSVM"], 1]
    data = replace(data, bags=[bag * 3.0 ** np.arange(bag.shape[1]) for bag in data.bags])
    write("bags.csv", data.bags, label=data.labels)
    run(f"evaluate bags.csv {SVM} -m my_method:Mine -o t.csv")
    methods = {"SetKernelSVM": "SetKernelSVM", "Mine": SetKernelSVM(), "pooled": "pooled"}
    in_python = evaluate(data, methods).summary()
    in_file = pd.read_csv("t.csv", index_col="method")[["auc", "auc_low", "auc_high"]]
    np.testing.assert_allclose(in_file.loc[in_python.index], in_python, atol=1e-5)
    assert in_file.auc["Mine"] != in_file.auc["SetKernelSVM"]
    assert "No module named 'absent'" in run("evaluate bags.csv -m absent:Mine", 1)
    assert "no attribute 'Yours'" in run("evaluate bags.csv -m my_method:Yours", 1)
    assert "scikit-learn estimator" in run("evaluate bags.csv -m my_method:number", 1)
    assert "can be evaluated, but" in run("fit bags.csv -m my_method:Mine", 1)


def test_default_methods_that_cannot_run_are_left_out_and_named_ones_stop(run):
    write_easy("bags.csv", 12, site=np.arange(12) // 6)
    printed = run("evaluate bags.csv --group-column site")
    assert "AutoMIL is left out" in run.err and "AutoMIL" not in printed
    assert "SetKernelSVM" in printed and "too few to tell" in printed and "±" not in printed
    assert "AutoMIL failed in fold 1" in run("evaluate bags.csv --group-column site -m AutoMIL", 1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_load_model_gives_what_predict_gives_also_once_saved_again(run, n_classes):
    bags, labels = np.random.default_rng(0).normal(size=(18, 2, 3)), np.arange(18) % n_classes
    bags[np.arange(18), 0, labels] += 4
    write("bags.csv", list(bags), label=labels)
    run("fit bags.csv -m MI-SVM")
    printed = frame(run("predict bags.csv --probabilities --instances inside.csv"))
    expected, inside = printed.filter(like="probability"), pd.read_csv("inside.csv")
    save_model(load_model("model.npz"), "again.npz")
    for model in map(load_model, ["model.npz", "again.npz"]):
        chances = model.predict_proba(bags)
        np.testing.assert_allclose(chances[:, -expected.shape[1] :], expected, atol=1e-6)
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        assert (chances.argmax(axis=1) == labels).mean() > 0.8
        scores = model.score_instances(np.concatenate(bags)).reshape(36, -1)
        np.testing.assert_allclose(scores, inside.filter(like="score"), atol=1e-6)
    assert not hasattr(model.fit(bags, labels), "predict_proba")


def test_load_model_gives_the_probabilities_of_a_released_model():
    stored = Path(__file__).parents[1] / "io"
    path, bags = stored / "version2/fit-MI-SVM.model", read_bags(stored / "version1/bags.npz").bags
    model, ((slope, intercept),) = load_model(path), read_model(path)[1]["calibration"]
    expected = expit(slope * model.decision_function(bags) + intercept)
    np.testing.assert_allclose(model.predict_proba(bags)[:, 1], expected)


def test_a_test_file_of_one_class_is_refused(run):
    write("positives.csv", write_easy("bags.csv").bags[:3], "t", label=1)
    assert "all have one label" in run(f"evaluate bags.csv {SVM} --test positives.csv", 1)


def test_folds_of_one_class_each_are_refused(run):
    write_easy("bags.csv", 12, fold=np.arange(12))
    assert "there is no AUC" in run(f"evaluate bags.csv {SVM} --fold-column fold", 1)


def test_several_labels(run):
    bags = np.random.default_rng(0).normal(size=(40, 3, 2))
    labels = {"indoor": np.arange(40) % 2, "night": np.arange(40) // 2 % 2}
    bags[:, 0] += 6 * np.column_stack(list(labels.values()))
    write("scenes.csv", list(bags), **labels)
    columns = "--label-column indoor --label-column night"
    run(f"evaluate scenes.csv {SVM} {columns} -o t.csv --scores s.csv --roc roc.png")
    assert pd.read_csv("t.csv").auc.min() > 0.9
    assert {"label_night", "score_night"} < set(pd.read_csv("s.csv"))
    for method in (SVM, ""):
        run(f"fit scenes.csv {method} {columns}")
        predicted = frame(run("predict scenes.csv --probabilities"))
        assert predicted.prediction[1:4].tolist() == ["indoor", "night", "indoor night"]
        assert ((predicted.probability_night > 0.5) == labels["night"]).all()
        assert "AUC 1.000" in run.err


def test_regression(run):
    bags = np.random.default_rng(0).normal(size=(40, 4, 2))
    y = 50 + 10 * bags[:, :, 0].mean(axis=1)
    write("bags.csv", list(bags), label=y)
    run("evaluate bags.csv --folds 2 -o t.csv --scores s.csv")
    table, held_out = pd.read_csv("t.csv"), pd.read_csv("s.csv").prediction[:40]
    assert table.method.tolist() == ["AutoMILRegressor", "pooled"]
    assert table.r2[0] == pytest.approx(r2_score(y, held_out), abs=1e-5)
    assert table.mae[0] == pytest.approx(mean_absolute_error(y, held_out), abs=1e-5)
    assert table.r2_low[0] < table.r2[0] < table.r2_high[0]
    assert table.r2[1] > 0.99
    run("fit bags.csv")
    assert r2_score(y, frame(run("predict bags.csv")).prediction) > 0.9
    assert "mean absolute error" in run.err
    assert "no probabilities" in run("predict bags.csv --probabilities", 1)
    write("counts.csv", list(bags), label=(bags[:, :, 0] > 0).sum(axis=1))
    assert "Saved AutoMILRegressor" in run("fit counts.csv --regression")


def test_defaults_follow_the_size_of_the_data_and_say_so(run, monkeypatch):
    write_easy("bags.csv", 12)
    assert "Saved AutoMIL" in run("fit bags.csv")
    assert "Saved FewShotMIL" in run("fit bags.csv -s alpha=1")
    assert "Saved SetKernelSVM with C=" in run("fit bags.csv --tune C=1,10")
    monkeypatch.setattr(_methods, "_MOST_EXACT_INSTANCES", 10)
    assert "n_components=256" in run("evaluate bags.csv --folds 2")
    monkeypatch.setattr(_methods, "_MOST_COPIED_VALUES", 10)
    assert "only AutoMIL" in run("evaluate bags.csv --folds 2 -o t.csv")
    assert pd.read_csv("t.csv").method.tolist() == ["AutoMIL", "pooled"]


def test_the_classes_of_photos_lie_below_train_and_test(monkeypatch):
    monkeypatch.setattr(_photo_folders, "describe_readable", lambda *_: ([[0]] * 3, range(3)))
    photos = [Path("p", name) for name in ("train/rose/a.jpg", "train/sea/b.jpg", "test/sea/c.jpg")]
    assert _photo_folders.photo_bags(None, Path("p"), photos).labels.tolist() == [
        "rose",
        "sea",
        "sea",
    ]


def test_heat_maps_are_hot_at_the_witness(run):
    write_slides(["s0", "$x^{$", *"abcdefgh"])
    run("fit slides --labels y.csv -m MI-SVM")
    for name in "abcdefgh":
        Path(f"slides/{name}.npz").unlink()
    run("predict slides --instances patches.csv --heatmaps maps")
    patches = pd.read_csv("patches.csv")
    assert patches.loc[patches.score.idxmax(), ["bag", "x", "y"]].tolist() == ["$x^{$", 1280, 0]
    hot = {}
    for path in Path("maps").iterdir():
        with Image.open(path) as picture:
            red, green, blue = np.asarray(picture.convert("RGB")).T[:, : picture.width * 3 // 4]
        x, y = np.nonzero((red > 240) & (green > 220) & (blue < 60))
        hot[path.stem[:2]] = len(x) and (
            x.mean() > picture.width / 2,
            y.mean() < picture.height / 3,
        )
    assert hot == {"s0": 0, "_x": (True, True)}


def test_ids_give_safe_and_distinct_file_names():
    ids = ["TCGA-01.DX1", "../up", "a/b", "a_b", "S1", "s1", "con", "-rf", "é" * 500, "é" * 501]
    names = file_names(ids)
    assert (names[0], names[3]) == ("TCGA-01.DX1.png", "a_b.png")
    assert len({name.casefold() for name in names}) == len(ids)
    for name in names:
        assert "/" not in name and len(name.encode()) < 255
        assert not name.startswith((".", "-", "con"))


@pytest.mark.parametrize(
    "command",
    [
        "fit slides --labels y.csv -o slides/s1.npz",
        "fit slides --labels y.csv -o y.csv",
        "evaluate slides --labels y.csv --scores link.csv",
        "evaluate slides --labels y.csv --sources other.csv -o other.csv",
        "evaluate slides --labels y.csv --test other.csv -o other.csv",
        "evaluate m.names -o m.data",
        "predict slides --instances model.npz",
        "predict slides -o out.csv --heatmaps maps",
    ],
)
def test_no_command_overwrites_what_it_reads(run, command):
    write_slides([f"s{i}" for i in range(4)])
    run("fit slides --labels y.csv -m MI-SVM")
    for name in ("other.csv", "m.names", "m.data"):
        Path(name).write_text("precious")
    Path("link.csv").hardlink_to("y.csv")
    Path("maps").mkdir()
    Path("maps/s3.png").hardlink_to("model.npz")
    assert "also an input" in run(command, 1)
