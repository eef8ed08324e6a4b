"""Cross-validation of any estimators on the same splits, and its result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from warnings import catch_warnings, warn

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from tqdm import tqdm

from akt_pmil._system import in_new_workers
from akt_pmil.bags import BagData
from akt_pmil.evaluation._comparison import Comparison
from akt_pmil.evaluation._display import score_title
from akt_pmil.evaluation._methods import build_method, named_methods, wants_regression
from akt_pmil.evaluation._metrics import HeldOutBags, Measured
from akt_pmil.evaluation._scoring import Answers, named_scorers
from akt_pmil.evaluation._splits import NamedSplit, fixed_splits, make_splits, repeats_of
from akt_pmil.evaluation._task import LearningTask, define_task, one_a_bag
from akt_pmil.evaluation._training import Fold, Learner, check_grid, unset
from akt_pmil.evaluation.statistics import differences, possible_range

Fits = dict[tuple[str, int], Callable[[], Fold]]  # by the method's name and the split's number
_OUR_NAMES = {"roc_auc": "auc", "roc_auc_ovr": "auc"}


class HeldOutComparison(Comparison):
    """A comparison that knows every held-out score, so its intervals are over groups or bags."""

    def __init__(
        self,
        task: LearningTask,
        splits: list[NamedSplit],
        folds: dict[str, list[Fold]],
        scorers: list[str],
        per_group: bool = False,
    ) -> None:
        self.splits, self.tested = splits, HeldOutBags.of(task, splits, per_group)
        self._units = "bags" if task.groups is None else "groups"
        self._scored = "groups" if per_group else "bags"
        self.folds, self.held_out, self._measured, self._scorers, rows = folds, {}, {}, scorers, []
        for name, own in folds.items():
            scores, predicted = (np.concatenate([fold.answers[k] for fold in own]) for k in (0, 1))
            self.held_out[name] = Answers(scores, predicted)
            self._measured[name] = self.tested.measure(scores, predicted)
            for split, repeat, fold in zip(splits, repeats_of(splits), own, strict=True):
                about = {"repeat": repeat, "n_folds": self.tested.n_folds}
                rows += [{"method": name, "fold": split.name} | row | about for row in fold.rows]
        self.metrics = list(self._measured[name])
        main = [*scorers, *self.metrics][0]
        super().__init__(pd.DataFrame(rows), main, "fold", n_folds=self.tested.n_folds)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each method and each tested bag, with its fold, group, label and score."""
        task, frames = self.tested.task, []
        folds = np.take([split.name for split in self.splits], self.tested.folds)
        for name, answers in self.held_out.items():
            about = {"bag": task.ids, "method": name, "fold": folds}
            about |= {} if task.groups is None else {"group": task.groups}
            labels = task.column_names("label") if task.kind == "multilabel" else ["label"]
            about |= zip(labels, task.labels.reshape(len(task), -1).T, strict=True)
            about |= zip(task.column_names("score"), answers.scores.T, strict=True)
            frames.append(pd.DataFrame(about))
        return pd.concat(frames, ignore_index=True)

    def notes(self) -> list[str]:
        """Say which class is positive, and what limits the result."""
        tested, task, notes = self.tested, self.tested.task, []
        if task.has_text_classes and task.keeps_labels:
            notes.append(f"The positive class, chosen from the bags, is {task.positive}.")
            taken = self.rows.get("positive_class", pd.Series()).dropna()
            if n := (taken != task.positive).sum():
                notes.append(f"In {n} of {len(taken)} fits, the training bags chose the other.")
        if tested.n_lacking_a_class and len(self.splits) > 1:
            notes.append(
                f"{tested.n_lacking_a_class} of the folds lack a class, and give no AUC for it. "
                "Training then has more of that class than the test, which lowers the accuracy."
            )
        if tested.too_few:
            notes.append(f"The tested {self._units} are too few to tell: there is no interval.")
        return notes

    def _with_influences(self, score: str) -> dict[str, Measured] | None:
        """Give each method's metric, unless only a scorer's value on each fold is known."""
        if (name := _OUR_NAMES.get(score, score)) not in self.metrics:
            return None
        measured = {method: self._measured[method][name] for method in self.methods}
        if score in self._scorers:
            means = self.rows.groupby(["method", "fold"])[score].mean().groupby("method").mean()
            if not np.allclose(means[self.methods], [x.value for x in measured.values()]):
                return None
        return measured

    def _summarize(self, score: str) -> pd.DataFrame:
        if (measured := self._with_influences(score)) is None:
            return super()._summarize(score)
        rows = {name: self.tested.interval(score, own) for name, own in measured.items()}
        return pd.DataFrame(rows).T.rename_axis("method")

    def _pair(self, method: str, score: str) -> pd.DataFrame:
        if (measured := self._with_influences(score)) is None or len(measured) == 1:
            return super()._pair(method, score)
        others, own = pd.Index(self.methods, name="method").drop(method), measured.pop(method)
        leads = np.round([own.value - other.value for other in measured.values()], 12)
        influences = [own.influences - other.influences for other in measured.values()]
        errors, freedom = np.transpose([*map(self.tested.standard_error, influences)])
        limits = possible_range(score, self.rows[score])
        return differences((leads, errors, freedom), *limits).set_axis(others)

    def _basis(self, score: str) -> str:
        if self._with_influences(score) is None:
            return super()._basis(score)
        basis = f"95% intervals over the {self.tested.units.max() + 1:,} tested {self._units}"
        return basis + ", with the folds pooled" * (self.tested.task.kind == "regression")

    def _caption(self) -> str:
        splits = "1 split" if len(self.splits) == 1 else f"{len(self.splits)} splits"
        about = f"{score_title(self.score)} of the held-out {self._scored} in {splits},"
        return " ".join([about, f"with {self._note(self.score)}", *self.notes()])


