"""A verdict on each claim of the two papers, and on ours, computed from the experiments' rows.

A card has a row for each claim in each setting, starting with the primary setting.
"""

from functools import partial

import pandas as pd

from akt_pmil._runner import run_options
from akt_pmil.experiments.science import classic, transfer
from akt_pmil.experiments.science.claims import _akt_mil, _pmil_cpb
from akt_pmil.experiments.science.claims._comparisons import Lines, beats, judge, judge_claim, tidy
from akt_pmil.experiments.science.published import published


def akt_mil(n_repeats: int = transfer.N_REPEATS) -> pd.DataFrame:
    """Judge the claims of Wang, Ruan and Si."""
    return _card(_akt_mil.transfer_claims(n_repeats), _akt_mil.convergence_claims())


def pmil_cpb() -> pd.DataFrame:
    """Judge the claims of Li, Duan, Xu and Tsang."""
    return _card(_pmil_cpb.paper_claims())


def ours(n_repeats: int = transfer.N_REPEATS) -> pd.DataFrame:
    """Judge what this project claims for its own methods."""
    few_shot = _akt_mil.few_shot_claims(n_repeats)
    return _card(_auto_mil_claims(), few_shot, _pmil_cpb.tag_ranker_claims())


@run_options()
def main_effects(n_repeats: int = transfer.N_REPEATS) -> pd.DataFrame:
    """Give each effect's ``mean``, ``low`` and ``high`` in points, and the ``paper``'s value."""
    methods = ["AKT-MIL", "MILEAGE", "CCCL"]
    photos, corel2000 = _akt_mil.of_transfer(methods, n_repeats, [1.0]).values()
    aucs = 100 * published("akt-table1").pivot(index="method", columns="dataset", values="value")
    effects = {}
    for task, where, winner, loser, scores, paper in [
        ("Transfer", "MIRFLICKR", "AKT-MIL", "MILEAGE", photos, aucs["nuswide"]),
        ("Transfer", "MIRFLICKR", "AKT-MIL", "CCCL", photos, aucs["nuswide"]),
        ("Transfer", "COREL2000", "AKT-MIL", "MILEAGE", corel2000, aucs["corel2000"]),
        ("Transfer", "COREL2000", "AKT-MIL", "CCCL", corel2000, aucs["corel2000"]),
        *_pmil_cpb.main_comparisons(),
    ]:
        here = judge(beats(scores, winner, loser)).comparisons.iloc[0].drop("p")
        theirs = paper[winner] - paper[loser]
        effects[task, f"{winner} over {loser}, {where}"] = {**here, "paper": theirs}
    return pd.DataFrame(effects).T


def _auto_mil_claims() -> Lines:
    auto, *others = classic.DEFAULTS
    rows = classic.at_defaults()
    scores = tidy(rows.assign(points=100 * rows["auc"]), "dataset", "fold", "points")
    tested = scores[scores["unit"].isin(classic.TEST_SETS)]
    settings = {
        "eight public sets that it was not designed on": tested,
        "the five of those that are not text": tested[~tested["unit"].str.match("newsgroups|web")],
        "all thirteen public sets": scores,
    }
    claim = "Untuned, AutoMIL beats our other defaults on a new data set"
    yield from judge_claim(claim, settings, partial(beats, winners=auto, losers=others))


@run_options()  # so that each method's published rows are checked once, and not for each claim
def _card(*parts: Lines) -> pd.DataFrame:
    return pd.DataFrame([line for part in parts for line in part]).fillna("")
