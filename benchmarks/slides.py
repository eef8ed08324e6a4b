"""AutoMIL on simulated slides: beside torchmil's attention MIL, and as the slides multiply.

Attention gets what AutoMIL does not: 40 more labelled slides to stop on, and a search over eight
settings for each rate of witnesses. Its time is that of one fit with the best setting.
"""

import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import ParameterGrid
from threadpoolctl import threadpool_limits

from akt_pmil import AutoMIL, BagScaler
from akt_pmil.bags import Array, BagData
from akt_pmil.datasets import make_slides
from akt_pmil.metrics import auc
from benchmarks.measure import Row, in_new_process, peak_gb, timed

RATES, SEEDS, TUNING_SEED = (0.01, 0.003), range(5), 99
TRAIN, TEST, VALIDATION = slice(0, 80), slice(80, 160), slice(160, 200)
GRID = [
    {"centre_bags": [False, True], "learning_rate": [0.005, 0.02, 0.06], "n_hidden": [0]},
    {"centre_bags": [True], "learning_rate": [0.005, 0.02], "n_hidden": [128]},
]  # lower rates and stronger weight decay stayed near chance on the tuning seed
MAX_EPOCHS, PATIENCE = 50, 20


class Attention:
    """torchmil's gated ABMIL, trained by AdamW and kept at its best epoch on validation bags."""

    def __init__(self, centre_bags: bool, learning_rate: float, n_hidden: int) -> None:
        self.centre_bags, self.learning_rate, self.n_hidden = centre_bags, learning_rate, n_hidden

    def fit(self, data: BagData, seed: int) -> "Attention":
        import torch
        from torch import nn
        from torchmil.models import ABMIL

        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        torch.manual_seed(seed)
        self.scaler, width = BagScaler().fit(data.bags[TRAIN]), data.bags[0].shape[1]
        bags, held_out = self._tensors(data.bags[TRAIN]), self._tensors(data.bags[VALIDATION])
        y = torch.tensor(data.labels[TRAIN], dtype=torch.float32)
        layers = [nn.Linear(width, self.n_hidden), nn.ReLU()] if self.n_hidden else []
        self.network = ABMIL((width,), att_dim=64, gated=True, feat_ext=nn.Sequential(*layers))
        optimiser = torch.optim.AdamW(self.network.parameters(), self.learning_rate, fused=True)
        self.merit, self.n_epochs = (-np.inf, -np.inf), 0
        for epoch in range(1, MAX_EPOCHS + 1):
            for index in torch.randperm(len(bags)).tolist():
                optimiser.zero_grad()
                sum(self.network.compute_loss(y[[index]], bags[index])[1].values()).backward()
                optimiser.step()
            chances, labels = self._score(held_out)[0], data.labels[VALIDATION]
            merit = auc(labels, chances), -log_loss(labels, chances)
            if merit > self.merit:
                self.merit, self.n_epochs = merit, epoch
                best = copy.deepcopy(self.network.state_dict())
            if merit[0] == 1 or epoch - self.n_epochs == PATIENCE:
                break
        self.network.load_state_dict(best)
        return self

    def score(self, bags: list[Array]) -> tuple[Array, Array]:
        """Return the bags' probabilities, and every instance's attention."""
        return self._score(self._tensors(bags))

    def _score(self, bags: list[Any]) -> tuple[Array, Array]:
        import torch

        with torch.no_grad():
            logits, attention = zip(*map(self.network.predict, bags), strict=True)
        return torch.cat(logits).double().sigmoid().numpy(), torch.cat(attention, 1)[0].numpy()

    def _tensors(self, bags: list[Array]) -> list[Any]:
        import torch

        scaled = [
            torch.tensor(bag[None], dtype=torch.float32) for bag in self.scaler.transform(bags)
        ]
        return [bag - bag.mean(1) for bag in scaled] if self.centre_bags else scaled


def beside_attention() -> list[Row]:
    rows = []
    _auto_mil(make_slides(200, bag_size=500, n_features=64))  # the warm-up
    for rate in RATES:
        data = make_slides(200, positive_share=rate, random_state=TUNING_SEED)
        searched = list(ParameterGrid(GRID))
        fits = [_clocked(Attention(**settings).fit, data, 0) for settings in searched]
        best = searched[max(range(len(fits)), key=lambda index: fits[index][0].merit)]
        search = {
            "search_seconds": sum(seconds for _, seconds in fits),
            "settings": ", ".join(f"{name}={value}" for name, value in best.items()),
        }
        for seed in SEEDS:
            data = make_slides(200, positive_share=rate, random_state=seed)
            key = {"witnesses": rate, "seed": seed}
            rows.append({"method": "AutoMIL", **key, **_measure(_auto_mil, data)})
            scores = _measure(_attention, data, best, seed)
            rows.append({"method": "Attention MIL", **key, **scores, **search})
            rows[-1]["ratio"], rows[-2]["ratio"] = scores["seconds"] / rows[-2]["seconds"], 1.0
    return rows


def _auto_mil(data: BagData) -> tuple[Array, Array]:
    model = AutoMIL().fit(data.bags[TRAIN], data.labels[TRAIN], data.groups[TRAIN])
    tiles = [model.score_instances(bag) for bag in data.bags[TEST]]
    return model.decision_function(data.bags[TEST]), np.concatenate(tiles)


def _attention(data: BagData, settings: dict[str, Any], seed: int) -> tuple[Array, Array]:
    return Attention(**settings).fit(data, seed).score(data.bags[TEST])


def _measure(fit_and_score: Callable[..., tuple[Array, Array]], data: BagData, *args: Any) -> Row:
    (slides, tiles), seconds = _clocked(fit_and_score, data, *args)
    return {
        "seconds": seconds,
        "auc": auc(data.labels[TEST], slides),
        "instance_ap": average_precision_score(np.concatenate(data.instance_labels[TEST]), tiles),
    }


def _clocked(job: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Time a single run, as the seeds already repeat it."""
    with threadpool_limits(1):
        start = time.process_time()
        return job(*args), time.process_time() - start


def growth() -> list[Row]:
    shapes = [(100, 1000), (1000, 1000), (100, 10_000), (1000, 100), (10_000, 100)]
    return [in_new_process(_grow, *shape) for shape in shapes]


def _grow(n_bags: int, bag_size: int) -> Row:
    test = make_slides(100, bag_size=min(bag_size, 1000), random_state=1)
    AutoMIL().fit([bag[:, :64] for bag in test.bags] * 4, np.tile(test.labels, 4))  # the warm-up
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


PARTS = {"slides": beside_attention, "slides_scaling": growth}
