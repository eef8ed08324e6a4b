"""Labels, weights and groups that cannot be learnt from are refused, and the cause is named."""

import numpy as np
import pytest

from akt_pmil import BagData, FewShotMIL, evaluate

BAGS, Y = list(np.random.default_rng(0).normal(size=(30, 3, 2))), np.arange(30) % 2
ONES, STEPS = np.ones(30), np.arange(30) / 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": None}, "y is None"),
        ({"y": np.zeros((30, 2, 2))}, "one label for each bag"),
        ({"y": np.array(["a", 1] * 15, object)}, "mixes text and numbers"),
        ({"y": np.c_[Y, 2 * Y]}, "only 0 and 1"),
        ({"y": np.c_[Y, ONES]}, "column 1 has a single class"),
        ({"y": STEPS}, "continuous values"),
        ({"sample_weight": ONES[1:]}, "there are 30 bags"),
        ({"sample_weight": np.r_[ONES[1:], -1]}, "weight of bag 29 is negative"),
        ({"sample_weight": 0 * ONES}, "every sample_weight is zero"),
        ({"groups": Y[1:]}, "there are 30 bags"),
        ({"groups": [*Y[1:], None]}, "group of bag 29 is NaN or missing"),
    ],
)
def test_a_fit_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        FewShotMIL().fit(BAGS, **{"y": Y} | arguments)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.c_[Y, 2 * Y], {}, "must each hold 0 and 1"),
        (np.c_[Y, 1 - Y], {"positive": 1}, "with several labels"),
        (np.c_[Y, ONES], {}, "the same for every bag"),
        (STEPS, {"regression": True, "positive": 1}, "regression has none"),
        (ONES, {"regression": True}, "nothing to predict"),
        (np.array(["a", "b"] * 15), {"regression": True}, "one label is 'a'"),
        (ONES, {}, "a single class"),
        (STEPS, {"regression": False}, "30 different labels"),
        (Y[1:], {}, "a value for each of 30 bags"),
        (Y, {"scoring": {"fold": "f1"}}, "a column fold already"),
        (Y, {"per_group": True}, "per_group needs groups"),
    ],
)
def test_evaluate_names_the_cause(labels, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(BagData(BAGS, labels, range(30)), ["AutoMIL"], **options)
