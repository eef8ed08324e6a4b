"""A verdict on each claim of the two papers, computed from the experiments' rows."""

from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from akt_pmil.experiments.science import reranking, retrieval, transfer
from akt_pmil.experiments.science.published import published
from akt_pmil.experiments.science.stats import paired, spell, summarize, verdict

__all__: list[str] = []

Claim = tuple[str, str, str]  # the claim, its verdict and its evidence
_OPPOSITE = {"holds": "does not hold", "does not hold": "holds", "inconclusive": "inconclusive"}
_SIMILAR = 1.0  # points of MAP


def akt_mil(n_repeats: int = transfer.N_REPEATS) -> pd.DataFrame:
    """Judge the claims of Wang, Ruan and Si."""
    methods = [*transfer.PAPER_METHODS, *transfer.FIXED_WEIGHTS]
    rows = transfer.scores(methods, transfer.training_sizes(transfer.RATIOS), n_repeats=n_repeats)
    return _card([*_transfer_claims(rows), *_convergence_claims(transfer.convergence())])


def pmil_cpb(n_concepts: int = retrieval.N_CONCEPTS) -> pd.DataFrame:
    """Judge the claims of Li, Duan, Xu and Tsang."""
    footnote = retrieval.scores("MI-SVM", retrieval.FIXED_BAG_COUNT, n_concepts=n_concepts)
    return _card(
        [
            *_retrieval_claims(pd.concat([retrieval.scores(n_concepts=n_concepts), footnote])),
            *_purity_claims(retrieval.purities(n_concepts=n_concepts)),
            *_reranking_claims(reranking.scores()),
        ]
    )


def _card(claims: list[Claim]) -> pd.DataFrame:
    return pd.DataFrame(claims, columns=["Claim", "Verdict", "Evidence"])


def _sometimes_negative(gains: pd.DataFrame) -> str:
    return _OPPOSITE[verdict(gains)]


def _judge(
    claim: str,
    gains: pd.DataFrame,
    spec: str = "+.1f",
    rule: Callable[[pd.DataFrame], str] = verdict,
) -> Claim:
    """Judge a claim about ``gains``, by default that all are positive, and cite the lowest."""
    weakest = gains["high" if (gains["high"] < 0).any() else "low"].idxmin()
    where = ", ".join(map(str, weakest)) if isinstance(weakest, tuple) else weakest
    evidence = f"{where}: {spell(gains, spec)[weakest]}."
    if len(gains) > 1:
        n_clear = (gains["low"] > 0).sum()
        evidence = f"{n_clear} of {len(gains)} intervals above zero; the lowest is {evidence}"
    if "data" in gains.index.names:
        parts = gains.groupby("data", sort=False)
        verdicts = {name.partition(" (")[0]: rule(part) for name, part in parts}
        if len(set(verdicts.values())) > 1:
            evidence = "".join(f"{name}: {word}. " for name, word in verdicts.items()) + evidence
    return claim, rule(gains), evidence


def _beats(
    rows: pd.DataFrame,
    score: str,
    unit: str,
    winners: Sequence[str],
    losers: Sequence[str],
    by: Sequence[str] = (),
) -> pd.DataFrame:
    gains = [
        paired(rows, score, unit, winner, losers, by).rename(
            {loser: f"{winner} − {loser}" for loser in losers}
        )
        for winner in winners
    ]
    return pd.concat(gains)


