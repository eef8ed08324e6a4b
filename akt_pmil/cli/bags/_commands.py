"""``akt-pmil evaluate``, ``fit`` and ``predict``. Each imports the library only when it runs."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from warnings import filterwarnings, warn

from typer import Option, echo

from akt_pmil.cli._options import BagOptions, Jobs, TrainingOptions, jobs_option
from akt_pmil.cli._outputs import Outputs
from akt_pmil.methods import names_of

_METHOD_NAMES = ", ".join(names_of("classifier", "regressor"))
_MODEL_FILE = Path("model.npz")
_PLOT_FORMATS = (".png", ".pdf", ".svg", ".jpg")
_FOLDS = 5


def evaluate(
    *,
    given: BagOptions,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            "-m",
            metavar="NAME",
            help=f"Repeat it, or list names with commas: {_METHOD_NAMES}; or "
            "MODULE:CLASS for a scikit-learn estimator of your own. The default is "
            "AutoMIL, and those classical methods that suit the size of the data.",
        ),
    ] = None,
    folds: Annotated[
        int | None,
        Option(min=2, metavar="N", help=f"Folds: {_FOLDS}, or fewer if a class has fewer bags."),
    ] = None,
    fold_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Each bag's given fold, or train or test.")
    ] = None,
    splits: Annotated[
        Path | None,
        Option(metavar="PATH", help="Splits as CLAM writes them: one file, or a folder of them."),
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Train on all bags, and test on these.")
    ] = None,
    test_labels: Annotated[
        Path | None, Option(metavar="FILE", help="The labels of --test, if not in --labels.")
    ] = None,
    roc: Annotated[
        Path | None,
        Option("--roc", "--plot", metavar="IMAGE", help="Draw the ROC curves: PNG, PDF or SVG."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", "--csv", metavar="CSV", help="Also save the table.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="CSV", help="Save every bag's out-of-fold score.")
    ] = None,
    training: TrainingOptions,
    jobs: Annotated[
        int | None,
        jobs_option(
            "Processes; -1 is one for each core. By default one fits, and all read photos."
        ),
    ] = None,
) -> None:
    """Compare methods, and a baseline on pooled features, by cross-validation.

    All methods share the same stratified folds, and scaling and tuning happen inside each. The
    library's methods get standardised features, and your own gets them as they are. If
    several bags come from one patient, scaffold or site, name its column with --group-column.

    \b
    Examples:
      akt-pmil evaluate bags.csv
      akt-pmil evaluate slides/ --labels labels.csv --group-column patient --scores scores.csv
      akt-pmil evaluate musk1.arff -m mi-SVM -m MILES --tune C=1,10,100 --roc roc.png
      akt-pmil evaluate slides/ --labels labels.csv --splits splits/ -m AutoMIL -m mine:Mine
      akt-pmil evaluate train.csv --test test.csv
      akt-pmil evaluate few.csv --sources others.csv
    """
    import numpy as np

    from akt_pmil import evaluation
    from akt_pmil._system import require
    from akt_pmil.bags import BagData
    from akt_pmil.cli.bags import _report as report
    from akt_pmil.cli.bags._inputs import files_behind
    from akt_pmil.cli.bags._methods import Request
    from akt_pmil.io import files_read, read_splits, write_csv

    request = Request(methods, training)
    if sum(option is not None for option in (folds, fold_column, splits, test)) > 1:
        raise ValueError(
            "--folds, --fold-column, --splits and --test each set the splits: give one of them"
        )
    if test_labels and not test:
        raise ValueError("--test-labels goes with --test")
    if test and not test_labels:  # Each file finds the other's bags in --labels.
        filterwarnings("ignore", ".*: there is no bag for ")
    if roc:
        require("matplotlib", "book")
        if roc.suffix.lower() not in _PLOT_FORMATS:
            raise ValueError(f"cannot draw {roc}: its name must end in {', '.join(_PLOT_FORMATS)}")
    with Outputs() as outputs:
        table_scratch, scores_scratch, roc_scratch = map(outputs.file, (out, scores, roc))
        outputs.protect([*files_behind(test, test_labels), *(files_read(splits) if splits else ())])
        reader, data, task = request.read(given, outputs, jobs or -1, fold_column)
        if (regression := task.kind == "regression") and roc:
            raise ValueError("--roc needs classes, but the label is a number to predict")

        cv: Any = read_splits(splits, data) if splits else folds or _FOLDS
        cv = None if test or fold_column is not None else cv  # Then the data holds the folds.
        if test:
            tested = reader.read_like(data, test, [test_labels] if test_labels else given.labels)
            try:
                more = task.on(tested)
            except ValueError as error:
                raise ValueError(f"cannot test on the bags of {test}: {error}") from None
            both = {key: np.r_[getattr(task, key), getattr(more, key)] for key in ("labels", "ids")}
            has_groups = task.groups is not None and more.groups is not None
            both["groups"] = np.r_[task.groups, more.groups] if has_groups else None
            sides = np.repeat(["train", "test"], [len(data), len(tested)])
            task = replace(task, bags=[*task.bags, *more.bags], **both)
            data = BagData(task.bags, **both, folds=sides, label_names=data.label_names)

        names, why = ([*request.methods], []) if methods else request.defaults_to_evaluate(task)
        compared = {name: request.methods.get(name, name) for name in [*names, evaluation.POOLED]}
        result = evaluation.evaluate(
            data,
            compared,
            cv,
            grids=request.grids(compared, regression),
            sources=task.sources,
            positive=training.positive,
            regression=regression,
            scale=training.scale,
            skip_failures=not methods,
            random_state=training.seed,
            n_jobs=jobs,
        )
        # The best method comes first, and the baseline last.
        means = result.summary()["mean"].drop(evaluation.POOLED, errors="ignore")
        result.rows = result.rows.sort_values("method", key=lambda x: -x.map(means), kind="stable")
        if out:
            write_csv(table_scratch, *report.comparison_table(result))
        if scores:
            write_csv(scores_scratch, *report.held_out_table(result, task.ids))
        if roc:
            from akt_pmil.cli.bags._figures import draw_roc

            draw_roc(roc_scratch, result)
    splitting = report.describe_splits(task, result, fixed=not isinstance(cv, int))
    notes = ["The baseline to beat is pooled: ridge regression on each bag's mean and maximum."]
    for name, its_folds in result.folds.items():
        tuned = [{k: x for k, x in fold.chosen.items() if k in request.tuned} for fold in its_folds]
        notes += [f"{name} chose {report.describe_tuning(tuned)}."] if any(tuned) else []
    lines = [report.describe(task), splitting, *why, "", report.comparison_text(result), ""]
    outputs.report("\n".join([*lines, *notes, *result.notes()]))


def fit(
    *,
    given: BagOptions,
    out: Annotated[
        Path, Option("--out", "-o", "--model", metavar="MODEL", help="Where to save the model.")
    ] = _MODEL_FILE,
    method: Annotated[
        str | None,
        Option(
            "--method",
            "-m",
            metavar="NAME",
            help=f"One of {_METHOD_NAMES}. The default is AutoMIL; for photos, or with "
            "--sources or --set, FewShotMIL.",
        ),
    ] = None,
    training: TrainingOptions,
    calibrate: Annotated[
        bool, Option(help="Learn probabilities on inner folds, which takes up to five more fits.")
    ] = True,
    jobs: Jobs = -1,
) -> None:
    """Train a model on labelled bags, and save it with its scaling and calibration.

    With three or more classes and no --sources, a transfer method learns each class with the
    other classes as its sources.

    \b
    Examples:
      akt-pmil fit bags.csv
      akt-pmil fit slides/ --labels labels.csv --group-column patient
      akt-pmil fit bags.csv --method MILES --tune C=1,10,100 --out miles.npz
      akt-pmil fit few.csv --method AKT-MIL --sources sky.csv --sources sea.csv
      akt-pmil fit photos/ --positive horses
    """
    from sklearn.pipeline import Pipeline
    from tqdm import tqdm

    from akt_pmil._base import name_classes
    from akt_pmil.cli.bags import _report as report
    from akt_pmil.cli.bags._methods import Request
    from akt_pmil.cli.bags._predictor import column_notes
    from akt_pmil.evaluation import POOLED, Learner
    from akt_pmil.io import write_model

    request = Request(None if method is None else [method], training)
    if len(request.methods) > 1:
        raise ValueError("fit takes one method; evaluate compares several")
    if "positive" in request.grid:
        raise ValueError("name the positive class with --positive")
    if ":" in (method or "") or POOLED in request.methods:
        raise ValueError(f"{method} can be evaluated, but a model file holds only {_METHOD_NAMES}")
    with Outputs() as outputs:
        scratch = outputs.file(out)
        reader, data, task = request.read(given, outputs, jobs)
        # The model learns the labels 0 and 1, and gets their names afterwards.
        task = replace(task, keeps_labels=False)
        (name,) = request.methods or [request.default_to_fit(task, reader.photos is not None)]
        regression = task.kind == "regression"
        name = "AutoMILRegressor" if regression and name == "AutoMIL" else name
        grid = request.grids({name: name}, regression)[name]
        notes = column_notes(reader.choice)
        notes |= {"feature_names": data.feature_names, "photos": reader.photos}
        with tqdm(unit="fit", leave=False, disable=None) as bar:
            learner = Learner(name, grid, training.scale, on_fit=bar.update)
            trained = learner.train(task)
            if calibrate and not regression and not hasattr(trained.model, "predict_proba"):
                try:
                    notes["calibration"] = learner.calibrate(task, trained)
                except ValueError as error:
                    warn(f"the model will give scores but no probabilities: {error}", stacklevel=1)
        if task.kind == "binary":
            name_classes(trained.model, task.classes)
            if training.positive is not None:
                trained.model.positive = task.positive  # so that a clone learns the same class
        elif not regression:
            trained.model.classes_ = task.classes  # the names of several labels
        steps = [] if trained.scaler is None else [("scaler", trained.scaler)]
        steps.append(("regressor" if regression else "classifier", trained.model))
        write_model(scratch, Pipeline(steps), notes)
    tuned = f" with {report.describe_tuning([trained.chosen])}" if trained.chosen else ""
    outputs.report(f"{report.describe(task)}\nSaved {name}{tuned} to {out}")


def predict(
    given: BagOptions,
    model: Annotated[
        Path, Option("--model", "-m", metavar="MODEL", help="A model from fit or save_model.")
    ] = _MODEL_FILE,
    out: Annotated[
        Path | None,
        Option("--out", "-o", "--csv", metavar="CSV", help="Write here instead of printing."),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add calibrated probabilities, and predict by them.")
    ] = False,
    instances: Annotated[
        Path | None,
        Option(metavar="CSV", help="Also write each instance's score, and any coordinates."),
    ] = None,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Draw the instances' scores of each bag with coordinates."),
    ] = None,
    draw: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For photos: draw each one's deciding region here."),
    ] = None,
    no_labels: Annotated[bool, Option("--no-labels", help="The table has no labels.")] = False,
    jobs: Jobs = -1,
) -> None:
    """Score bags with a saved model, as CSV with the columns bag, score and prediction.

    A score above zero predicts the positive class. With three or more classes, each has its own
    column of scores. The file needs no labels; if it has some, metrics go to standard error.

    \b
    Examples:
      akt-pmil predict new.csv
      akt-pmil predict new.csv --model miles.npz --probabilities --out scores.csv
      akt-pmil predict new-slides/ --instances patches.csv --heatmaps maps/
      akt-pmil predict new-photos/ --draw regions/
    """
    from akt_pmil._system import require
    from akt_pmil.cli.bags import _inputs as inputs
    from akt_pmil.cli.bags import _report as report
    from akt_pmil.cli.bags._predictor import Predictor
    from akt_pmil.io import print_csv, write_csv

    file, labels, choice = given.file, given.labels, inputs.choose_columns(given)
    if no_labels and (labels or given.label_column):
        raise ValueError("--no-labels contradicts --labels and --label-column")
    if draw and not inputs.holds_photos(file):
        raise ValueError(f"--draw is for a folder of photos, and {file} is not one")
    if draw and draw.resolve().is_relative_to(file.resolve()):
        raise ValueError(f"draw outside {file}, or the drawings would be taken for photos")
    if heatmaps:
        require("matplotlib", "book")
    with Outputs() as outputs:
        bags_scratch, instances_scratch = map(outputs.file, (out, instances))
        maps_scratch, drawings_scratch = map(outputs.folder, (heatmaps, draw))
        looks_inside = bool(instances or heatmaps or draw)
        predictor = Predictor(model, probabilities, looks_inside)
        reader = inputs.Reader(choice, predictor.notes.get("photos"), jobs)
        outputs.protect([model, *inputs.files_behind(file, *labels or ())], reader.network)
        data = predictor.read(reader.choosing(label=False) if no_labels else reader, file, labels)
        if heatmaps and data.coords is None:
            raise ValueError(f"--heatmaps needs coordinates, and {file} has none")

        scores = predictor.scores(data.bags)
        calibrated = predictor.probabilities(data.bags) if probabilities else None
        inside = predictor.instance_scores(data.bags) if looks_inside else []
        if instances:
            write_csv(instances_scratch, *report.instance_table(data, predictor.task, inside))
        if heatmaps:
            from akt_pmil.cli.bags._figures import draw_heatmaps

            names = predictor.task.column_names("probability" if probabilities else "score")
            shown = scores if calibrated is None else calibrated
            n_maps = draw_heatmaps(maps_scratch, data, names, shown, inside)
        if draw:
            from akt_pmil.cli.bags._photo_folders import draw_deciding_regions

            best = [own[:, k] for own, k in zip(inside, scores.argmax(axis=1), strict=True)]
            draw_deciding_regions(file, predictor.notes["photos"], data.ids, best, drawings_scratch)
        table = report.prediction_table(data.ids, predictor.task, scores, calibrated)
        if out:
            write_csv(bags_scratch, *table)
    if out:
        outputs.report(f"Wrote the scores of {len(scores):,} bags to {out}")
    else:
        print_csv(sys.stdout, *table)
        sys.stdout.flush()
    if heatmaps:
        echo(f"Drew {n_maps:,} of {len(scores):,} bags in {heatmaps}", err=True)
    if data.labels is not None:
        decisive = scores if calibrated is None else calibrated - 0.5
        report.print_metrics(predictor.task, data, decisive)
