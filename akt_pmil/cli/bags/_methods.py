"""Methods and their parameters, as they are typed on the command line or by default."""

import ast
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from akt_pmil import evaluation
from akt_pmil.bags import BagData
from akt_pmil.cli._options import BagOptions, TrainingOptions
from akt_pmil.cli._outputs import Outputs
from akt_pmil.cli.bags import _inputs as inputs
from akt_pmil.evaluation import LearningTask
from akt_pmil.methods import METHODS, names_of

Texts = Sequence[str] | None
_USUAL = ["AutoMIL", "SetKernelSVM", "MILES", "mi-SVM", "MI-SVM"]
_WITH_SOURCES = ["FewShotMIL", "AKT-MIL", "SetKernelSVM", "AutoMIL"]
_MOST_EXACT_INSTANCES = 10_000  # a kernel matrix of 0.8 GB
_MOST_COPIED_VALUES = 20_000_000  # every method but AutoMIL holds several float64 copies of them
_RANK = 256


class Request:
    """The methods that were named, and their parameters' values, checked before any file is read.

    ``methods`` maps each name to itself, or to an estimator of the user's own. ``grid`` has the
    values to try, and the only one of each parameter that is set.
    """

    def __init__(self, methods: Texts, training: TrainingOptions) -> None:
        self.methods = _find_methods([x.strip() for text in methods or () for x in text.split(",")])
        self.training, self.sources = training, training.sources or []
        self.settings = _assignments("--set", training.settings, _value)
        self.tuned = _assignments("--tune", training.tune, lambda x: [*map(_value, x.split(","))])
        for name in self.settings.keys() & self.tuned.keys():
            raise ValueError(f"{name} has both --set and --tune: give one of them")
        self.grid = {key: [value] for key, value in self.settings.items()} | self.tuned
        if self.methods:
            self.grids(self.methods, regression=False)

    def read(
        self, given: BagOptions, outputs: Outputs, jobs: int, fold_column: str | None = None
    ) -> tuple[inputs.Reader, BagData, LearningTask]:
        """Read the bags and any sources, which no output may replace, and decide what to learn."""
        training = self.training
        photos = inputs.photo_settings(given.file, training.features, training.network)
        reader = inputs.Reader(inputs.choose_columns(given, fold_column), photos, jobs)
        files = inputs.files_behind(given.file, *given.labels or (), *self.sources)
        outputs.protect(files, reader.network)
        data = reader.read(given.file, given.labels)
        regression = False if self.sources and training.regression is None else training.regression
        regression = evaluation.wants_regression(self.methods, regression)
        task = evaluation.define_task(data, training.positive, regression, training.seed)
        return reader, data, inputs.add_sources(task, data, self.sources, reader)

    def grids(self, methods: dict[str, Any], regression: bool) -> dict[str, dict[str, Any]]:
        """Give each method the values of those parameters that it has."""
        models = {name: evaluation.build_method(x, regression) for name, x in methods.items()}
        known, names = {key for x in models.values() for key in x.get_params()}, ", ".join(methods)
        if self.sources and "sources" not in known:
            able = ", ".join(x for x in names_of("classifier") if METHODS[x].takes("sources"))
            raise ValueError(f"{names} cannot use --sources: choose a method among {able}")
        known -= {"sources", "regression"}
        for key in (self.settings | self.tuned).keys() - known:
            option, valid = "--set" if key in self.settings else "--tune", ", ".join(sorted(known))
            raise ValueError(f"{option} {key}: for {names}, expected a NAME among {valid}")
        grids = {}
        for name, model in models.items():
            grids[name] = {key: x for key, x in self.grid.items() if key in model.get_params()}
            evaluation.check_grid(model, grids[name])
        return grids

    def default_to_fit(self, task: LearningTask, has_photos: bool) -> str:
        """Take the usual method, or else the next that has every parameter to tune."""
        if task.kind == "regression":
            return "AutoMILRegressor"
        names = ["AutoMIL", "FewShotMIL", "AKT-MIL" if self.sources else "SetKernelSVM"]
        if has_photos or self.sources or self.settings:
            names.remove("AutoMIL")
        return next((x for x in names if all(map(METHODS[x].takes, self.tuned))), names[0])

    def defaults_to_evaluate(self, task: LearningTask) -> tuple[list[str], list[str]]:
        """Give the methods for a task of this size, and the reasons. Large tasks get a low rank."""
        if task.kind == "regression":
            return ["AutoMILRegressor"], []
        names, n_instances = _WITH_SOURCES if self.sources else _USUAL, sum(map(len, task.bags))
        if n_instances <= _MOST_EXACT_INSTANCES or "n_components" in self.grid:
            return names, []
        why = [f"With over {_MOST_EXACT_INSTANCES:,} instances, kernels have n_components={_RANK}."]
        # Parameters may be meant for any of the usual methods, so they keep them all.
        if not self.grid and n_instances * task.bags[0].shape[1] > _MOST_COPIED_VALUES:
            names = ["FewShotMIL", "AutoMIL"] if self.sources else ["AutoMIL"]
            only = f"the default is only {' and '.join(names)}"
            why = [f"With over {_MOST_COPIED_VALUES:,} values, {only}.", *why * bool(self.sources)]
        self.grid["n_components"] = [_RANK]
        return names, why


def _find_methods(texts: list[str]) -> dict[str, Any]:
    """Name the user's own method after its class, unless another method has that name."""
    methods: dict[str, Any] = {}
    for text in dict.fromkeys(texts):
        if ":" in text:
            name = text.rpartition(":")[2]
            is_taken = name in methods or name in METHODS or name == evaluation.POOLED
            methods[text if is_taken else name] = _import_estimator(text)
        else:
            name = evaluation.find_method(text)
            methods[name] = name
    return methods


def _import_estimator(text: str) -> Any:
    """Import ``module:name``, which is an estimator, its class, or a function that makes one."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)  # as `python -m` does
    try:
        found = resolve_name(text.replace(".py:", ":"))
        model = found() if callable(found) else found
    except (AttributeError, ImportError, SyntaxError, TypeError, ValueError) as error:
        raise ValueError(
            f"cannot load the method {text}: {error}. Expected MODULE:CLASS, such as mine:Mine for "
            "a class Mine, which needs no arguments, in the file mine.py of the current folder"
        ) from None
    return evaluation.check_estimator(text, model)


def _assignments(option: str, texts: Texts, parse: Callable[[str], Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text in texts or ():
        name, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise ValueError(f"{option} {text}: expected NAME=VALUE")
        name, parsed = name.replace("-", "_"), parse(value)
        if found.setdefault(name, parsed) != parsed:
            raise ValueError(
                f"{option} gives {name} twice, with different values: to try several, write "
                f"--tune {name}=A,B"
            )
    return found


def _value(text: str) -> Any:
    text = text.strip()
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)
    except (SyntaxError, ValueError):
        return text
