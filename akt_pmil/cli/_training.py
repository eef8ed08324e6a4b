"""Training as ``fit`` does it, and as ``evaluate`` does it in each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from tqdm import tqdm

from akt_pmil.bags import Array, BagData
from akt_pmil.cli._inputs import Reader, align
from akt_pmil.cli._methods import METHODS, takes_sources
from akt_pmil.io._grouping import label_key
from akt_pmil.io._numbers import as_number
from akt_pmil.preprocessing import BagScaler

SourceBags = dict[str, tuple[list[Array], Array]]


@dataclass(frozen=True, eq=False)
class Task:
    """Labelled bags, the class to learn against the rest if there is one, and the sources."""

    bags: list[Array]
    labels: Array
    positive: Any
    sources: SourceBags
    seed: int

    @property
    def y(self) -> Array:
        """The labels, or whether each is the positive one."""
        return self.labels if self.positive is None else self.labels == self.positive

    def take(self, rows: Array) -> "Task":
        return replace(self, bags=[self.bags[i] for i in rows], labels=self.labels[rows])

    def describe(self) -> str:
        text = (
            f"{len(self.bags):,} bags, {sum(map(len, self.bags)):,} instances, "
            f"{self.bags[0].shape[1]:,} features; "
        )
        if self.positive is None:
            text += f"{len(np.unique(self.labels))} classes"
        else:
            text += f"{self.y.sum():,} positive bags (label {self.positive})"
        return text + (f"; sources: {len(self.sources)}" if self.sources else "")

    def fit(self, model: Any, scale: bool) -> Pipeline:
        """Fit a copy of the model. One scaler serves the target bags and the sources."""
        task, steps = self, []
        if scale:
            others = [bag for bags, _ in self.sources.values() for bag in bags]
            scaler = BagScaler().fit([*self.bags, *others])
            sources = {
                name: (scaler.transform(bags), y) for name, (bags, y) in self.sources.items()
            }
            task = replace(self, bags=scaler.transform(self.bags), sources=sources)
            steps.append(("scaler", scaler))
        return Pipeline([*steps, ("classifier", task._fit(model))])

    def _fit(self, model: Any) -> Any:
        classes = np.unique(self.labels)
        if not takes_sources(model):
            fitted = self._fit_copy(model)
        elif self.sources or len(classes) == 2:
            fitted = self._fit_copy(model, sources=self.sources or None)
        elif self.positive is not None:
            rest = self.take(np.flatnonzero(~self.y))
            sources = each_against_the_rest(rest.bags, rest.labels, self.seed)
            fitted = self._fit_copy(model, sources=sources)
        else:  # each class has its own sources: the other classes
            fitted = clone(model)
            each = tqdm(classes, unit="class", leave=False, disable=None)
            fitted.estimators_ = [replace(self, positive=label)._fit(model) for label in each]
            fitted.n_features_in_, fitted.multilabel_ = self.bags[0].shape[1], False
        if self.positive is None:
            fitted.classes_ = classes
        else:
            others = classes[classes != self.positive]
            negative = others[0] if len(others) == 1 else f"not {self.positive}"
            fitted.classes_ = np.array([negative, self.positive])
        return fitted

    def _fit_copy(self, model: Any, **params: Any) -> Any:
        model = clone(model).set_params(**params)
        if not isinstance(given := getattr(model, "class_weight", None), dict):
            return model.fit(self.bags, self.y)
        # The weights name the user's labels, which ``y`` may have turned into booleans.
        classes = np.unique(self.labels)
        known = {_find_label(str(label), classes): weight for label, weight in given.items()}
        weights = [known.get(label, 1) for label in self.labels]
        return model.set_params(class_weight=None).fit(self.bags, self.y, sample_weight=weights)


def make_task(
    data: BagData, positive: str | None, sources: Sequence[Path], reader: Reader, seed: int
) -> Task:
    labels = _class_labels(data, "the bags")
    classes = np.unique(labels)
    chosen = classes[1] if len(classes) == 2 else None
    if positive is not None:
        chosen = _find_label(positive, classes)
    found: SourceBags = {}
    for path in sources:
        source = reader.lenient().read(path)
        source = align(source, path, data.feature_names, data.bags[0].shape[1])
        y = _class_labels(source, f"the bags of {path}")
        name = str(path) if sum(path.stem == other.stem for other in sources) > 1 else path.stem
        if len(own := np.unique(y)) == 2:
            same = len(classes) == 2 and own.tolist() == classes.tolist()
            found[name] = source.bags, y == (chosen if same else own[1])
        else:
            each = each_against_the_rest(source.bags, y, seed)
            found |= {f"{name}: {label}": pair for label, pair in each.items()}
    return Task(data.bags, labels, chosen, found, seed)


def check_sources_are_used(models: dict[str, Any], sources: Sequence[Path] | None) -> None:
    if sources and not any(map(takes_sources, models.values())):
        able = ", ".join(title for title, cls in METHODS.items() if takes_sources(cls()))
        raise ValueError(f"{', '.join(models)} cannot use --sources: choose a method among {able}")


def each_against_the_rest(bags: list[Array], labels: Array, seed: int) -> SourceBags:
    """Make each class a source, against as many bags drawn from the other classes."""
    generator, sources = np.random.RandomState(seed), {}
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        rows = [*own, *generator.permutation(np.flatnonzero(labels != label))[: len(own)]]
        sources[str(label)] = [bags[i] for i in rows], labels[rows] == label
    return sources


def _class_labels(data: BagData, whose: str) -> Array:
    labels = np.asarray(data.labels)
    if labels.ndim != 1:
        raise ValueError(f"{whose} have several labels each, which only the Python library takes")
    classes = np.unique(labels)
    if len(classes) == 1:
        raise ValueError(f"{whose} have a single class ({classes[0]}): at least two are needed")
    if len(classes) > max(20, len(labels) // 2):
        raise ValueError(
            f"{whose} have {len(classes):,} different labels among {len(labels):,}, but a "
            "classifier needs classes: check --label-column"
        )
    return labels


def _find_label(text: str, classes: Array) -> Any:
    for spell in (str, label_key, as_number):
        for label in classes:
            if spell(str(label)) == spell(text.strip()):
                return label
    raise ValueError(
        f"no bag has the label {text!r}: the labels are {', '.join(map(str, classes))}"
    )
