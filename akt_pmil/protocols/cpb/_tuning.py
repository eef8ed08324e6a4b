"""Choosing each method's kernel width, C and σ on held-out data.

A search starts on a coarse grid, then tries every neighbour of its best setting, and repeats that
until no neighbour is better. So it never stops on the edge of what it has tried.
"""

import inspect
import json
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from akt_pmil._runner import Cell, attach
from akt_pmil.bags import Array
from akt_pmil.protocols.cpb._training import BAG_SIZE, SIGMA, build, parameters_of
from akt_pmil.protocols.shared import OwnMethod, check_range
from akt_pmil.retrieval import MILCPB, PMILCPB, n_required

#: A cell's entry ``table``. The last is for tuning, and is scored on held-out data.
UNTUNED, TUNED, HELD_OUT = "untuned", "tuned", "held out"
_COARSE_GRID = {"C": (1.0, 0.01, 100.0), "gamma_scale": (1.0, 0.25, 4.0), "sigma": (SIGMA,)}
_ALL_VALUES = {
    "C": [float(f"1e{power}") for power in range(-5, 7)],
    "gamma_scale": [2.0**power for power in range(-8, 9)],
    "sigma": [0.05, 0.2, 0.4, 0.6, 0.8, 0.9],  # from 1 to 14 images in a bag of 15
}

Setting = dict[str, Any]


def plan(
    entries: Sequence[Cell], counts: Sequence[int], parameters: Cell, tuned: bool
) -> list[Setting]:
    """Check a protocol's parameters, and give each method those that it takes at each count."""
    limits = {"C": (1e-6,), "sigma": (0.01, 1), "gamma_scale": (1e-6,), "bag_size": (1,)}
    for name, value in parameters.items():
        check_range(name, value, *limits[name])
        if np.ndim(value):
            raise ValueError(f"{name} must be one number: pass several values in grids")
    if not tuned and any("grid" in entry or _own_grid(entry) for entry in entries):
        raise ValueError("grids are for tuning, so they cannot be given with tuned=False")
    entries = [_open_to_tuning(entry) if tuned else entry for entry in entries]
    return [
        {"table": TUNED if tuned else UNTUNED, "n_bags": count, **entry}
        | {name: value for name, value in parameters.items() if _takes(entry, name)}
        for count in counts
        for entry in entries
    ]


def _open_to_tuning(entry: Cell) -> Cell:
    """Let the search set what a user's variant of a library's method leaves at its default.

    The search sets those of an estimator's parameters that are None.
    """
    if "estimator" not in entry or _own_grid(entry):
        return entry
    model = entry["estimator"].value.estimator
    ours = [each for each in type(model).__mro__ if each.__module__.startswith("akt_pmil.")]
    defaults, params = inspect.signature(ours[0]).parameters if ours else {}, model.get_params()
    names = _ALL_VALUES.keys() & defaults.keys() & params.keys()
    if callable(params.get("kernel")) or params.get("kernel") == "linear":
        names -= {"gamma_scale"}
    opened = {name: None for name in names if params[name] == defaults[name].default}
    variant = OwnMethod(clone(model).set_params(**opened))
    return {**entry, "estimator": attach(variant, f"{entry['estimator']}, tuned")}


def _own_grid(setting: Cell) -> Any:
    """Give the grid of a user's estimator; it is empty for a method of the library."""
    return ("estimator" in setting and setting["estimator"].value.grid) or {}


def _takes(entry: Cell, parameter: str) -> bool:
    is_offered = "estimator" in entry or parameter == "bag_size"
    return is_offered or parameter in parameters_of(entry["method"])


def tune(starts: Sequence[Setting], held_out: Callable[[list[Setting]], Array]) -> list[Setting]:
    """Give the best setting for each of ``starts``; ``held_out`` scores a list of settings.

    The searches advance in step, so that one call of ``held_out`` serves them all. A method with a
    grid of the user's tries exactly that grid. Of equal scores, the first tried wins.
    """
    scores: dict[frozenset[Any], float] = {}
    searched = [_searched_as(start) | {"table": HELD_OUT} for start in starts]
    tried = [_first_candidates(start) for start in searched]
    while True:
        wanted = {_key(setting): setting for each in tried if len(each) > 1 for setting in each}
        if not (new := [setting for key, setting in wanted.items() if key not in scores]):
            break
        scores |= zip(map(_key, new), held_out(new), strict=True)
        for start, each in zip(searched, tried, strict=True):
            if len(each) > 1 and not _has_a_grid(start):
                each += _neighbours(max(each, key=lambda setting: scores[_key(setting)]))
    best = [max(each, key=lambda setting: scores.get(_key(setting), 0)) for each in tried]
    return [
        each | {name: start[name] for name in ("table", "method", "estimator") if name in start}
        for each, start in zip(best, starts, strict=True)
    ]


