"""AutoMIL as the slides multiply, and the search for its rival's settings."""

import numpy as np

from akt_pmil import AutoMIL, BagScaler
from akt_pmil.datasets import load_tcga, make_slides
from akt_pmil.metrics import auc
from benchmarks.measure import Row, in_new_process, peak_gb, timed

N_SEARCH_FOLDS = 2
ATTENTION_CHANGES = [
    {},
    {"learning_rate": 0.001},
    {"learning_rate": 0.01},
    {"n_epochs": 6},
    {"n_epochs": 24},
    {"n_hidden": 128},
    {"dropout": 0.5},
    {"weight_decay": 2.0},
]


def attention_search() -> list[Row]:
    """Change one setting at a time, on the lung slides and folds that AutoMIL was designed on."""
    from akt_pmil.experiments.science._attention import AttentionMIL  # needs PyTorch

    slides, rows = load_tcga("lung", download=True), []
    start = {"n_hidden": 64, "learning_rate": 0.003, "weight_decay": 0.1, "dropout": 0.0}
    for fold, (indices, _) in enumerate(slides.splits[:N_SEARCH_FOLDS]):
        train, rest = (
            slides.data[indices],
            slides.data[np.delete(np.arange(len(slides.data)), indices)],
        )
        scaler = BagScaler().fit(train.bags)
        bags, new_bags = scaler.transform(train.bags), scaler.transform(rest.bags)
        for change in ATTENTION_CHANGES:
            settings = start | {"n_epochs": 12} | change
            chances = AttentionMIL(**settings).fit(bags, train.labels).predict_proba(new_bags)
            rows.append(
                {**settings, "fold": fold, "auc": auc(rest.labels == "LUSC", chances[:, 1])}
            )
    return rows


def growth() -> list[Row]:
    shapes = [(100, 1000), (100, 5000), (1000, 100), (5000, 100)]
    return [in_new_process(_grow, *shape) for shape in shapes]


def _grow(n_bags: int, bag_size: int) -> Row:
    test = make_slides(100, bag_size=min(bag_size, 1000), random_state=1)
    AutoMIL().fit(test.bags[:12], test.labels[:12])  # the warm-up
    train = make_slides(n_bags, bag_size=bag_size, random_state=0)
    model, seconds = timed(AutoMIL().fit, train.bags, train.labels, train.groups)
    test_gb, data_gb = (sum(bag.nbytes for bag in part.bags) / 1e9 for part in (test, train))
    return {
        "bags": n_bags,
        "bag_size": bag_size,
        "seconds": seconds,
        "data_gb": data_gb,
        "peak_gb": peak_gb() - test_gb,
        "auc": auc(test.labels, model.decision_function(test.bags)),
    }


PARTS = {"slides_scaling": growth, "attention_search": attention_search}
