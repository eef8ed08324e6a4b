"""The text and the tables that ``evaluate``, ``fit`` and ``predict`` write."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd
from typer import echo

from akt_pmil.bags import Array, BagData
from akt_pmil.evaluation import HeldOutBags, HeldOutComparison, LearningTask, score_title
from akt_pmil.evaluation.statistics import format_intervals, format_p

Table = tuple[list[str], Iterator[Any]]

_SHORT_TITLES = {"balanced_accuracy": "balanced", "mae": "MAE"}
_SEVERAL_NUMBERS = 5  # so many numeric classes may have been meant as a quantity


def describe(task: LearningTask) -> str:
    text = (
        f"{len(task):,} bags, {sum(map(len, task.bags)):,} instances, "
        f"{task.bags[0].shape[1]:,} features; "
    )
    if task.kind == "binary":
        text += f"{task.y.sum():,} positive bags (label {task.positive})"
    elif task.kind == "regression":
        text += f"regression on labels from {task.y.min():g} to {task.y.max():g}"
    elif task.kind == "multilabel":
        text += f"{len(task.classes)} labels"
    else:
        text += f"{len(task.classes)} classes"
        if task.labels.dtype.kind in "iuf" and len(task.classes) >= _SEVERAL_NUMBERS:
            text += " (for a quantity, add --regression)"
    return text + (f"; sources: {len(task.sources)}" if task.sources else "")


def describe_splits(task: LearningTask, result: HeldOutComparison, fixed: bool) -> str:
    splits, groups = result.splits, task.units
    n_trained, n_tested = (round(np.mean([len(split[k]) for split in splits])) for k in (0, 1))
    tests = np.concatenate([split.test for split in splits])
    if len(splits) == 1:
        text = f"Trained on {n_trained:,} bags and tested on {n_tested:,}"
    elif len(tests) == len(np.unique(tests)):
        text = f"{len(splits)}-fold cross-validation" + " on the given folds" * fixed
    else:
        text = (
            f"{len(splits)} given splits, whose test sets overlap; each trains on about "
            f"{n_trained:,} bags and tests on {n_tested:,}"
        )
    divides_a_group = any(set(groups[x.train]) & set(groups[x.test]) for x in splits)
    if task.groups is not None and not divides_a_group:
        text += f", keeping each of {groups.max() + 1:,} groups whole"
    return text


def describe_tuning(chosen: Sequence[dict[str, Any]]) -> str:
    """List the values that tuning chose, with the number of folds if there are several."""
    counts = Counter(" ".join(f"{key}={value}" for key, value in x.items()) for x in chosen)
    if len(chosen) == 1:
        return next(iter(counts))
    return ", ".join(f"{text} in {n} of {len(chosen)} folds" for text, n in counts.most_common())


def print_metrics(model_task: LearningTask, data: BagData, scores: Array) -> None:
    """Give each metric that is defined a line on standard error, with its interval."""
    try:
        task = model_task.on(data)
    except ValueError as error:
        warn(f"the bags' labels give no metrics: {error}", stacklevel=1)
        return
    tested = HeldOutBags(task, task.units, folds=np.zeros(len(task), dtype=int))
    units = "bags" if task.groups is None else f"{task.units.max() + 1:,} groups"
    about = f"Metrics, with 95% intervals over the {units}"
    about = "They are too few for an interval. Metrics" if tested.too_few else about
    echo(f"Labelled bags: {len(task):,}. {about}:", err=True)
    for name, metric in tested.measure(scores).items():
        summary = pd.DataFrame([tested.interval(name, metric)])
        if text := format_intervals(summary, _format(name)).item():
            echo(f"{score_title(name)} {text}", err=True)


def comparison_frame(result: HeldOutComparison) -> pd.DataFrame:
    """Give each method's metrics, their intervals, and the first method's lead over it."""
    summaries = {name: result.summary(name) for name in _metrics(result)}
    table = pd.DataFrame({name: summary["mean"] for name, summary in summaries.items()})
    if "auc" in table:
        each_fold = result.rows.groupby(["method", "fold"])["auc"].mean()
        table.insert(1, "auc_sd", each_fold.groupby("method").std())
    for name, summary in summaries.items():
        table = table.join(summary[["low", "high"]].add_prefix(f"{name}_"))
    leads = result.against(result.methods[0])
    return table.join(leads.rename(columns={"low": "difference_low", "high": "difference_high"}))


def comparison_text(result: HeldOutComparison) -> str:
    """Lay out the methods' metrics, and below them the first method's paired differences."""
    table, columns, too_few = comparison_frame(result), {}, result.tested.too_few
    titles = {name: _SHORT_TITLES.get(name, score_title(name)) for name in _metrics(result)}
    for name, title in titles.items():
        columns[title] = table[name].map(f"{{:{_format(name)}}}".format).replace("nan", "")
    if "auc" in table and table["auc_sd"].notna().all() and not too_few:
        with_spread = columns.pop("AUC") + table["auc_sd"].map(" ± {:.3f}".format)
        columns = {"AUC ± sd": with_spread, **columns}
    for name in result.metrics:
        if "accuracy" not in name and not too_few:
            intervals = format_intervals(result.summary(name), _format(name)).str.partition(" ")[2]
            columns[f"{titles[name]}, 95% interval"] = intervals
    text = _in_columns("method", pd.DataFrame(columns))
    if too_few or len(table) == 1:
        return text
    leads = result.against(first := result.methods[0])
    title = f"difference in {score_title(result.score)}, 95% interval"
    columns = {title: format_intervals(leads, "+z.3f"), "p (Holm)": leads["p"].map(format_p)}
    leads = pd.DataFrame(columns).rename(index=f"{first} - {{}}".format)
    return f"{text}\n\n{_in_columns('paired', leads)}"


def comparison_table(result: HeldOutComparison) -> Table:
    def rounded(name: str, value: float) -> Any:
        if np.isnan(value):
            return ""
        return _significant(value) if name.startswith(("mae", "p")) else round(float(value), 6)

    table = comparison_frame(result)
    rows = ([method, *map(rounded, table, row)] for method, row in table.iterrows())
    return ["method", *table], rows


def held_out_table(result: HeldOutComparison, ids: Array) -> Table:
    """Give each tested bag a row for each method, in the order of ``ids``."""
    table, task = result.scores, result.tested.task
    scores = table[names := task.column_names("score")].to_numpy()
    predicted = np.concatenate([answers.predicted for answers in result.held_out.values()]) * 1
    table[names], table["prediction"] = _rounded(scores), _predictions(task, predicted)
    place_of = {name: place for place, name in enumerate(ids)}
    order = np.lexsort([table["bag"].map(place_of), table["method"].factorize()[0]])
    return list(table), table.iloc[order].itertuples(index=False)


def prediction_table(ids: Array, task: LearningTask, scores: Array, chances: Array | None) -> Table:
    table: dict[str, Any] = {"bag": ids}
    table |= zip(task.column_names("score"), _rounded(scores.T), strict=True)
    table["prediction"] = _predictions(task, scores if chances is None else chances - 0.5)
    if chances is not None:
        table |= zip(task.column_names("probability"), _rounded(chances.T), strict=True)
    return list(table), zip(*table.values(), strict=True)


def instance_table(data: BagData, task: LearningTask, scores: list[Array]) -> Table:
    position = [] if data.coords is None else ["x", "y"]

    def rows() -> Iterator[list[Any]]:
        everywhere = data.coords or [None] * len(scores)
        for name, own, coords in zip(data.ids, scores, everywhere, strict=True):
            places = [[""] * len(position)] * len(own) if coords is None else coords.tolist()
            for number, (values, place) in enumerate(zip(_rounded(own), places, strict=True), 1):
                yield [name, number, *values, *place]

    return ["bag", "instance", *task.column_names("score"), *position], rows()


def _metrics(result: HeldOutComparison) -> list[str]:
    return [*result.metrics, *result.rows.columns.intersection(["instance_auc"])]


def _predictions(task: LearningTask, scores: Array) -> list[Any]:
    if task.kind == "regression":
        return [value for (value,) in _rounded(scores)]
    if task.kind == "multilabel":
        return [" ".join(map(str, task.classes[row > 0])) for row in scores]
    chosen = (scores[:, 0] > 0).astype(int) if task.kind == "binary" else scores.argmax(axis=1)
    return task.classes[chosen].tolist()


def _significant(value: float) -> float:
    return float(f"{value:.8g}")


def _rounded(values: Array) -> list[list[float]]:
    return [[*map(_significant, row)] for row in values.tolist()]


def _format(metric: str) -> str:
    return ".4g" if metric == "mae" else ".3f"  # an error has the labels' unit


def _in_columns(corner: str, table: pd.DataFrame) -> str:
    widths = {name: len(name) + 1 for name in table}  # two spaces between the titles
    return table.rename_axis(index=None, columns=corner).to_string(col_space=widths)
