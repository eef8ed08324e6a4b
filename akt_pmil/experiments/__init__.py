"""Experiments as grids of independent cells, their stored rows, and the book made from them."""

from akt_pmil.experiments.runner._cells import Experiment, grid, seed
from akt_pmil.experiments.runner._runner import run

__all__ = ["Experiment", "grid", "run", "seed"]