def _transfer_claims(rows: pd.DataFrame) -> Iterator[Claim]:
    rows = rows.assign(
        data=rows["dataset"].map(transfer.DATASETS), size=rows["n_train"].astype(str) + " images"
    )

    def beats(rows: pd.DataFrame, winner: str, losers: Sequence[str]) -> pd.DataFrame:
        return _beats(rows, "auc", "category", [winner], losers, ["data", "size"])

    ours, *rivals = transfer.PAPER_METHODS
    half, alone = transfer.FIXED_WEIGHTS
    full = rows[rows["n_train"] == rows["n_train"].max()]
    yield _judge("Transfer beats the same model without it", beats(rows, ours, [alone]), "+.3f")
    yield _judge("AKT-MIL is the best of six methods (Table 1)", beats(full, ours, rivals), "+.3f")
    yield _judge("It is best at every training ratio (Fig. 2)", beats(rows, ours, rivals), "+.3f")

    means = rows.pivot_table("auc", ["data", "category", "method"], "n_train")
    kept = (means.iloc[:, 0] - means.iloc[:, -1]).rename("kept").reset_index()
    kinds = dict.fromkeys(transfer.PAPER_METHODS, "transfer")
    kept["method"] = kept["method"].map(kinds | dict.fromkeys(["MILEAGE", "MM-MIL"], "others"))
    robustness = _beats(kept, "kept", "category", ["transfer"], ["others"], ["data"])
    yield _judge("Transfer methods lose less when examples are few", robustness, "+.3f")

    yield _judge("The adaptive weight beats λ = 0.5 (Fig. 3)", beats(rows, ours, [half]), "+.3f")
    claim = "λ = 0.5 is sometimes worse than no transfer"
    yield _judge(claim, beats(rows, half, [alone]), "+.3f", _sometimes_negative)
    yield "The AUC values of Table 1", "not testable here", "Its features are not public."


def _convergence_claims(rows: pd.DataFrame) -> Iterator[Claim]:
    def always(claim: str, holds: pd.Series, what: str) -> Claim:
        outcome = "holds" if holds.all() else "does not hold"
        return claim, outcome, f"{what} in {holds.sum()} of {len(holds)} fits."

    def usually(claim: str, holds: pd.Series, what: str) -> Claim:
        majority = summarize(corrected.assign(share=holds - 0.5), "share", "category", "method")
        return claim, verdict(majority), always(claim, holds, what)[2]

    printed, corrected = (rows[rows["method"] == name] for name in ("As printed", "Corrected"))
    paper = published("akt-iterations").set_index("at")["value"].astype(int)
    most, steps = paper["most rounds"], (paper["fewest CCCP steps"], paper["most CCCP steps"])
    yield always(
        "Algorithm 1, as printed, always descends and converges",
        (printed["converged"] == 1) & (printed["rose"] == 0),
        "It did",
    )
    quick = (corrected["converged"] == 1) & (corrected["rounds"] < most)
    yield usually(f"It usually takes under {most} rounds", quick, "With the corrected step, it did")
    yield usually(
        "CCCP takes {} to {} steps".format(*steps),
        corrected["cccp_steps"].between(*steps),
        f"The printed step averages {printed['cccp_steps'].mean():.0f}, counting runs cut off at "
        f"50. The corrected one averages {corrected['cccp_steps'].mean():.1f}, and was in range",
    )


