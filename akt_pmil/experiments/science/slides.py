"""Five methods on real slides of three organs, and on immune repertoires."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, train_test_split

from akt_pmil import Comparison, datasets, evaluate
from akt_pmil._runner import Cell, Experiment, Row, grid, run, seed
from akt_pmil.bags import Array, BagData
from akt_pmil.preprocessing import BagScaler, make_bag_pipeline
from akt_pmil.protocols.shared import Variant, find_variant

ORGANS = {"brca": "Breast", "lung": "Lung", "kidney": "Kidney"}
REPERTOIRES = {"thca_repertoires": "Thyroid cancer", "lung_repertoires": "Lung cancer"}
METHODS = ("AutoMIL", "MeanLogistic", "SetKernelSVM", "MI-SVM", "Attention")
_SCALE_THEMSELVES = ("AutoMIL", "MeanLogistic")
# The exact kernels would compare a billion pairs of regions in each fit.
_VARIANTS = {
    "SetKernelSVM": Variant("SetKernelSVM", {"n_components": 512}),
    "MI-SVM": Variant("MI-SVM", {"n_components": 128}),
}
_N_PUBLISHED_FOLDS, _N_HOSPITAL_FOLDS = 10, 5


def on_published_folds(methods: Sequence[str] = METHODS, quarter: bool = False) -> Comparison:
    """Train on all, or on a quarter, of the training patients of the authors' ten folds."""
    split = "quarter" if quarter else "published"
    return _on_slides(methods, split, _N_PUBLISHED_FOLDS, "patients")


def on_new_hospitals(methods: Sequence[str] = METHODS, groups: str = "patients") -> Comparison:
    """Hold out whole hospitals. ``fit`` gets the "patients" or the "hospitals" as its groups."""
    return _on_slides(methods, "hospitals", _N_HOSPITAL_FOLDS, groups)


def on_repertoires(methods: Sequence[str] = METHODS) -> pd.DataFrame:
    """Give the AUC on the authors' test people, and its 95% interval from ``low`` to ``high``."""
    task = {"dataset": list(REPERTOIRES), "split": "published", "groups": "patients", "fold": 0}
    return run(SLIDES, grid(**task, method=methods))


def _on_slides(methods: Sequence[str], split: str, n_folds: int, groups: str) -> Comparison:
    task = {"dataset": list(ORGANS), "split": split, "groups": groups, "fold": range(n_folds)}
    return Comparison(run(SLIDES, grid(**task, method=methods)), unit="fold", by="dataset")


def _load(dataset: str, download: bool) -> datasets.TCGA | datasets.Repertoires:
    if dataset in REPERTOIRES:
        return datasets.load_repertoires(dataset.removesuffix("_repertoires"), download)
    return datasets.load_tcga(dataset, download)


def _score(data: Any, dataset: str, split: str, groups: str, fold: int, method: str) -> list[Row]:
    if dataset in REPERTOIRES:
        bags, indices = _encode(data), (np.flatnonzero(~data.is_test), np.flatnonzero(data.is_test))
    else:
        bags = replace(data.data, groups=data.hospitals) if groups == "hospitals" else data.data
        indices = _split(data, dataset, split, fold)
    with warnings.catch_warnings():
        # The chapter says that a few patients lie on both sides, and that hospitals settle labels.
        warnings.filterwarnings("ignore", ".*(both the training|nearly determines)", UserWarning)
        result = evaluate(bags, {method: _build(method, seed(dataset, split, fold))}, cv=[indices])
    row = result.rows[["auc", "accuracy", "seconds"]].iloc[0].to_dict()
    if dataset in REPERTOIRES:
        row |= result.summary()[["low", "high"]].iloc[0].to_dict()
    return [{name: round(value, 4) for name, value in row.items()}]


def _split(slides: datasets.TCGA, dataset: str, split: str, fold: int) -> tuple[Array, Array]:
    labels, patients = np.asarray(slides.data.labels), np.asarray(slides.data.groups)
    if split == "hospitals":
        folds = StratifiedGroupKFold(_N_HOSPITAL_FOLDS, shuffle=True, random_state=seed(dataset))
        return list(folds.split(labels, labels, slides.hospitals))[fold]
    train, test = slides.splits[fold]
    if split == "quarter":
        names, first = np.unique(patients[train], return_index=True)
        kept, _ = train_test_split(
            names, train_size=0.25, stratify=labels[train[first]], random_state=seed(dataset, fold)
        )
        train = train[np.isin(patients[train], kept)]
    return train, test


def _build(method: str, random_state: int) -> Any:
    if method == "Attention":
        from akt_pmil.experiments.science._attention import AttentionMIL  # needs PyTorch

        model = AttentionMIL(random_state=random_state)
    else:
        model = find_variant(method, _VARIANTS).build(random_state=random_state)
    return model if method in _SCALE_THEMSELVES else make_bag_pipeline(BagScaler(), model)


def _encode(people: datasets.Repertoires) -> BagData:
    """Describe a receptor by the mean numbers of the amino acids in each third of its sequence."""

    def receptor(sequence: str) -> Array:
        acids = np.array([people.amino_acids[letter] for letter in sequence])
        return np.concatenate([third.mean(axis=0) for third in np.array_split(acids, 3)])

    bags = [np.array(list(map(receptor, own)), np.float32) for own in people.sequences]
    return BagData(bags, people.labels, people.ids)


def _is_spot_checked(cell: Cell) -> bool:
    is_first = (cell["dataset"], cell["split"], cell["fold"]) == ("lung", "quarter", 0)
    return is_first and cell["method"] in _SCALE_THEMSELVES


# In float32, another processor's rounding can swap a few pairs of slides. Times are not compared.
SLIDES = Experiment("slides", _score, _load, {"auc": 0.02}, _is_spot_checked, ("dataset", "fold"))
