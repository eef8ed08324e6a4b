"""The library's methods on the public sets: at their defaults, tuned, and AutoMIL's ablation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil import AutoMIL, datasets
from akt_pmil._runner import Row, run
from akt_pmil.auto import fit_and_ablate
from akt_pmil.evaluation.statistics import t_interval, variance_factor
from akt_pmil.metrics import auc
from akt_pmil.protocols.benchmarks import (
    CLASSIC,
    CLASSIC_SETS,
    DEFAULTS,
    TUNED,
    Partition,
    cells_of,
)

DESIGN_SETS = ["musk1", "elephant", "newsgroups1", "mutagenesis1", "protein"]
TEST_SETS = ["musk2", "fox", "tiger", "ucsb", "brown_creeper", "web1", "newsgroups2", "newsgroups3"]
NEWSGROUPS_IN_DESIGN = ["comp_sys_ibm_pc_hardware", "rec_autos", "sci_electronics"]


def at_defaults(methods: Sequence[str] = DEFAULTS, n_repeats: int = 2) -> pd.DataFrame:
    """Score the thirteen sets. Only the five classic ones are partitioned several times."""
    others = [name for name in TEST_SETS + DESIGN_SETS if name not in CLASSIC_SETS]
    repeated = cells_of(methods, CLASSIC_SETS, None, n_repeats)
    return run(CLASSIC, repeated + cells_of(methods, others))


def further_newsgroups() -> pd.DataFrame:
    """Score six more of the twenty Newsgroups tasks, which have instance labels."""
    return run(CLASSIC, cells_of(["AutoMIL", "MI-SVM"], datasets.NEWSGROUPS))


def tuned() -> pd.DataFrame:
    """Tune the baselines on two small sets. COREL's published figures are for two folds."""
    corel = cells_of(["MILES (tuned)"], ["corel1000"], n_folds=2)
    return run(CLASSIC, cells_of(list(TUNED), ["musk1", "elephant"]) + corel)


def ablation() -> pd.DataFrame:
    """Give the ``change`` in AUC when AutoMIL weighs only some of its ``views``."""
    cells = cells_of(["AutoMIL's views"], TEST_SETS + DESIGN_SETS, n_folds=5)
    return run(replace(CLASSIC, compute=_ablate, tolerance={"change": 0.05}), cells)


def mean_over_sets(rows: pd.DataFrame, score: str) -> pd.Series:
    """Average a score of each fold within each set, then over the sets, with a 95% interval.

    The interval is for new bags from the same sets. Folds share training bags, so a set's variance
    is Nadeau and Bengio's: that between its folds, times ``1 / n_rows + 1 / (n_folds − 1)``.

    Examples
    --------
    >>> folds = pd.DataFrame({"dataset": "fox", "n_folds": 5, "auc": [60, 65, 70, 75, 80]})
    >>> mean_over_sets(folds, "auc").round(1).to_dict()
    {'mean': 70.0, 'low': 55.3, 'high': 84.7}
    """
    sets = rows.groupby("dataset")
    factors = sets["n_folds"].agg(lambda n_folds: variance_factor(len(n_folds), n_folds.iloc[0]))
    error = np.sqrt((sets[score].var() * factors).sum()) / sets.ngroups
    return pd.Series(t_interval(sets[score].mean().mean(), error, len(rows) - sets.ngroups))


def _ablate(partitions: dict[tuple[int, int], Partition], **cell: Any) -> list[Row]:
    task, splits = partitions[cell["n_folds"], cell["repeat"]]
    train, test = map(task.take, splits[cell["fold"] - 1][:2])
    model = AutoMIL(random_state=cell["repeat"])
    variants = dict(fit_and_ablate(model, train.bags, train.labels, test.bags))
    whole = auc(test.labels, model.decision_function(test.bags))
    return [
        {"views": name, "change": round(auc(test.labels, scores) - whole, 4)}
        for name, scores in variants.items()
    ]
