"""The papers' metrics. Of two labels the greater is relevant; 0/1 labels may all be equal."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from akt_pmil.bags import Array

__all__ = ["auc", "average_precision_at", "precision_at_recall", "purity"]


def auc(y_true: Any, scores: Any) -> float:
    """Return the area under the ROC curve: how often a relevant item outscores an irrelevant one.

    Parameters
    ----------
    y_true, scores : array-like of shape (n_items,)
        The true labels, of both classes. Greater scores rank first; a tie counts half.

    Examples
    --------
    >>> auc([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.7])
    0.75
    """
    relevant, scores = _check(y_true, scores)
    if relevant.all() or not relevant.any():
        raise ValueError("AUC needs both classes, but y_true has a single class")
    return float(auc_along(relevant, scores))


def auc_along(positive: Array, scores: Array, axis: int = -1) -> Array:
    """Return many AUCs at once, by the Mann-Whitney statistic. Internal: it checks nothing.

    The items lie along ``axis`` of ``scores``, against which the mask ``positive`` is broadcast.
    """
    positive = np.broadcast_to(positive, scores.shape)
    n_positive = positive.sum(axis=axis)
    mean_rank = rankdata(scores, axis=axis).sum(axis=axis, where=positive) / n_positive
    return (mean_rank - (n_positive + 1) / 2) / (scores.shape[axis] - n_positive)


def average_precision_at(y_true: Any, scores: Any, k: int = 100) -> float:
    """Return the mean precision at the relevant items among the top ``k``, or 0 if none is.

    The denominator counts the relevant items within the top ``k``, as in the evaluation code
    of PMIL-CPB's authors. It is neither ``k`` nor the number of all relevant items.

    Parameters
    ----------
    y_true, scores : array-like of shape (n_items,)
        The true labels. Greater scores rank first; tied items keep their order.
    k : int, default=100
        The number of items retrieved.

    Examples
    --------
    >>> round(average_precision_at([1, 0, 1], [3, 2, 1]), 3)
    0.833
    """
    relevant, scores = _check(y_true, scores)
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    top = scores >= np.partition(scores, -min(k, len(scores)))[-min(k, len(scores))]
    precisions = _precision_at_hits(relevant[top], scores[top], k)
    return float(precisions.mean()) if len(precisions) else 0.0


def precision_at_recall(y_true: Any, scores: Any, recall: float = 0.15) -> float:
    """Return the precision at the first rank where recall reaches ``recall``.

    Parameters
    ----------
    y_true, scores : array-like of shape (n_items,)
        The true labels, some relevant. Greater scores rank first; tied items keep their order.
    recall : float, default=0.15
        A share in (0, 1].

    Examples
    --------
    >>> precision_at_recall([0, 1, 0, 1], [4, 3, 2, 1], recall=0.5)
    0.5
    """
    if not 0 < recall <= 1:
        raise ValueError(f"recall must lie in (0, 1], not {recall}")
    precisions = _precision_at_hits(*_check(y_true, scores))
    if not len(precisions):
        raise ValueError("recall is undefined: no item is relevant")
    return float(precisions[max(int(np.ceil(recall * len(precisions) - 1e-9)), 1) - 1])


def purity(y_true: Any, instance_labels: Any = None, m: int = 100) -> float:
    """Return the share of relevant items among the first ``m`` that are predicted positive.

    Parameters
    ----------
    y_true : array-like of shape (n_items,)
        The true labels of the training items, in the order in which they joined the bags.
    instance_labels : array-like of shape (n_items,), optional
        Soft labels, of which those above 0.5 are predicted positive. By default all are.
    m : int, default=100
        How many to take. If there are fewer, all are taken, and none give NaN.

    Examples
    --------
    >>> purity([1, 0, 0, 1], [1.0, -1.0, 0.8, 1.0], m=2)
    0.5
    """
    soft = np.ones(len(y_true)) if instance_labels is None else instance_labels
    relevant, soft = _check(y_true, soft)
    if m < 1:
        raise ValueError(f"m must be at least 1, not {m}")
    taken = relevant[soft > 0.5][:m]
    return float(taken.mean()) if len(taken) else float("nan")


def _precision_at_hits(relevant: Array, scores: Array, k: int | None = None) -> Array:
    ranks = 1 + np.flatnonzero(relevant[np.argsort(-scores, kind="stable")[:k]])
    return np.arange(1, len(ranks) + 1) / ranks


def _check(y_true: Any, scores: Any) -> tuple[Array, Array]:
    labels, scores = np.asarray(y_true), np.asarray(scores, dtype=float)
    if labels.ndim != 1 or labels.shape != scores.shape or not len(labels):
        raise ValueError(
            f"expected one score for each of one or more labels, "
            f"but the shapes are {scores.shape} and {labels.shape}"
        )
    if np.isnan(scores).any() or (labels != labels).any():
        raise ValueError("the labels or scores contain NaN")
    if labels.dtype == bool:
        return labels, scores
    classes = np.unique(labels)
    if len(classes) == 2:
        return labels == classes[1], scores
    if len(classes) == 1 and classes[0] in (-1, 0, 1):
        return labels == 1, scores
    raise ValueError(f"y_true must hold two classes, not {len(classes)}")
