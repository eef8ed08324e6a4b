"""Instance scores against real instance labels: which segments of a recording are a bird's song?"""

import numpy as np
import pandas as pd

from akt_pmil import BagScaler, datasets
from akt_pmil._runner import Experiment, Row, grid, run, seed
from akt_pmil.bags import BagData
from akt_pmil.methods import METHODS
from akt_pmil.metrics import auc

N_TRAIN, _N_SPECIES = 330, 13  # of the 548 recordings
_DESIGN_SPECIES = [1, 3, 4, 5, 6, 7, 9, 11]  # named in benchmarks/design/README.md


def birds(n_repeats: int = 3) -> pd.DataFrame:
    """Give each species' AUC on test recordings and on their segments.

    ``designed_on`` marks the species that AutoMIL's heat map was designed on.
    """
    axes = {"dataset": "birds", "repeat": range(n_repeats), "target": range(_N_SPECIES)}
    rows = run(HEAT_MAPS, grid(**axes, method=["AutoMIL", "SIL-SVM"]))
    return rows.assign(designed_on=rows["target"].isin(_DESIGN_SPECIES))


def _score(data: BagData, dataset: str, repeat: int, target: int, method: str) -> list[Row]:
    assert data.labels is not None and data.instance_labels and data.label_names
    order = np.random.default_rng(seed("recordings", repeat)).permutation(len(data))
    train, test = order[:N_TRAIN], order[N_TRAIN:]
    bags, y = BagScaler().fit(data[train].bags).transform(data.bags), data.labels[:, target]
    model = METHODS[method].build().fit([bags[index] for index in train], y[train])
    test_bags = [bags[index] for index in test]
    truth = np.concatenate([data.instance_labels[index][:, target] for index in test])
    scores = model.score_instances(np.vstack(test_bags)[truth >= 0])  # -1 is unlabelled
    row = {"category": data.label_names[target], "instance_auc": auc(truth[truth >= 0], scores)}
    return [row | {"auc": auc(y[test], model.decision_function(test_bags))}]


HEAT_MAPS = Experiment(
    "heat_maps",
    _score,
    lambda dataset, download: datasets.load_birds(download=download),
    tolerance=0.02,  # another processor's rounding can change a tree
    spot_check=lambda cell: (cell["repeat"], cell["target"]) == (0, 1),
)
