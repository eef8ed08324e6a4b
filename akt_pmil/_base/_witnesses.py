"""Which of two classes holds the witnesses, the instances that make a bag positive."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import ridge_regression
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import StandardScaler

from akt_pmil._base._labels import binary_problems
from akt_pmil._system import few_threads
from akt_pmil.bags import Array, Bags, check_bag_list
from akt_pmil.kernels import feature_sums, nystroem, resolve_gamma

# These limits bound the time and the memory of the choice. They were not tuned.
_BAGS_PER_CLASS, _MOST_INSTANCES, _MOST_VALUES = 100, 50_000, 20_000_000
_SPARSE_FEATURES, _LANDMARKS, _USUAL, _UNUSUAL, _BLOCK = 1000, 500, 128, 600, 4096
_RARE_WEIGHT, _BEST = 2, 10  # chosen on simulations, Newsgroups and the bird songs


def pose_problems(bags: Any, labels: Array, positive: Any) -> tuple[Array, Array, Any]:
    """Return the sorted classes, a row of ±1 for each binary problem, and the positive class.

    Several classes or labels have no one positive class, unless ``positive`` sets one against
    the rest.
    """
    classes, problems = binary_problems(labels)
    if positive is None and (labels.ndim == 2 or len(classes) > 2):
        return classes, problems, None
    if positive is None:
        positive = witness_class(bags, labels)
    elif labels.ndim == 2:
        raise ValueError("positive names a class, but y has several labels: pass one column")
    elif positive not in classes.tolist():
        raise ValueError(f"no bag has the label positive={positive!r}: y holds {classes.tolist()}")
    (label,) = classes[classes == positive].tolist()
    signs = np.where(labels == label, 1.0, -1.0)[None]
    if len(classes) > 2:
        return np.unique([f"{label}", f"not {label}"]), signs, f"{label}"
    return classes, signs, label


def witness_class(bags: Any, labels: Array) -> Any:
    """Return the positive one of two labels: the greater number, or the one that the bags show."""
    classes = np.unique(labels)
    if classes.dtype.kind not in "OSU":
        return classes[1]
    texts = pd.Series(classes.astype(str)).str.lower().replace({"false": "0", "true": "1"})
    if (numbers := pd.to_numeric(texts, errors="coerce")).notna().all():
        return classes[numbers.argmax()]
    # The classes are told apart by position, so that their names cannot change the choice.
    is_first = labels == labels[0]
    sample, y = _sample(check_bag_list(bags), is_first)
    with few_threads(*sample.X.shape):
        lead = round(_lead(sample, y) + _RARE_WEIGHT * _lead_by_rare_instances(sample, y), 4)
    first_wins = lead > 0 if lead else is_first.mean() <= 0.5  # a tie goes to the rarer class
    return labels[0] if first_wins else labels[~is_first][0]


def positive_sign(model: Any) -> int:
    """Return −1 if ``decision_function`` is lower for the model's positive class, and else 1."""
    positive = getattr(model, "positive_class_", None)
    return -1 if positive is not None and positive == model.classes_[0] else 1


def name_classes(model: Any, classes: Array) -> None:
    """Rename a binary model's negative and positive class, which are given in this order."""
    model.classes_, model.positive_class_ = np.sort(classes), classes.tolist()[1]


def _lead(bags: Bags, y: Array) -> float:
    """Measure how much better the class ``y`` explains the labels by witnesses than the other.

    Ridge regression on the bags' means in a Gaussian kernel's space scores every instance, and
    treats both classes alike. If the witnesses are in ``y``, each bag's highest score separates the
    classes well. Its lowest score does not, since both classes hold background instances.
    """
    features = nystroem(bags.X, _LANDMARKS, resolve_gamma("mean", bags.X), random_state=0)
    means = feature_sums(bags, features) / bags.sizes[:, None]
    penalty = max(means.var(axis=0).sum(), 1e-12)
    coef = ridge_regression(means - means.mean(axis=0), y - y.mean(), penalty)
    scores = replace(features, weights=features.weights @ coef)(bags.X)
    return _effect_size(bags.max(scores), y) - _effect_size(-bags.max(-scores), y)


def _lead_by_rare_instances(bags: Bags, y: Array) -> float:
    """Measure the same for witnesses that are too rare to move a bag's mean.

    Each bag offers its most unusual instances as directions. If one is a witness, the other bags of
    its class reach further in that direction than the bags of the other class do.
    """
    if min(y.sum(), (~y).sum()) < 3 or len(bags.X) < 10:
        return 0.0
    centred = Bags((bags.X - bags.spread(bags.mean(bags.X))).astype(np.float32), bags.offsets)
    X, owners = centred.X, bags.spread(np.arange(len(bags)))
    usual = X[np.random.RandomState(0).permutation(len(X))[: min(_USUAL, len(X) // 10)]]
    distances = pairwise_distances_argmin_min(X, usual)[1]
    rank_in_bag = np.arange(len(X)) - bags.offsets[owners]
    unusual = np.lexsort((-distances, owners))[rank_in_bag < _UNUSUAL // len(bags)]
    # How far each bag reaches in each direction, less its usual reach: (n_bags, n_unusual).
    reach = np.vstack([part.max(part.X @ X[unusual].T) for _, part in centred.blocks(_BLOCK)])
    reach = np.ma.array(reach, float, mask=np.arange(len(bags))[:, None] == owners[unusual])
    reach = (reach - reach.mean(axis=0)) / (reach.std(axis=0) + 1e-6)
    effects = _effect_size(reach - reach.mean(axis=1, keepdims=True), y)
    from_y = y[owners[unusual]]
    return np.sort(effects[from_y])[-_BEST:].mean() - np.sort(-effects[~from_y])[-_BEST:].mean()


def _effect_size(scores: Array, y: Array) -> Any:
    spread = np.sqrt(scores[y].var(axis=0) + scores[~y].var(axis=0) + 1e-6)
    return (scores[y].mean(axis=0) - scores[~y].mean(axis=0)) / spread


def _sample(bags: list[Any], y: Array) -> tuple[Bags, Array]:
    """Draw some bags of each class and some of their instances, dense and standardised."""
    rng = np.random.RandomState(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(c))[:_BAGS_PER_CLASS] for c in (y, ~y)])
    parts = [bags[row] for row in rows]
    if any(map(sparse.issparse, parts)):
        parts = [sparse.csr_array(part) for part in parts]
        counts = sum(np.bincount(part.indices, minlength=part.shape[1]) for part in parts)
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_SPARSE_FEATURES])
        parts = [part[:, commonest] for part in parts]
    size = max(min(_MOST_INSTANCES, _MOST_VALUES // parts[0].shape[1]) // len(parts), 2)
    parts = [part[np.sort(rng.permutation(part.shape[0])[:size])] for part in parts]
    X = np.concatenate([p.toarray() if sparse.issparse(p) else p for p in parts], dtype=float)
    X = StandardScaler(copy=False).fit_transform(X)
    return Bags.from_sizes(X, [part.shape[0] for part in parts]), y[rows]
