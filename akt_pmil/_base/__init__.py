"""What every estimator shares: its checks, its labels and its parameters' constraints."""

from akt_pmil._base._classifier import (
    CLASS_WEIGHT,
    BagClassifier,
    Constraints,
    WeightedBagClassifier,
)
from akt_pmil._base._labels import binary_problems, check_labels

__all__ = [
    "CLASS_WEIGHT",
    "BagClassifier",
    "Constraints",
    "WeightedBagClassifier",
    "binary_problems",
    "check_labels",
]
