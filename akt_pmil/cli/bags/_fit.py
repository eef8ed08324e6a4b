"""``akt-pmil fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated
from warnings import warn

from typer import Option

from akt_pmil.cli import _options as options
from akt_pmil.cli._outputs import Outputs


def fit(
    file: options.File,
    labels: options.Labels = None,
    group_column: options.GroupColumn = None,
    skip_unlabelled: options.SkipUnlabelled = False,
    out: Annotated[
        Path, Option("--out", "-o", "--model", metavar="MODEL", help="Where to save the model.")
    ] = options.MODEL_FILE,
    method: Annotated[
        str | None,
        Option(
            "--method",
            "-m",
            metavar="NAME",
            help=f"One of {options.METHOD_NAMES}. The default is AutoMIL; for photos, or with "
            "--sources or --set, FewShotMIL.",
        ),
    ] = None,
    sources: options.Sources = None,
    positive: options.Positive = None,
    regression: options.Regression = None,
    settings: options.Settings = None,
    tune: options.Tune = None,
    calibrate: Annotated[
        bool, Option(help="Learn probabilities on inner folds, which takes up to five more fits.")
    ] = True,
    scale: options.Scale = True,
    seed: options.Seed = 0,
    bag_column: options.BagColumn = None,
    label_columns: options.LabelColumns = None,
    ignore_columns: options.IgnoreColumns = None,
    keep_columns: options.KeepColumns = None,
    features: options.Features = None,
    network: options.Network = None,
    jobs: options.Jobs = -1,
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
    from akt_pmil.cli.bags import _inputs as inputs
    from akt_pmil.cli.bags import _report as report
    from akt_pmil.cli.bags._methods import Request
    from akt_pmil.cli.bags._predictor import column_notes
    from akt_pmil.evaluation import POOLED, Learner
    from akt_pmil.io import write_model

    request = Request(None if method is None else [method], settings, tune, sources)
    if len(request.methods) > 1:
        raise ValueError("fit takes one method; evaluate compares several")
    if "positive" in request.grid:
        raise ValueError("name the positive class with --positive")
    if ":" in (method or "") or POOLED in request.methods:
        raise ValueError(
            f"{method} can be evaluated, but a model file holds only {options.METHOD_NAMES}"
        )
    choice = inputs.choose_columns(
        bag_column, label_columns, ignore_columns, keep_columns, group_column, skip_unlabelled
    )
    reader = inputs.Reader(choice, inputs.photo_settings(file, features, network), jobs)
    with Outputs() as outputs:
        outputs.protect(inputs.files_behind(file, *labels or (), *sources or ()))
        outputs.protect(reader.network_files())
        scratch = outputs.file(out)
        data = reader.read(file, labels)
        # The model learns the labels 0 and 1, and gets their names afterwards.
        task = replace(request.task(data, reader, positive, regression, seed), keeps_labels=False)
        (name,) = request.methods or [request.default_to_fit(task, reader.photos is not None)]
        regression = task.kind == "regression"
        name = "AutoMILRegressor" if regression and name == "AutoMIL" else name
        grid = request.grids({name: name}, regression)[name]
        notes = column_notes(choice)
        notes |= {"feature_names": data.feature_names, "photos": reader.photos}
        with tqdm(unit="fit", leave=False, disable=None) as bar:
            learner = Learner(name, grid, scale, on_fit=bar.update)
            trained = learner.train(task)
            if calibrate and not regression and not hasattr(trained.model, "predict_proba"):
                try:
                    notes["calibration"] = learner.calibrate(task, trained)
                except ValueError as error:
                    warn(f"the model will give scores but no probabilities: {error}", stacklevel=1)
        if task.kind == "binary":
            name_classes(trained.model, task.classes)
            if positive is not None:
                trained.model.positive = task.positive  # so that a clone learns the same class
        elif not regression:
            trained.model.classes_ = task.classes  # the names of several labels
        steps = [] if trained.scaler is None else [("scaler", trained.scaler)]
        steps.append(("regressor" if regression else "classifier", trained.model))
        write_model(scratch, Pipeline(steps), notes)
    tuned = f" with {report.describe_tuning([trained.chosen])}" if trained.chosen else ""
    outputs.report(f"{report.describe(task)}\nSaved {name}{tuned} to {out}")
