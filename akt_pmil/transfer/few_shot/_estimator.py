"""Transfer for the set kernel, in an amount that the target bags decide."""

from dataclasses import asdict, field
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from scipy.special import logsumexp, softmax

from akt_pmil import _parameters as param
from akt_pmil._base import GroupedBagClassifier
from akt_pmil._system import check_fits
from akt_pmil.bags import Array, Bags
from akt_pmil.kernels import mean_squared_distance, sample_instances, set_rank
from akt_pmil.transfer._sources import SourcesMixin, check_sources
from akt_pmil.transfer.few_shot import _bag_kernel as ridge
from akt_pmil.transfer.few_shot._bag_kernel import ALPHAS, BagMetric, LowRankMetric, bag_kernel
from akt_pmil.transfer.few_shot._choose_transfer import informative_sources, transfer_metric
from akt_pmil.transfer.few_shot._learn_metric import PLAIN_GAMMA

# Chosen with the search `mixing` of benchmarks/design/few_shot.py.
ODDS = 9  # the prior odds of the transfer distance against the plain one
# The ratio of the two distances' evidence is raised to this power. Squared error favours smooth
# kernels even where they rank worse, so only a large ratio should overrule the sources.
TEMPER = 0.25
_BLOCK = 512  # instances scored at once; affects only speed


