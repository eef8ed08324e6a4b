"""What there is to learn: labelled bags, their groups, and the kind of label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from warnings import warn

import numpy as np
import pandas as pd
from scipy import sparse

from akt_pmil._base import witness_class
from akt_pmil.bags import Array, BagData, take_bags
from akt_pmil.io import as_number, label_key, listing, match_names

Kind = Literal["binary", "multiclass", "multilabel", "regression"]
SourceBags = dict[str, tuple[list[Array], Array]]


@dataclass(frozen=True, eq=False)
class LearningTask:
    """Labelled bags, with all that training needs beside a method.

    ``classes`` names the negative and the positive class of a binary task, and otherwise each
    class or label. ``labels`` are the file's, so a binary task may have more than two of them.
    Its models learn 0 and 1, unless it ``keeps_labels``. ``instance_targets`` has a matrix for each
    bag, with the columns of ``targets`` and NaN where an instance's label is not known.
    """

    bags: Any
    ids: Array
    labels: Array
    kind: Kind = "regression"
    classes: Array = field(default_factory=lambda: np.array([]))
    positive: Any = None
    groups: Array | None = None
    sources: SourceBags = field(default_factory=dict)
    seed: int = 0
    keeps_labels: bool = False
    instance_targets: list[Array] | None = None

    def __len__(self) -> int:
        return len(self.bags)

    @property
    def y(self) -> Array:
        """The labels, or whether each is the positive one."""
        return self.labels == self.positive if self.kind == "binary" else self.labels

    @property
    def fitted_labels(self) -> Array:
        """The labels that a model gets."""
        is_recoded = self.kind == "binary" and not self.keeps_labels
        return self.y.astype(int) if is_recoded else self.labels.copy()

    @property
    def has_text_classes(self) -> bool:
        return self.kind == "binary" and isinstance(self.positive, str)

    @property
    def positive_is_lesser(self) -> bool:
        """Whether a model's scores, which are for the greater label, are for the negative class."""
        return self.kind == "binary" and self.keeps_labels and self.classes[1] < self.classes[0]

    @property
    def targets(self) -> Array:
        """What each column of scores is about: membership of its class, or the number."""
        return self.as_targets(self.fitted_labels)

    def as_targets(self, labels: Any) -> Array:
        """Put labels of the kind that a model gets, or its predictions, in the form of targets."""
        columns = np.reshape(np.asarray(labels), (len(self), -1))
        if self.kind == "multiclass":
            return columns == self.classes
        if self.kind == "binary":
            return columns == (self.positive if self.keeps_labels else 1)
        return columns.astype(float) if self.kind == "regression" else columns > 0

    @property
    def units(self) -> Array:
        """Number the independent units from 0: the groups, or else the bags."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups, return_inverse=True)[1]

    def column_names(self, stem: str) -> list[str]:
        """Name each column of scores, for a table."""
        if self.kind in ("binary", "regression"):
            return [stem]
        return [f"{stem}_{name}" for name in self.classes]

    def take(self, rows: Array) -> "LearningTask":
        inside = self.instance_targets
        return replace(
            self,
            bags=take_bags(self.bags, rows),
            instance_targets=inside and [inside[row] for row in rows],
            ids=self.ids[rows],
            labels=self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def on(self, data: BagData) -> "LearningTask":
        """Pose this task on other bags, whose file may spell the labels in another way."""
        labels = np.asarray(data.labels)
        if self.kind == "multilabel":
            labels = _match_columns(data, self.classes)
        elif labels.ndim != 1:
            raise ValueError("they have several labels each, but the training bags have one")
        elif self.kind == "regression":
            labels = _numbers(labels)
        else:
            labels = self._as_training_labels(labels)
        return replace(self, bags=data.bags, ids=data.ids, labels=labels, groups=data.groups)

    def _as_training_labels(self, labels: Array) -> Array:
        found, codes = np.unique(labels, return_inverse=True)
        if self.kind == "binary" and str(self.classes[0]) == f"not {self.positive}":
            # Against the rest, a class that training never saw is one more negative.
            known = [f"{x}" if _match(x, [self.positive]) is None else self.positive for x in found]
            return np.array(known, dtype=object)[codes]
        return np.array([find_label(label, self.classes, "training bag") for label in found])[codes]


def define_task(data: BagData, positive: Any, regression: bool | None, seed: int) -> LearningTask:
    """Check the data, and decide what to learn. If ``regression`` is None, the labels decide."""
    if not isinstance(data, BagData) or data.labels is None:
        raise ValueError("data must be a BagData with labels: BagData(bags, labels, ids)")
    given = {
        name: one_a_bag(getattr(data, name), name, data) for name in ("labels", "ids", "groups")
    }
    task = LearningTask(data.bags, **given, seed=seed, keeps_labels=positive is None)
    labels = task.labels
    if labels.ndim == 2:
        if regression or not np.isin(labels, [0, 1]).all():
            raise ValueError(
                "several label columns must each hold 0 and 1: to predict a number, name its "
                "column alone with --label-column"
            )
        if positive is not None:
            raise ValueError("with several labels, choose one with --label-column, not --positive")
        names = np.array(data.label_names or range(labels.shape[1]))
        for name in names[(labels == labels[0]).all(axis=0)]:
            raise ValueError(f"the label {name} is the same for every bag: leave its column out")
        task = replace(task, kind="multilabel", classes=names)
    elif regression or (regression is None and positive is None and _is_continuous(labels)):
        if positive is not None:
            raise ValueError("--positive names a class, but regression has none")
        if len(np.unique(labels)) == 1:
            raise ValueError(f"every bag has the label {labels[0]}: there is nothing to predict")
        return replace(task, labels=_numbers(labels))
    elif len(classes := class_names(labels, "the bags")) > 2 and positive is None:
        labels = labels.astype(str) if _has_fractions(labels) else labels
        task = replace(task, labels=labels, kind="multiclass", classes=np.unique(labels))
    else:
        chosen = _default_positive(task) if positive is None else find_label(positive, classes)
        negative = classes[classes != chosen][0] if len(classes) == 2 else f"not {chosen}"
        task = replace(task, kind="binary", classes=np.array([negative, chosen]), positive=chosen)
    return replace(task, instance_targets=_instance_targets(task, data.instance_labels))


def one_a_bag(values: Any, name: str, data: BagData) -> Any:
    """Give the values as an array with an entry for each bag, unless they are None."""
    if values is None:
        return None
    values = np.asarray(values.toarray() if sparse.issparse(values) else values)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.shape[:1] != (len(data),):
        raise ValueError(f"{name} needs a value for each of {len(data):,} bags, not {values.shape}")
    if len(missing := np.argwhere(pd.isna(values))):
        raise ValueError(f"{name} lacks a value for bag {missing[0, 0]}")
    return np.array(values.tolist()) if values.dtype == object else values


def _default_positive(task: LearningTask) -> Any:
    try:
        return witness_class(task.bags, task.labels)
    except ValueError:  # Bags with text or gaps show no witnesses, so take the rarer class.
        return pd.Series(task.labels).value_counts(sort=False).idxmin()


def _instance_targets(task: LearningTask, instance_labels: Any) -> list[Array] | None:
    """Read instance labels that name a class, or that are 1 for a witness and -1 if not known."""
    if instance_labels is None:
        return None
    sizes = [len(own) for own in instance_labels]
    if sizes != [np.shape(bag)[0] for bag in task.bags]:
        raise ValueError("instance_labels needs a label for each instance of each bag")
    given = np.concatenate(instance_labels).reshape(sum(sizes), -1)
    classes, found = set(task.labels.flat), set(pd.unique(given[~pd.isna(given)]))
    # Without zeros, -1 is the negative label, and does not stand for an unknown one.
    marks = ({"", "-1"} - classes) | ({-1} if 0 in found else set())
    unknown, targets = pd.isna(given) | pd.DataFrame(given).isin(marks).to_numpy(), given == 1
    is_text = any(isinstance(label, str) for label in found)
    names_classes = bool(found & classes) if is_text else classes <= found and classes != {0, 1}
    if not (names_classes or found <= {0, 1, -1}):
        warn("there is no instance AUC: instance labels must be classes, or 0 and 1", stacklevel=4)
        return None
    if task.kind == "multilabel":
        if given.shape[1] != len(task.classes):
            return None
    elif names_classes or classes <= found:
        targets = given == (task.positive if task.kind == "binary" else task.classes)
    elif len(classes) > 2:
        targets = targets & np.repeat(task.targets, sizes, axis=0)
    return np.split(np.where(unknown, np.nan, targets), np.cumsum(sizes)[:-1])


def _is_continuous(labels: Array) -> bool:
    """Tell whether the labels are numbers that cannot well be classes."""
    most = 2 if _has_fractions(labels) else _most_classes(labels)
    return labels.dtype.kind in "iuf" and len(np.unique(labels)) > most


def class_names(labels: Array, whose: str) -> Array:
    """Return the sorted classes, if there are neither too few nor too many."""
    classes = np.unique(labels)
    if len(classes) == 1:
        raise ValueError(f"{whose} have a single class ({classes[0]}): at least two are needed")
    if len(classes) > _most_classes(labels):
        hint = ", or predict a number with AutoMILRegressor" * _is_continuous(labels)
        raise ValueError(
            f"{whose} have {len(classes):,} different labels among {len(labels):,}, but a "
            f"classifier needs classes: check --label-column{hint}"
        )
    return classes


def find_label(text: Any, classes: Array, owner: str = "bag") -> Any:
    """Return the class that ``text`` spells."""
    if (label := _match(text, classes)) is None:
        raise ValueError(
            f"no {owner} has the label {str(text)!r}: the labels are {', '.join(map(str, classes))}"
        )
    return label


def _match(text: Any, classes: Sequence[Any] | Array) -> Any:
    for key in (str, label_key, as_number):
        for label in classes:
            if key(str(label)) == key(str(text).strip()):
                return label
    return None


def _match_columns(data: BagData, names: Array) -> Array:
    labels = np.reshape(np.asarray(data.labels), (len(data.bags), -1))
    if data.label_names and names.dtype.kind == "U":
        order = match_names(names.tolist(), data.label_names)
    else:
        order = list(range(len(names))) if labels.shape[1] == len(names) else [None]
    if None in order or not np.isin(labels, [0, 1]).all():
        raise ValueError(f"they need a column of 0 and 1 for each of {listing(names.tolist())}")
    return labels[:, np.array(order)]


def _numbers(labels: Array) -> Array:
    if labels.dtype.kind not in "biuf":
        text = next((x for x in labels if np.isnan(as_number(str(x)))), labels[0])
        raise ValueError(f"regression needs numbers, but one label is {str(text)!r}")
    return labels.astype(float)


def _has_fractions(labels: Array) -> bool:
    return labels.dtype.kind == "f" and bool((labels % 1).any())


def _most_classes(labels: Array) -> int:
    return max(20, len(labels) // 2)
