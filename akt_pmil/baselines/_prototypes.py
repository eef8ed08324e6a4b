"""MILES, IS-MIL and MM-MIL: a bag is embedded as its similarities to prototype instances."""

from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax, logsumexp
from sklearn.svm import LinearSVC
from sklearn.utils import check_random_state

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier, warn_not_converged
from akt_pmil._system import check_matrix_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import bag_similarity, negative_log_density, rbf_times, resolve_gamma
from akt_pmil.solvers import solve_one_norm_svm
from akt_pmil.transfer import once_per_bags

_CANDIDATES = 1024  # instances embedded at a time


@param.estimator_class
class PrototypeClassifier(WeightedBagClassifier):
    """Scores ``coef_·z + intercept_``, where z holds a bag's similarities to ``prototypes_``."""

    gamma: param.Gamma = "mean"
    gamma_scale: param.PositiveFloat = 1.0

    _stored: ClassVar = ["prototypes_", "coef_", "intercept_", "gamma_"]

    def _score_instances(self, X: Array) -> Array:
        return rbf_times(X, self.prototypes_, self.gamma_, self.coef_) + self.intercept_

    def _score_bags(self, bags: Bags) -> Array:
        return bag_similarity(bags, self.prototypes_, self.gamma_, self.coef_) + self.intercept_


