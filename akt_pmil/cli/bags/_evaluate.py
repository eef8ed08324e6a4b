"""``akt-pmil evaluate``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from warnings import filterwarnings

from typer import Option

from akt_pmil.cli import _options as options
from akt_pmil.cli._outputs import Outputs

_PLOT_FORMATS = (".png", ".pdf", ".svg", ".jpg")
_FOLDS = 5


def evaluate(
    file: options.File,
    labels: options.Labels = None,
    group_column: options.GroupColumn = None,
    skip_unlabelled: options.SkipUnlabelled = False,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            "-m",
            metavar="NAME",
            help=f"Repeat it, or list names with commas: {options.METHOD_NAMES}; or "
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
    sources: options.Sources = None,
    positive: options.Positive = None,
    regression: options.Regression = None,
    settings: options.Settings = None,
    tune: options.Tune = None,
    scale: options.Scale = True,
    seed: options.Seed = 0,
    bag_column: options.BagColumn = None,
    label_columns: options.LabelColumns = None,
    ignore_columns: options.IgnoreColumns = None,
    keep_columns: options.KeepColumns = None,
    features: options.Features = None,
    network: options.Network = None,
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "-j",
            metavar="N",
            help="Processes; -1 is one for each core. By default one fits, and all read photos.",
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
    from akt_pmil.cli.bags import _inputs as inputs
    from akt_pmil.cli.bags import _report as report
    from akt_pmil.cli.bags._methods import Request
    from akt_pmil.io import files_read, read_splits, write_csv

    request = Request(methods, settings, tune, sources)
    if sum(option is not None for option in (folds, fold_column, splits, test)) > 1:
        raise ValueError(
            "--folds, --fold-column, --splits and --test each set the splits: give one of them"
        )
    if jobs == 0:
        raise ValueError("--jobs takes 1 or more, or -1 for one process on each core")
    if test_labels and not test:
        raise ValueError("--test-labels goes with --test")
    if test and not test_labels:  # Each file finds the other's bags in --labels.
        filterwarnings("ignore", ".*: there is no bag for ")
    if roc:
        require("matplotlib", "book")
        if roc.suffix.lower() not in _PLOT_FORMATS:
            raise ValueError(f"cannot draw {roc}: its name must end in {', '.join(_PLOT_FORMATS)}")
    columns = bag_column, label_columns, ignore_columns, keep_columns, group_column
    choice = inputs.choose_columns(*columns, skip_unlabelled, fold_column)
    reader = inputs.Reader(choice, inputs.photo_settings(file, features, network), jobs or -1)
    with Outputs() as outputs:
        outputs.protect(inputs.files_behind(file, *labels or (), test, test_labels, *sources or ()))
        outputs.protect([*reader.network_files(), *(files_read(splits) if splits else ())])
        table_scratch, scores_scratch, roc_scratch = map(outputs.file, (out, scores, roc))
        data = reader.read(file, labels)
        task = request.task(data, reader, positive, regression, seed)
        if (regression := task.kind == "regression") and roc:
            raise ValueError("--roc needs classes, but the label is a number to predict")

        cv: Any = read_splits(splits, data) if splits else folds or _FOLDS
        if fold_column is not None:
            cv = evaluation.fixed_splits(task, np.asarray(data.folds))
        if test:
            tested = reader.read_like(data, test, [test_labels] if test_labels else labels)
            try:
                more = task.on(tested)
            except ValueError as error:
                raise ValueError(f"cannot test on the bags of {test}: {error}") from None
            both = {key: np.r_[getattr(task, key), getattr(more, key)] for key in ("labels", "ids")}
            has_groups = task.groups is not None and more.groups is not None
            both["groups"] = np.r_[task.groups, more.groups] if has_groups else None
            sides = np.repeat(["train", "test"], [len(data), len(tested)])
            task = replace(task, bags=[*task.bags, *more.bags], **both)
            data = BagData(task.bags, **both, label_names=data.label_names)
            cv = evaluation.fixed_splits(task, sides)

        names, why = ([*request.methods], []) if methods else request.defaults_to_evaluate(task)
        compared = {name: request.methods.get(name, name) for name in [*names, evaluation.POOLED]}
        result = evaluation.evaluate(
            data,
            compared,
            cv,
            grids=request.grids(compared, regression),
            sources=task.sources,
            positive=positive,
            regression=regression,
            scale=scale,
            skip_failures=not methods,
            random_state=seed,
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
    splitting = report.describe_splits(task, result.splits, fixed=not isinstance(cv, int))
    notes = ["The baseline to beat is pooled: ridge regression on each bag's mean and maximum."]
    for name, its_folds in result.folds.items():
        tuned = [{k: x for k, x in fold.chosen.items() if k in request.tuned} for fold in its_folds]
        notes += [f"{name} chose {report.describe_tuning(tuned)}."] if any(tuned) else []
    lines = [report.describe(task), splitting, *why, "", report.comparison_text(result), ""]
    outputs.report("\n".join([*lines, *notes, *result.notes()]))
