"""How a protocol names the methods of the table, and its own variants of them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from akt_pmil.experiments.runner import Cell
from akt_pmil.experiments.science._choose import choose
from akt_pmil.methods import METHODS, Kind, names_of

#: For each method, the values that cross-validation chooses among, as scikit-learn's ParameterGrid.
Grids = Mapping[str, Any]


@dataclass(frozen=True)
class Variant:
    """A method of the table, with the parameters that a protocol fixes."""

    method: str
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def build(self, **offered: Any) -> Any:
        """Make the estimator, with those of the ``offered`` parameters that it takes."""
        return METHODS[self.method].build(**offered).set_params(**self.fixed)


def find_variant(name: str, variants: Mapping[str, Variant], kind: Kind = "classifier") -> Variant:
    """Give a protocol's variant of that name, or else the table's method with its defaults."""
    options = {method: Variant(method) for method in names_of(kind)} | dict(variants)
    if name in METHODS and name not in options:
        raise ValueError(f"{name} is a {METHODS[name].kind}, and this experiment needs a {kind}")
    return choose(options, name, "method")


def with_grids(cells: Sequence[Cell], grids: Grids | None, published: Grids) -> list[Cell]:
    """Write any other grid than the published one into its cells, which are therefore new."""
    texts = {name: _as_text(grid) for name, grid in (grids or {}).items()}
    changed = {
        name: {"grid": text}
        for name, text in texts.items()
        if text != _as_text(published.get(name, {}))
    }
    return [{**cell, **changed.get(cell["method"], {})} for cell in cells]


def _as_text(grid: Any) -> str:
    return json.dumps(grid, sort_keys=True, default=lambda values: np.asarray(values).tolist())
