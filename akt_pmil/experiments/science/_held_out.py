"""Choosing a tag method's C and σ on training images that it does not learn from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from akt_pmil.bags import Array
from akt_pmil.datasets import NUSWide
from akt_pmil.experiments.runner import Experiment, grid, run
from akt_pmil.experiments.science._tag_methods import find_method

COSTS = (0.01, 0.1, 1, 10, 100)
SIGMAS = (0.4, 0.6, 0.8, 1.0)
HELD_OUT = "held out"
_TUNED_AS = {"PMIL-CPB": "MIL-CPB"}  # its stages are MIL-CPB

Setting = dict[str, Any]


def hold_out_a_third(data: NUSWide, random_state: int) -> NUSWide:
    """Make a random third of the training images the test images, and drop the real ones."""
    is_held = np.random.default_rng(random_state).permutation(len(data.X_train)) % 3 == 0
    new_row = np.cumsum(~is_held) - 1

    def parts(name: str, values: Array) -> dict[str, Array]:
        return {f"{name}_train": values[~is_held], f"{name}_test": values[is_held]}

    return NUSWide(
        **parts("X", data.X_train),
        **parts("truth", data.truth_train),
        **parts("unseen", data.unseen_train),
        concepts=data.concepts,
        ranked=tuple(new_row[rows[~is_held[rows]]] for rows in data.ranked),
    )


def settings(
    methods: Sequence[str] | str, C: Sequence[float] | float, sigma: Sequence[float] | float
) -> list[Setting]:
    """List each method with every C, and with every σ if it has one."""
    return [
        setting
        for method in np.atleast_1d(methods).tolist()
        for setting in grid(
            method=method, C=C, **({"sigma": sigma} if find_method(method).takes("sigma") else {})
        )
    ]


def run_each(
    experiment: Experiment, axes: Mapping[str, Any], chosen: list[Setting]
) -> pd.DataFrame:
    return run(experiment, [cell | setting for cell in grid(**axes) for setting in chosen])


def searched(methods: Sequence[str] | str) -> list[str]:
    """Name the methods whose search gives these their settings."""
    names = np.atleast_1d(methods).tolist()
    return list(dict.fromkeys(_TUNED_AS.get(name, name) for name in names))


def best_settings(held_out: pd.DataFrame, methods: Sequence[str] | str) -> list[Setting]:
    """Give each method the one setting with the best mean AP over the concepts."""
    best = []
    for method in np.atleast_1d(methods).tolist():
        own = held_out[held_out["method"] == _TUNED_AS.get(method, method)].dropna(axis=1)
        means = own.groupby(list(own.filter(["C", "sigma"])))["ap"].mean().round(6).reset_index()
        best.append({"method": method, **means.loc[means["ap"].idxmax()].drop("ap")})
    return best
