"""MITL: one linear MI-SVM for each category, all drawn towards a common one."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier, warn_not_converged
from akt_pmil.bags import Array, Bags
from akt_pmil.solvers import HingeProblem, HingeResult, solve_hinge
from akt_pmil.transfer import PreparedSources, SourcesMixin, check_sources, once_per_sources

_MAX_FIRST_STEPS = 100  # CCCP steps of a new task; its witnesses usually repeat after a few


@param.estimator_class
class MITL(SourcesMixin, WeightedBagClassifier):
    """Multiple instance transfer learning, as a multi-task MI-SVM (Zhang and Si, 2009).

    This is a reconstruction: the paper's abstract gives no formulas, so the objective follows the
    description by AKT-MIL's authors. Task t, the target or a source, has the linear classifier
    ``w_t``, with a constant feature for the bias. It minimises ::

        ½‖w_0‖² + (ρ/2) Σ_t ‖w_t − w_0‖² + C Σ_t Σ_i [1 − Y_ti max_j w_t·x_tij]+

    by CCCP steps, in one task at a time and in all together. A bag scores as its best instance
    under the target's classifier. Nothing guards against a harmful source.

    Parameters
    ----------
    $sources
    C : float, default=1.0
        The cost of each bag's loss.
    rho : float, default=1.0
        The ρ: a great value gives all tasks the same classifier.
    tol : float, default=1e-3
        Stop when an iteration lowers the objective by less than this fraction.
    max_iter : int, default=200
        The maximum number of iterations.
    $class_weight
    $positive

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The target's weights.
    intercept_ : float
        The target's bias.
    source_coef_ : ndarray of shape (n_sources, n_features + 1)
        Each source's weights, then its bias.
    $iterations

    $example_bags
    >>> sources = {"similar": (bags[1:3], [1, 0])}
    >>> MITL(sources).fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    C: param.PositiveFloat = 1.0
    rho: param.PositiveFloat = 1.0
    tol: param.PositiveFloat = 1e-3
    max_iter: param.PositiveInt = 200

    _stored: ClassVar = ["coef_", "intercept_", "source_coef_", "n_iter_", "objective_path_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        sources = check_sources(self.sources, bags)
        settings = self.rho, self.tol, self.max_iter
        tasks = _fit_sources(sources, self.C, *settings) if sources else []
        target = _join(bags.with_constant(), y, self.C * weights, tasks, self.rho)
        tasks, path = _descend([*tasks, target], *settings)
        coefs = np.array([task.coef for task in tasks])
        self.coef_, self.intercept_ = coefs[-1, :-1], float(coefs[-1, -1])
        self.source_coef_, self.objective_path_ = coefs[:-1], np.array(path)
        self.n_iter_ = len(path)

    def _score_instances(self, X: Array) -> Array:
        return X @ self.coef_ + self.intercept_


@dataclass(frozen=True, eq=False)
class _Task:
    """One category's bags, with its classifier and the dual solution that gave it."""

    bags: Bags
    y: Array
    costs: Array
    coef: Array
    dual: Array | None = None

    def loss(self) -> float:
        scores = self.bags.max(self.bags.X @ self.coef)
        return float(self.costs @ np.maximum(1 - self.y * scores, 0))

    def witnesses(self, shift: Array | float = 0) -> Array:
        """Return the top row of each positive bag."""
        return self.bags.argmax(shift + self.bags.X @ self.coef)[self.y > 0]

    def cccp_step(self, mean: Array, variance: float, shift: Array | float = 0) -> "_Task":
        """Lower ``‖coef − mean‖² / (2 variance)`` plus the loss of the scores ``shift + X coef``.

        With the positive bags reduced to their witnesses, that is an SVM in ``coef − mean``.
        """
        rows = self.bags.spread(self.y < 0)
        rows[self.witnesses(shift)] = True
        sizes = np.where(self.y > 0, 1, self.bags.sizes)
        signs, offsets = self.y.repeat(sizes), np.append(0, sizes.cumsum())
        margins = 1 - signs * (shift + self.bags.X @ mean)[rows]
        problem = HingeProblem(self.bags.X[rows], signs, variance * self.costs, offsets, margins)
        start = None
        if self.dual is not None:
            start = HingeResult(self.coef - mean, variance * self.dual, np.inf, np.inf)
        svm = solve_hinge(problem, start)
        return _Task(self.bags, self.y, self.costs, mean + svm.coef, svm.dual / variance)


def _prior(total: Array, n_others: int, rho: float) -> tuple[Array, float]:
    """Give the pull on one task from ``n_others``, whose classifiers sum to ``total``.

    With w_0 at its best, the task's penalty is ``‖w − mean‖² / (2 variance)``.
    """
    precision = 1 + rho * n_others
    return rho * total / precision, 1 / rho + 1 / precision


def _common(tasks: list[_Task], rho: float) -> Array:
    """Return the best w_0 for these tasks."""
    return _prior(np.sum([task.coef for task in tasks], axis=0), len(tasks), rho)[0]


def _join(bags: Bags, y: Array, costs: Array, others: list[_Task], rho: float) -> _Task:
    """Fit a new task, from an SVM on its bag means, while the others stay as they are."""
    total = sum((task.coef for task in others), np.zeros(bags.X.shape[1]))
    mean, variance = _prior(total, len(others), rho)
    means = bags.mean(bags.X)
    start = solve_hinge(HingeProblem(means, y, variance * costs, margins=1 - y * (means @ mean)))
    task = _Task(bags, y, costs, mean + start.coef)
    for _ in range(_MAX_FIRST_STEPS):
        before, task = task.witnesses(), task.cccp_step(mean, variance)
        if np.array_equal(before, task.witnesses()):
            break
    return task


@once_per_sources
def _fit_sources(
    sources: PreparedSources, C: float, rho: float, tol: float, max_iter: int
) -> list[_Task]:
    """Fit the sources alone. Every target starts from this fit, so it is made more exact."""
    tasks: list[_Task] = []
    for source in sources.by_name.values():
        costs = np.full(len(source.y), C)
        tasks.append(_join(source.bags.with_constant(), source.y, costs, tasks, rho))
    return _descend(tasks, rho, tol / 10, 10 * max_iter)[0]


def _descend(
    tasks: list[_Task], rho: float, tol: float, max_iter: int
) -> tuple[list[_Task], list[float]]:
    """Alternate a step in all tasks together, which a great ρ needs, with one in each task."""
    sizes = np.concatenate([task.bags.sizes for task in tasks])
    pool = Bags.from_sizes(np.concatenate([task.bags.X for task in tasks]), sizes)
    y, costs = np.hstack([[task.y, task.costs] for task in tasks])
    path = [_objective(tasks, rho)]
    for _ in range(max_iter):
        # Move the common classifier, and every task with it.
        common = _common(tasks, rho)
        shift = np.concatenate([task.bags.X @ (task.coef - common) for task in tasks])
        dual = np.hstack([cast(Array, task.dual) for task in tasks])
        move = _Task(pool, y, costs, common, dual).cccp_step(0 * common, 1, shift).coef - common
        tasks = [replace(task, coef=task.coef + move) for task in tasks]
        # Block coordinate descent: one CCCP step in each task.
        total = np.sum([task.coef for task in tasks], axis=0)
        for index, task in enumerate(tasks):
            others = total - task.coef
            tasks[index] = task.cccp_step(*_prior(others, len(tasks) - 1, rho))
            total = others + tasks[index].coef
        path.append(_objective(tasks, rho))
        if path[-2] - path[-1] <= tol * path[-1]:
            break
    else:
        warn_not_converged("MITL", max_iter)
    return tasks, path[1:]


def _objective(tasks: list[_Task], rho: float) -> float:
    common = _common(tasks, rho)
    spread = np.sum((np.array([task.coef for task in tasks]) - common) ** 2)
    return float(common @ common + rho * spread) / 2 + sum(task.loss() for task in tasks)
