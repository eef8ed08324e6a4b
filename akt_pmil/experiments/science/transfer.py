"""The design of AKT-MIL's tables and figures, and the study of its convergence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from akt_pmil import AKTMIL
from akt_pmil._runner import Cell, Experiment, Row, grid, run
from akt_pmil.metrics import auc
from akt_pmil.protocols import akt
from akt_pmil.solvers import AKTProblem, solve_akt, solve_hinge

PAPER_DATASETS = ("mirflickr", "corel2000")
RATIOS = (0.2, 0.4, 0.6, 0.8, 1.0)
N_REPEATS = 10  # of the paper's table and figures, and of the study of convergence
N_MAP_REPEATS = 8  # of the map on MIRFLICKR
N_STUDY_REPEATS = 4  # of everything else; they make every category a target once
#: Whether step 2 linearises the negative bags too, and whether it backtracks.
STEPS = {
    "As printed": (True, False),
    "Backtracking alone": (True, True),
    "Corrected Eq. 11 alone": (False, False),
    "Both": (False, True),
}
MAX_ROUNDS = 40  # of Algorithm 1; the paper's fits usually take fewer
_N_TRAIN = 30  # positive images in the study of convergence


def scores(
    methods: Sequence[str] | str,
    datasets: Sequence[str] | str,
    n_train: Sequence[int] | int,
    sources: Sequence[str] | str = "real",
    n_repeats: int = N_STUDY_REPEATS,
) -> pd.DataFrame:
    """Give the rows of :func:`akt_pmil.protocols.transfer` for any size and kind of sources.

    The column ``points`` is the AUC in percent.
    """
    cells = grid(**akt.tasks(datasets, n_repeats), n_train=n_train, sources=sources, method=methods)
    rows = run(akt.TRANSFER, cells)
    return rows.assign(points=100 * rows["auc"])


def training_sizes(dataset: str, ratios: Sequence[float]) -> list[int]:
    """Turn training ratios into numbers of positive images."""
    return [round(ratio * akt.FULL_SIZES[dataset]) for ratio in ratios]


def few_images(dataset: str) -> list[int]:
    """Give the map's numbers of positive images, which end at the paper's lowest ratio."""
    return [2, 5, *training_sizes(dataset, RATIOS[:1])]


def map_repeats(dataset: str, at_most: int) -> int:
    return min(at_most, N_MAP_REPEATS if dataset == "mirflickr" else N_STUDY_REPEATS)


def convergence(
    datasets: Sequence[str] | str = PAPER_DATASETS, n_repeats: int = N_REPEATS
) -> pd.DataFrame:
    """Say how Algorithm 1 ends with each form of step 2, at the library's default setting."""
    return run(CONVERGENCE, grid(**akt.tasks(datasets, n_repeats), method=list(STEPS)))


def _converge(
    data: akt.Categories, dataset: str, repeat: int, target: int, method: str
) -> list[Row]:
    task, default = akt.target_task(data, repeat, target, _N_TRAIN), AKTMIL()
    transfer = default._transfer_function(task.sources, task.train.X.shape[1])
    y, penalties = 2.0 * task.y_train - 1, (default.alpha, default.beta, default.gamma)
    linearize_negatives, backtrack = STEPS[method]
    result = solve_akt(
        AKTProblem(task.train.with_constant(), transfer(task.train), y, np.abs(y), *penalties),
        None,
        linearize_negatives=linearize_negatives,
        backtrack=backtrack,
        tol=default.tol,
        max_iter=MAX_ROUNDS,
        solve=solve_hinge,
    )
    path = np.array(result.objective_path)
    test_scores = result.model.scores(task.test.with_constant(), transfer(task.test))
    return [
        {
            "category": task.name,
            "rose": int((np.diff(path) > default.tol * path[1:]).any()),
            "inner_converged": int(result.inner_converged),
            "converged": int(result.inner_converged and result.outer_converged),
            "rounds": len(result.cccp_paths),
            "cccp_steps": np.mean([len(steps) for steps in result.cccp_paths]),
            "objective": path[-1],
            "auc": auc(task.y_test, test_scores),
        }
    ]


def _is_spot_checked(cell: Cell) -> bool:
    return (cell["dataset"], cell["repeat"], cell["method"]) == ("corel2000", 0, "Both")


CONVERGENCE = Experiment(
    "convergence",
    _converge,
    akt.load_categories,
    # A cycling path magnifies rounding, so machines agree on how it ends, but not on where.
    tolerance={"converged": 0, "inner_converged": 0},
    spot_check=_is_spot_checked,
    batch_by=("dataset", "repeat"),
)
