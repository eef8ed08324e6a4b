"""``akt-pmil predict``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from akt_pmil.cli import _options as options
from akt_pmil.cli._outputs import Outputs


def predict(
    file: options.File,
    model: Annotated[
        Path, Option("--model", "-m", metavar="MODEL", help="A model from fit or save_model.")
    ] = options.MODEL_FILE,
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
    labels: options.Labels = None,
    group_column: options.GroupColumn = None,
    skip_unlabelled: options.SkipUnlabelled = False,
    bag_column: options.BagColumn = None,
    label_columns: options.LabelColumns = None,
    no_labels: Annotated[bool, Option("--no-labels", help="The table has no labels.")] = False,
    ignore_columns: options.IgnoreColumns = None,
    keep_columns: options.KeepColumns = None,
    jobs: options.Jobs = -1,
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

    choice = inputs.choose_columns(
        bag_column, label_columns, ignore_columns, keep_columns, group_column, skip_unlabelled
    )
    if no_labels and (labels or label_columns):
        raise ValueError("--no-labels contradicts --labels and --label-column")
    if draw and not inputs.holds_photos(file):
        raise ValueError(f"--draw is for a folder of photos, and {file} is not one")
    if draw and draw.resolve().is_relative_to(file.resolve()):
        raise ValueError(f"draw outside {file}, or the drawings would be taken for photos")
    if heatmaps:
        require("matplotlib", "book")
    with Outputs() as outputs:
        outputs.protect([model, *inputs.files_behind(file, *labels or ())])
        bags_scratch, instances_scratch = map(outputs.file, (out, instances))
        maps_scratch, drawings_scratch = map(outputs.folder, (heatmaps, draw))
        looks_inside = bool(instances or heatmaps or draw)
        predictor = Predictor(model, probabilities, looks_inside)
        reader = inputs.Reader(choice, predictor.notes.get("photos"), jobs)
        outputs.protect(reader.network_files())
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
