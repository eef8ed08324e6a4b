import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from akt_pmil.experiments.science.claims._comparisons import (
    beats,
    judge,
    judge_claim,
    judge_sometimes_negative,
)


def differences(**t_values):
    """Twenty units, whose means are these multiples of their standard error of 1."""
    return pd.DataFrame({name: t + np.tile([-1, 1], 10) * 19**0.5 for name, t in t_values.items()})


@pytest.mark.parametrize(
    ("t_values", "verdict"),
    [
        ((5, 2.2), "holds"),
        ((5, 2), "inconclusive"),
        ((5, -2.2), "inconclusive"),
        ((5, -2.5), "does not hold"),
    ],
)
def test_the_closest_rival_is_the_primary_comparison(t_values, verdict):
    rivals = differences(far=t_values[0], close=t_values[1])
    evidence = judge(rivals)
    assert (evidence.verdict, evidence.primary) == (verdict, "close")
    interval = ttest_1samp(rivals["close"], 0).confidence_interval()
    assert evidence.comparisons.loc["close", ["low", "high"]].tolist() == pytest.approx(
        list(interval)
    )


def test_a_detail_can_refute_but_need_not_confirm():
    assert judge(differences(pooled=4), differences(a=0, b=-2.2)).verdict == "holds"
    refuted = judge(differences(pooled=4), differences(a=0, b=-4))
    assert (refuted.verdict, list(refuted.contradictions.index)) == ("does not hold", ["b"])
    assert refuted.comparisons.loc["b", "p"] == pytest.approx(
        3 * ttest_1samp(differences(b=4)["b"], 0).pvalue
    )


def test_other_kinds_of_claim():
    alike = [judge(differences(a=t), within=(-3, 3)).verdict for t in (0, 2, 6, -6)]
    assert alike == ["holds", "inconclusive", "does not hold", "does not hold"]
    sometimes = [judge_sometimes_negative(differences(a=4, b=t)).verdict for t in (-4, 0, 4)]
    assert sometimes == ["holds", "inconclusive", "does not hold"]
    assert (
        judge(differences(a=0) * 0).verdict == judge(differences(a=9)[:1]).verdict == "inconclusive"
    )


@pytest.mark.parametrize(("n_units", "n_rivals", "n_sizes"), [(7, 1, 1), (20, 5, 5), (81, 6, 7)])
def test_with_no_true_difference_few_verdicts_are_wrong(n_units, n_rivals, n_sizes):
    rng, n_trials = np.random.default_rng(0), 500
    verdicts, uncorrected = [], 0
    for _ in range(n_trials):
        scores = rng.standard_t(5, size=(n_units, 1 + n_rivals, n_sizes))  # heavy tails
        gains = scores[:, :1] - scores[:, 1:]
        details = pd.DataFrame(gains.reshape(n_units, -1)).add_prefix("size ")
        evidence = judge(pd.DataFrame(gains.mean(axis=2)), details if n_sizes > 1 else None)
        verdicts.append(evidence.verdict)
        uncorrected += (evidence.comparisons["high"] < 0).any()
    n_wrong = n_trials - verdicts.count("inconclusive")
    assert 0 < n_wrong / n_trials < 0.065  # 5%, and the error of 500 trials
    assert n_rivals == 1 or uncorrected / n_trials > 0.2


def test_a_claim_is_judged_in_each_setting_that_bears_on_it():
    def scores(**t_values):
        table = differences(**t_values).assign(a=0).rename_axis("unit").reset_index()
        return table.melt("unit", var_name="method", value_name="score")

    settings = {
        "first": scores(b=-4),
        "same": scores(b=-4, c=1),
        "no b": scores(c=1),
        "other": scores(b=4),
    }
    lines = judge_claim("a beats b", settings, lambda scores: beats(scores, "a", "b"))
    assert [(line["Setting"], line["Verdict"], line["Points"]) for line in lines] == [
        ("first", "holds", "+4.0 [+1.9, +6.1]"),
        ("other", "does not hold", "-4.0 [-6.1, -1.9]"),
    ]


@pytest.mark.parametrize(("t", "is_explained"), [(-1.0, False), (-2.3, True), (-4.0, False)])
def test_an_inconclusive_verdict_whose_interval_opposes_the_claim_says_why(t, is_explained):
    rivals = differences(b=t, c=1, d=1, e=1)
    (line,) = judge_claim("a is the best", {"only": rivals}, lambda scores: scores)
    assert ("the worst of 4 comparisons" in line.get("Note", "")) == is_explained
    assert line["Verdict"] == ("does not hold" if t == -4 else "inconclusive")