def _retrieval_claims(rows: pd.DataFrame) -> Iterator[Claim]:
    fixed = rows[rows["n_bags"] == retrieval.FIXED_BAG_COUNT]

    def beats(winners: Sequence[str], losers: Sequence[str]) -> pd.DataFrame:
        return _beats(fixed, "ap", "concept", winners, losers)

    plain, sparse = ["SIL-SVM", "mi-SVM"], ["sMIL", "WsMIL"]
    yield _judge("MIL-CPB beats SIL-SVM, mi-SVM and MILES", beats(["MIL-CPB"], [*plain, "MILES"]))
    most = rows[rows["n_bags"] == rows["n_bags"].max()]
    claim = "MIL-CPB beats sMIL and WsMIL at 25 bags, the paper's best for all three"
    yield _judge(claim, _beats(most, "ap", "concept", ["MIL-CPB"], sparse))
    yield _judge("PMIL-CPB beats MIL-CPB", beats(["PMIL-CPB"], ["MIL-CPB"]))
    later = rows[rows["n_bags"] > rows["n_bags"].min()]  # at the first stage it is MIL-CPB
    later = later.assign(N="N = " + later["n_bags"].astype(str))
    rivals = retrieval.PAPER_METHODS[:-1]
    always = _beats(later, "ap", "concept", ["PMIL-CPB"], rivals, ["N"])
    yield _judge("PMIL-CPB is best at every number of bags (Fig. 2)", always)
    yield _judge("sMIL and WsMIL beat SIL-SVM and mi-SVM", beats(sparse, plain))
    elsewhere = _beats(rows[rows["n_bags"] != 12], "ap", "concept", ["mi-SVM"], ["SIL-SVM"])
    yield _judge("mi-SVM generally beats SIL-SVM, except at 12 bags", elsewhere)
    others = [method for method in retrieval.PAPER_METHODS if method != "MILES"]
    yield _judge("MILES is worst", beats(others, ["MILES"]))
    yield _alike("sMIL and WsMIL are alike", beats(["WsMIL"], ["sMIL"]))
    yield _alike("MI-SVM and mi-SVM are alike", beats(["MI-SVM"], ["mi-SVM"]))

    curves = rows[rows["method"].isin(retrieval.PAPER_METHODS)]
    yield _judge(
        "More bags help, on average over the methods", _growth(curves, "ap", "n_bags", "N")
    )
    own = rows[rows["method"] == "PMIL-CPB"]
    rise, rest = own[own["n_bags"] <= 12], own[own["n_bags"] >= 12]
    yield _judge("PMIL-CPB improves up to 12 bags", _growth(rise, "ap", "n_bags", "N"))
    yield _alike("It is then stable", _growth(rest, "ap", "n_bags", "N"))


def _alike(claim: str, gain: pd.DataFrame) -> Claim:
    """Judge a claim that a difference is within ``_SIMILAR`` of zero."""
    farthest = gain[["low", "high"]].abs().max(axis=1)
    nearest = gain["low"].clip(0) - gain["high"].clip(upper=0)
    room = pd.DataFrame({"low": _SIMILAR - farthest, "high": _SIMILAR - nearest})
    return claim, verdict(room), _judge(claim, gain)[2]


def _purity_claims(rows: pd.DataFrame) -> Iterator[Claim]:
    sized = rows.assign(size="m = " + rows["m"].astype(str))
    purer = _beats(sized, "purity", "concept", ["PMIL-CPB"], ["Initial ranking"], ["size"])
    yield _judge("PMIL-CPB's positives are purer than the initial ranking (Fig. 3)", purer)
    progressive = rows[rows["method"] == "PMIL-CPB"]
    yield _judge("Their purity grows with their number", _growth(progressive, "purity", "m", "m"))


def _growth(rows: pd.DataFrame, score: str, axis: str, symbol: str) -> pd.DataFrame:
    """Compare the two ends of a curve."""
    first, last = (f"{symbol} = {end}" for end in (rows[axis].min(), rows[axis].max()))
    ends = rows.assign(method=f"{symbol} = " + rows[axis].astype(str))
    return _beats(ends, score, "concept", [last], [first])


def _reranking_claims(rows: pd.DataFrame) -> Iterator[Claim]:
    rows = rows[rows["n_bags"] == reranking.FIXED_BAG_COUNT]
    rows = rows.assign(data=rows["dataset"].map(reranking.DATASETS))
    for claim, winner, losers in [
        (
            "MIL-CPB beats SIL-SVM, mi-SVM and MILES (Table 2)",
            "MIL-CPB",
            reranking.TABLE_2_METHODS[:3],
        ),
        ("PMIL-CPB beats MIL-CPB (Table 2)", "PMIL-CPB", ["MIL-CPB"]),
        ("PMIL-CPB beats WsMIL and Schroff's ranker (Table 3)", "PMIL-CPB", ["WsMIL", "Schroff"]),
    ]:
        gains = _beats(rows, "precision", "query", [winner], losers, ["data"])
        yield _judge(f"In re-ranking, {claim}", gains)
    yield (
        "The values of Tables 1 to 3, and the gains on single queries",
        "not testable here",
        "They need the official NUS-WIDE features and the Google set.",
    )
