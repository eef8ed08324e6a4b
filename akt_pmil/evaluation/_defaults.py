"""Which methods to compare when none is named, so that the comparison finishes."""

from typing import NamedTuple

from akt_pmil.evaluation._task import Task

_USUAL = ["AutoMIL", "SetKernelSVM", "MILES", "mi-SVM", "MI-SVM"]
_WITH_SOURCES = ["FewShotMIL", "AKT-MIL", "SetKernelSVM", "AutoMIL"]
_MOST_EXACT_INSTANCES = 10_000  # a kernel matrix of 0.8 GB
_MOST_COPIED_VALUES = 20_000_000  # every method but AutoMIL holds several float64 copies of them
_RANK = 256


class Defaults(NamedTuple):
    """Names of methods, the rank for those that have a low-rank form, and why, for the report."""

    names: list[str]
    rank: int | None = None
    note: str = ""


def default_methods(task: Task, has_settings: bool) -> Defaults:
    """Choose by the size of the task. Settings may be meant for any of the usual methods."""
    if task.kind == "regression":
        return Defaults(["AutoMILRegressor"])
    names = _WITH_SOURCES if task.sources else _USUAL
    n_instances = sum(map(len, task.bags))
    if n_instances <= _MOST_EXACT_INSTANCES:
        return Defaults(names)
    low_rank = f"With over {_MOST_EXACT_INSTANCES:,} instances, kernels have n_components={_RANK}."
    if has_settings or n_instances * task.bags[0].shape[1] <= _MOST_COPIED_VALUES:
        return Defaults(names, _RANK, low_rank)
    names = ["FewShotMIL", "AutoMIL"] if task.sources else ["AutoMIL"]
    why = f"With over {_MOST_COPIED_VALUES:,} values, the default is only {' and '.join(names)}."
    return Defaults(names, _RANK, f"{why} {low_rank}" if task.sources else why)