def _searched_as(start: Setting) -> Setting:
    """Give the method whose search serves this one: PMIL-CPB takes the setting of its stages."""
    if _has_a_grid(start):
        return start
    if "estimator" not in start:
        return start | {"method": "MIL-CPB"} if start["method"] == "PMIL-CPB" else start
    if not isinstance(model := start["estimator"].value.estimator, PMILCPB):
        return start
    stage = model._new_stage()
    if stage.get_params() != MILCPB().get_params() | dict.fromkeys(_ALL_VALUES):
        return start | {"estimator": attach(OwnMethod(stage), f"{start['estimator']}, a stage")}
    # The stages are the library's MIL-CPB, whose search may be published.
    return {name: start[name] for name in start if name != "estimator"} | {"method": "MIL-CPB"}


def chosen_parameters(chosen: Sequence[Setting], keys: Sequence[str]) -> pd.DataFrame:
    """List what tuning chose: a column for each parameter, and all of them as text."""
    rows = []
    for setting in chosen:
        if _own_grid(setting):
            values = ParameterGrid(_own_grid(setting))[setting["candidate"]]
        elif "estimator" in setting:
            values = {name: setting[name] for name in _tuned_parameters(setting)}
        else:
            names = parameters_of(setting["method"]) - {"n_bags", "bag_size"}
            values = {name: value for name, value in setting.items() if name in names}
        text = ", ".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in values.items()
        )
        rows.append(values | {key: setting[key] for key in keys} | {"setting": text})
    return pd.DataFrame(rows)


def _key(setting: Setting) -> frozenset[Any]:
    return frozenset(setting.items())


def _has_a_grid(start: Setting) -> bool:
    return bool(_own_grid(start)) or "grid" in start


def _first_candidates(start: Setting) -> list[Setting]:
    if _own_grid(start):
        n_candidates = len(ParameterGrid(_own_grid(start)))
        return [start | {"candidate": index} for index in range(n_candidates)]
    if "grid" in start:
        fixed = {name: value for name, value in start.items() if name != "grid"}
        candidates = list(ParameterGrid(json.loads(start["grid"])))
        for candidate in candidates:  # This refuses a parameter that the method lacks.
            build(fixed, 0).set_params(**candidate)
        return [fixed | candidate for candidate in candidates]
    return _combinations(start, {name: _COARSE_GRID[name] for name in _tuned_parameters(start)})


def _tuned_parameters(setting: Setting) -> list[str]:
    if "estimator" not in setting:
        return [name for name in _ALL_VALUES if name in parameters_of(setting["method"])]
    params = setting["estimator"].value.estimator.get_params()
    unset = {name.rpartition("__")[2] for name, value in params.items() if value is None}
    return [name for name in _ALL_VALUES if name in unset]


def _neighbours(setting: Setting) -> list[Setting]:
    """List the settings within one step of this one in every parameter."""
    steps = {}
    for name in _tuned_parameters(setting):
        values = _ALL_VALUES[name]
        if name == "sigma":
            values = _constraining_sigmas(setting.get("bag_size", BAG_SIZE))
        position = int(np.abs(np.log(values) - np.log(setting[name])).argmin())
        steps[name] = values[max(position - 1, 0) : position + 2]
    return _combinations(setting, steps)


def _constraining_sigmas(bag_size: int) -> list[float]:
    """List one σ for each number of images that it requires, short of the whole bag.

    Requiring the whole bag would switch off the constraint that the experiments test.
    """
    by_count = {int(n_required(sigma, bag_size)): sigma for sigma in [*_ALL_VALUES["sigma"], SIGMA]}
    return [sigma for count, sigma in by_count.items() if count < bag_size] or [SIGMA]


def _combinations(setting: Setting, values: dict[str, Any]) -> list[Setting]:
    return [setting | dict(zip(values, each, strict=True)) for each in product(*values.values())]
