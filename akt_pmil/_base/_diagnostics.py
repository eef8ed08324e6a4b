"""What a fit tells its user: why it failed, that its model is suspect, and its iterations."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from akt_pmil._system import TooLargeError
from akt_pmil.bags import Array, Bags
from akt_pmil.metrics import auc_along

_STANDARDISE = "standardise the features, for example with BagScaler"
# When to warn. These are round numbers, not tuned, and book/pipelines.md states them.
_GREATEST_VALUE = 1e6
_GREATEST_RATIO = 1e3  # of a feature's range to the median range
_GOOD_AUC, _MAJORITY = 0.75, 0.6
# With more instances than this, a few bags of each class are scored before all of them are.
_FEW_INSTANCES, _FEW_BAGS = 200, 2


@contextmanager
def advising_on_memory(estimator: Any) -> Iterator[None]:
    """Name the remedy if a fit runs out of memory where no check foresaw it."""
    try:
        yield
    except TooLargeError:
        raise
    except MemoryError as error:
        remedy = "Use fewer instances or features"
        if hasattr(estimator, "n_components"):
            remedy += ", or a small n_components (such as 200)"
        raise TooLargeError(f"{type(estimator).__name__} ran out of memory. {remedy}.") from error


@contextmanager
def blaming_the_scale(X: Array, estimator: Any) -> Iterator[None]:
    """If the features are badly scaled, warn after a fit, or give that as its error's cause."""
    method = type(estimator).__name__
    if estimator._scales_features or (problem := _scale_problem(X)) is None:
        yield
        return
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except (ArithmeticError, IndexError, ValueError) as error:
        raise ValueError(f"{method} failed ({error}), and {problem}: {_STANDARDISE}") from error
    warnings.warn(f"{method} may score badly, because {problem}: {_STANDARDISE}", stacklevel=5)


def check_training_scores(models: list[Any], bags: Bags, problems: Array, multilabel: bool) -> None:
    """Refuse scores that are not finite, and warn if every training bag is given one class."""
    parts = [bags]
    if len(bags.X) > _FEW_INSTANCES:
        few = [np.flatnonzero(mask)[:_FEW_BAGS] for mask in (*(problems > 0), problems[0] < 0)]
        parts.insert(0, bags.take(np.unique(np.concatenate(few))))
    for part in parts:
        scores = np.array([model._score_bags(part) for model in models])
        if not np.isfinite(scores).all():
            raise ValueError("the fit gave scores that are not finite")
        predicted = scores > 0 if multilabel or len(models) == 1 else scores.argmax(axis=0)[None]
        if (predicted != predicted[:, :1]).any():
            return
    if not all(map(_only_favours_the_majority, scores, problems > 0)):
        warnings.warn(
            f"{type(models[0]).__name__} gives every training bag the same class: check the "
            "features and their scale, or try other parameters or another method",
            stacklevel=4,
        )


def _only_favours_the_majority(scores: Array, positive: Array) -> bool:
    """Say whether a rare class is ranked well but never predicted, as SVMs often leave it."""
    predicted_share = positive.mean() if scores[0] > 0 else (~positive).mean()
    return bool(auc_along(positive, scores.round(6)) > _GOOD_AUC and predicted_share > _MAJORITY)


def _scale_problem(X: Array) -> str | None:
    """Describe what is wrong with the scale of the features, if anything is."""
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    sizes, ranges = np.maximum(-low, high), high - low
    if sizes.max() > _GREATEST_VALUE:
        return f"feature {sizes.argmax()} reaches {sizes.max():.1e}"
    if not len(varying := np.sort(ranges[ranges > 1e-12 * sizes.max()])):
        return None
    if varying[-1] < 1 / _GREATEST_VALUE:
        return f"no feature varies by more than {varying[-1]:.1e}"
    if (ratio := varying[-1] / varying[(len(varying) - 1) // 2]) > _GREATEST_RATIO:
        return f"feature {ranges.argmax()} varies {ratio:,.0f} times as much as most"
    return None


def warn_not_converged(method: str, max_iter: int) -> None:
    warnings.warn(
        f"{method} did not converge in max_iter={max_iter} iterations: raise max_iter or tol",
        ConvergenceWarning,
        stacklevel=3,
    )


def most_iterations(models: list[Any]) -> dict[str, int]:
    """Return ``{"n_iter_": the greatest of theirs}``, or nothing if the models do not iterate."""
    counts: list[Any] = [getattr(model, "n_iter_", None) for model in models]
    return {} if None in counts else {"n_iter_": max(counts)}