def evaluate(
    data: BagData,
    methods: Mapping[str, Any] | Sequence[str],
    cv: Any = None,
    *,
    scoring: Any = None,
    grids: Mapping[str, Any] | None = None,
    sources: Mapping[str, Any] | None = None,
    hold_out: Any = None,
    per_group: bool = False,
    positive: Any = None,
    regression: bool | None = None,
    scale: bool = True,
    skip_failures: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> HeldOutComparison:
    """Cross-validate methods on the same splits, and compare them.

    Parameters
    ----------
    data : BagData
        Labelled bags. If they have ``groups``, such as patients, the folds keep each group whole,
        every ``fit`` that takes ``groups`` gets them, and the intervals count groups, not bags.
    methods : dict of name to estimator, or list of str
        Any scikit-learn estimator on bags is cloned and fitted as it is, and gets the scores that
        ``cross_validate`` would give it. The name of one of the library's methods stands for its
        defaults, on standardised features.
    cv : int, splitter or list of (train, test), optional
        A number of stratified folds, which is lowered if a class has fewer groups or bags; a
        scikit-learn splitter; or pairs of indices, as from :func:`read_splits`. The test sets may
        overlap. A split that divides a group draws a warning. The default is ``data.folds``, or 5.
    scoring : str, callable, list or dict, optional
        Any scikit-learn scorers, which become columns of the rows. The first is the main score, in
        place of the AUC or R².
    grids : dict, optional
        For a method's name, the parameters to choose among, as in ``{"mine": {"C": [1, 10]}}``.
        Each training set chooses by the main score in five inner folds, or three from 300 bags.
    sources : dict of name to (bags, y), optional
        Bags of other categories, for every method whose parameter ``sources`` is None.
    hold_out : array-like of shape (n_bags,), optional
        Larger groups, such as hospitals, which the folds keep whole in place of ``data.groups``.
    per_group : bool, default=False
        Whether to score each group once, by the mean of its bags' scores.
    positive : label, optional
        The class to learn against the rest. The methods then get the labels 0 and 1. By default
        the greater of two numbers is positive, and of two words the one with the witnesses.
    regression : bool, optional
        Whether the label is a quantity. By default the methods decide, or else the labels.
    scale : bool, default=True
        Whether the methods that are given by name get standardised features.
    skip_failures : bool, default=False
        Whether to leave out, with a warning, a method that raises a ValueError.
    random_state : int, default=0
        Seeds the folds, and every method whose ``random_state`` is None. Each repeat of a repeated
        cross-validation adds 1 to the methods' seed.
    n_jobs : int, optional
        The number of processes that fit; -1 is one for each core. This process repeats the first
        split, and does all the work if they disagree, as when you have patched code in memory.
    progress : bool, optional
        Whether to show a progress bar. By default only a terminal shows one.

    Returns
    -------
    Comparison
        Its ``rows`` have ``method``, ``fold``, ``auc``, ``accuracy``, ``balanced_accuracy``, the
        CPU ``seconds`` of the fit, and the settings that tuning chose. A regression has ``r2`` and
        ``mae`` instead. Instance labels add ``instance_auc``, and each ``label`` of several has its
        own rows. Its ``scores`` are a data frame of every held-out score.

    Examples
    --------
    >>> from akt_pmil.datasets import make_bags
    >>> result = evaluate(make_bags(60, random_state=0), ["MI-SVM", "MeanLogistic"])
    >>> list(result.summary().columns), list(result.against("MI-SVM").index)
    (['mean', 'low', 'high'], ['MeanLogistic'])
    """
    grids, scorers, learners = grids or {}, named_scorers(scoring), {}
    methods = named_methods(methods, grids)
    task = define_task(data, positive, wants_regression(methods, regression), random_state)
    task, is_regression = replace(task, sources=dict(sources or {})), task.kind == "regression"
    if per_group:
        _check_one_label_a_group(task)
    for name, method in methods.items():
        check_grid(build_method(method, is_regression), grid := grids.get(name, {}))
        title = "AutoMILRegressor" if is_regression and name == method == "AutoMIL" else name
        learners[title] = Learner(method, grid, scale, scorers)
    if sources and not any(unset(build_method(x), "sources") for x in methods.values()):
        raise ValueError("no method can use the sources: none has a parameter sources=None")
    if cv is None:
        cv = 5 if data.folds is None else fixed_splits(task, np.asarray(data.folds, str))
    splits = make_splits(task, cv, one_a_bag(hold_out, "hold_out", data))
    needs_auc = not is_regression and str([*scorers.values(), "roc_auc"][0]).startswith("roc_auc")
    if needs_auc and not HeldOutBags.of(task, splits).varied.any():
        raise ValueError(
            "no split tests bags of two classes, so there is no AUC: the scores of different "
            "models cannot be ranked together. Use fewer, larger folds, or scoring='accuracy'"
        )

    # The methods take turns on each split, so that a fault in any of them shows early.
    seeded = [replace(task, seed=(random_state + repeat) % 2**32) for repeat in repeats_of(splits)]
    fits: Fits = {
        (name, number): partial(learner.test, seeded[number], split, per_group)
        for number, split in enumerate(splits)
        for name, learner in learners.items()
    }
    done: dict[str, dict[int, Fold]] = {name: {} for name in learners}
    hidden, warned = None if progress is None else not progress, set()
    outcomes = tqdm(_run(fits, n_jobs), total=len(fits), unit="fit", leave=False, disable=hidden)
    for (name, number), fold in outcomes:
        if name not in done:
            continue
        if isinstance(fold, Fold):
            done[name][number] = fold
            for text, category in fold.warnings:
                if (name, text) not in warned:
                    warned.add((name, text))
                    warn(f"{name}: {text}", category, stacklevel=2)
        elif skip_failures and len(done) > 1:
            warn(f"{name} is left out, as it failed in a fold: {fold}", stacklevel=2)
            del done[name]
        else:
            raise ValueError(f"{name} failed in fold {splits[number].name}: {fold}") from fold
    folds = {name: list(own.values()) for name, own in done.items()}
    return HeldOutComparison(task, splits, folds, list(scorers), per_group)


def _run(fits: Fits, n_jobs: int | None) -> Iterator[tuple[Any, Fold | ValueError]]:
    """Yield each fit's key and outcome, in order. If the workers disagree, start again here."""
    jobs = [partial(_attempt, key, fit) for key, fit in fits.items()]
    if effective_n_jobs(n_jobs) > 1:
        probes = [job for job, (_, number) in zip(jobs, fits, strict=True) if number == 0]
        if (yield from in_new_workers(jobs, probes, _differ, n_jobs, return_as="generator")):
            return
    for job in jobs:
        yield from job()


def _attempt(key: Any, fit: Callable[[], Fold]) -> list[tuple[Any, Fold | ValueError]]:
    """Keep the warnings. An error is returned, so that the other methods can go on."""
    try:
        with catch_warnings(record=True) as caught:
            fold = fit()
    except ValueError as error:
        return [(key, error)]
    return [(key, fold._replace(warnings=tuple((str(x.message), x.category) for x in caught)))]


def _differ(one: Fold | ValueError, other: Fold | ValueError) -> bool:
    """Compare the scores and predictions, beyond the rounding that other threads bring."""
    if isinstance(one, Fold) and isinstance(other, Fold):
        return not np.allclose(one.answers[:2], other.answers[:2], 1e-3, 1e-4, equal_nan=True)
    return type(one) is not type(other)


def _check_one_label_a_group(task: LearningTask) -> None:
    if task.groups is None:
        raise ValueError("per_group needs groups: give read_bags a group_column")
    first = np.unique(task.units, return_index=True)[1][task.units]
    for group in task.groups[(task.targets != task.targets[first]).any(axis=1)]:
        raise ValueError(f"per_group needs one label for each group, but {group} has several")