@param.estimator_class
class MILES(PrototypeClassifier):
    """Multiple-instance learning via embedded instance selection (Chen, Bi and Wang, 2006).

    Every training instance ``x^k`` is a prototype, and a bag maps to
    ``z_k = max_j exp(−γ ‖x_j − x^k‖²)``. A linear programme, solved exactly, minimises ::

        ‖w‖₁ + C Σ_i [1 − Y_i (w·z_i + b)]+

    and so keeps few prototypes. An instance scores as a bag of one. In the paper's symbols,
    ``γ = 1/σ²``, and a positive bag costs ``μ/λ`` and a negative one ``(1 − μ)/λ``.

    Parameters
    ----------
    C : float, default=2.5
        The cost of each bag's loss; the default is the paper's ``μ = 0.5``, ``λ = 0.2``.
    $gamma
    $gamma_scale
    n_components : int, optional
        Take only this many random instances as prototypes, so that time and memory grow in
        proportion to the number of instances.
    $class_weight
    random_state : int or RandomState, optional
        Draws those prototypes.
    $positive

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The instances with a weight other than zero.
    coef_ : ndarray of shape (n_prototypes,)
        Their weights.
    intercept_ : float
        The bias.
    gamma_ : float
        The γ used.
    objective_ : float
        The minimum.
    dual_gap_ : float
        A bound on the error of ``objective_``, from the dual programme.

    $example_bags
    >>> MILES().fit(bags, [1, 1, 0, 0]).prototypes_
    array([[5.]])
    """

    C: param.PositiveFloat = 2.5
    n_components: param.Rank = None
    random_state: param.Seed = None

    _stored: ClassVar = [*PrototypeClassifier._stored, "objective_", "dual_gap_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        candidates = bags.X
        if self.n_components is not None:
            order = check_random_state(self.random_state).permutation(len(candidates))
            candidates = candidates[np.sort(order[: self.n_components])]
        remedy = "Set n_components (such as 500) to use fewer prototypes."
        check_matrix_fits("embedding", (len(bags), len(candidates)), remedy, n_copies=2)
        self.gamma_ = resolve_gamma(self.gamma, bags.X, self.gamma_scale)
        embedding = bag_similarity(bags, candidates, self.gamma_)
        result = solve_one_norm_svm(embedding, y, self.C * weights)
        support = np.flatnonzero(result.coef)
        self.prototypes_, self.coef_ = candidates[support], result.coef[support]
        self.intercept_ = result.intercept
        self.objective_, self.dual_gap_ = result.objective, result.dual_gap


def _select(bags: Bags, y: Array, gamma: float, n_neighbors: int) -> Array:
    """Choose one instance of each bag, by its density among the negative instances.

    A positive bag gives its least typical instance, and a negative bag its most typical.
    """
    remedy = "Use fewer bags, or MILES with n_components."
    check_matrix_fits("embedding", (len(bags), len(bags)), remedy, n_copies=4)
    density = negative_log_density(bags.X, bags.spread(y < 0), gamma, n_neighbors)
    return bags.X[bags.argmax(-bags.spread(y) * density.round(10))]


@param.estimator_class
class ISMIL(PrototypeClassifier):
    """IS-MIL, or MILIS (Fu and Robles-Kelly, 2009): an SVM on one prototype from each bag.

    The first prototypes are the instance of least negative density in each positive bag, and of
    most in each negative bag. A bag maps to ``z_k = max_j exp(−γ ‖x_j − prototype_k‖²)``. Over w,
    b and the choice of prototypes, it minimises ::

        ½‖w‖² + ½b² + C Σ_i [1 − Y_i (w·(z_i − z̄) + b)]+²

    where z̄ is the mean of the first embedding. After each fit, every bag with a loss tries its
    other instances as its prototype. An instance scores as a bag of one.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each bag's loss.
    $gamma
    $gamma_scale
    n_neighbors : int, default=10
        The nearest negative instances that the density sums over.
    n_rounds : int, default=5
        The maximum number of fits; one keeps the first prototypes.
    $class_weight
    $positive

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_bags, n_features)
        The instance chosen from each training bag.
    coef_ : ndarray of shape (n_bags,)
        Their weights.
    intercept_ : float
        The bias, ``b − w·z̄``.
    gamma_ : float
        The γ used.
    objective_path_ : ndarray of shape (n_fits,)
        The objective after each fit.

    $example_bags
    >>> ISMIL().fit(bags, [1, 1, 0, 0]).prototypes_[:2]
    array([[5.],
           [4.]])
    """

    C: param.PositiveFloat = 1.0
    n_neighbors: param.PositiveInt = 10
    n_rounds: param.PositiveInt = 5

    _stored: ClassVar = [*PrototypeClassifier._stored, "objective_path_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        self.gamma_ = resolve_gamma(self.gamma, bags.X, self.gamma_scale)
        self.prototypes_ = _select(bags, y, self.gamma_, self.n_neighbors)
        Z = bag_similarity(bags, self.prototypes_, self.gamma_)
        center = Z.mean(axis=0)
        path = []
        while True:
            svm = LinearSVC(C=self.C, dual=False, tol=1e-7, random_state=0)
            svm.fit(Z - center, y, weights)
            self.coef_, bias = svm.coef_[0], svm.intercept_[0]
            self.intercept_ = float(bias - self.coef_ @ center)
            residuals = 1 - y * (Z @ self.coef_ + self.intercept_)
            loss = weights @ np.maximum(residuals, 0) ** 2
            path.append((self.coef_ @ self.coef_ + bias**2) / 2 + self.C * loss)
            if len(path) == self.n_rounds or not self._swap(bags, y, weights, Z, residuals):
                break
        self.objective_path_ = np.array(path)

    def _swap(self, bags: Bags, y: Array, weights: Array, Z: Array, residuals: Array) -> bool:
        """Replace prototypes, and their columns of ``Z``, wherever the loss falls."""
        swapped = False
        candidates = (
            columns
            for _, part in bags.blocks(_CANDIDATES)
            for columns in part.split(bag_similarity(bags, part.X, self.gamma_).T)
        )
        for k, (bag, columns) in enumerate(zip(bags, candidates, strict=True)):
            if residuals[k] <= 0:
                continue
            trials = residuals - self.coef_[k] * y * (columns - Z[:, k])
            losses = np.maximum(trials, 0) ** 2 @ weights
            best = np.argmin(losses)
            if losses[best] < (1 - 1e-9) * (np.maximum(residuals, 0) ** 2 @ weights):
                self.prototypes_[k], Z[:, k], residuals = bag[best], columns[best], trials[best]
                swapped = True
        return swapped


@param.estimator_class
class MMMIL(PrototypeClassifier):
    """MM-MIL (Wang, Si and Zhang, 2012): a logistic mixture, for a concept with several clusters.

    This is a reconstruction from the paper's abstract and from memory. Each positive bag gives its
    instance of least negative density as a prototype, and z holds a bag's similarities to them, as
    in :class:`ISMIL`, centred and with a constant. L-BFGS minimises ::

        ½ Σ_m (‖w_m‖² + ‖θ_m‖²) − C Σ_i log P(Y_i | z_i)
        P(Y | z) = Σ_m softmax(θ·z)_m / (1 + exp(−Y w_m·z))

    A bag's score is the log odds of the positive class. An instance scores as a bag of one. If
    γ or C is so small that ``C Σ_i ‖z_i‖²`` is below 0.001, z is magnified until that sum is 1,
    since the remains of the random start would otherwise decide the ranking.

    Parameters
    ----------
    n_experts : int, default=3
        The number of classifiers in the mixture; one gives logistic regression.
    C : float, default=10.0
        The weight of each bag's log-likelihood.
    $gamma
    $gamma_scale
    n_neighbors : int, default=10
        The nearest negative instances that the density sums over.
    n_init : int, default=1
        The number of random starts, of which the best is kept.
    tol : float, default=1e-4
        Stop when a step lowers the objective by less than this fraction.
    max_iter : int, default=1000
        The maximum number of steps from each start.
    $class_weight
    random_state : int or RandomState, optional
        Draws the starts.
    $positive

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_positive_bags, n_features)
        The instance chosen from each positive bag.
    coef_ : ndarray of shape (2, n_experts, n_positive_bags)
        The w, then the θ, without their constants.
    intercept_ : ndarray of shape (2, n_experts)
        Their biases, on similarities that are not centred.
    gamma_ : float
        The γ used.
    objective_ : float
        The least objective found.
    n_iter_ : int
        The number of iterations from the start that found it.

    $example_bags
    >>> MMMIL(random_state=0).fit(bags, [1, 1, 0, 0]).predict([[[0.2], [4.5]], [[0.3]]])
    array([1, 0])
    """

    n_experts: param.PositiveInt = 3
    C: param.PositiveFloat = 10.0
    n_neighbors: param.PositiveInt = 10
    n_init: param.PositiveInt = 1
    tol: param.PositiveFloat = 1e-4
    max_iter: param.PositiveInt = 1000
    random_state: param.Seed = None

    _stored: ClassVar = [*PrototypeClassifier._stored, "objective_", "n_iter_"]

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        self.gamma_ = resolve_gamma(self.gamma, bags.X, self.gamma_scale)
        self.prototypes_, Z = _embed(bags, (y > 0).tobytes(), self.gamma_, self.n_neighbors)
        center, costs = Z.mean(axis=0), self.C * weights
        magnification = _magnification(Z - center, costs)
        Z = np.column_stack([magnification * (Z - center), np.ones(len(Z))])
        # In coordinates where a typical Hessian is the identity, L-BFGS needs few steps.
        curvature, axes = np.linalg.eigh(Z.T * costs @ Z / (10 * self.n_experts))
        penalty = 1 / (1 + np.maximum(curvature, 0))
        basis = axes * np.sqrt(penalty)
        starts = check_random_state(self.random_state).normal(
            size=(self.n_init, 2 * self.n_experts, len(basis))
        )
        fits = [
            minimize(
                _mixture_loss,
                (start @ axes).ravel(),
                ((Z @ basis).T.copy(), y, costs, penalty),
                method="L-BFGS-B",
                jac=True,
                options={"ftol": self.tol, "maxiter": self.max_iter},
            )
            for start in starts
        ]
        best = min(fits, key=lambda fit: fit.fun)
        if best.status == 1:
            warn_not_converged("MMMIL", self.max_iter)
        coef = best.x.reshape(2, self.n_experts, -1) @ basis.T
        coef[..., :-1] *= magnification
        self.coef_, self.intercept_ = coef[..., :-1], coef[..., -1] - coef[..., :-1] @ center
        self.objective_, self.n_iter_ = float(best.fun), int(best.nit)

    def _score_instances(self, X: Array) -> Array:
        return self._score_bags(Bags.singletons(X))

    def _score_bags(self, bags: Bags) -> Array:
        coef = self.coef_.reshape(self.intercept_.size, -1).T
        linear = bag_similarity(bags, self.prototypes_, self.gamma_, coef) + self.intercept_.ravel()
        experts, gates = np.hsplit(linear, 2)
        positive, negative = logsumexp(
            log_softmax(gates, axis=1) + log_expit([experts, -experts]), axis=2
        )
        return positive - negative


@once_per_bags
def _embed(bags: Bags, labels: bytes, gamma: float, n_neighbors: int) -> tuple[Array, Array]:
    """Return the positive bags' prototypes, and each bag's similarities to them."""
    positive = np.frombuffer(labels, bool)
    prototypes = _select(bags, np.where(positive, 1, -1), gamma, n_neighbors)[positive]
    return prototypes, bag_similarity(bags, prototypes, gamma)


def _magnification(Z: Array, costs: Array) -> float:
    """Return the factor that enlarges an embedding so small that the random start would win."""
    if np.abs(Z).max() < 1e-13:  # nothing but rounding errors
        return 0.0
    size = costs @ (Z**2).sum(axis=1)
    return 1.0 if size > 1e-3 else 1 / np.sqrt(size)


def _mixture_loss(
    flat: Array, Z: Array, y: Array, costs: Array, penalty: Array
) -> tuple[float, Array]:
    """Return MM-MIL's objective and gradient; ``Z`` has a column for each bag."""
    coef = flat.reshape(2, -1, len(Z))
    experts, gates = coef @ Z
    mixing = np.exp(gates - gates.max(axis=0))
    mixing /= mixing.sum(axis=0)
    correct = 1 / (1 + np.exp(np.minimum(-y * experts, 500)))
    joint = mixing * correct
    likelihood = joint.sum(axis=0)
    responsibility = joint / likelihood
    slopes = np.array([responsibility * (correct - 1) * y, mixing - responsibility]) * costs
    shrinkage = (coef * penalty).ravel()
    return flat @ shrinkage / 2 - costs @ np.log(likelihood), shrinkage + (slopes @ Z.T).ravel()
