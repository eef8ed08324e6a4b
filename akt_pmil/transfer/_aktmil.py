"""Adaptive knowledge transfer for multiple instance learning."""

import warnings
from dataclasses import field
from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from akt_pmil import _parameters as param
from akt_pmil._base import WeightedBagClassifier
from akt_pmil._sklearn import HasMethods, StrOptions
from akt_pmil.bags import Array, Bags, check_bags
from akt_pmil.solvers import (
    AKTProblem,
    AKTResult,
    Mixture,
    solve_akt,
    solve_hinge,
    solve_hinge_cvxpy,
)
from akt_pmil.transfer._source_models import SourceScores, as_input, source_scores
from akt_pmil.transfer._sources import PreparedSources, SourcesMixin, check_sources
from akt_pmil.transfer._transfer_function import TransferFunction, no_transfer, transfer_function

# The default σ², over the mean squared distance between source instances. It was never tuned.
_DEFAULT_WIDTH = 0.25


@param.estimator_class
class AKTMIL(SourcesMixin, WeightedBagClassifier):
    r"""AKT-MIL: a linear MI-SVM, mixed with what source categories say about a bag.

    It minimises Eq. 8 of the paper,

    .. math::

        \alpha\|w\|^2 + \beta\|c\|^2 + \gamma\|\theta\|^2 + \sum_i [1 - y_i f(B_i)]_+,

        f(B) = (1 - \lambda_B)\, c^\top t_B + \lambda_B \max_{x \in B} w^\top x,

    where :math:`t_B` holds the bag's signed similarity to each source, and the gate
    :math:`\lambda_B` is the logistic function of :math:`\theta^\top x` at the bag's top
    instance. A constant feature absorbs the biases. The minimum found is local.
    ``score_instances`` gives the weak classifier :math:`w^\top x`, since transfer applies to
    whole bags.

    Parameters
    ----------
    sources : mapping of name to (bags, y), or the result of prepare_sources, optional
        The source categories, scaled as the target bags are. Without them the gate is 1.
    source_model : classifier of bags, optional
        A clone is fitted to each source, and its ``decision_function`` or ``predict_proba`` takes
        the place of that source's entry in Eq. 4. For prepared sources it is fitted only once.
    target_transformer : transformer of bags, optional
        The weak classifier and the gate see each bag through a clone of this, fitted to the
        training bags. ``BagTransformer(Nystroem())`` makes them non-linear.
    target_weight : "adaptive" or float in [0, 1], default="adaptive"
        Learn the gate, or fix it: 1.0 is no transfer.
    alpha : float, default=0.1
        The penalty on the weak classifier.
    beta : float, default=0.3
        The penalty on the source correlations.
    gamma : float, default=1.0
        The penalty on the gate.
    bandwidth : "scale" or float, default="scale"
        σ² of Eq. 3. "scale" is a quarter of the mean squared distance between source instances.
        A ``source_model`` leaves it unused.
    standardize_transfer : bool, default=True
        Standardise the transfer features on the source bags, and in Eq. 4 give each source's two
        classes equal weight. As printed the features are so small that little transfers.
    linearize : {"positive", "all"}, default="positive"
        The bags that the concave-convex procedure (CCCP) reduces to their top instance. "all" is
        Algorithm 1 as printed, which also takes every step in full, and may never converge.
    solver : {"fast", "cvxpy"}, default="fast"
        What solves the convex subproblems: a Newton method, or their statement in CVXPY.
    tol : float, default=1e-3
        Stop when an iteration changes the objective by at most this fraction.
    max_iter : int, default=100
        The maximum number of iterations of coordinate descent.
    $class_weight
    $positive

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weak classifier's weights, on the output of ``target_transformer`` if there is one.
    intercept_ : float
        Its bias.
    source_correlation_ : dict
        The coefficient c of each source, by name.
    gate_coef_ : ndarray of shape (n_features,)
        The gate's weights; zero if the gate is fixed.
    gate_intercept_ : float
        Its bias.
    objective_path_ : ndarray of shape (n_iter_ + 1,)
        The objective at the start and after each iteration. By default it never rises.
    cccp_paths_ : list of ndarray
        For each iteration, Eq. 10 after each CCCP step.
    n_iter_ : int
        The number of iterations.

    References
    ----------
    Wang, Ruan and Si (2014). Adaptive knowledge transfer for multiple instance learning in
    image classification. AAAI.

    Examples
    --------
    >>> from akt_pmil import AKTMIL
    >>> sky = [[[0, 0], [3, 3]], [[0, 1], [3, 4]], [[0, 0], [1, 0]], [[0, 1]]], [1, 1, 0, 0]
    >>> model = AKTMIL(sources={"sky": sky}).fit([[[1, 0], [4, 3]], [[1, 1]]], ["sea", "other"])
    >>> model.source_correlation_["sky"] > 0
    True
    >>> model.predict([[[0, 0], [3, 3]]]).tolist()
    ['sea']
    """

    source_model: Annotated[
        Any, HasMethods(["fit", "decision_function"]), HasMethods(["fit", "predict_proba"]), None
    ] = None
    target_transformer: Annotated[Any, HasMethods(["fit", "transform"]), None] = None
    target_weight: Annotated[float | str, StrOptions({"adaptive"}), param.ZERO_TO_ONE] = "adaptive"
    alpha: param.PositiveFloat = 0.1
    beta: param.PositiveFloat = 0.3
    gamma: param.PositiveFloat = 1.0
    bandwidth: Annotated[float | str, StrOptions({"scale"}), param.POSITIVE] = "scale"
    standardize_transfer: Annotated[bool, "boolean"] = True
    linearize: Annotated[str, StrOptions({"positive", "all"})] = "positive"
    solver: param.FastOrCVXPY = "fast"
    tol: param.NonNegativeFloat = 1e-3
    max_iter: param.PositiveInt = 100
    class_weight: param.ClassWeight = None
    positive: Any = None

    _stored: ClassVar = [
        "coef_",
        "intercept_",
        "gate_coef_",
        "gate_intercept_",
        "source_correlation_",
        "n_iter_",
        "objective_path_",
        "cccp_paths_",
        "_transfer_",
        "_fixed_weight_",
        "_transformer_",
    ]
    _transformer_: Any = field(default=None, init=False)  # the fitted target_transformer

    def target_weights(self, bags: Any) -> Array:
        """Return the gate: how far each bag's score rests on the target's own classifier.

        $takes_bags

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_classes)
            λ of Eq. 7, between 0 and 1.
        """
        return self._each("_gate", self._check_fitted_bags(bags))

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        sources = check_sources(self.sources, bags)
        if sources is None and self.target_weight == 0:
            raise ValueError("target_weight=0 relies on the sources alone, but there are none")
        self._transfer_ = self._transfer_function(sources, bags.X.shape[1])
        transfer = self._transfer_(bags)
        if transfer.size and np.ptp(transfer, axis=0).max() < 1e-12:
            warnings.warn(
                "every bag is equally similar to the sources, so nothing can transfer: "
                "scale the sources as the target bags are scaled, or raise bandwidth",
                stacklevel=4,
            )

        self._fit_transformer(bags, y)
        result = self._solve(self._target_bags(bags), transfer, y, weights)
        model = result.model
        self._fixed_weight_ = model.fixed_weight
        self.coef_, self.intercept_ = model.w[:-1], float(model.w[-1])
        self.gate_coef_, self.gate_intercept_ = model.theta[:-1], float(model.theta[-1])
        # Without transfer c is empty, and every source keeps a correlation of zero.
        self.source_correlation_ = dict.fromkeys(sources.by_name if sources else (), 0.0)
        self.source_correlation_.update(
            zip(self.source_correlation_, model.c.tolist(), strict=False)
        )
        self.objective_path_ = np.array(result.objective_path)
        self.cccp_paths_ = [np.array(path) for path in result.cccp_paths]
        self.n_iter_ = len(result.cccp_paths)
        if not (result.inner_converged and result.outer_converged):
            # max_iter limits only the outer loop, so it is no remedy for the inner one.
            remedy = "raise max_iter or tol" if result.inner_converged else "raise tol"
            remedy = "Eq. 11 can cycle" if self.linearize == "all" else remedy
            warnings.warn(
                f"AKTMIL did not converge in {self.n_iter_} iterations: {remedy}",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _transfer_function(
        self, sources: PreparedSources | None, n_features: int
    ) -> TransferFunction | SourceScores:
        """Build the function that gives a bag its t (Eq. 1 to 4)."""
        if sources is None or self.target_weight == 1:
            return no_transfer(n_features)
        if self.source_model is not None:
            return source_scores(sources, self.source_model, self.standardize_transfer)
        default = _DEFAULT_WIDTH * sources.mean_squared_distance
        bandwidth = default if self.bandwidth == "scale" else self.bandwidth
        return transfer_function(sources, bandwidth, self.standardize_transfer)

    def _fit_transformer(self, bags: Bags, y: Array) -> None:
        self._transformer_ = None
        if self.target_transformer is not None:
            self._transformer_ = clone(self.target_transformer)
            try:
                self._transformer_.fit(as_input(self._transformer_, bags), (y > 0).astype(int))
            except (TypeError, ValueError) as error:
                raise ValueError(
                    "target_transformer must transform bags, as BagTransformer(Nystroem()) does, "
                    f"but it failed: {str(error).splitlines()[0]}"
                ) from error

    def _solve(self, target_bags: Bags, transfer: Array, y: Array, weights: Array) -> AKTResult:
        """Run Algorithm 1."""
        fixed = None if self.target_weight == "adaptive" else float(self.target_weight)
        penalties = self.alpha, self.beta, self.gamma
        return solve_akt(
            AKTProblem(target_bags, transfer, y, weights, *penalties),
            fixed if transfer.size else 1.0,
            linearize_negatives=self.linearize == "all",
            backtrack=self.linearize != "all",
            tol=self.tol,
            max_iter=self.max_iter,
            solve=solve_hinge if self.solver == "fast" else solve_hinge_cvxpy,
        )

    def _target_bags(self, bags: Bags) -> Bags:
        """Give the bags as Eq. 5 and 7 see them. A constant last feature absorbs the biases."""
        if self._transformer_ is None:
            return bags.with_constant()
        transformed = self._transformer_.transform(as_input(self._transformer_, bags))
        if len(transformed) != len(bags) or np.ndim(transformed[0]) != 2:
            raise ValueError("target_transformer must turn each bag into one 2-D array")
        return check_bags(transformed).with_constant()

    def _mixture(self) -> Mixture:
        return Mixture(
            np.append(self.coef_, self.intercept_),
            np.array(list(self.source_correlation_.values()))[: len(self._transfer_.shift)],
            np.append(self.gate_coef_, self.gate_intercept_),
            self._fixed_weight_,
        )

    def _score_bags(self, bags: Bags) -> Array:
        return self._mixture().scores(self._target_bags(bags), self._transfer_(bags))

    def _score_instances(self, X: Array) -> Array:
        if self._transformer_ is None:
            return X @ self.coef_ + self.intercept_
        bags_of_one = self._target_bags(Bags.singletons(X))
        return bags_of_one.max(bags_of_one.X @ self._mixture().w)

    def _gate(self, bags: Bags) -> Array:
        _, gate, _, _ = self._mixture().parts(self._target_bags(bags), self._transfer_(bags))
        return gate
