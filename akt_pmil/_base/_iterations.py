"""``n_iter_``, and the warning when it reaches ``max_iter``."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning


def warn_not_converged(method: str, max_iter: int) -> None:
    warnings.warn(
        f"{method} did not converge in max_iter={max_iter} iterations: raise max_iter or tol",
        ConvergenceWarning,
        stacklevel=3,
    )


def most_iterations(models: list[Any]) -> dict[str, int]:
    """Return the ``n_iter_`` of a model that is made of these, if they have one."""
    counts: list[Any] = [getattr(model, "n_iter_", None) for model in models]
    return {} if None in counts else {"n_iter_": max(counts)}


def count_iterations(stored: dict[str, Any]) -> None:
    """Upgrade a saved model that has the objective of each iteration, but not their number."""
    stored["n_iter_"] = len(stored["objective_path_"])