@param.estimator_class
class FewShotMIL(SourcesMixin, GroupedBagClassifier):
    """Kernel ridge regression on bags, under a distance learnt from other categories.

    For a distance d between bags, and labels y in ±1, it solves ::

        min_{f, b}  Σ_i w_i (y_i − f(B_i) − b)² + α s ‖f‖²

    in the space of the kernel ``exp(−0.7 d(A, B)² / mean d²)``, whose variance over the training
    bags is s. It does so for two distances:

    - The plain one is that of the normalised set kernel, as in ``SetKernelSVM``.
    - The transfer one may transform the instances linearly, and may also compare the scores that
      a classifier of each source gives the two bags.

    The sources choose the transfer: each is held out as a task with three positive examples, and
    the kind that ranks those tasks best is kept. On classical features that tends to whiten how
    a category varies. On a network's embeddings, where whitening harms, it tends to damp the
    weakest directions or to change nothing. The choice is made once for prepared sources.

    Two more checks guard against bad sources. A source is used only if it can predict its own
    labels. And the solutions are averaged by how well they predict the target bags when each is
    left out, which has a closed form. Nothing needs tuning, and it works without sources too.

    An instance scores as a bag of one. With exact kernels, time grows with the square of the
    number of target instances and the cube of the number of target bags.

    Parameters
    ----------
    $sources
    transfer_weight : "auto" or float, default="auto"
        The share of transfer in the score, from 0 to 1. With "auto" the odds start at 9 to 1, and
        move towards the distance with the lower leave-one-out error on the target bags.
    alpha : "auto" or float, default="auto"
        The penalty α. "auto" averages over five values from 0.03 to 3, with weights ``E^(−n/2)``
        for the leave-one-out squared error E on the n target bags.
    gamma_scale : float, default=1.0
        Multiplies the γ of the kernel between instances, which is 2/A for the plain distance. A
        is the mean squared distance between target instances, or source ones for transfer.
    shrinkage : "auto" or float, default="auto"
        With "auto" the sources choose the transform and its γ. A number fixes a transform that
        whitens how a category varies and stretches how categories differ, with γ = 3/A. It is the
        least share of the identity in the within-category covariance, raised to Ledoit and Wolf's
        estimate if that is greater. 1 leaves the instances as they are.
    classifier_weight : "auto" or float, default="auto"
        The spread of the source classifiers' scores, relative to that of the set kernel's
        features. 0 leaves them out. With "auto" the sources choose between 0.7 and 0.
    class_weight : dict, "balanced" or None, default="balanced"
        Multiplies the loss of each class's bags; "balanced" gives the classes equal totals.
    n_components : int, "auto" or None, default="auto"
        Approximate the kernels on this many random landmarks (Nyström), so that time grows in
        proportion to the number of instances. None is exact. "auto" is exact up to 30,000 target
        instances, and takes 512 landmarks beyond.
    random_state : int, RandomState or None, default=0
        Draws those landmarks.
    $positive

    Attributes
    ----------
    n_components_ : int or None
        The number of landmarks, or None if the kernels are exact.
    informative_sources_ : list
        The names of the sources that rank their own left-out bags better than chance, by a
        Mann-Whitney test at 1% divided by the number of sources.
    transfer_weight_ : float
        The share of transfer in the score. It is 0 if no source is informative.
    transfer_params_ : dict or None
        What the sources chose: the transform's ``shrinkage``, ``stretch``, ``whitening`` and
        ``damping`` (1, 0, 0, 0 is the identity), ``gamma`` (times 1/A) and ``classifier_weight``.
        None if no source is informative.

    Examples
    --------
    >>> from akt_pmil.datasets import make_transfer_bags
    >>> target, sources = make_transfer_bags(6, n_features=6, random_state=0)
    >>> test, _ = make_transfer_bags(200, n_features=6, random_state=1)
    >>> model = FewShotMIL(sources).fit(target.bags, target.labels)
    >>> model.informative_sources_, model.score(test.bags, test.labels) > 0.95
    (['related', 'opposed', 'unrelated'], True)
    """

    transfer_weight: Annotated[float | str, param.AUTO, param.ZERO_TO_ONE] = "auto"
    alpha: Annotated[float | str, param.AUTO, param.POSITIVE] = "auto"
    gamma_scale: param.PositiveFloat = 1.0
    shrinkage: Annotated[float | str, param.AUTO, param.FRACTION] = "auto"
    classifier_weight: Annotated[float | str, param.AUTO, param.NON_NEGATIVE] = "auto"
    class_weight: param.ClassWeight = "balanced"
    n_components: param.SetRank = "auto"
    random_state: param.Seed = 0
    positive: Any = None

    _keeps_float32 = True
    _bags_: Any = field(default=None, init=False)  # only the exact form keeps its training bags
    _stored: ClassVar = [
        "n_components_",
        "informative_sources_",
        "transfer_weight_",
        "transfer_params_",
        "_bags_",
        "_terms_",
    ]

    def _fit(self, bags: Bags, y: Array, weights: Array, groups: Array | None = None) -> None:
        if groups is not None and np.ptp(groups) == 0:
            raise ValueError("all the bags are in one group, so none can be left out")
        self.n_components_ = rank = set_rank(self.n_components, bags)
        if rank is None:
            check_fits(
                6 * len(bags) ** 2,
                f"A fit on the {len(bags):,} by {len(bags):,} kernel matrix",
                "Set n_components (such as 200) for a low-rank kernel.",
            )
            self._bags_ = bags = Bags(bags.X.astype(np.float64), bags.offsets)
        sample = bags.X if rank is None else sample_instances(bags.X, rank, self.random_state)

        sources = check_sources(self.sources, bags)
        self.informative_sources_ = list(informative_sources(sources)) if sources else []
        self.transfer_params_: dict[str, float] | None = None
        gamma = self.gamma_scale * PLAIN_GAMMA / mean_squared_distance(sample)
        metrics: list[Any] = [BagMetric(gamma)]
        if self.informative_sources_:
            settings = self.gamma_scale, self.shrinkage, self.classifier_weight
            transfer, learnt = transfer_metric(sources, *settings)
            self.transfer_params_ = asdict(transfer)
            metrics.append(learnt)

        alphas = ALPHAS if self.alpha == "auto" else np.array([self.alpha])
        n_left_out = len(y) if groups is None else len(np.unique(groups))
        problem, evidence = (y, weights, alphas, groups), []
        fits: list[tuple[Any, float, Array, Array]] = []
        for metric in metrics:  # the plain distance, and then any transfer distance
            if rank is None:
                rate, path = ridge.solve_exact(metric.squared_distances(bags), *problem)
            else:
                feature_map = metric.feature_map(sample, rank, self.random_state)
                Z = metric.features(bags, feature_map)
                centers, rate, path = ridge.solve_low_rank(Z, *problem, rank, self.random_state)
                metric = LowRankMetric(metric, feature_map, centers)
            # Under transfer's narrow kernel new bags score near the intercept, which favours the
            # larger class. So add half the mean left-out residual, which changes no ranking. The
            # whole would overcorrect, since leaving a bag out also weakens its class.
            shift = np.average(path.left_out, axis=1, weights=weights) / 2 if fits else 0
            fits.append((metric, rate, path.coef, path.intercept + shift))
            evidence.append(-n_left_out / 2 * np.log(path.left_out**2 @ weights))
        shares = self._shares(np.array(evidence))

        self.transfer_weight_ = float(shares[1:].sum())
        self._terms_ = [
            (metric, rate, share @ coef, float(share @ intercept))
            for (metric, rate, coef, intercept), share in zip(fits, shares, strict=True)
            if share.any()
        ]

    def _shares(self, evidence: Array) -> Array:
        """Weigh the solutions, which have a row for each distance and a column for each α."""
        if len(evidence) == 1:
            return softmax(evidence)
        if isinstance(self.transfer_weight, str):
            totals = softmax(np.log([1, ODDS]) + TEMPER * logsumexp(evidence, axis=1))
        else:
            totals = np.array([1 - self.transfer_weight, self.transfer_weight])
        return totals[:, None] * softmax(evidence, axis=1)

    def _score_bags(self, bags: Bags) -> Array:
        scores = np.zeros(len(bags))
        for metric, rate, coef, intercept in self._terms_:
            if isinstance(metric, LowRankMetric):
                distances = metric.squared_distances
            else:
                distances = partial(metric.squared_distances, others=metric.describe(self._bags_))
            for which, part in bags.blocks(_BLOCK):
                scores[which] += bag_kernel(distances(part), rate) @ coef + intercept
        return scores

    def _score_instances(self, X: Array) -> Array:
        return self._score_bags(Bags.singletons(X))
