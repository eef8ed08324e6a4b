"""What every bag classifier shares: checks, labels, and one class against the rest."""

from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from akt_pmil import _parameters as param
from akt_pmil._base import _diagnostics as diagnostics
from akt_pmil._base._features import as_sequence, check_feature_names, feature_names
from akt_pmil._base._labels import check_groups, check_labels, check_weights, weigh_classes
from akt_pmil._base._witnesses import pose_problems, positive_sign
from akt_pmil._sklearn import check_parameters
from akt_pmil._system import few_threads
from akt_pmil.bags import Array, Bags, check_bags, check_instances


@param.estimator_class
class BagClassifier(ClassifierMixin, BaseEstimator):
    """Base of the bag classifiers.

    A subclass solves the binary case in ``_fit(bags, y, weights)``, with ``y`` in ±1. It
    defines ``_score_instances(X)``, of which a bag takes the maximum, or ``_score_bags(bags)``,
    or both, and lists its fitted attributes in ``_stored``. With several classes or labels,
    ``estimators_`` holds one binary model for each. The hooks score the class with the witnesses,
    whichever of ``classes_`` that is.
    """

    positive: Any = None
    _only_ranks = False  # if True, predicting one class for all training bags gives no warning
    _scales_features = False  # if True, it gets no scaler, and no warning about the scale
    _keeps_float32 = False  # if True, bags are not copied, so `_fit` must not keep or change them
    # scikit-learn takes every argument but X and y for metadata unless told otherwise.
    __metadata_request__fit: ClassVar = {"bags": UNUSED}
    __metadata_request__score: ClassVar = {"bags": UNUSED}
    __metadata_request__predict: ClassVar = {"bags": UNUSED}
    __metadata_request__decision_function: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any) -> Self:
        """Learn from labelled bags.

        $takes_labelled_bags

        $returns_classifier
        """
        return self._check_and_fit(bags, y, None, None)

    def decision_function(self, bags: Any) -> Array:
        """Score bags; of two classes, a score above zero predicts ``classes_[1]``.

        $takes_bags

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_classes)
            One column for each class or label, unless the problem is binary.
        """
        return self._each("_score_bags", self._check_fitted_bags(bags)) * positive_sign(self)

    def predict(self, bags: Any) -> Array:
        """Give each bag a label, or a row of labels, of the kind that ``fit`` was given.

        $takes_bags
        """
        scores = self.decision_function(bags)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(lambda self: hasattr(self, "_score_instances"))
    def score_instances(self, X: Any) -> Array:
        """Score single instances.

        $takes_instances

        Returns
        -------
        ndarray of shape (n_instances,) or (n_instances, n_classes)
            Greater scores are stronger evidence for ``positive_class_``, or for the column's class.
        """
        check_is_fitted(self)
        check_feature_names(self, [X])
        return self._each("_score_instances", check_instances(X, self.n_features_in_))

    def score(self, bags: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the weighted accuracy. With a ``positive``, all other classes count as one.

        $takes_labelled_bags
        sample_weight : array-like of shape (n_bags,), optional
            The weight of each bag.
        """
        if self.positive is not None:
            check_is_fitted(self)
            negative, positive = self.classes_[:: positive_sign(self)]
            y = np.where(np.asarray(y) == self.positive, positive, negative)
        return super().score(bags, y, sample_weight)

    def _fit(self, bags: Bags, y: Array, weights: Array) -> None:
        raise NotImplementedError

    def _score_bags(self, bags: Bags) -> Array:
        return bags.max(self._score_instances(bags.X))

    def _binary_params(self, bags: Any) -> dict[str, Any]:
        """Return the parameters of the binary models; a hook for work that they can share."""
        return self.get_params(deep=False)

    def _check_and_fit(
        self, bags: Any, y: Any, sample_weight: Any, class_weight: Any, groups: Any = None
    ) -> Self:
        check_parameters(self)
        bags = as_sequence(bags)
        with diagnostics.advising_on_memory(self):
            names, packed = feature_names(bags), self._pack(bags)
        labels = check_labels(y, len(packed))
        weights = check_weights(sample_weight, len(packed))
        kept = weights > 0
        extra = {} if groups is None else {"groups": check_groups(groups, len(packed))[kept]}
        if not kept.all():
            packed, labels, weights = packed.take(kept), labels[kept], weights[kept]
        # The witnesses are sought in the bags as given, since `_pack` may pool them.
        classes, problems, positive = pose_problems(compress(bags, kept), labels, self.positive)

        # Fit new models and copy their state at the end, so that a failed fit changes nothing.
        shared = {"n_features_in_": packed.X.shape[1], "multilabel_": False}
        scale_check = diagnostics.blaming_the_scale(packed.X, self)
        with diagnostics.advising_on_memory(self), few_threads(*packed.X.shape), scale_check:
            params, own_params = self._binary_params(bags), self.get_params(deep=False)
            models = [type(self)(**params) for _ in problems]
            for model, signs in zip(models, problems, strict=True):
                model.__dict__.update(shared, classes_=np.array([0, 1]), positive_class_=1)
                costs = weigh_classes(class_weight, labels, signs, weights)
                model._fit(packed, signs, costs, **extra)
                model.__dict__.update(own_params)  # undoes `_binary_params`
            if not self._only_ranks:
                diagnostics.check_training_scores(models, packed, problems, labels.ndim == 2)
        several = {**shared, "estimators_": models, **diagnostics.most_iterations(models)}
        self._replace_state(models[0].__dict__ if len(models) == 1 else several, names)
        self.classes_, self.positive_class_ = classes, positive
        self.multilabel_ = labels.ndim == 2
        return self

    def _replace_state(self, state: dict[str, Any], names: Array | None) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(state)
        if names is not None:
            self.feature_names_in_ = names

    def _pack(self, bags: Any, n_features: int | None = None) -> Bags:
        keep = self._keeps_float32
        return check_bags(bags, n_features, keep_float32=keep, copy=not keep)

    def _check_fitted_bags(self, bags: Any) -> Bags:
        check_is_fitted(self)
        bags = as_sequence(bags)
        check_feature_names(self, bags)
        return self._pack(bags, self.n_features_in_)

    def _each(self, hook: str, argument: Any) -> Array:
        """Call a binary hook on this model, or on each class's model for one column each."""
        if hasattr(self, "estimators_"):
            return np.column_stack([getattr(model, hook)(argument) for model in self.estimators_])
        return getattr(self, hook)(argument)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.classifier_tags.multi_label = True
        return tags


@param.estimator_class
class WeightedBagClassifier(BagClassifier):
    """Base of the bag classifiers whose objective has a cost for each bag."""

    class_weight: param.ClassWeight = None
    __metadata_request__fit: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled bags.

        $takes_labelled_bags
        sample_weight : array-like of shape (n_bags,), optional
            Multiplies each bag's loss. Bags of weight zero are left out.

        $returns_classifier
        """
        return self._check_and_fit(bags, y, sample_weight, self.class_weight)


@param.estimator_class
class GroupedBagClassifier(WeightedBagClassifier):
    """Base of those that also hold bags out as they fit. Their ``_fit`` takes ``groups``."""

    __metadata_request__fit: ClassVar = {"bags": UNUSED}

    def fit(self, bags: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from labelled bags.

        $takes_labelled_bags
        sample_weight : array-like of shape (n_bags,), optional
            Multiplies each bag's loss. Bags of weight zero are left out.
        groups : array-like of shape (n_bags,), optional
            Each bag's patient, scaffold or site. When the fit validates its own choices, it holds
            out the bags of a group together.

        $returns_classifier
        """
        return self._check_and_fit(bags, y, sample_weight, self.class_weight, groups)
