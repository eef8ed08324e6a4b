"""Experiments as grids of independent cells, their stored rows, and the book made from them.

``book`` builds the book and imports ``science``, which holds the protocols and imports ``runner``.
"""

from pathlib import Path

from akt_pmil.experiments.runner import Experiment, grid, run, seed

__all__ = ["Experiment", "grid", "run", "seed"]

# Copies of the notebooks of version 0.1.0 import the three parts' modules from this package.
__path__ += [str(Path(__file__).parent / part) for part in ("science", "book", "runner")]
