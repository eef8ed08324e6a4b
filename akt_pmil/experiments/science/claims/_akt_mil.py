"""The claims of the AKT-MIL paper, and ours for FewShotMIL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from akt_pmil.experiments.science import transfer, transfer_gate
from akt_pmil.experiments.science.claims._comparisons import (
    FAILS,
    HOLDS,
    Compare,
    Evidence,
    Lines,
    ScoresBySetting,
    beats,
    beats_at,
    judge,
    judge_claim,
    judge_sometimes_negative,
    over_the_curve,
    tidy,
    untested,
)
from akt_pmil.experiments.science.published import published
from akt_pmil.protocols import akt

AKT, *RIVALS = akt.PAPER_METHODS
HALF, ALONE = akt.FIXED_WEIGHTS
_FEWEST, _MOST = min(transfer.RATIOS), max(transfer.RATIOS)
_RATIO, _IMAGES = "at training ratio {}", "with {} positive images"


def of_transfer(
    methods: Sequence[str], n_repeats: int, ratios: Sequence[float] = transfer.RATIOS
) -> ScoresBySetting:
    scores = {}
    for name in transfer.PAPER_DATASETS:
        sizes = transfer.training_sizes(name, ratios)
        rows = transfer.scores(methods, name, sizes, "real", n_repeats)
        rows["ratio"] = rows["n_train"] / akt.FULL_SIZES[name]
        scores[akt.DATASETS[name]] = tidy(rows, "category", "ratio", "points")
    return scores


def transfer_claims(n_repeats: int) -> Lines:
    n_studied = min(n_repeats, transfer.N_STUDY_REPEATS)
    tuned = of_transfer([AKT, *RIVALS, HALF, ALONE], n_repeats)
    printed = {
        f"{data}, with Eq. 4 as printed": scores.replace({"method": {akt.PRINTED: AKT}})
        for data, scores in of_transfer([akt.PRINTED, *RIVALS, ALONE], n_studied, [_MOST]).items()
    }
    held = {
        f"{data}, with λ fixed at 0.5": rows[rows["method"] != AKT].replace({"method": {HALF: AKT}})
        for data, rows in tuned.items()
    }

    claim = "AKT-MIL is the best of six methods (Table 1)"
    yield from judge_claim(claim, tuned | printed | held, beats_at(_MOST, AKT, RIVALS, _RATIO))
    yield untested(
        "AKT-MIL reaches the AUC values of Table 1", "The paper's features are not public."
    )
    claim = "AKT-MIL is the best at every training ratio (Fig. 2)"
    yield from judge_claim(claim, tuned, *over_the_curve(AKT, RIVALS, _RATIO))
    claim = "AKT-MIL compares best with its rivals when examples are few"
    yield from judge_claim(claim, tuned, _smaller_loss({AKT: [AKT], "its rivals": RIVALS}))
    claim = "Transfer methods lose less than the others when examples are few"
    kinds = {"the transfer methods": [AKT, "CCCL", "DKT", "MITL"], "the others": RIVALS[:2]}
    yield from judge_claim(claim, tuned, _smaller_loss(kinds))
    claim = "AKT-MIL beats the same model without sources, whatever the reason (Fig. 3)"
    yield from judge_claim(claim, tuned | printed, *over_the_curve(AKT, ALONE, _RATIO))
    claim = "The learnt weight beats a fixed weight of 0.5 (Fig. 3)"
    yield from judge_claim(claim, tuned, *over_the_curve(AKT, HALF, _RATIO))
    claim = "A fixed weight of 0.5 is sometimes worse than no transfer (Fig. 3)"
    _, each_ratio = over_the_curve(HALF, ALONE, _RATIO)
    yield from judge_claim(claim, tuned, each_ratio, rule=judge_sometimes_negative)
    yield from _explanation_claims(n_repeats)
    yield from _gate_claim(n_studied)


def _smaller_loss(groups: Mapping[str, Sequence[str]]) -> Compare:
    """Compare how much two groups of methods lose from the greatest training ratio to the least."""
    group_of = {method: name for name, methods in groups.items() for method in methods}
    first, second = groups

    def compare(scores: pd.DataFrame) -> pd.DataFrame:
        grouped = scores.assign(method=scores["method"].map(group_of))
        few, many = (beats(grouped[grouped["at"] == at], first, second) for at in (_FEWEST, _MOST))
        name = f"The rise in the lead of {first} over {second}, with a fifth of the images,"
        return (few - many).rename(columns=lambda _: name)

    return compare


def _by_source(
    name: str, kinds: Sequence[str], sizes: Sequence[int], n_repeats: int
) -> pd.DataFrame:
    """Give AKT-MIL's scores, with the kind of its sources in the place of the method."""
    rows = transfer.scores(AKT, name, sizes, kinds, n_repeats)
    return tidy(rows.assign(method=rows["sources"] + " sources"), "category", "n_train", "points")


