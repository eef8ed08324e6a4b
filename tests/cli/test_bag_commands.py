"""``evaluate``, ``fit`` and ``predict``, run as a user runs them."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

from akt_pmil import AKTMIL, BagScaler, load_model, read_bags, save_model
from akt_pmil.baselines import MILES, BagMISVM, InstanceMISVM, SetKernelSVM, SparseMIL
from akt_pmil.cli._options import TrainingOptions
from akt_pmil.cli.bags._methods import Request
from akt_pmil.datasets import make_bags, make_transfer_bags
from akt_pmil.io.formats._archive import write_archive
from akt_pmil.methods import METHODS, Method, names_of
from akt_pmil.metrics import auc

DATA = make_bags(30, separation=3, random_state=0)


def long_table(bags, labels):
    """Return a table whose features are far from standardised."""
    sizes = [len(bag) for bag in bags]
    frame = pd.DataFrame(np.concatenate(bags) * [1, 1000] + [50, 0], columns=["u", "v"])
    frame.insert(0, "label", np.repeat(labels, sizes))
    frame.insert(0, "bag", np.repeat([f"b{i}" for i in range(len(bags))], sizes))
    return frame


TABLE = long_table(DATA.bags, DATA.labels)


@pytest.fixture
def run(command_line):
    TABLE.to_csv("bags.csv", index=False)
    return command_line


def named(*methods):
    return list(Request(methods, TrainingOptions()).methods)


def frame(text):
    return pd.read_csv(io.StringIO(text))


def test_evaluate_agrees_with_scikit_learn(run):
    printed = run("evaluate bags.csv -m miles,SetKernelSVM -s C=3 --folds 3 -o t.csv --roc r.png")
    data, table = read_bags("bags.csv"), pd.read_csv("t.csv", index_col="method")
    for title, model in {"MILES": MILES(C=3), "SetKernelSVM": SetKernelSVM(C=3)}.items():
        scores = cross_validate(
            make_pipeline(BagScaler(), model),
            data.bags,
            data.labels,
            cv=StratifiedKFold(3, shuffle=True, random_state=0),
            scoring={
                "auc": "roc_auc",
                "accuracy": "accuracy",
                "balanced_accuracy": "balanced_accuracy",
            },
        )
        for name in ("auc", "accuracy", "balanced_accuracy"):
            assert table.loc[title, name] == pytest.approx(scores[f"test_{name}"].mean(), abs=1e-6)
        assert f"{scores['test_auc'].mean():.3f}" in printed
    with Image.open("r.png") as plot:
        assert plot.format == "PNG"


def test_the_commands_need_only_a_file(run):
    assert "MI-SVM" in run("evaluate bags.csv")
    run("fit bags.csv")
    scores = frame(run("predict bags.csv --instances inside.csv"))
    assert list(scores) == ["bag", "score", "prediction"]
    assert auc(DATA.labels, scores.score) > 0.9
    assert auc(np.concatenate(DATA.instance_labels), pd.read_csv("inside.csv").score) > 0.9


def test_predict_agrees_with_the_library_and_matches_features_by_name(run):
    run("fit bags.csv -m mi-SVM -o m.model")
    TABLE[["v", "bag", "u"]].to_csv("new.csv", index=False)
    run("predict new.csv --model m.model --out scores.csv --instances inside.csv")
    data, scores = read_bags("bags.csv"), pd.read_csv("scores.csv", index_col="bag")
    model = make_pipeline(BagScaler(), InstanceMISVM()).fit(data.bags, data.labels)
    np.testing.assert_allclose(scores.score, model.decision_function(data.bags), atol=1e-6)
    np.testing.assert_array_equal(scores.prediction, model.predict(data.bags))
    assert pd.read_csv("inside.csv").groupby("bag", sort=False).score.max().equals(scores.score)
    save_model(model, "own.npz")
    assert run("predict bags.csv -m own.npz") == Path("scores.csv").read_text()


def test_features_whose_names_differ_in_a_sign_are_not_mixed_up(run):
    table = TABLE.rename(columns={"u": "CD4+", "v": "CD4-"})
    table.to_csv("cells.csv", index=False)
    table[["bag", "label", "CD4-", "CD4+"]].to_csv("swapped.csv", index=False)
    run("fit cells.csv -m MILES")
    assert run("predict swapped.csv") == run("predict cells.csv")
    tested = "evaluate cells.csv -m MILES --test"
    assert run(f"{tested} swapped.csv") == run(f"{tested} cells.csv")
    assert "30 of the tested bags have the values or the id" in run.err


def test_a_model_fitted_on_data_frames_matches_features_by_name(run):
    frames = [bag[["v", "u"]] for _, bag in TABLE.groupby("bag", sort=False)]
    model = make_pipeline(BagScaler(), BagMISVM()).fit(frames, DATA.labels)
    save_model(model, "model.npz")
    scores = frame(run("predict bags.csv --instances inside.csv")).score
    np.testing.assert_allclose(scores, model.decision_function(frames), atol=1e-6)
    assert "Warning" not in run.err
    assert "akt-pmil fit FILE --method BagMISVM" in run("predict bags.csv --probabilities", 1)


def test_gaps_in_a_remembered_label_column_do_not_stop_the_scoring(run):
    table = TABLE.rename(columns={"label": "sick"})
    table.to_csv("odd.csv", index=False)
    table.assign(sick=table.sick.mask(table.bag == "b0")).to_csv("gaps.csv", index=False)
    run("fit odd.csv -m MILES --label-column sick")
    whole = run("predict odd.csv")
    assert "AUC" in run.err
    assert (run("predict gaps.csv"), run.err) == (whole, "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_standard_output_by_name_is_appended_to(run):
    run("fit bags.csv -m MILES")
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "akt_pmil", "predict", "bags.csv", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + run("predict bags.csv")


def test_sources_share_the_targets_scaler(run):
    target, sources = make_transfer_bags(10, n_source_bags=20, random_state=0)
    long_table(target.bags, target.labels).to_csv("few.csv", index=False)
    long_table(*sources["related"]).to_csv("related.csv", index=False)
    run("fit few.csv -m akt-mil --sources related.csv")
    few, related = read_bags("few.csv"), read_bags("related.csv")
    scale = BagScaler().fit(few.bags + related.bags).transform
    model = AKTMIL(sources={"related": (scale(related.bags), related.labels)})
    expected = model.fit(scale(few.bags), few.labels).decision_function(scale(few.bags))
    np.testing.assert_allclose(frame(run("predict few.csv")).score, expected, atol=1e-6)
    assert "AKT-MIL" in run("evaluate few.csv --sources related.csv --folds 2")


def test_other_classes_are_the_sources_of_each(run):
    rng, labels = np.random.default_rng(0), np.tile(["cat", "dog", "owl"], 8)
    shifts = {"cat": [5, 0], "dog": [0, 5], "owl": [-5, -5]}
    long_table([rng.normal(size=(3, 2)) + shifts[y] for y in labels], labels).to_csv("pets.csv")
    run("fit pets.csv -m FewShotMIL")
    scores = frame(run("predict pets.csv"))
    assert list(scores) == ["bag", "score_cat", "score_dog", "score_owl", "prediction"]
    assert scores.prediction.tolist() == labels.tolist()
    assert list(load_model("model.npz")[-1].estimators_[1].sources) == ["cat", "owl"]
    run("fit pets.csv -m FewShotMIL --positive DOG")
    assert frame(run("predict pets.csv")).prediction.tolist() == ["not dog", "dog", "not dog"] * 8
    report = run("evaluate pets.csv -m SetKernel")
    assert "1.000" in report and "too few to tell" in report


def test_the_bags_choose_the_positive_class(run):
    labels = np.where(DATA.labels, "musk", "non-musk")
    long_table(DATA.bags, labels).to_csv("named.csv", index=False)
    results = []
    for file in ("bags.csv", "named.csv"):
        said = run(f"fit {file} -m MI-SVM")
        table = frame(run(f"predict {file} --probabilities --instances i.csv"))
        results.append(np.r_[table["score"], table["probability"], pd.read_csv("i.csv")["score"]])
    assert "(label musk)" in said
    np.testing.assert_allclose(*results)
    assert "(label non-musk)" in run("fit named.csv -m MI-SVM --positive non-musk -o other.npz")
    for path in ("model.npz", "other.npz"):
        model = load_model(path)
        assert model.classes_.tolist() == ["musk", "non-musk"]
        assert get_scorer("roc_auc")(model, read_bags("named.csv").bags, labels) > 0.6


def test_an_earlier_model_with_unsorted_classes_writes_the_same_table(run):
    folder = Path(__file__).parents[1] / "io"
    model = folder / "unsorted" / "fit-positive.model"
    table = run(f"predict {folder}/version1/bags.npz -m {model} --probabilities")
    pd.testing.assert_frame_equal(frame(table), pd.read_csv(model.with_suffix(".csv")), atol=1e-5)
    assert "sorted" not in run.err


def test_predictions_agree_with_probabilities(run):
    run("fit bags.csv -m MI-SVM -s class_weight={0:30,1:1}")
    table = frame(run("predict bags.csv --probabilities"))
    assert (table["prediction"] == (table["probability"] > 0.5)).all()
    assert (table["prediction"] != (table["score"] > 0)).any()


def test_no_output_replaces_the_source_of_a_method(run, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("own_helper.py").write_text("from akt_pmil.baselines import MILES")
    Path("own_method.py").write_text("from own_helper import MILES as Mine")
    for file in ("own_method.py", "own_helper.py"):
        assert "also an input" in run(f"evaluate bags.csv -m own_method:Mine --out {file}", 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("outputs", ["/dev/full --scores keep.csv", "keep.csv --scores /dev/full"])
def test_a_stream_that_fails_leaves_the_other_outputs_as_they_were(run, outputs):
    Path("keep.csv").write_text("kept")
    assert "/dev/full" in run(f"evaluate bags.csv -m MILES --folds 2 --out {outputs}", 1)


def test_the_lesser_label_can_be_positive(run):
    labels = np.where(DATA.labels, "musk", "non-musk")
    long_table(DATA.bags, labels).to_csv("named.csv", index=False)
    run("fit bags.csv -m MI-SVM -o numbers.npz")
    assert "(label musk)" in run("fit named.csv -m MI-SVM --positive musk")
    named, numbers = frame(run("predict named.csv")), frame(run("predict bags.csv -m numbers.npz"))
    assert named.score.equals(numbers.score)
    assert (named.prediction == "musk").tolist() == (numbers.prediction == 1).tolist()


def test_columns_named_to_fit_are_remembered(run):
    table = TABLE.rename(columns={"bag": "who", "label": "sick"}).assign(age=7)
    table[["u", "age", "who", "v", "sick"]].to_csv("odd.csv", index=False)
    table[["u", "who", "v"]].to_csv("new.csv", index=False)
    run("fit odd.csv -m MILES --bag-column who --label-column sick --ignore-column age")
    run("fit bags.csv -m MILES -o plain.npz")
    assert run("predict odd.csv") == run("predict new.csv") == run("predict bags.csv -m plain.npz")


def test_a_model_fitted_without_a_header_keeps_a_column_that_it_was_told_to_keep(run):
    Path("bare.csv").write_text("".join(f"b{i},{i % 2},{i // 4},{i % 7}.5\n" for i in range(40)))
    with pytest.raises(ValueError, match="3rd column numbers the subjects"):
        read_bags("bare.csv")
    run("fit bare.csv -m MeanLogistic --keep-column 3")
    run("predict bare.csv --out scores.csv")
    assert len(pd.read_csv("scores.csv")) == 40


def test_a_formula_in_an_id_stays_text(run):
    TABLE.replace("b0", "=1+1").to_csv("bags.csv", index=False)
    run("fit bags.csv -m mi-SVM")
    assert frame(run("predict bags.csv --instances inside.csv")).bag[0] == "'=1+1"
    assert pd.read_csv("inside.csv").bag[0] == "'=1+1"


def test_redirected_scores_are_utf8_in_any_locale(run, monkeypatch):
    TABLE.replace("b0", "猫").to_csv("bags.csv", index=False)
    run("fit bags.csv -m MILES")
    with Path("out.csv").open("w", encoding="cp1252") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        run("predict bags.csv")
    assert pd.read_csv("out.csv").bag[0] == "猫"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit conflict.csv", "line 3: bag 'b0' has conflicting labels"),
        ("evaluate text.csv -o out.csv", "line 3: the feature in the column 'u' holds 'oops'"),
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit narrow.csv", "has no labels"),
        (
            "predict narrow.csv -o out.csv",
            "has 1 features, but the training bags have 2; it lacks 'v'",
        ),
        ("predict renamed.csv", "lacks 'v'; it adds 'w'"),
        ("predict bags.csv -m cut.npz -o out.csv", "damaged"),
        ("predict bags.csv -m newer.npz", "upgrade akt-pmil"),
        ("predict bags.csv -o out.csv --instances absent/inside.csv", "folder does not exist"),
        ("predict bags.csv -o bags.csv", "also an input"),
        ("predict bags.csv --draw out", "folder of photos"),
        ("fit bags.csv -m misvm", "could be two methods"),
        ("fit bags.csv -m mils", "Did you mean MILES?"),
        ("fit bags.csv -m MILES -s cost=1", "among C,"),
        ("fit bags.csv -m MILES -s C=-1", "'C' parameter"),
        ("fit bags.csv -m MILES --sources bags.csv", "cannot use --sources"),
        ("fit bags.csv --positive 2", "the labels are 0, 1"),
        ("evaluate bags.csv --roc out.docx", "must end in .png"),
        ("fit bags.csv -m MILES -s C=1 -s C=10", "gives C twice"),
        ("fit bags.csv -m MILES --tune C=1,2 --tune C=3", "gives C twice"),
        ("fit bags.csv -m MILES -s C=1 --tune C=1,10", "both --set and --tune"),
        ("fit bags.csv -m MILES --tune C=1,-1", "'C' parameter"),
        ("fit bags.csv -m MILES -m sMIL", "--method takes one value"),
        ("evaluate bags.csv -o a.csv --csv b.csv", "--out takes one value"),
        ("evaluate bags.csv --scale --no-scale", "not both"),
        ("evaluate bags.csv --folds 3 --test bags.csv", "give one of them"),
        ("evaluate bags.csv --group-column u --ignore-column u", "both --ignore-column"),
        ("evaluate bags.csv -m MILES --regression", "MILES cannot predict a number"),
        ("evaluate bags.csv -o a.csv --scores a.csv", "another output"),
        ("predict bags.csv --no-labels --label-column label", "contradicts"),
        ("predict bags.csv -o out.csv --heatmaps maps", "needs coordinates"),
    ],
)
def test_bad_input_gives_one_message_and_changes_no_file(run, command, message):
    run("fit bags.csv -m MILES")
    TABLE.assign(label=TABLE.label.mask(TABLE.index == 1, 0)).to_csv("conflict.csv", index=False)
    TABLE.assign(u=TABLE.u.astype(str).mask(TABLE.index == 1, "oops")).to_csv("text.csv")
    TABLE[["bag", "u"]].to_csv("narrow.csv", index=False)
    TABLE.rename(columns={"v": "w"}).to_csv("renamed.csv", index=False)
    Path("cut.npz").write_bytes(Path("model.npz").read_bytes()[:-100])
    write_archive("newer.npz", "model", 99, {})
    assert message in run(command, status=1)


def test_a_missing_extra_is_named_before_the_file_is_read(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install" in run("evaluate absent.csv --roc r.png", status=1)


def test_a_kernel_matrix_too_large_for_memory_is_refused(run):
    rows = np.arange(400_000)
    np.savetxt("large.csv", np.column_stack([rows % 2, rows % 50, rows]), "%d", ",")
    assert "GB of memory" in (message := run("fit large.csv -m mi-SVM", status=1))
    assert "n_components" in message


@pytest.mark.parametrize(
    ("names", "cls"),
    [
        ("mi-SVM,miSVM,mi_SVM,instancemisvm", InstanceMISVM),
        ("MI-SVM,MISVM,BagMISVM", BagMISVM),
        ("sMIL,smil,sparse-mil", SparseMIL),
    ],
)
def test_method_names_are_forgiving(names, cls):
    assert [METHODS[name].estimator for name in named(names)] == [cls]


def test_every_method_answers_to_both_its_names():
    for title in names_of("classifier", "regressor"):
        assert named(title, METHODS[title].class_name) == [title]


def test_a_new_line_in_the_table_of_methods_works_in_the_commands(run, monkeypatch):
    monkeypatch.setitem(METHODS, "Trial", Method("Trial", "baselines.SetKernelSVM"))
    run("evaluate bags.csv -m trial -o new.csv")
    monkeypatch.delitem(METHODS, "Trial")
    run("evaluate bags.csv -m SetKernelSVM -o old.csv")
    assert Path("new.csv").read_text() == Path("old.csv").read_text().replace(
        "SetKernelSVM", "Trial"
    )


def test_python_dash_m_shows_examples():
    command = [sys.executable, "-m", "akt_pmil", "fit", "--help"]
    assert "  akt-pmil fit bags.csv\n" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("labels", [(1, 2), ("No", "Yes")])
def test_class_weights_name_the_files_own_labels(run, labels):
    long_table(DATA.bags, np.array(labels)[DATA.labels]).to_csv("named.csv", index=False)
    for favoured in labels:
        run(f"fit named.csv -m SetKernelSVM -s C=0.001 -s class_weight={{{favoured!r}:100}}")
        assert set(frame(run("predict named.csv"))["prediction"]) == {favoured}
    assert "no bag has the label '7'" in run("fit named.csv -s class_weight={7:2}", status=1)


def test_a_feature_named_like_a_label_stays_a_feature_at_prediction(run):
    table = TABLE.rename(columns={"label": "diagnosis", "v": "y"})
    table.to_csv("odd.csv", index=False)
    table.drop(columns="diagnosis").to_csv("new.csv", index=False)
    run("fit bags.csv -m SetKernelSVM")
    expected = run("predict bags.csv")
    run("fit odd.csv -m SetKernelSVM --label-column diagnosis")
    assert run("predict odd.csv") == run("predict new.csv") == expected


def test_a_second_column_named_like_a_label_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="'target' is left out"):
        data = read_bags(TABLE.assign(target=1.5), label_column="label")
    assert data.feature_names == ("u", "v")
