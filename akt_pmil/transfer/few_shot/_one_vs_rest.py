"""Transfer between the classes of one data set."""

from dataclasses import field
from numbers import Number
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from akt_pmil import _base as base
from akt_pmil import _parameters as param
from akt_pmil._sklearn import HasMethods, check_parameters
from akt_pmil.bags import Array, Bags, check_bag_list
from akt_pmil.transfer.few_shot._estimator import FewShotMIL


@param.estimator_class
class OneVsRestTransfer(MetaEstimatorMixin, base.GroupedBagClassifier):
    """Learn each class against the rest, with the other classes as its sources.

    While one class is the target, each other class is a source, against as many bags drawn from
    the remaining classes. The sources come from the training bags alone, so cross-validation
    stays honest. Two classes leave no sources, and give the plain estimator. ``y`` has one class
    for each bag, and a bag of weight zero is left out of the sources too.

    Parameters
    ----------
    estimator : estimator, optional
        A transfer method with no ``sources`` of its own; by default ``FewShotMIL()``. A dict in
        its ``class_weight`` names the classes of ``y``.
    positive : label, optional
        Learn this class alone, and give one score for each bag. ``score`` then counts the other
        classes as one; any other scorer in a search must do so itself.
    random_state : int or RandomState, default=0
        Draws the sources' negative bags.

    Attributes
    ----------
    estimators_ : list of estimators
        The binary model of each class, or the only one if there are two classes or a ``positive``.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. A ``positive`` among several classes is set against "not ...".
    n_iter_ : int
        The greatest ``n_iter_`` of those models, if they have one.

    Examples
    --------
    >>> bags = [[[0.0], [x]] for x in (3.0, 3.2, 6.0, 6.2, 9.0, 9.2)]
    >>> model = OneVsRestTransfer().fit(bags, ["a", "a", "b", "b", "c", "c"])
    >>> list(model.estimators_[0].sources), model.predict([[[0.1], [6.1]]]).tolist()
    (['b', 'c'], ['b'])
    """

    estimator: Annotated[Any, HasMethods(["fit", "decision_function"]), None] = field(
        default=None, kw_only=False
    )
    positive: Annotated[Any, str, Number, "boolean", None] = None
    random_state: param.Seed = 0

    class_weight: ClassVar[None] = None  # type: ignore[misc]  # the estimator has its own
    _stored: ClassVar = ["estimators_"]

    def fit(self, bags: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        check_parameters(self)
        template = self._template()
        if "sources" not in template.get_params() or template.sources:
            raise ValueError("estimator must be a transfer method with no sources of its own")
        bags = base.as_sequence(bags)
        names, bags = base.feature_names(bags), check_bag_list(bags)
        labels = base.check_labels(y, len(bags))
        if labels.ndim > 1:
            raise ValueError("OneVsRestTransfer takes one class for each bag, not several labels")
        weights = base.check_weights(sample_weight, len(bags))
        kept = np.flatnonzero(weights)
        extra = {}
        if groups is not None and has_fit_parameter(template, "groups"):
            extra["groups"] = base.check_groups(groups, len(bags))[kept]
        bags, labels, weights = [bags[i] for i in kept], labels[kept], weights[kept]
        if isinstance(class_weight := getattr(template, "class_weight", None), dict):
            weights = base.weigh_classes(class_weight, labels, labels, weights)
            template = clone(template).set_params(class_weight=None)
        if (weights != 1).any():
            if not has_fit_parameter(template, "sample_weight"):
                raise ValueError(f"{type(template).__name__} takes no sample_weight")
            extra["sample_weight"] = weights

        named = getattr(template, "positive", None) if self.positive is None else self.positive
        classes, problems, positive = base.pose_problems(bags, labels, named)
        if "positive" in template.get_params():
            template = clone(template).set_params(positive=None)
        models = []
        for signs in problems:
            rest = np.flatnonzero(signs < 0)
            other_bags = [bags[i] for i in rest]
            sources = each_against_the_rest(other_bags, labels[rest], self.random_state)
            model = clone(template).set_params(sources=sources or None)
            models.append(model.fit(bags, signs > 0, **extra))
        self._replace_state({"estimators_": models, **base.most_iterations(models)}, names)
        self.classes_, self.positive_class_, self.multilabel_ = classes, positive, False
        self.n_features_in_ = models[0].n_features_in_
        return self

    def _template(self) -> Any:
        return FewShotMIL() if self.estimator is None else self.estimator

    def _pack(self, bags: Any, n_features: int | None = None) -> Bags:
        return self.estimators_[0]._pack(bags, n_features)

    def _each(self, hook: str, argument: Any) -> Array:
        scores = super()._each(hook, argument)
        return scores[:, 0] if len(self.estimators_) == 1 else scores

    # This exists only if the estimator has it, and so makes `score_instances` available.
    _score_instances = property(lambda self: self._template()._score_instances)

    @available_if(lambda self: hasattr(self._template(), "target_weights"))
    def target_weights(self, bags: Any) -> Array:
        """Return :meth:`akt_pmil.AKTMIL.target_weights`, with a column for each of several models.

        $takes_bags
        """
        return self._each("_gate", self._check_fitted_bags(bags))


def each_against_the_rest(bags: list[Any], labels: Array, random_state: Any) -> dict[str, Any]:
    """Make each class a source, against as many bags drawn from the other classes, if any."""
    generator, sources = check_random_state(random_state), {}
    classes = np.unique(labels)
    if len(classes) == 1:
        return {}
    for label in classes:
        own = np.flatnonzero(labels == label)
        rows = [*own, *generator.permutation(np.flatnonzero(labels != label))[: len(own)]]
        sources[str(label)] = [bags[i] for i in rows], labels[rows] == label
    return sources
