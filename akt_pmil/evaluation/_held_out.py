"""The result of a cross-validation: a comparison, with every held-out score."""

import numpy as np
import pandas as pd

from akt_pmil.evaluation._comparison import Comparison
from akt_pmil.evaluation._display import score_title
from akt_pmil.evaluation._metrics import HeldOutBags, Measured
from akt_pmil.evaluation._scoring import Answers
from akt_pmil.evaluation._splits import NamedSplit, repeats_of
from akt_pmil.evaluation._task import LearningTask
from akt_pmil.evaluation._training import Fold
from akt_pmil.evaluation.statistics import differences, possible_range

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
        return f"95% intervals over the {self.tested.units.max() + 1:,} tested {self._units}"

    def _caption(self) -> str:
        splits = "1 split" if len(self.splits) == 1 else f"{len(self.splits)} splits"
        about = f"{score_title(self.score)} of the held-out {self._scored} in {splits},"
        return " ".join([about, f"with {self._basis(self.score)}.", *self.notes()])