def _explanation_claims(n_repeats: int) -> Lines:
    """Judge the reasons that the paper gives for its results."""
    claim, useless = "AKT-MIL gains from what the source categories know", ["shuffled", "noise"]
    losers = [f"{kind} sources" for kind in useless]
    for name in transfer.PAPER_DATASETS:
        sizes, n_mapped = transfer.few_images(name), transfer.map_repeats(name, n_repeats)
        scores = _by_source(name, ["real", "own", *useless], sizes, n_mapped)
        control, _ = over_the_curve("own sources", losers, _IMAGES)
        if judge(control(scores)).verdict == HOLDS:
            compare = over_the_curve("real sources", losers, _IMAGES)
            yield from judge_claim(claim, {akt.DATASETS[name]: scores}, *compare)
        else:
            why = "Even sources of the target's own category do not clearly beat useless ones."
            yield untested(claim, why, akt.DATASETS[name])

    claim = "A source image's selected region transfers better than the whole image"
    n_studied = min(n_repeats, transfer.N_STUDY_REPEATS)
    names = {"real sources": "the selected region", "mean sources": "the mean of the regions"}
    settings = {
        akt.DATASETS[name]: _by_source(
            name, ["real", "mean"], transfer.training_sizes(name, [_FEWEST]), n_studied
        ).replace({"method": names})
        for name in transfer.PAPER_DATASETS
    }
    selected, mean = names.values()
    yield from judge_claim(claim, settings, *over_the_curve(selected, mean, _IMAGES))


def _gate_claim(n_repeats: int) -> Lines:
    claim = "The learnt weight guards against harmful sources"
    rows = transfer_gate.scores("mirflickr", n_repeats)
    rows = rows.replace({"method": {"The gate": "the gate"}})
    scores = tidy(rows, "category", "dataset", "points")
    setting = f"{akt.DATASETS['mirflickr']}, with simulated noise on a marked half of the bags"
    if judge(beats(scores, "Control", "λ = 0.5")).verdict == HOLDS:
        compare = partial(beats, winners="the gate", losers="λ = 0.5")
        yield from judge_claim(claim, {setting: scores}, compare)
    else:
        yield untested(claim, "These sources do no clear harm to guard against.", setting)


def convergence_claims() -> Lines:
    fits = transfer.convergence()
    # Backtracking refuses any rise, so only the steps without it can be tested for descent.
    printed, corrected = (
        {
            f"{akt.DATASETS[name]}, {label}": part
            for name, part in fits[fits["method"] == step].groupby("dataset", sort=False)
        }
        for step, label in [
            ("As printed", "as printed"),
            ("Corrected Eq. 11 alone", "with our corrected Eq. 11 and no backtracking"),
        ]
    )
    both = printed | corrected
    paper = published("akt-iterations").set_index("at")["value"].astype(int)
    most, fewest_steps, most_steps = paper[["most rounds", "fewest CCCP steps", "most CCCP steps"]]
    in_percent = partial(judge_claim, spec=".0f", unit="percent")

    def share(that: str, condition: str) -> Compare:
        def by_category(rows: pd.DataFrame) -> pd.DataFrame:
            percent = 100 * rows.eval(condition).groupby(rows["category"]).mean()
            return percent.to_frame(f"The mean share of fits {that}")

        return by_category

    def always(percent: pd.DataFrame) -> Evidence:
        evidence = judge(percent)
        verdict = HOLDS if (percent == 100).all(axis=None) else FAILS
        unbounded = evidence.comparisons.assign(low=np.nan, p=np.nan)
        return replace(evidence, verdict=verdict, comparisons=unbounded)

    def usually(percent: pd.DataFrame) -> Evidence:
        evidence = judge(percent, within=(50, np.inf))
        return replace(evidence, comparisons=evidence.comparisons.clip(0, 100))

    descend = share("that converge with no rise in the objective", "converged == 1 and rose == 0")
    yield from in_percent("Algorithm 1 always descends and converges", both, descend, rule=always)
    claim = f"The outer loop of Algorithm 1 usually stops in under {most} rounds"
    yield from in_percent(claim, both, share("that stop in time", f"rounds < {most}"), rule=usually)
    # The corrected step is another algorithm, so its number of steps says nothing about this claim.
    claim = f"The inner loop of Algorithm 1 converges in {fewest_steps} to {most_steps} steps"
    in_range = f"inner_converged == 1 and {fewest_steps} <= cccp_steps <= {most_steps}"
    yield from in_percent(claim, printed, share("in which it does", in_range), rule=usually)


def few_shot_claims(n_repeats: int) -> Lines:
    """Judge our claims for the set kernel and for the ladder."""
    six, kernel = akt.PAPER_METHODS, "SetKernelSVM"
    n_studied = min(n_repeats, transfer.N_STUDY_REPEATS)
    claim = "A plain set kernel, with no transfer, beats the six methods of Table 1"
    settings = of_transfer([kernel, *six], n_repeats)
    yield from judge_claim(claim, settings, *over_the_curve(kernel, six, _RATIO))

    swapped = "AKT-MIL with source classifiers"
    settings = {}
    for name in transfer.PAPER_DATASETS:
        methods, sizes = [akt.LADDER[1], "FewShotMIL", kernel, *six], transfer.few_images(name)[1:]
        rows = transfer.scores(methods, name, sizes, "real", n_studied)
        rows = rows.replace({"method": {akt.LADDER[1]: swapped}})
        settings[akt.DATASETS[name]] = tidy(rows, "category", "n_train", "points")
    for claim, winner, losers in [
        ("With few images, source classifiers for Eq. 4 beat the six methods", swapped, six),
        ("With few images, FewShotMIL beats them and the set kernel", "FewShotMIL", [*six, kernel]),
    ]:
        yield from judge_claim(claim, settings, *over_the_curve(winner, losers, _IMAGES))
