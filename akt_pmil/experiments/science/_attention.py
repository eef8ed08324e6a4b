"""The gated attention network of Ilse, Tomczak and Welling (2018), as a scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from akt_pmil._system import require
from akt_pmil.bags import Array

torch = require("torch", "deep")

_BATCHES = 24  # in an epoch, so that a small training set gets as many updates as a large one


@dataclass(eq=False, repr=False)
class AttentionMIL(ClassifierMixin, BaseEstimator):
    """A hidden layer, a mean of the instances weighted by attention, and a linear classifier.

    It expects standardised features. AdamW trains it on a one-cycle schedule, so it needs no bags
    set aside to stop on. ``python -m benchmarks attention_search`` chose the defaults.
    """

    n_hidden: int = 64
    learning_rate: float = 0.003
    weight_decay: float = 2.0
    dropout: float = 0.0
    n_epochs: int = 12
    random_state: int = 0

    def fit(self, bags: Any, y: Any) -> Self:
        nn, width = torch.nn, self.n_hidden
        self.classes_, codes = np.unique(y, return_inverse=True)
        tensors, labels = _tensors(bags), torch.tensor(codes)
        with torch.random.fork_rng():
            torch.manual_seed(self.random_state)
            self.layers_ = layers = nn.ModuleDict()
            layers["hidden"] = nn.Sequential(nn.Linear(tensors[0].shape[1], width), nn.ReLU())
            layers["gates"] = nn.Linear(width, width)
            layers["attention"] = nn.Linear(width // 2, 1)
            output = nn.Linear(width, len(self.classes_))
            layers["output"] = nn.Sequential(nn.Dropout(self.dropout), output)
            optimiser = torch.optim.AdamW(
                self.layers_.parameters(), weight_decay=self.weight_decay, fused=True
            )
            n_batches = min(_BATCHES, len(tensors))
            schedule = torch.optim.lr_scheduler.OneCycleLR(
                optimiser, self.learning_rate, total_steps=self.n_epochs * n_batches
            )
            for _ in range(self.n_epochs):
                for batch in torch.randperm(len(tensors)).tensor_split(n_batches):
                    optimiser.zero_grad()
                    logits = self._logits([tensors[index] for index in batch.tolist()])
                    nn.functional.cross_entropy(logits, labels[batch]).backward()
                    optimiser.step()
                    schedule.step()
        self.layers_.eval()
        return self

    def predict_proba(self, bags: Any) -> Array:
        return self._logits(_tensors(bags)).detach().double().softmax(1).numpy()

    def predict(self, bags: Any) -> Array:
        return self.classes_[self.predict_proba(bags).argmax(axis=1)]

    def _logits(self, bags: list[Any]) -> Any:
        hidden = self.layers_["hidden"](torch.cat(bags))
        values, gates = self.layers_["gates"](hidden).chunk(2, dim=1)
        scores = self.layers_["attention"](values.tanh() * gates.sigmoid())
        # Each bag takes a softmax over its own instances.
        is_member = torch.eye(len(bags)).repeat_interleave(torch.tensor(list(map(len, bags))), 1)
        attention = scores.T.where(is_member > 0, -np.inf).softmax(1)
        return self.layers_["output"](attention @ hidden)


def _tensors(bags: Any) -> list[Any]:
    return [torch.tensor(np.asarray(bag), dtype=torch.float32) for bag in bags]
