"""What every estimator shares: its checks, its labels and its parameters' constraints."""

from akt_pmil._base._classifier import (
    CLASS_WEIGHT,
    BagClassifier,
    Constraints,
    Stored,
    WeightedBagClassifier,
)
from akt_pmil._base._features import (
    TransformedBags,
    as_sequence,
    check_feature_names,
    check_same_names,
    feature_moments,
    feature_names,
    instance_blocks,
    record_feature_names,
)
from akt_pmil._base._iterations import count_iterations, most_iterations, warn_not_converged
from akt_pmil._base._labels import (
    binary_problems,
    check_groups,
    check_labels,
    check_weights,
    weigh_classes,
)
from akt_pmil._base._threads import few_threads
from akt_pmil._base._threshold import balanced_cut, best_cut

__all__ = [
    "CLASS_WEIGHT",
    "BagClassifier",
    "Constraints",
    "Stored",
    "TransformedBags",
    "WeightedBagClassifier",
    "as_sequence",
    "balanced_cut",
    "best_cut",
    "binary_problems",
    "check_feature_names",
    "check_groups",
    "check_labels",
    "check_same_names",
    "check_weights",
    "count_iterations",
    "feature_moments",
    "feature_names",
    "few_threads",
    "instance_blocks",
    "most_iterations",
    "record_feature_names",
    "warn_not_converged",
    "weigh_classes",
]
